"""Time detmap beside its peers, and print one Markdown row per race.

examples:
  python -m scripts.benchmark                    the races of docs/benchmarks.md
  python -m scripts.benchmark '*' --list
  python -m scripts.benchmark 'boxes/files-*'
"""

import argparse
import importlib
import multiprocessing
import pkgutil
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

from scripts.benchmark import races
from scripts.benchmark.race import Command, Lap, Race, Scene, run_race, time_call

HEADER = "| race | detmap | fastest peer | speed | peak memory | leanest peer |\n|---|--:|---|--:|--:|--:|"
PUBLISHED = Path(__file__).with_name("published.txt").read_text(encoding="utf-8").split()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=PUBLISHED, help="names of races, with wildcards")
    parser.add_argument("--list", action="store_true", help="only list the races")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--scenes", type=Path, default=Path("build/scenes"), help="where scenes are kept")
    parser.add_argument("--contestant", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    chosen = find_races(arguments.patterns)
    if not chosen:
        parser.error("no race has such a name; see --list")
    if arguments.list:
        print("\n".join(chosen))
        return 0

    agree = True
    for number, (name, race) in enumerate(chosen.items()):
        folder = scene_folder(race.scene, arguments.scenes.resolve(), arguments.seed)
        if (call := race.contestants.get(arguments.contestant)) and not isinstance(call, Command):
            time_call(call, folder)
            return 0
        again = ["-m", "scripts.benchmark", name, f"--seed={arguments.seed}", f"--scenes={arguments.scenes}"]
        laps = run_race(race, folder, arguments.rounds, [*again, "--contestant"])
        print(*[HEADER] * (number == 0), row(name, laps), sep="\n", flush=True)
        agree &= values_agree(name, laps, race.tolerance)
    return 0 if agree else 1


def find_races(patterns: list[str]) -> dict[str, Race]:
    """By `module/race`. Only the modules that a pattern can reach are imported."""
    found = {}
    for module in pkgutil.iter_modules(races.__path__):
        if any(fnmatch(module.name, pattern.split("/")[0]) for pattern in patterns):
            listed = importlib.import_module(f"{races.__name__}.{module.name}").RACES
            found |= {f"{module.name}/{race.name}": race for race in listed}
    return {name: race for name, race in found.items() if any(fnmatch(name, pattern) for pattern in patterns)}


def scene_folder(scene: Scene, scenes: Path, seed: int) -> Path:
    folder = scenes / f"{scene.name}-{seed}"
    if not folder.exists():
        draft = folder.with_name(f".{folder.name}")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        # In a process of its own, since a child's peak memory starts at its parent's.
        writer = multiprocessing.get_context("fork").Process(target=scene.write, args=(draft, seed))
        writer.start()
        writer.join()
        if writer.exitcode:
            sys.exit(f"could not write the scene {scene.name}")
        draft.rename(folder)
    return folder


def row(name: str, laps: dict[str, Lap]) -> str:
    (_, ours), *peers = laps.items()
    if not peers:
        return f"| {name} | {ours.seconds:.3g} s | none | | {ours.peak_mb:,.0f} MB | |"
    peer, fastest = min(peers, key=lambda entry: entry[1].seconds)
    leanest = min(lap.peak_mb for _, lap in peers)
    times = f"{ours.seconds:.3g} s | {fastest.seconds:.3g} s, {peer} | {fastest.seconds / ours.seconds:.1f}x"
    return f"| {name} | {times} | {ours.peak_mb:,.0f} MB | {leanest:,.0f} MB |"


def values_agree(name: str, laps: dict[str, Lap], tolerance: float | None) -> bool:
    (_, ours), *peers = laps.items()
    if tolerance is None or not peers or abs(ours.value - peers[0][1].value) <= tolerance:
        return True
    print(f"{name}: detmap gives {ours.value}, but {peers[0][0]} gives {peers[0][1].value}", file=sys.stderr)
    return False


if __name__ == "__main__":
    sys.exit(main())
