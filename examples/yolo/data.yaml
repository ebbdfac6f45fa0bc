val: images/val
names: [cat, cup, dog]
