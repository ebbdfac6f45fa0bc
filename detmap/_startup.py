"""What must happen before NumPy and the kernels are imported."""

import os
import sys
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import TracebackType

_ROOT = os.path.dirname(os.path.dirname(__file__))


class KernelFinder:
    """Loads kernels only in compiled form.

    After `pip install .`, a command run in the checkout imports the checkout, where nothing is compiled.
    The installed kernels then serve, if they were built from the same sources.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (name.startswith("detmap.") and name.endswith("_kernel")):
            return None
        for root in (_ROOT, *sys.path):
            spec = PathFinder.find_spec(name, [os.path.join(root, *name.split(".")[:-1])])
            is_compiled = spec is not None and isinstance(spec.loader, ExtensionFileLoader)
            if is_compiled and (root == _ROOT or _kernel_sources(root) == _kernel_sources(_ROOT)):
                return spec
        advice = f"detmap is not compiled: run `pip install -e .` in {_ROOT}"
        raise SystemExit(f"error: {advice}") if _is_the_command() else ImportError(advice)


@cache
def _kernel_sources(root: str) -> set[bytes]:
    from pathlib import Path

    return {path.read_bytes() for pattern in ("*_kernel.py", "*.pxd") for path in Path(root, "detmap").rglob(pattern)}


def _is_the_command() -> bool:
    """While `python -m detmap` imports the package, `sys.argv[0]` is `-m` and only `orig_argv` has the name."""
    program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
    return os.path.basename(program).removesuffix(".exe") == "detmap"


def _report_uncaught(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Ctrl-C may come during the imports, before `main` is there to catch it."""
    if kind is not KeyboardInterrupt:
        sys.__excepthook__(kind, error, traceback)


sys.meta_path.insert(0, KernelFinder)
if _is_the_command():
    sys.excepthook = _report_uncaught
    # detmap multiplies no matrices, and OpenBLAS's idle threads spin on every core for a tenth of a second.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
