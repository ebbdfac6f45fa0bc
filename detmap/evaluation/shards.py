"""Score a data set that comes as shards: workers read and match them, and send back only the matches."""

import os
import typing
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, overload

import numpy as np

from detmap._utils.files_read import record
from detmap.checks.misread import MisreadError
from detmap.data.catalog import Key, as_number
from detmap.data.names import name_key
from detmap.data.options import Options, check_options, documenting
from detmap.detection.align_classes import counts_from_one
from detmap.detection.matches import Matches, keep_images
from detmap.errors import InputError, Option, Phrase, invalid_option, quote
from detmap.evaluation import pipeline
from detmap.evaluation.result import Result
from detmap.formats.read import DetectionsLike, GroundTruthLike

if TYPE_CHECKING:
    from detmap.evaluation.by_fold import FoldsLike
    from detmap.folds.result import FoldResult

Shard = tuple[GroundTruthLike, DetectionsLike]


class Client(typing.Protocol):
    """A Dask `Client`, or an executor of `concurrent.futures`."""

    def submit(self, function: Callable[[], Any], /) -> Any: ...


class _MatchedShard(NamedTuple):
    """What a worker returns for one shard."""

    part: pipeline.Part
    refusal: MisreadError | None  # raised only once all shards agree on how their classes are numbered
    counts_from_one: bool
    files: list[str]


@overload
def evaluate_shards(
    shards: Iterable[Shard], client: Client | None = None, *, folds: None = None, **options: Unpack[Options]
) -> Result: ...
@overload
def evaluate_shards(
    shards: Iterable[Shard], client: Client | None = None, *, folds: "FoldsLike", **options: Unpack[Options]
) -> "FoldResult[Result]": ...
@documenting(Options)
def evaluate_shards(
    shards: Iterable[Shard],
    client: Client | None = None,
    *,
    folds: "FoldsLike | None" = None,
    **options: Unpack[Options],
) -> "Result | FoldResult[Result]":
    """Score pairs of a ground truth and detections as one data set.

    Args:
        shards: The pairs, each as `evaluate` takes them. No image may have boxes in two pairs.
        client: A Dask `Client` or a `concurrent.futures` executor, whose workers can read the paths. Without one,
            the shards are read in this process, one after another.
        folds: As in `evaluate`.

    Returns:
        What `evaluate` would return for the whole data set, without the boxes that error analysis needs.

    Example:
        >>> result = evaluate_shards([("examples/coco/truth.json", "examples/coco/detections.json")])
        >>> round(result.metrics["AP50"], 3)
        0.833
    """
    options = check_options(options, Options, "evaluate_shards")
    pairs = _checked_pairs(shards)
    if client is not None and not hasattr(client, "submit"):
        raise invalid_option("client", client, "a Dask Client or an executor")
    with pipeline.running(options):
        result = pipeline.combine_parts(_match_shards(pairs, client, options), options)
        pipeline.check_max_detections(result.matches)
        return pipeline.split_by_fold(result, folds, options)


def _checked_pairs(shards: Iterable[Shard]) -> list[Shard]:
    pairs = list(shards) if isinstance(shards, Iterable) else []
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError(f"shards must be pairs of a ground truth and detections, but are {quote(pairs or shards)}.")
    return pairs


def _match_shards(pairs: Sequence[Shard], client: Client | None, options: Options) -> list[pipeline.Part]:
    """Match every shard, and match again if some of them could not tell their class numbering or their shape."""
    options = {**options, "image_list": None}  # a shard has only some of the images, so this waits for the whole
    done = _run_all(pairs, client, options)
    if 0 < sum(each.counts_from_one for each in done) < len(done):  # a shard without the last class cannot tell
        options["class_offset"] = -1
        done = _run_all(pairs, client, options)
    if len(shapes := {each.part.matches.protocol.iou_type for each in done if len(each.part.matches.score)}) == 1:
        options = {**options, "iou_type": shapes.pop()}  # nor can one without detections tell their shape
        if any(each.part.matches.protocol.iou_type != options["iou_type"] for each in done):
            done = _run_all(pairs, client, options)
    for number, each in enumerate(done, 1):
        record(each.files)
        if error := each.refusal:
            raise MisreadError(error.problem, *error.remedies, location=f"shard {number}, {error.location}")
    matches = [each.part.matches for each in done]
    _refuse_disagreement(matches)
    return [each.part._replace(matches=own) for each, own in zip(done, _with_each_image_once(matches), strict=True)]


def _run_all(pairs: Sequence[Shard], client: Client | None, options: Options) -> list[_MatchedShard]:
    # The random bytes keep Dask from reusing the result of an equal task, whose files may have changed since.
    tasks = [partial(_match_shard, pair, options, os.urandom(16)) for pair in pairs]
    if client is None:
        return [task() for task in tasks]
    futures = list(map(client.submit, tasks))
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _match_shard(shard: Shard, options: Options, nonce: bytes) -> _MatchedShard:
    with pipeline.running(options):
        inputs, protocol = pipeline.read_inputs(*shard, options, is_part=True)
        matched = pipeline.match_inputs(inputs, protocol)
        refusal = None
        try:
            matched.notices.extend(pipeline.check_for_misreading(inputs, Result(matched.matches)))
        except MisreadError as error:
            refusal = error
        rows = inputs.ground_truth, inputs.detections
        files = [path for each in rows for path in each.all_files_read().paths("file", "part")]
        return _MatchedShard(matched.as_part(), refusal, counts_from_one(*rows, options), files)


def _refuse_disagreement(parts: list[Matches]) -> None:
    """Refuse shards that imply different shapes or protocols, or that number or spell one class differently."""
    first = parts[0].protocol
    first_ids: dict[str, Key] = {}
    for part in parts:
        for option, setting in (("iou_type", "iou_type"), ("protocol", "name")):
            ours, theirs = getattr(first, setting), getattr(part.protocol, setting)
            if ours != theirs:
                raise InputError(
                    f"the shards call for {ours} and {theirs}.", Phrase("Choose with ", Option(option), ".")
                )
        ids = {name_key(part.classes.title(at), ignore=""): key for at, key in enumerate(part.classes.ids)}
        for name, key in ids.items():
            if (other := first_ids.setdefault(name, key)) != key:
                raise InputError(
                    f"the class {quote(name)} is {quote(other)} in one shard and {quote(key)} in another.",
                    "Number and spell the classes of all shards alike.",
                )


def _with_each_image_once(parts: list[Matches]) -> list[Matches]:
    """Keep each image in one part only. Shards may all list every image, as when they share a table of sizes."""
    keys = [[as_number(key) if key == str(as_number(key)) else key for key in part.images.ids] for part in parts]
    if len(set(chain.from_iterable(keys))) == sum(map(len, keys)):
        return parts
    owner: dict[Key, int] = {}
    for number, part in enumerate(parts):
        for image in np.union1d(part.image, part.object_image).tolist():
            if owner.setdefault(keys[number][image], number) != number:
                raise InputError(f"image {quote(part.images.ids[image])} has boxes in two shards.", "Split by image.")
    return [
        keep_images(part, np.array([owner.setdefault(key, number) == number for key in keys[number]], bool))
        for number, part in enumerate(parts)
    ]
