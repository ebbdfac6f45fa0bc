"""One module per feature, each with a list `RACES`."""
