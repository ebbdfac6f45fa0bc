"""Load kernels only in compiled form, borrowing an installed copy when a checkout has none."""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path

_ROOT = Path(__file__).parents[1]


class KernelFinder:
    """After `pip install .`, a command run in the checkout imports the checkout, where nothing is compiled."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (name.startswith("detmap.") and name.endswith("_kernel")):
            return None
        for root in (_ROOT, *map(Path, sys.path)):
            spec = PathFinder.find_spec(name, [str(root.joinpath(*name.split(".")[:-1]))])
            is_compiled = spec is not None and isinstance(spec.loader, ExtensionFileLoader)
            if is_compiled and (root == _ROOT or _kernel_sources(root) == _kernel_sources(_ROOT)):
                return spec
        raise ImportError(f"detmap is not compiled: run `pip install -e .` in {_ROOT}")


def _kernel_sources(root: Path) -> set[bytes]:
    return {path.read_bytes() for pattern in ("*_kernel.py", "*.pxd") for path in (root / "detmap").rglob(pattern)}


sys.meta_path.insert(0, KernelFinder)
