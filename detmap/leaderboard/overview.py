"""The host's check: what each split holds. It depends on the answers, so it is for the host alone."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from detmap._utils import display
from detmap._utils.arrays import Flags
from detmap.errors import InputError, counted, quote, some
from detmap.leaderboard.audiences import HostError
from detmap.leaderboard.competition import Competition


@dataclass(frozen=True)
class Overlap:
    first: str
    second: str
    size: int


@dataclass(frozen=True)
class SplitOverview:
    """One split. `size` counts its images or rows, and the objects are None in classification."""

    name: str
    published: bool
    size: int
    objects: int | None
    objects_beyond_max_detections: int | None
    missing_classes: list[str]


@dataclass(frozen=True)
class Overview:
    """The splits of a competition. `unit` is "image" or "row", and `in_no_split` counts those."""

    unit: str
    splits: list[SplitOverview]
    overlaps: list[Overlap]
    in_no_split: int

    def notices(self) -> list[str]:
        notices = [f"{each.first} and {each.second} share {counted(each.size, self.unit)}." for each in self.overlaps]
        if self.in_no_split:
            notices.append(f"No split lists {counted(self.in_no_split, self.unit)} of the ground truth.")
        for split in self.splits:
            if missing := split.missing_classes:
                notices.append(f"{split.name or 'The set'} lacks {counted(len(missing), 'class')}: {some(missing)}.")
        return notices

    def __str__(self) -> str:
        header = ["split", "published", f"{self.unit}s", "missing classes", "objects", "beyond max detections"]
        rows: list[list[object]] = [
            [each.name or "all", "yes" if each.published else "no", each.size, len(each.missing_classes)]
            + ([] if each.objects is None else [each.objects, each.objects_beyond_max_detections])
            for each in self.splits
        ]
        table = display.table([header[: len(rows[0])], *rows], text_columns=(0, 1))
        return "\n\n".join(filter(None, [table, display.notes(self.notices())]))


def check_competition(competition: Competition) -> Overview:
    """Describe the splits, and raise `HostError` for a fault with which a competition should not open."""
    competition.host_notices(refuse=True)
    task, marks, published = competition.task, competition.splits, competition.settings.published
    _refuse_exposed_splits(marks, published, task.unit)
    splits = [
        SplitOverview(name, name in published, int(in_split.sum()), *task.count_answers(in_split))
        for name, in_split in marks.items()
    ]
    overlaps = [Overlap(one, other, int((marks[one] & marks[other]).sum())) for one, other in combinations(marks, 2)]
    in_no_split = int(np.count_nonzero(~np.any(list(marks.values()), axis=0)))
    return Overview(task.unit, splits, [each for each in overlaps if each.size], in_no_split)


def _refuse_exposed_splits(marks: dict[str, Flags], published: list[str], unit: str) -> None:
    is_published = np.any([marks[name] for name in published], axis=0)
    for name, in_split in marks.items():
        if name not in published and not (in_split & ~is_published).any():
            around = some(each for each in published if (marks[each] & in_split).any())
            problem = f"the split {quote(name)} is not published, but lies wholly inside {around}, whose scores are."
            raise HostError(InputError(problem, f"Give it {unit}s of its own, or participants can tune on it."))
