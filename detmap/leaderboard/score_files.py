"""The two files from which platforms read scores."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from detmap.errors import InputError
from detmap.formats.source import PathLike
from detmap.leaderboard.wording import HostError
from detmap.report.files import refuse_overwriting, replacing

NAMES = ("scores.json", "scores.txt")


def clear_scores(folder: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Make the folder ready. A platform would take an earlier run's scores for this one's."""
    try:
        os.makedirs(folder, exist_ok=True)
        for name in NAMES:
            refuse_overwriting(Path(folder, name), inputs)
            Path(folder, name).unlink(missing_ok=True)
    except OSError as error:
        raise HostError(f"cannot write scores into {folder}: {error.strerror}.") from None


def write_scores(folder: PathLike, scores: Mapping[str, float]) -> None:
    """Write both files, or neither."""
    texts = json.dumps(scores, indent=2, allow_nan=False, ensure_ascii=False) + "\n", as_lines(scores)
    try:
        for name, text in zip(NAMES, texts, strict=True):
            with replacing(Path(folder, name)) as draft:
                draft.write_text(text, "utf-8")
    except InputError as error:
        clear_scores(folder)
        raise HostError(str(error)) from None


def as_lines(scores: Mapping[str, float]) -> str:
    """Without exponents: Codabench reads these lines as YAML, in which `1e-05` is text."""
    return "".join(f"{key}: {np.format_float_positional(float(value), trim='0')}\n" for key, value in scores.items())
