"""Columns of dicts that are longer than the reader's heap."""

import numpy as np
import pytest

from detmap.io.scanner.dicts_kernel import read_dicts
from detmap.io.scanner.fields import LIST, Field


@pytest.mark.parametrize("may_narrow", [False, True])
@pytest.mark.parametrize("first_wide_row", [0, 1500, 2999, 3000])
def test_long_columns_of_lists_keep_every_bit(may_narrow, first_wide_row):
    generator = np.random.default_rng(0)
    lengths = generator.integers(0, 100, 3000)
    lengths[1000], lengths[-1] = 100_000, 5
    lists = [
        generator.random(length, np.float32 if row < first_wide_row else np.float64).tolist()
        for row, length in enumerate(lengths)
    ]

    column = read_dicts([{"x": each} for each in lists], [Field("x", LIST, may_narrow=may_narrow)], "").lists["x"]

    spans = zip(column.start, column.length, strict=True)
    assert [column.values[start : start + length].tolist() for start, length in spans] == lists
    assert (column.values.dtype == np.float32) == (may_narrow and first_wide_row == len(lists))
