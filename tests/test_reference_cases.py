"""Public data sets and awkward inputs, each with a command line and what it must give."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
CASES = sorted([*SHARED.glob("data/**/*case.json"), *SHARED.glob("cases/**/*case.json")])


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_case(path, command, monkeypatch):
    case = json.loads(path.read_bytes())
    monkeypatch.chdir(path.parent)

    status, out, err = command(*case["args"], "--json")

    expected = case["expect"]
    if "refuse" in expected:
        assert status == 2
        assert [word for word in expected["refuse"] if word not in err] == []
    else:
        assert status == 0, err
        metrics = json.loads(out)["metrics"]
        for name, value in expected["metrics"].items():
            close = None if value is None else pytest.approx(value, rel=0, abs=expected.get("tolerance", 1e-12))
            assert metrics[name] == close, name
