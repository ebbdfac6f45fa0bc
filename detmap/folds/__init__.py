"""What k-fold runs of detectors and of classifiers share: dealing out the folds, and their result."""
