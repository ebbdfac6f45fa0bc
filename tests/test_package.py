"""The package as a whole: what it exports, what type checkers see, and what importing it does."""

import os
import shutil
import subprocess
import sys

import pytest

import detmap
from tests.conftest import ROOT

EXAMPLE = ["examples/coco/truth.json", "examples/coco/detections.json"]


def python(*words, cwd=ROOT, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    environment.pop("OPENBLAS_NUM_THREADS", None)
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("package", [detmap, detmap.analysis, detmap.report], ids=lambda package: package.__name__)
def test_every_export_is_listed_and_is_a_function_or_class(package):
    assert package.__all__
    assert set(package.__all__) <= set(dir(package))
    assert [name for name in package.__all__ if not callable(getattr(package, name))] == []


def test_the_main_names_are_at_the_top_level():
    assert {"Evaluator", "compare", "Comparison", "explain", "Explanation", "leaderboard"} <= set(dir(detmap))


UNCHANGED = f"""
import csv, gc, os, sys, warnings
import lxml.etree, numpy, pyarrow.csv  # what the dependencies change on import is not detmap's doing

def state():
    hooks = list(sys.meta_path), sys.excepthook, list(warnings.filters)
    return *hooks, dict(os.environ), csv.field_size_limit(), gc.isenabled(), gc.get_freeze_count()

before = state()
import detmap
detmap.evaluate(*{EXAMPLE})
detmap.evaluate("examples/voc/Annotations", "examples/voc/results")
folder = "examples/openimages/"
detmap.evaluate(folder + "boxes.csv", folder + "detections.csv", image_labels=folder + "labels.csv")
assert not (changed := [new for old, new in zip(before, state()) if old != new]), changed
"""


def test_importing_and_evaluating_leave_the_process_as_it_was():
    done = python("-c", UNCHANGED)
    assert done.returncode == 0, done.stderr


def test_the_command_collects_garbage_again_after_its_imports(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, gc; atexit.register(lambda: print(gc.isenabled(), gc.get_freeze_count() > 10_000))"
    )
    done = python("-m", "detmap", "eval", *EXAMPLE, PYTHONPATH=os.pathsep.join(map(str, [ROOT, tmp_path])))
    assert done.stdout.endswith("True True\n"), done.stderr


@pytest.mark.parametrize("edited", [None, "detmap/errors.py", "configs/coco.toml"])
def test_an_uncompiled_checkout_uses_an_installed_copy_of_the_same_sources(tmp_path, edited):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    shutil.copytree(ROOT / "detmap", checkout / "detmap", ignore=shutil.ignore_patterns("*.so", "*.pyd", "*.pyc"))
    shutil.copytree(ROOT / "detmap", site / "detmap")
    for folder in (checkout, site / "detmap"):
        shutil.copytree(ROOT / "configs", folder / "configs")
    if edited:
        (checkout / edited).write_bytes((ROOT / edited).read_bytes() + b"# edited\n")

    done = python("-m", "detmap", "eval", *(ROOT / file for file in EXAMPLE), cwd=checkout, PYTHONPATH=str(site))

    if edited:
        assert done.stderr == f"error: this copy of detmap is not compiled: run `pip install -e .` in {checkout}\n"
    else:
        assert "0.573" in done.stdout, done.stderr


# Strict mypy reports an `ignore` that is not needed, so each misuse must give the error that it names.
USES = """
import detmap
import detmap.analysis

result = detmap.evaluate("a", "b", protocol=detmap.load_protocol("coco", extra_pixel=True), max_dets=300, iou=[0.5])
ap: float | None = result.metrics["AP"]
comparison: detmap.Comparison = detmap.compare(result, result)
explanation: detmap.Explanation = detmap.explain("a", "b")
detmap.Evaluator("coco", threshold=0.5)

detmap.evaluate("a", "b", protocl="coco")  # type: ignore[call-overload]
detmap.evaluate("a", "b", max_dets="many")  # type: ignore[call-overload]
detmap.evalute("a", "b")  # type: ignore[attr-defined]
detmap.analysis.best_f2(result)  # type: ignore[attr-defined]
detmap.read_detections("b", gt_format="voc")  # type: ignore[call-arg]
detmap.load_protocol("coco", extra_pixels=True)  # type: ignore[call-arg]
detmap.Evaluator("coco", threshold=[0.5])  # type: ignore[call-overload]
result.metric  # type: ignore[attr-defined]
"""


@pytest.mark.optional
def test_a_type_checker_accepts_correct_uses_and_rejects_misuses(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "uses.py").write_text(USES)
    done = python("-m", "mypy", "--strict", "--follow-imports=silent", "uses.py", cwd=tmp_path, MYPYPATH=str(ROOT))
    assert done.returncode == 0, done.stdout


def test_the_default_table_imports_no_search_for_thresholds():
    done = python("-c", f"import sys, detmap; str(detmap.evaluate(*{EXAMPLE})); print(*sys.modules)")
    assert "detmap.detection.operating" in (imported := done.stdout.split()), done.stderr
    assert "detmap.detection.score_threshold" not in imported
