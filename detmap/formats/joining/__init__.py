"""Put two files on the same images and classes."""
