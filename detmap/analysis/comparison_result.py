"""What `compare` returns: the differences from a baseline, their verdicts, and their tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from string import ascii_uppercase
from typing import Any

from detmap._utils import display
from detmap._utils.scalars import Loggable
from detmap.analysis.changes import ChangedObjects, changed_objects
from detmap.errors import invalid_option, quote
from detmap.evaluation.result import Result
from detmap.folds.slices import leading_cells
from detmap.ranking.resampling import CONFIDENCE

Values = Mapping[str, Any]  # holds `a`, `b`, `difference`, `low` and `high`

FEWEST_IMAGES = 30  # with fewer there is no verdict


def letter_of(index: int) -> str:
    """Return the letter that stands for a model in sentences: A for the baseline, then B, C and so on."""
    lap, letter = divmod(index, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{lap or ''}"


@dataclass(frozen=True)
class Comparison(Loggable):
    """How models differ from a baseline, as `compare` returns it. The attributes are about the first two, A and B.

    Attributes:
        metric: The name of the metric that was compared.
        metrics: `a`, `b`, their `difference` (b - a), and the `low` and `high` ends of its 95% interval.
        per_class: The same for each class, with its `name`, its `objects`, and the `images` that hold them.
        can_judge: Whether there was enough data for the `verdict`.
        slices: With `by`, a dict per slice: `field`, `value`, `images`, `objects`, `metrics` as above, `low`, `high`.
        is_lower_better: Whether the metric is an error, such as a miss rate.
        names: The names of the two models.
        letter: What sentences call the second model.
        further: A comparison of A with each model after B.
        detectors: The two results, unless they are classifiers'.
    """

    metric: str
    method: str
    metrics: dict[str, float | None]
    per_class: list[dict[str, Any]]
    notices: list[str]
    settings: dict[str, Any]
    can_judge: bool = True
    slices: list[dict[str, Any]] | None = None
    is_lower_better: bool = False
    names: tuple[str, str] = ("A", "B")
    letter: str = "B"
    further: tuple["Comparison", ...] = ()
    detectors: tuple[Result, Result] | None = field(default=None, compare=False, repr=False)

    @property
    def pairs(self) -> list["Comparison"]:
        """The comparison of A with each other model, in the order given."""
        return [self, *self.further]

    @property
    def results(self) -> list[Result]:
        """The result of each detector, in the order given. Empty for classifiers."""
        others = [pair.detectors[1] for pair in self.further if pair.detectors]
        return [*(self.detectors or ()), *others]

    @property
    def models(self) -> list[dict[str, Any]]:
        """A dict per model, with its `name` and `value`, and against the first its `difference`, `low` and `high`."""
        first = {"name": self.names[0], "value": self.metrics["a"], "difference": 0.0, "low": 0.0, "high": 0.0}
        return [first] + [
            {"name": pair.names[1], "value": pair.metrics["b"]}
            | {key: pair.metrics[key] for key in ("difference", "low", "high")}
            for pair in self.pairs
        ]

    @property
    def verdict(self) -> str:
        """One sentence that says whether B is better."""
        if self.metrics["difference"] is None or self.metrics["low"] is None:
            return f"No verdict: {self.metric if self.metrics['difference'] is None else 'the interval'} is undefined."
        direction = self.direction(self.metrics)
        judgement = f"{self.letter} is {direction}" if direction else "No clear difference"
        return (
            f"{judgement if self.can_judge else 'Too little data to tell'}: {self.metric} {self._change(self.metrics)}."
        )

    @cached_property
    def changes(self) -> ChangedObjects | None:
        """The objects that B fixed and broke. None for classifiers, and for results that have not kept their boxes."""
        if self.detectors is None or any(result.detections is None for result in self.detectors):
            return None
        return changed_objects(*self.detectors)

    def direction(self, values: Values) -> str:
        """Say whether `metrics` or a row of `per_class` is clearly "better" or "worse". Otherwise return ""."""
        if values["difference"] is None or values["low"] is None or values["low"] <= 0 <= values["high"]:
            return ""
        return "better" if (values["low"] > 0) != self.is_lower_better else "worse"

    def trusts(self, row: Values) -> bool:
        """Tell whether a row of `per_class` or of `slices` has enough data for its interval."""
        return self.can_judge and bool(row["images"] >= FEWEST_IMAGES)

    def drops(self, most: float) -> list[str]:
        """Find where a model is worse than A by more than `most`, as `--fail-on-drop` does.

        Args:
            most: The largest drop that passes. A class fails only if its interval also leaves out 0.

        Returns:
            A sentence for each failure. A model whose metric is undefined fails too.

        Example:
            >>> import detmap
            >>> a = detmap.evaluate("examples/coco/truth.json", "examples/coco/detections.json")
            >>> detmap.compare(a, a).drops(0.02)
            []
        """
        if not (isinstance(most, Real) and 0 <= most <= 1):
            raise invalid_option("most", most, "a fraction, such as 0.02")
        return [f"{pair.names[1]}: {sentence}" for pair in self.pairs for sentence in pair._drops(most)]

    def _drops(self, most: float) -> Iterator[str]:
        if self.metrics["difference"] is None:
            yield f"{self.metric} is n/a."
            return
        clear = [
            (f"{self.metric} of {quote(row['name'])}", row) for row in self.per_class if self.direction(row) == "worse"
        ]
        for subject, values in [(self.metric, self.metrics), *clear]:
            if round(self._loss(values), 12) > most:  # 0.52 - 0.5 is no more than 0.02
                yield f"{subject} {self._change(values)}, but may worsen by at most {most:g}."

    def _loss(self, values: Values) -> float:
        return float(values["difference"]) * (1 if self.is_lower_better else -1)

    def _change(self, values: Values) -> str:
        change = f"changes by {display.signed(values['difference'])} from A to {self.letter}"
        return f"{change} ({CONFIDENCE:.0%} interval {_interval(values)})"

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as plain data, as the command prints it in JSON."""
        first, *others = self.models
        details = [pair._details() for pair in self.pairs]
        return {
            **self.settings,
            "metric": self.metric,
            "metrics": dict(self.metrics),
            **{key: details[0][key] for key in ("verdict", "per_class", "slices") if key in details[0]},
            "models": [first, *(model | own for model, own in zip(others, details, strict=True))],
            "notices": list(self.notices),
        }

    def _details(self) -> dict[str, Any]:
        details: dict[str, Any] = {"verdict": self.verdict, "per_class": [dict(row) for row in self.per_class]}
        for direction in ("better", "worse"):
            details[f"{direction}_classes"] = [
                row["name"] for row in self.per_class if self.direction(row) == direction
            ]
        if "p_value" in self.settings:
            details["p_value"] = self.settings["p_value"]
        if self.slices is not None:
            details["slices"] = [dict(entry) for entry in self.slices]
        return details | (self.changes.to_dict() if self.changes else {})

    def __str__(self) -> str:
        pairs = self.pairs
        lines = list(dict.fromkeys(pair.method for pair in pairs))
        if len(lines) > 1:  # each has its own p-value
            lines = [f"A and {pair.letter}: {pair.method}" for pair in pairs]
        names = {letter_of(at): model["name"] for at, model in enumerate(self.models)}
        lines.append(", ".join(f"{letter} is {name}" for letter, name in names.items() if letter != name))
        if any(pair.direction(values) for pair in pairs for values in pair._all_values()):
            lines.append("* marks an interval that leaves out 0, and ? one that does so on too little data")
        parts = [
            "\n".join(map(display.printable, filter(None, lines))),
            *(display.table(rows, range(texts)) for rows, texts in self._tables()),
            *(f"From A to {pair.letter}: {pair.changes}" for pair in pairs if pair.changes),
            display.notes(self.notices),
            "\n".join(display.printable(pair.verdict) for pair in pairs),
        ]
        return "\n\n".join(filter(None, parts))

    def _all_values(self) -> list[Values]:
        return [self.metrics, *self.per_class, *(entry["metrics"] for entry in self.slices or ())]

    def _repr_html_(self) -> str:
        verdicts = " ".join(pair.verdict for pair in self.pairs)
        return display.html(verdicts, [rows for rows, _ in self._tables()], self.notices)

    def _tables(self) -> Iterator[tuple[list[list[object]], int]]:
        """Yield the table of the metric and its classes, and any of slices, each with its number of text columns."""
        pairs = self.pairs
        classes = sorted(zip(*(pair.per_class for pair in pairs), strict=True), key=self._urgency)
        objects = {"objects": sum(row["objects"] for row in self.per_class)} if classes else {}
        rows = [({self.metric: "(all)", **objects}, [pair.metrics for pair in pairs], self.can_judge)]
        for row in classes:
            rows.append(({self.metric: row[0]["name"], "objects": row[0]["objects"]}, list(row), self.trusts(row[0])))
        yield self._table(rows), 1
        if slices := list(zip(*(pair.slices or () for pair in pairs), strict=True)):
            rows = [(leading_cells(row[0]), [each["metrics"] for each in row], self.trusts(row[0])) for row in slices]
            yield self._table(rows), 2

    def _urgency(self, row: Sequence[Values]) -> tuple[bool, bool, float]:
        """Sort the classes that clearly moved first: the largest loss at the top, and then the largest gain."""
        loss = max((self._loss(values) for values in row if self.direction(values)), default=None)
        return loss is None, (loss or 0) < 0, -abs(loss or 0)

    def _table(self, rows: Sequence[tuple[dict[str, Any], Sequence[Values], bool]]) -> list[list[object]]:
        """Lay out rows that each have leading cells, the values of every pair, and whether to trust their intervals."""
        table: list[list[object]] = [[*rows[0][0], self.names[0]]]
        for pair in self.pairs:
            whose = f" of {pair.letter}" if self.further else ""  # on a narrow screen, it may continue below by itself
            table[0] += [pair.names[1], f"{pair.letter} - A", f"{CONFIDENCE:.0%} interval{whose}"]
        for cells, of_pairs, is_trusted in rows:
            scores = [of_pairs[0]["a"], *(values["b"] for values in of_pairs)]
            best = (min if self.is_lower_better else max)((each for each in scores if each is not None), default=None)
            first, *others = (display.Best(each) if each == best and best is not None else each for each in scores)
            table.append([*cells.values(), first])
            for score, values in zip(others, of_pairs, strict=True):
                change = "n/a" if values["difference"] is None else display.signed(values["difference"])
                mark = ("* " if is_trusted else "? ") if self.direction(values) else ""
                table[-1] += [score, mark + change, _interval(values)]
        return table


def _interval(values: Values) -> str:
    return "n/a" if values["low"] is None else f"{display.signed(values['low'])} to {display.signed(values['high'])}"
