import numpy as np
import pytest

from detmap._utils import parallel
from detmap.ranking.order_kernel import group_rows, sort_groups_by_score

SCORES = {
    "even": lambda rng, count: rng.random(count),
    "tied": lambda rng, count: rng.integers(0, 5, count).astype(float),
    "every size and sign": lambda rng, count: rng.normal(size=count) * 10.0 ** rng.integers(-300, 300, count),
    "neighbors": lambda rng, count: 1 + rng.integers(0, 40, count) * np.spacing(1.0),
    "clustered, with one far away": lambda rng, count: np.append(-1e300, 1 + rng.random(count) * 1e-9)[:count],
    "zeros of both signs": lambda rng, count: rng.choice([0.0, -0.0, 5e-324, -5e-324], count),
}


@pytest.mark.parametrize("count", [0, 1, 12, 13, 500, 30_000])
@pytest.mark.parametrize("kind", SCORES)
def test_groups_in_stable_order_of_descending_score(kind, count, monkeypatch):
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 100)
    rng = np.random.default_rng(count)
    group, score = rng.choice([0, 0, 0, 2], count).astype(np.int32), SCORES[kind](rng, count)

    rows, starts = group_rows(group, 4)
    sort_groups_by_score(rows, starts, score)

    assert rows.tolist() == np.lexsort((-score, group)).tolist()
    assert np.diff(starts).tolist() == np.bincount(group, minlength=4).tolist()
