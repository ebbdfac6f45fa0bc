"""The seeded bootstrap over images or rows.

A resample is a whole-number weight per image. It depends only on the seed, its own number and the images to draw
from. So detectors that are resampled one after another get the same resamples, which pairs them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

import numpy as np

from detmap._utils import parallel, progress
from detmap._utils.arrays import Flags, Floats, Indices
from detmap.errors import invalid_option

Measured = TypeVar("Measured")

CONFIDENCE = 0.95
MOST_RESAMPLES = 100_000
FEWEST_ROWS_FOR_THREADS = 10_000  # below this, threads mostly wait for one another to release the interpreter


@dataclass(frozen=True)
class Resampler:
    """Draws images with replacement. The draws are the same for any number of threads and any version of NumPy."""

    resamples: int
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.resamples, Integral) and 1 <= self.resamples <= MOST_RESAMPLES):
            raise invalid_option("resamples", self.resamples, f"a whole number from 1 to {MOST_RESAMPLES:,}")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise invalid_option("seed", self.seed, "a whole number from 0 up")

    def weights(self, number: int, among: Flags) -> Indices:
        """Count how often resample `number` draws each image. It makes one draw per image that is marked in `among`."""
        pool = np.flatnonzero(among)
        # NumPy promises that a bit generator's stream never changes, but not that `Generator.integers` stays as it is.
        drawn = np.random.PCG64([self.seed, number]).random_raw(len(pool)) % len(pool)
        return np.bincount(pool[drawn], minlength=len(among)).astype(np.int32)

    def run(self, measure: Callable[[Indices], Measured], among: Flags, rows: int | None = None) -> list[Measured]:
        """Call `measure(weights)` per resample. Use several threads, unless it works on too few `rows` to gain."""
        results: list[Measured] = []
        with progress.task("resampling", self.resamples, " resamples") as advance:

            def keep(result: Measured) -> None:
                results.append(result)
                advance(1)

            numbers = range(self.resamples)
            threads = len(numbers) if rows is None or rows >= FEWEST_ROWS_FOR_THREADS else 1
            parallel.run_in_order(lambda number: measure(self.weights(number, among)), numbers, keep, threads)
        return results


def interval(values: Floats) -> tuple[float, float] | tuple[None, None]:
    """Return the central 95% of a metric's resamples, without those in which it is undefined."""
    defined = values[~np.isnan(values)]
    if not len(defined):
        return None, None
    low, high = np.quantile(defined, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return low, high
