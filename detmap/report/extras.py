"""Say what to install for an optional feature."""

import importlib.util

from detmap.errors import InputError

_NEEDS = {  # the module to import, the package to install, and what needs it
    "plots": ("matplotlib", "matplotlib", "plots"),
    "reports": ("jinja2", "jinja2", "reports"),
    "overlays": ("cv2", "opencv-python", "images in reports or overlays"),
}


def require(*features: str) -> None:
    """Check that the libraries for these features are installed, without importing them."""
    missing = [feature for feature in features if importlib.util.find_spec(_NEEDS[feature][0]) is None]
    if missing:
        packages = " ".join(_NEEDS[feature][1] for feature in missing)
        problem = f"{' and '.join(_NEEDS[feature][2] for feature in missing)} need a library that is not installed."
        raise InputError(problem, f"Run: pip install {packages}")
