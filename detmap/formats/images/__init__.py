"""What folders, pictures and tables say of images: their names, sizes and folds."""
