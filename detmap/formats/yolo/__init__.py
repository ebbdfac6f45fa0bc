"""YOLO's rows of text, and the folders and `data.yaml` around them."""
