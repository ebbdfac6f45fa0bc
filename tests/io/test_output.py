"""Long columns as CSV, which threads format in pieces."""

import csv

import numpy as np
import pytest

from detmap._utils.parallel import thread_limit
from detmap.io import output


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_are_written_in_order_under_one_header(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(output, "_ROWS_PER_PIECE", 7)
    scores = np.random.default_rng(0).normal(size=(200, 2))[:, 0]
    blocks = ({"row": rows, "score": scores[rows]} for rows in np.split(np.arange(200), [0, 7, 7, 150]))

    with thread_limit(threads):
        output.write_columns(tmp_path / "a.csv", blocks)

    header, *rows = rows_of(tmp_path / "a.csv")
    assert header == ["row", "score"]
    assert [(int(row), float(score)) for row, score in rows] == list(enumerate(scores))


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (np.array([0.5, np.nan, -np.inf]), ["0.5", "", "-inf"]),
        (np.ma.array([1, 2, 3], mask=[False, True, False]), ["1", "", "3"]),
        (np.array([True, False, True]), ["true", "false", "true"]),
        (np.array(['é, "b"\nc', "", 7], object), ['é, "b"\nc', "", "7"]),
        (np.array(["=1+1", "-1", "\udc80"]), ["'=1+1", "-1", "\\udc80"]),
    ],
)
def test_each_kind_of_value_reads_back(tmp_path, values, cells):
    output.write_columns(tmp_path / "a.csv", {"row": np.arange(3), "value": values})
    assert [value for _, value in rows_of(tmp_path / "a.csv")[1:]] == cells
