"""Score several shapes, such as boxes and masks, in one pass over the batches."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from detmap.data.protocol import Protocol
from detmap.data.shapes import SHAPES, IouType
from detmap.errors import InputError, invalid_option
from detmap.evaluation.result import Result
from detmap.formats.library_objects import list_images

if TYPE_CHECKING:
    from detmap.evaluation.streaming.evaluator import Evaluator


class ResultsByShape(dict[IouType, Result]):
    """A `Result` for each IoU type."""

    def scalars(self, prefix: str = "", per_class: bool = False) -> dict[str, float]:
        """Return the `scalars` of every result, under keys such as `bbox_AP` and `segm_AP`."""
        parts = (result.scalars(f"{prefix}{iou_type}_", per_class) for iou_type, result in self.items())
        return {key: value for part in parts for key, value in part.items()}

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.values()))


class SeveralShapes:
    """What `Evaluator` returns for several IoU types: it has the same methods, and one evaluator for each type."""

    def __init__(self, make: "type[Evaluator]", *arguments: Any, iou_type: Sequence[IouType], **options: Any) -> None:
        if not iou_type or not all(isinstance(name, str) and name in SHAPES for name in iou_type):
            raise invalid_option("iou_type", iou_type, f"one or more of {', '.join(SHAPES)}")
        sigmas = options.pop("sigmas", None)
        takes_sigmas = [name for name in iou_type if SHAPES[name].uses_sigmas] or iou_type
        self._evaluators = {
            name: make(*arguments, iou_type=name, sigmas=sigmas if name in takes_sigmas else None, **options)
            for name in iou_type
        }

    @property
    def protocol(self) -> dict[IouType, Protocol]:
        """The protocol in force for each IoU type."""
        return {name: evaluator.protocol for name, evaluator in self._evaluators.items()}

    def reset(self) -> None:
        """Forget every image."""
        for evaluator in self._evaluators.values():
            evaluator.reset()

    def update(self, predictions: Iterable[object], targets: Iterable[object] | None = None) -> None:
        """Add a batch that holds all the shapes. A batch that is refused adds nothing."""
        listed = list_images(predictions, "predictions"), None if targets is None else list_images(targets, "targets")
        for add in [evaluator._check(*listed) for evaluator in self._evaluators.values()]:
            add()

    def merge(self, other: Self) -> Self:
        """Add the images of another evaluator of the same shapes."""
        if not isinstance(other, SeveralShapes) or other._evaluators.keys() != self._evaluators.keys():
            raise InputError("only evaluators with the same settings can be merged, but iou_type differs.")
        for name, evaluator in self._evaluators.items():
            evaluator.merge(other._evaluators[name])
        return self

    def gather(self, group: object = None) -> Self:
        """Merge the evaluators of all `torch.distributed` workers into each one."""
        for evaluator in self._evaluators.values():
            evaluator.gather(group)
        return self

    def compute(self) -> ResultsByShape:
        """Compute the metrics of each shape."""
        return ResultsByShape({name: evaluator.compute() for name, evaluator in self._evaluators.items()})
