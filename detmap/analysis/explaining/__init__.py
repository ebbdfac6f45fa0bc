"""Why protocols disagree on the same files."""
