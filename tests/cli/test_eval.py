import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest
from wcwidth import wcswidth

import detmap
from detmap._utils import progress
from detmap.cli.main import main
from tests.scenes import A, B, X, box, ground_truth, random_scene, write


@pytest.fixture
def files(tmp_path):
    truth = ground_truth(box(*A), box(*B, label=2), names=["行人", "=cmd()\x1b[2J", "bus"])
    write(tmp_path, {"gt.json": truth, "dt.json": [box(*A, score=0.9), box(*X, label=2, score=0.8)]})
    return tmp_path / "gt.json", tmp_path / "dt.json"


def test_the_table_is_the_librarys_aligned_and_inert(command, files):
    status, out, err = command("eval", *files)
    assert (status, out, err) == (0, f"{detmap.evaluate(*files)}\n", "")
    heading, _, classes, notes = out.split("\n\n")
    assert heading == "Protocol coco, boxes: 1 image, 2 objects, 2 detections"
    assert len(set(map(wcswidth, classes.splitlines()[:4]))) == 1
    assert "\x1b" not in out
    assert "APs, ARs are n/a: the ground truth has no small object" in notes
    assert "1 class has no ground-truth objects that count and is left out of the mean, with AP n/a: 'bus'" in notes


@pytest.mark.parametrize("protocol", ["coco", "voc07"])
def test_json_is_strict_and_is_the_results_dict(command, files, protocol):
    printed = json.loads(command("eval", *files, "--json", "--protocol", protocol)[1], parse_constant=pytest.fail)
    record = {"version": detmap.__version__, "inputs": list(map(str, files))}
    assert printed == record | detmap.evaluate(*files, protocol=protocol).to_dict()
    assert (printed["protocol"]["name"], printed["per_class"][2]["AP"]) == (protocol, None)


def test_csv_holds_no_formula(command, files, tmp_path):
    command("eval", *files, "--protocol", "voc12", "--csv", tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row[:5] for row in rows[1:]] == [
        ["行人", "1", "1", "1.0", "1.0"],
        ["'=cmd()\x1b[2J", "1", "1", "0.0", "0.0"],
        ["bus", "0", "0", "", ""],
    ]


def test_csv_never_replaces_an_input(command, files):
    before = files[1].read_bytes()
    assert command("eval", *files, "--csv", files[1])[0] == 2
    assert files[1].read_bytes() == before


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("AR100=0.5", 0),
        ("AR100=0.51", 1),
        ("APs=0", 1),
        ("mAP=0.1", 0),
        ("mAP@0.5=1", 1),
        ("f2=0.1", 2),
        ("AP=50", 2),
        ("AP", 2),
    ],
)
def test_fail_under(command, files, gate, status):
    assert command("eval", "--fail-under", gate, *files)[0] == status


@pytest.mark.parametrize("flags", [[], ["--class-agnostic", "--max-dets", "7", "--iou", "0.3", "0.5"]])
def test_verify_agrees(command, tmp_path, flags):
    write(tmp_path, dict(zip(["gt.json", "dt.json"], random_scene(1), strict=True)))
    status, out, _ = command("eval", tmp_path / "gt.json", tmp_path / "dt.json", "--verify", *flags)
    assert status == 0
    assert "Verified: pycocotools" in out


def test_verify_catches_a_difference(command, files, monkeypatch):
    monkeypatch.setattr("detmap.detection.summary.Terms.mean", lambda *_: 0.25)
    status, _, err = command("eval", *files, "--verify")
    assert status == 1
    assert "AR100 is 0.25, but pycocotools" in err


def test_verify_refuses_rules_that_pycocotools_lacks(command, files):
    status, _, err = command("eval", *files, "--verify", "--protocol", "voc07")
    assert status == 2
    assert "--protocol coco" in err


@pytest.mark.parametrize("code_page", ["cp1252", "cp437"])
def test_redirected_output_is_utf8_whatever_the_code_page(files, monkeypatch, code_page):
    as_on_windows = io.TextIOWrapper(io.BytesIO(), code_page, newline="\r\n")
    monkeypatch.setattr(sys, "stdout", as_on_windows)
    assert main(["eval", *map(str, files)]) == 0
    assert as_on_windows.buffer.getvalue() == f"{detmap.evaluate(*files)}\n".encode()


def test_a_refusal_goes_to_standard_error_alone(command, files):
    assert command("eval", files[0], "absent.json") == (
        2,
        "",
        "error: cannot read absent.json: No such file or directory.\n",
    )


def test_long_work_shows_a_bar_only_on_a_terminal(command, files, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert command("eval", *files)[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "reading gt.json" in command("eval", *files)[2]
    assert not progress.shown.get()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_ctrl_c_stops_a_read_that_would_never_end(files, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    words = [sys.executable, "-m", "detmap", "eval", files[0], tmp_path / "pipe"]
    restore_ctrl_c = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a background job ignores it)
    with (
        subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=restore_ctrl_c) as process,
        (tmp_path / "pipe").open("w") as pipe,
    ):
        pipe.write("[" + (json.dumps(box(*A, score=1)) + ",") * 30_000)
        pipe.flush()
        process.send_signal(signal.SIGINT)
        assert (process.wait(timeout=30), process.stderr.read()) == (130, "interrupted\n")


@pytest.mark.parametrize(
    ("flags", "advice"), [(["--conf", "0.25"], "pass --threshold"), (["--iou", "50"], "--iou is [50.0], but must be")]
)
def test_a_flag_in_another_tools_sense_gets_advice(command, files, flags, advice):
    status, _, err = command("eval", *files, *flags)
    assert status == 2
    assert advice in err


def test_a_threshold_above_every_score_gets_a_notice(command, files):
    assert "keeps no detection: the highest score is 0.9." in command("eval", *files, "--threshold", "25")[1]


def test_python_callers_get_that_notice_too_and_lose_it_with_the_threshold(files):
    notice = "The threshold keeps no detection: the highest score is 0.9."
    result = detmap.evaluate(*files, threshold=25)
    assert notice in result.notices
    assert notice not in result.with_threshold(0.9).notices


@pytest.mark.parametrize(("flag", "values"), [("--iou", ["50"]), ("--iou", ["0.5", "0.5"]), ("--max-dets", ["0"])])
def test_a_value_that_the_protocol_refuses_is_named_by_its_flag(command, files, flag, values):
    assert command("eval", *files, flag, *values)[2].startswith(f"error: {flag} is ")


def test_a_script_that_runs_the_command_under_its_name_goes_on_afterwards(files):
    script = "import sys; sys.argv[0] = 'detmap'; from detmap.cli.main import main; print('status', main())"

    done = subprocess.run([sys.executable, "-c", script, "eval", *files], capture_output=True, check=True)

    assert done.stdout.splitlines()[-1] == b"status 0"
