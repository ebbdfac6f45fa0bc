"""Score a data set that comes as shards: workers read and match, and only `Matches` travel."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from detmap.detection.evaluate import evaluate
from detmap.detection.matches import Matches
from detmap.detection.merging import merge_matches
from detmap.detection.notices import flag_notices
from detmap.detection.result import Result
from detmap.errors import InputError, quote
from detmap.formats.read import DetectionsLike, GroundTruthLike
from detmap.parallel import thread_limit

Shard = tuple[GroundTruthLike, DetectionsLike]


class _Matched(NamedTuple):
    matches: Matches
    notices: list[str]


def evaluate_shards(shards: Iterable[Shard], client: Any = None, **keywords: Any) -> Result:
    """Score pairs of a ground truth and detections as one data set. No image may be in two pairs.

    client: a Dask `Client` or a `concurrent.futures` executor, whose workers can read the paths.
        Without one, the shards are read here, one after another.
    keywords: those of `evaluate`, for every shard.
    """
    pairs = list(shards)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError(f"shards must be pairs of a ground truth and detections, but are {quote(pairs)}.")
    parts, notices = zip(*_match_all(pairs, client, keywords), strict=True)
    _refuse_unlike(parts)
    with thread_limit(keywords.get("threads")):
        matches = merge_matches(parts)
        del parts  # ranking can use their memory
        return Result(matches, notices=list(dict.fromkeys(notice for some in notices for notice in some)))


def _match_all(pairs: list[Shard], client: Any, keywords: dict[str, Any]) -> list[_Matched]:
    if client is None:
        return [_Task(pair, keywords)() for pair in pairs]
    futures = [client.submit(_Task(pair, keywords)) for pair in pairs]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


class _Task:
    """The work on one shard."""

    def __init__(self, shard: Shard, keywords: dict[str, Any]) -> None:
        self._shard, self._keywords = shard, keywords
        self._nonce = os.urandom(16)  # Dask reuses the result of an equal task, though its files may have changed

    def __call__(self) -> _Matched:
        result = evaluate(*self._shard, **self._keywords)
        truth, detections = result.truth, result.detections
        assert truth is not None
        assert detections is not None
        return _Matched(result.matches, [*truth.notices, *detections.notices, *flag_notices(truth, result.protocol)])


def _refuse_unlike(parts: Sequence[Matches]) -> None:
    """One class must not end up as two, for having another id or spelling in some shard."""
    first_ids: dict[str, Any] = {}
    for part in parts:
        if part.protocol != parts[0].protocol:
            raise InputError(f"the shards call for {parts[0].protocol.name} and {part.protocol.name}. Pass protocol=.")
        ids = {"".join(part.classes.title(at).casefold().split()): key for at, key in enumerate(part.classes.ids)}
        for name, key in ids.items():
            if (other := first_ids.setdefault(name, key)) != key:
                raise InputError(
                    f"the class {quote(name)} is {quote(other)} in one shard and {quote(key)} in another. "
                    "Number and spell the classes of all shards alike."
                )
