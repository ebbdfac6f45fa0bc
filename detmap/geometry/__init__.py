"""The overlap of two shapes."""
