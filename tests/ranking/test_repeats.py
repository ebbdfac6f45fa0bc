import numpy as np
import pytest

from detmap.ranking.repeats_kernel import first_alike


@pytest.mark.fuzz
@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_first_rows_are_those_that_a_dict_finds(rows):
    rng = np.random.default_rng(rows)
    kind, numbers = rng.integers(0, 30, rows), rng.choice([-0.0, 0.0, 1, 0.1], (rows, 4))
    first = {}
    expected = [first.setdefault((k, *row), at) for at, (k, row) in enumerate(zip(kind, numbers, strict=True))]
    assert first_alike(kind, numbers).tolist() == expected
