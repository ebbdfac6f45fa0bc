"""Say what to install for an optional feature."""

import importlib.util

from detmap.errors import InputError

_NEEDS = {
    "plots": ("matplotlib", "matplotlib"),
    "reports": ("jinja2", "jinja2"),
    "overlays": ("cv2", "opencv-python"),
}


def require(*features: str) -> None:
    """Refuse unless the libraries for these features are there. It imports none of them."""
    missing = [feature for feature in features if importlib.util.find_spec(_NEEDS[feature][0]) is None]
    if missing:
        packages = " ".join(_NEEDS[feature][1] for feature in missing)
        raise InputError(f"{' and '.join(missing)} need a library that is not installed. Run: pip install {packages}")
