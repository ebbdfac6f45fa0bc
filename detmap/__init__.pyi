# The public names. Editors and type checkers read this file, and lazy_loader imports each name on first use.

from . import analysis as analysis
from . import classification as classification
from . import coco as coco
from . import leaderboard as leaderboard
from . import report as report
from .analysis.comparison import compare as compare
from .analysis.comparison_result import Comparison as Comparison
from .analysis.cross_validation import cross_validate as cross_validate
from .analysis.explain import explain as explain
from .analysis.explanation import Explanation as Explanation
from .analysis.fppi import fppi_curve as fppi_curve
from .analysis.fppi import miss_rate as miss_rate
from .data.dataset import Detections as Detections
from .data.dataset import GroundTruth as GroundTruth
from .data.options import Options as Options
from .data.presets import load_protocol as load_protocol
from .data.protocol import Protocol as Protocol
from .errors import InputError as InputError
from .evaluation.check import LabelCheck as LabelCheck
from .evaluation.check import check as check
from .evaluation.convert import convert as convert
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.evaluate import read_detections as read_detections
from .evaluation.evaluate import read_ground_truth as read_ground_truth
from .evaluation.result import ClassMetrics as ClassMetrics
from .evaluation.result import Result as Result
from .evaluation.shards import evaluate_shards as evaluate_shards
from .evaluation.split import split as split
from .evaluation.streaming.evaluator import Evaluator as Evaluator
from .evaluation.unscored import UnscoredResult as UnscoredResult
from .folds.result import FoldResult as FoldResult

__version__: str
