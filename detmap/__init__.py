"""Exact, fast evaluation of object detectors and classifiers."""

from detmap import _startup  # noqa: F401  (must come first)
from detmap.dataset import Detections, GroundTruth
from detmap.detection.evaluate import evaluate
from detmap.detection.result import Result
from detmap.errors import InputError
from detmap.formats.options import Reading
from detmap.formats.read import read_ground_truth
from detmap.presets import load_protocol
from detmap.protocol import Protocol

__version__ = "0.1.0"
__all__ = [
    "Detections",
    "GroundTruth",
    "InputError",
    "Protocol",
    "Reading",
    "Result",
    "evaluate",
    "load_protocol",
    "read_ground_truth",
]
