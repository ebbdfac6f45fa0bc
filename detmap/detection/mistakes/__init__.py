"""Catch the misread files that give a low but plausible score."""
