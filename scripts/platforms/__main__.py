"""Build detmap for another platform, compare its results with this machine's, and run its tests there."""

import argparse
import json
import shutil
import subprocess
import sys

from scripts.platforms import evaluations
from scripts.platforms.inputs import write_inputs
from scripts.platforms.targets import ROOT, TARGETS, Target

INPUTS = "données 数据"  # a folder name with a space and with letters beyond any one code page


def results_agree(target: Target) -> bool:
    """Run the evaluations on the host and on the target, and print how their values compare."""
    inputs, expected, actual = (target.tree / name for name in (INPUTS, "expected.json", "actual.json"))
    write_inputs(inputs)
    program = ["-m", evaluations.__name__]
    subprocess.run([sys.executable, *program, inputs, expected], cwd=ROOT, check=True)
    if target.run_python(*program, inputs.name, actual.name):
        return False
    return evaluations.compare(json.loads(expected.read_bytes()), json.loads(actual.read_bytes()))


def main() -> int:
    epilog = "All other arguments go to pytest."
    parser = argparse.ArgumentParser("python -m scripts.platforms", None, __doc__, epilog, allow_abbrev=False)
    parser.add_argument("platform", choices=TARGETS)
    parser.add_argument("--only", choices=["results", "tests"], help="only compare the results, or only run the tests")
    parser.add_argument("--one-case", action="store_true", help="run only one case of each parametrized test")
    arguments, for_pytest = parser.parse_known_args()
    if arguments.one_case:
        for_pytest += ["-p", "scripts.platforms.one_case"]

    target = TARGETS[arguments.platform]()
    programs = [target.compiler, target.emulator, "ccache", "micromamba", "pip"]
    if missing := [program for program in programs if not shutil.which(program)]:
        parser.error(f"install {', '.join(missing)} first, as docs/platforms.md shows")
    target.install()
    target.copy_checkout()
    target.compile_kernels()
    agree = arguments.only == "tests" or results_agree(target)
    tests_pass = arguments.only == "results" or target.run_python("-m", "pytest", *for_pytest) == 0
    if not agree:
        print("The results are not the same as on this machine: see above.")
    return 0 if agree and tests_pass else 1


if __name__ == "__main__":
    sys.exit(main())
