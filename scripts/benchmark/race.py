"""What a race is, and how one is timed."""

import contextlib
import io
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

MOST_BYTES, MOST_SECONDS = 12 << 30, 120  # for one contestant's process; on some scenes a peer would take far more
SETTLE = 0.25  # seconds; after NumPy's import, OpenBLAS's idle threads spin, and would take a core from the call

# Given a scene's folder, does what is not timed. What it returns is timed, and gives a value to compare.
Call = Callable[[Path], Callable[[], float]]


class Command(NamedTuple):
    """Arguments to Python, run in the scene's folder and timed whole. `value` reads its standard output."""

    words: Sequence[str]
    value: Callable[[str], float] = lambda output: float(output.split()[-1])


def detmap_command(*words: str, metric: str = "AP") -> Command:
    return Command(["-m", "detmap", *words, "--json"], lambda output: float(json.loads(output)["metrics"][metric]))


class Scene(NamedTuple):
    """Input files, which `write(folder, seed)` makes once."""

    name: str
    write: Callable[[Path, int], None]


@dataclass(frozen=True)
class Race:
    """The first contestant is detmap; the others are its peers."""

    name: str
    scene: Scene
    contestants: Mapping[str, Call | Command]
    tolerance: float | None = 1e-12  # between detmap's value and the first peer's; None where they measure otherwise


class Lap(NamedTuple):
    seconds: float
    peak_mb: float
    value: float


def run_race(race: Race, folder: Path, rounds: int, again: Sequence[str]) -> dict[str, Lap]:
    """Each contestant's medians. Rounds are interleaved, so that noise hits everyone alike.

    `again` are the arguments to Python that make a fresh process run `time_call` on the contestant named after them.
    """
    laps: dict[str, list[Lap]] = {name: [] for name in race.contestants}
    for _ in range(rounds):
        for name in list(laps):
            try:
                laps[name].append(_lap(name, race.contestants[name], folder, again))
            except ChildProcessError:
                if name == next(iter(laps)):
                    raise
                print(f"{race.name}: {name} failed or passed a limit, and is left out", file=sys.stderr)
                del laps[name]
    return {name: Lap(*map(statistics.median, zip(*own, strict=True))) for name, own in laps.items()}


def time_call(call: Call, folder: Path) -> None:
    """Print the seconds that a call takes, and its value."""
    with contextlib.redirect_stdout(io.StringIO()):
        work = call(folder)
        time.sleep(SETTLE)
        started = time.perf_counter()
        value = work()
        seconds = time.perf_counter() - started
    print(seconds, float(value))


def _lap(name: str, contestant: Call | Command, folder: Path, again: Sequence[str]) -> Lap:
    if isinstance(contestant, Command):
        seconds, peak_mb, output = _run_python(name, contestant.words, folder)
        return Lap(seconds, peak_mb, contestant.value(output))
    _, peak_mb, output = _run_python(name, [*again, name], None)
    seconds, value = map(float, output.split()[-2:])
    return Lap(seconds, peak_mb, value)


def _run_python(name: str, words: Sequence[str], folder: Path | None) -> tuple[float, float, str]:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *words], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        if hasattr(resource, "prlimit"):
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ChildProcessError(f"{name} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)), output
