"""Prepare for the import of NumPy and the kernels. This changes the process only if detmap is the command."""

import atexit
import gc
import os
import sys
from importlib.machinery import PathFinder
from types import TracebackType

from detmap import _utils

_SOURCE_SUFFIXES = (".py", ".pxd", ".toml", ".html", ".css", ".js")
# While `python -m` imports the package, only `orig_argv` has its name. Later, `argv` has the path of `__main__.py`.
_PROGRAM = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
# What Python itself was told to run. A profiler, or a script that sets `argv`, has more to do after the command.
_OUTERMOST = next((word for word in sys.orig_argv[1:] if not word.startswith("-")), "")
_IS_COMMAND, _IS_OUTERMOST = (
    os.path.basename(program).removesuffix(".exe") == "detmap" for program in (_PROGRAM, _OUTERMOST)
)


def prepare(package_path: list[str]) -> None:
    """Set up the process if detmap is the command, and make `package_path` lead to compiled kernels.

    After `pip install .`, Python run in the checkout imports the checkout, where nothing is compiled. The installed
    copy then takes its place, provided that it has the same sources.
    """
    if _IS_COMMAND:
        sys.excepthook = _report_uncaught
        # detmap multiplies no matrices, and OpenBLAS's idle threads spin on every core for a tenth of a second.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.disable()  # until `finish`: imports leave no garbage, and searching for some takes a tenth of their time
    (package,) = package_path
    if _is_compiled(package):
        return
    for folder in sys.path:
        installed = os.path.abspath(os.path.join(folder, "detmap"))
        if _is_compiled(installed) and _has_same_sources(installed, package):
            package_path[:] = [installed]
            _utils.__path__ = [os.path.join(installed, "_utils")]  # it has kernels too, and is imported already
            return
    advice = f"this copy of detmap is not compiled: run `pip install -e .` in {os.path.dirname(package)}"
    raise SystemExit(f"error: {advice}") if _IS_COMMAND else ImportError(advice)


def finish() -> None:
    """Once the command is imported, collect garbage again, but never search its modules, not even at exit."""
    if _IS_COMMAND:
        gc.freeze()
        gc.enable()


def leave(status: int) -> None:
    """End the process if it runs only detmap, without freeing each module first, which takes 3% of a short run."""
    if _IS_OUTERMOST:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _is_compiled(package: str) -> bool:
    """Look for the one kernel that has no Python source."""
    return PathFinder.find_spec("detmap._shared_kernel", [package]) is not None


def _has_same_sources(installed: str, package: str) -> bool:
    """Compare an installed package with that of a checkout, whose presets lie beside it."""
    import filecmp
    from pathlib import Path

    configs = Path(package).with_name("configs")
    for ours, theirs in [(Path(package), Path(installed)), (configs, Path(installed, "configs"))]:
        names = [path.relative_to(ours) for path in ours.rglob("*") if path.suffix in _SOURCE_SUFFIXES]
        same, _, _ = filecmp.cmpfiles(ours, theirs, names, shallow=False)
        if len(same) < len(names):
            return False
    return True


def _report_uncaught(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Print no traceback for a Ctrl-C that comes during the imports, before `main` can catch it."""
    if kind is not KeyboardInterrupt:
        sys.__excepthook__(kind, error, traceback)
