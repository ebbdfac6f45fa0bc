import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.leaderboard.hosts import SPLITS, competition, zipped
from tests.scenes import write

ROWS = 80
IDS = [f"r{number}" for number in range(ROWS)]
ANIMALS = ["cat", "dog", "猫头鹰"]
RNG = np.random.default_rng(0)
SCORES = RNG.dirichlet([1, 1, 1], ROWS).round(2)
CLASS = (SCORES + RNG.random((ROWS, 3))).argmax(axis=1)
IS_TRUE = SCORES + RNG.random((ROWS, 3)) > 0.9
PUBLIC = slice(0, 50)


def host(folder, columns, settings=""):
    write(folder, {"open.txt": "\n".join(IDS[PUBLIC]), "closed.txt": "\n".join(IDS[50:])})
    table = pd.DataFrame({"id": IDS, **columns}).to_csv(index=False)
    return competition(folder, table, f'task = "classification"\n{settings}\n{SPLITS}', "labels.csv")


def submit(folder, columns, name="team", rows=ROWS):
    """With rows and columns in another order than the host's."""
    table = pd.DataFrame({"id": IDS, **columns}).sample(rows, random_state=1).iloc[:, ::-1]
    return zipped(folder / f"{name}.zip", {"run/answers.csv": table.to_csv(index=False)})


def by_class(table, prefix=""):
    return {prefix + name: table[:, index] for index, name in enumerate(ANIMALS)}


BINARY, NAMED = {"y": 1 * (CLASS == 0)}, {"animal": np.take(ANIMALS, CLASS)}
GUESS = SCORES.argmax(axis=1)
AUC = metrics.roc_auc_score(CLASS[PUBLIC] == 0, SCORES[PUBLIC, 0])
HARD_AUC = metrics.roc_auc_score(CLASS[PUBLIC] == 0, GUESS[PUBLIC] == 0)
MACRO_F1 = metrics.f1_score(CLASS[PUBLIC], GUESS[PUBLIC], average="macro")
CASES = [
    (BINARY, "", {"p": SCORES[:, 0]}, "roc_auc", AUC),
    (BINARY, "", {"p": 10 * SCORES[:, 0] - 5}, "roc_auc", AUC),
    (BINARY, "", {"p0": 1 - SCORES[:, 0], "p1": SCORES[:, 0]}, "roc_auc", AUC),
    (BINARY, "", {"y": 1 * (GUESS == 0)}, "roc_auc", HARD_AUC),
    ({"y": 1 - BINARY["y"]}, "positive = 0", {"y": SCORES[:, 0]}, "roc_auc", AUC),
    (BINARY, "", {"y": GUESS == 0}, "roc_auc", HARD_AUC),
    (BINARY, 'metric = "mcc"', {"y": 0}, "mcc", 0),
    ({"y": CLASS == 0}, "", {"y": 1 * (GUESS == 0)}, "roc_auc", HARD_AUC),
    (BINARY, "threshold = 0.3", {"p": SCORES[:, 0]}, "f1", metrics.f1_score(CLASS[:50] == 0, SCORES[:50, 0] >= 0.3)),
    (NAMED, 'positive = "cat"', {"p": SCORES[:, 0]}, "roc_auc", AUC),
    (NAMED, 'positive = "cat"', {"animal": np.take(ANIMALS, GUESS)}, "roc_auc", HARD_AUC),
    (NAMED, "", {"animal": np.take(ANIMALS, GUESS)}, "f1", MACRO_F1),
    ({**NAMED, "notes": IDS}, 'label = "animal"', by_class(SCORES, "p_"), "f1", MACRO_F1),
    (
        by_class(1 * IS_TRUE),
        "",
        by_class(SCORES),
        "ranking_loss",
        metrics.label_ranking_loss(IS_TRUE[:50], SCORES[:50]),
    ),
]


@pytest.mark.parametrize(("labels", "settings", "answers", "metric", "expected"), CASES)
def test_the_public_rows_score_as_in_scikit_learn(
    score, command, tmp_path, labels, settings, answers, metric, expected
):
    contest, submission = host(tmp_path, labels, settings), submit(tmp_path, answers)

    scores, _ = score(contest, submission)

    assert scores[f"public_{metric}"] == pytest.approx(expected, abs=1e-12)
    assert not {"public_tp", "public_majority_accuracy"} & set(scores)
    assert command("score", contest, "--kit", tmp_path / "kit")[0] == 0
    assert (tmp_path / "kit/ids.csv").read_text().replace('"', "").split() == ["id", *sorted(IDS)]
    assert command("score", tmp_path / "kit/competition.toml", submission, "--check")[::2] == (0, "")


@pytest.mark.parametrize(
    ("labels", "settings", "answers", "rows", "message"),
    [
        (BINARY, "", {"p": SCORES[:, 0]}, 79, "lacks that id (1 in all)"),
        (BINARY, "", {"id": ["r0", *IDS[:-1]], "p": 0.5}, 80, "Each id may have only one row"),
        (BINARY, "", {"p": np.nan}, 80, "'p' is empty"),
        (BINARY, 'metric = "f1"', {"p": SCORES[:, 0] * 9}, 80, "f1, which needs scores from 0 to 1"),
        (BINARY, "positive = 0", {"p": 1 * (GUESS == 0)}, 80, "may be predicted classes, or scores"),
        (BINARY, "", {"p0": SCORES[:, 0]}, 80, "'p0' is named after the negative class"),
        (NAMED, "", {"animal": "Cat"}, 80, "Give one of the classes 'cat', 'dog', '猫头鹰'"),
        (NAMED, "", {"cat": 1, "dog": 0}, 80, "has no column for '猫头鹰'"),
        (NAMED, 'metric = "roc_auc"', {"animal": "cat"}, 80, "needs one column of scores per class"),
        (by_class(1 * IS_TRUE), "", {"cat": 0.5}, 80, "has no column for 'dog'"),
    ],
)
def test_a_refusal_is_the_same_without_the_labels(score, command, tmp_path, labels, settings, answers, rows, message):
    contest, submission = host(tmp_path, labels, settings), submit(tmp_path, answers, rows=rows)

    scores, messages = score(contest, submission)

    assert scores is None
    assert message in messages
    command("score", contest, "--kit", tmp_path / "kit")
    assert command("score", tmp_path / "kit/competition.toml", submission, "--check")[::2] == (2, messages)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_parquet_is_unpacked_only_a_few_times_and_its_bytes_are_not_counted_as_lines(
    score, tmp_path, monkeypatch, is_zipped
):
    contest, path = host(tmp_path, NAMED), tmp_path / "answers.parquet"
    contest.write_text(f"{contest.read_text()}\n[limits]\ndetections = {ROWS}")
    table = pd.DataFrame({"id": IDS, **by_class(SCORES)})
    table.attrs["note"] = RNG.bytes(100_000).hex()
    table.to_parquet(path, index=False, row_group_size=1)
    monkeypatch.setattr("detmap.leaderboard.submission.SPARE_ROWS", 0)
    rewinds, seek = [], zipfile.ZipExtFile.seek

    def counting_seek(file, offset, whence=0):
        rewinds.append(whence == 0 and offset < file.tell())
        return seek(file, offset, whence)

    monkeypatch.setattr(zipfile.ZipExtFile, "seek", counting_seek)
    scores, _ = score(contest, zipped(tmp_path / "a.zip", {path.name: path.read_bytes()}) if is_zipped else path)

    assert scores["public_f1"] == pytest.approx(MACRO_F1, abs=1e-12)
    assert sum(rewinds) < 5


def test_a_loss_ranks_the_lowest_first(command, tmp_path):
    contest = host(tmp_path, by_class(1 * IS_TRUE), 'metric = "hamming_loss"')
    teams = {"right": 1 * IS_TRUE, "fair": SCORES, "wrong": 1 - IS_TRUE}
    files = [submit(tmp_path, by_class(table), name) for name, table in teams.items()]

    entries = json.loads(command("rank", contest, *files, "--json")[1])["entries"]

    ranks = [(each["name"], each["best_rank"], each["worst_rank"]) for each in entries]
    assert ranks == [("right", 1, 1), ("fair", 2, 2), ("wrong", 3, 3)]
    assert entries[1]["low"] < metrics.hamming_loss(IS_TRUE[PUBLIC], SCORES[PUBLIC] >= 0.5) < entries[1]["high"]
