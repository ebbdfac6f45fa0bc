"""Write a data set again in another format."""
