"""Hard conditions. Each ends in the right number or a clear error, never a crash."""

import contextlib
import gc
import json
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import detmap
from detmap.io.scanner import json_document
from detmap.io.scanner.stream import JsonStream
from tests.conftest import ROOT
from tests.oracles import pycocotools_metrics
from tests.scenes import A, B, C, box, ground_truth, random_scene, write

GROUND_TRUTH, RESULTS = random_scene(1)
SETTLED = {"box_format": "xywh", "class_offset": 0}


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Small files, which are nevertheless read and matched in many pieces, on several threads."""
    monkeypatch.setattr(json_document, "WINDOW_BYTES", 4096)
    monkeypatch.setattr("detmap._utils.parallel.ROWS_PER_TASK", 50)
    write(tmp_path, {"gt.json": GROUND_TRUTH, "dt.json": RESULTS})
    return tmp_path / "gt.json", tmp_path / "dt.json"


def metrics(dataset, detections):
    return list(detmap.evaluate(dataset, detections, threads=3, **SETTLED).metrics.values())


def test_many_threads_share_one_ground_truth(files):
    dataset = detmap.read_ground_truth(files[0])
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(metrics, [dataset, files[0]] * 8, [files[1], files[1], RESULTS, RESULTS] * 4))
    assert outcomes == [pycocotools_metrics(GROUND_TRUTH, RESULTS)] * 16


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_fork_after_a_call(files):
    threads, expected = threading.active_count(), metrics(*files)
    assert threading.active_count() == threads
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.starmap_async(metrics, [files] * 4).get(timeout=60) == [expected] * 4


def test_repeated_evaluations_leave_no_memory_behind(tmp_path):
    dataset, results = ground_truth(box(*A), box(*B)), [box(*A, score=0.9), box(*C, score=0.8), box(*B, score=0.7)]
    write(tmp_path, {"gt.json": dataset, "dt.json": results})

    def held_after(calls):
        for call in range(calls):
            detmap.evaluate(tmp_path / "gt.json", results if call % 2 else tmp_path / "dt.json", threads=1).to_dict()
        gc.collect()
        # Python's cache of attribute lookups holds on to thousands of strings, and fills up slowly.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return sys.getallocatedblocks()

    early = held_after(50)
    assert held_after(200) - early < 50  # far less than one object per call


@pytest.mark.fuzz
@pytest.mark.parametrize("reads_before", range(1, 5))
@pytest.mark.parametrize("change", ["shrinks", "is rewritten", "grows"])
def test_a_file_that_changes_while_it_is_read(files, monkeypatch, change, reads_before):
    """Rewritten with text of the same length, it would still be valid JSON: half of one run and half of another."""
    before = json.dumps([{**each, "score": round(each["score"] * 8 + 1)} for each in RESULTS])
    after = {"shrinks": before[:9000], "is rewritten": before.replace('"score": 9', '"score": 1'), "grows": before * 2}
    files[1].write_text(before)
    dataset, expected, take_into, reads = detmap.read_ground_truth(files[0]), metrics(*files), JsonStream.take_into, []

    def take_and_change(stream, buffer):
        reads.extend([None] * (len(buffer) >= 2048 and stream.position > 4096))
        if len(reads) == reads_before:
            files[1].write_text(after[change])
            os.utime(files[1], ns=(1, 1))
        return take_into(stream, buffer)

    monkeypatch.setattr(JsonStream, "take_into", take_and_change)
    with contextlib.suppress(detmap.InputError):
        assert metrics(dataset, files[1]) == expected
    assert len(reads) >= reads_before


def run(*words, **options):
    command = [sys.executable, "-B", "-m", "detmap", "eval", *words]
    return subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, check=False, **options)


def test_a_closed_pipe_ends_the_command_quietly(files):
    reading, writing = os.pipe()
    os.close(reading)
    done = run(*files, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_a_full_disk_is_named_and_leaves_the_old_file(files, tmp_path):
    import resource

    with open("/dev/full", "w") as full:
        done = run(*files, stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: standard output: No space left on device.\n")

    table = write(tmp_path, {"out/classes.csv": "old"}) / "out/classes.csv"
    done = run(
        *files,
        "--csv",
        table,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot write" in done.stderr
    assert [file.read_text() for file in table.parent.iterdir()] == ["old"]
