"""Find the protocol and measure behind a figure that someone else reported."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import NamedTuple, Self

from detmap.errors import InputError, quote

COARSEST = 0.01  # `0.5` or `1` is taken to be good to a whole percent
FINEST = 2e-7  # many tools add up in float32
HEADLINES = ("AP", "AP50", "mAP")


class Figure(NamedTuple):
    protocol: str
    measure: str
    value: float


@dataclass(frozen=True)
class Expected:
    """A figure as it was printed: a fraction, and the worth of its last digit."""

    value: float
    unit: float

    @classmethod
    def parse(cls, printed: str | float) -> Self:
        """`0.973`, `97.3` and `97.3%` are one figure."""
        text = str(printed).strip().replace(",", ".")
        try:
            number = Decimal(text.removesuffix("%"))
        except InvalidOperation:
            number = Decimal("NaN")
        if not (number.is_finite() and 0 <= number <= 100):
            raise InputError(f"--expected is {quote(printed)}, but must be a figure such as 0.973 or 97.3.")
        if text.endswith("%") or number > 1:
            number = number.scaleb(-2)
        unit = float(f"1e{number.as_tuple().exponent}")
        return cls(float(number), min(max(unit, FINEST), COARSEST))

    def is_rounded(self, value: float) -> bool:
        return abs(value - self.value) <= self.unit / 2 * (1 + 1e-9)

    def fits(self, figure: Figure) -> bool:
        """Whether it is printed so. Only a headline may also be cut short, or too much would fit by chance."""
        return self.is_rounded(figure.value) or (
            figure.measure in HEADLINES and 0 < figure.value - self.value < self.unit
        )

    def may_be_chance(self, figure: Figure) -> bool:
        return figure.measure not in HEADLINES or self.unit >= COARSEST

    def ranked(self, metrics: Mapping[str, Mapping[str, float | None]]) -> list[Figure]:
        """Every defined figure, the likeliest first. Of those that fit, a headline beats a closer lesser measure."""
        figures = [
            Figure(protocol, measure, value)
            for protocol, values in metrics.items()
            for measure, value in values.items()
            if value is not None
        ]

        def unlikeliness(figure: Figure) -> tuple[bool, bool, float]:
            fits = self.fits(figure)
            return not fits, fits and figure.measure not in HEADLINES, round(abs(figure.value - self.value), 12)

        return sorted(figures, key=unlikeliness)
