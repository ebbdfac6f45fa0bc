"""Synthetic data sets, with the proportions of public benchmarks."""
