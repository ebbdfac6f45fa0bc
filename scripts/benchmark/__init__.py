"""Time detmap beside its peers. docs/benchmarks.md has the method and the results."""
