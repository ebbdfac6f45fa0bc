"""The four stages from a ground truth and detections to metrics.

1. `align` puts both inputs on the same images, classes and units.
2. `matching` matches detections to objects, and returns `Matches`.
3. `accumulate` sorts the matches by score into a `Ranking`, which gives precision-recall curves.
4. `summary` averages the curves into metrics.

`roles`, `subsets` and `regions` decide which rows count, and `notices` says so to the user. `by_object`, `jaccard` and
`measures` hold the methods of single benchmarks. `operating` and `score_threshold` count at a score threshold.
"""
