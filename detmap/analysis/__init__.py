"""Questions asked of a result: thresholds, kinds of error, folds, comparisons."""
