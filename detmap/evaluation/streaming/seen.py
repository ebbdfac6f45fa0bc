"""Which images an `Evaluator` has seen, and which of them came twice.

An image with an id is recognized by that id. One without is recognized only by its content, but the frames of a fixed
camera can have equal content too. So it counts as a repeat in just two patterns:

- padding: a distributed sampler fills up the last batches with images that some worker already has;
- a replay: the user forgot `reset()`, and the targets from before `compute()` come again.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from detmap.data.catalog import Key
from detmap.errors import InputError, quote

EMPTY = 0  # the checksum of no rows
_MOST = 0.7  # of an epoch's images; two shuffled epochs that each drop a last batch share more


class Unnamed(int):
    """The id of an image that came without one. It is random, so that no other worker gives it out too."""

    def __str__(self) -> str:
        return "(none given)"


Checksums = tuple[int, int]  # of one image's targets and of its predictions
Contents = dict[Key, Checksums]  # by image id, in order of arrival


class SharedImages(NamedTuple):
    """The ids that two evaluators both have, by whose copy stays."""

    ours: set[Key]
    theirs: set[Key]
    has_other_predictions: bool


class SeenImages:
    """The checksums of the images that an evaluator holds, by id.

    Padding is kept here, and left out only by `compute`, so the order of merging cannot change what counts.
    """

    def __init__(self) -> None:
        self._images: Contents = {}
        # A stream is the images without ids that one worker was given. Its key is the id of its first image.
        self._streams: dict[Key, Contents] = {}
        self._own_stream: Contents = {}
        self._computed_streams: list[Key] = []
        self.replays = ReplayGuard()

    def find_new(self, ids: Sequence[Key], contents: Sequence[Checksums]) -> tuple[list[int], Contents]:
        """Return the indices and the contents of a batch's new images, or refuse the batch. This changes nothing."""
        new: Contents = {}
        indices = []
        for index, key in enumerate(ids):
            content, known = contents[index], self._images.get(key) or new.get(key)
            if known is None:
                new[key] = content
                indices.append(index)
            elif known != content:
                raise InputError(
                    f"image_id {quote(key)} came again with other content.",
                    "Call reset() between epochs, and give each image an id of its own.",
                )
        self.replays.check(new)
        return indices, new

    def add(self, new: Contents) -> None:
        """Record the images that `find_new` returned."""
        self._images.update(new)
        if Unnamed in map(type, new):
            unnamed = _unnamed(new)
            self._own_stream.update(unnamed)
            self._streams[next(iter(self._own_stream))] = self._own_stream
            self.replays.targets += _targets(unnamed)

    def merge(self, other: "SeenImages") -> SharedImages:
        """Add the other's images. A refusal changes nothing."""
        ours, theirs = self._images, other._images
        common = ours.keys() & theirs.keys()
        for key in common:
            if ours[key][0] != theirs[key][0]:
                problem = f"image_id {quote(key)} has different targets in the two evaluators."
                raise InputError(problem, "Give each image an id of its own.")
        for key in other._streams.keys() - self._streams.keys():
            if any(_is_next_epoch(self._streams[computed], other._streams[key]) for computed in self._computed_streams):
                raise _replay_error()
        replaced = {key for key in common if theirs[key] < ours[key]}  # any rule will do that ignores the order
        shared = SharedImages(common - replaced, replaced, any(ours[key] != theirs[key] for key in common))
        ours.update((key, content) for key, content in theirs.items() if key not in shared.ours)
        for key, stream in other._streams.items():
            self._streams[key] = {**self._streams.get(key, {}), **stream}
        other.replays.mark_end()  # a worker's epoch ends where it is merged, though it never computes
        self._own_stream = {}  # later batches must not hide the padding at the end of this stream
        return shared

    def mark_computed(self) -> None:
        """Record that `compute` was called, which is where an epoch may have ended."""
        self._computed_streams = list(self._streams)
        self.replays.mark_end()

    def padding(self) -> set[Key]:
        """Find the images at the end of a worker's stream that exactly repeat another image."""
        streams = list(self._streams.values())
        if len(streams) < 2:
            return set()
        copies = Counter(content for stream in streams for content in stream.values())
        still_frames = _still_frames(streams, copies)
        padding, remaining = set(), copies.copy()
        for stream in reversed(streams):
            for key, content in reversed(stream.items()):
                if content == (EMPTY, EMPTY):
                    continue
                if copies[content] == 1 or content in still_frames:
                    break
                if remaining[content] > 1:  # one copy stays, even if all are at the end of a stream
                    padding.add(key)
                    remaining[content] -= 1
        return padding

    def without(self, ids: Collection[Key]) -> Collection[Key]:
        """Return the ids of the other images, in order of arrival."""
        return dict.fromkeys(key for key in self._images if key not in ids) if ids else self._images


class ReplayGuard:
    """Refuses the batch which shows that the images since a `compute` replay those before it."""

    def __init__(self) -> None:
        self.targets: list[int] = []  # the checksums of the images without ids that `update` was given
        self._ends: set[int] = set()  # how many there were at each `compute`
        self._varied_length = 0  # the number of images that show a replay in the same order; 0 if none would

    def mark_end(self) -> None:
        self._varied_length = self._varied_length or _varied_length(self.targets)
        if self._varied_length:
            self._ends.add(len(self.targets))

    def check(self, images: Contents) -> None:
        """Refuse a replay at its second distinct set of targets or, if it is shuffled, at its last image."""
        new = _targets(_unnamed(images)) if self._ends else []
        for end in self._ends:
            since = len(self.targets) - end
            is_varied = since < self._varied_length <= since + len(new)
            is_complete = since < end <= since + len(new)
            if is_varied or is_complete:
                earlier, later = self.targets[:end], self.targets[end:] + new
                if (is_varied and _start_alike(earlier, later)) or (is_complete and _is_shuffle(earlier, later[:end])):
                    raise _replay_error()


def _replay_error() -> InputError:
    return InputError(
        "the images since compute() have the same targets as those before it, so two epochs would be scored as one.",
        "Call reset() between epochs.",
        "If these are new images, give each an image_id.",
    )


def _unnamed(images: Contents) -> Contents:
    return {key: content for key, content in images.items() if type(key) is Unnamed}


def _targets(images: Contents) -> list[int]:
    return [targets for targets, _ in images.values()]


def _varied_length(targets: Iterable[int]) -> int:
    """Count the images up to the second distinct set of targets. Return 0 if there is none, as with a fixed camera."""
    distinct = {EMPTY}
    for count, checksum in enumerate(targets, 1):
        distinct.add(checksum)
        if len(distinct) > 2:
            return count
    return 0


def _start_alike(first: Iterable[object], second: Iterable[object]) -> bool:
    return all(one == other for one, other in zip(first, second, strict=False))


def _is_shuffle(earlier: list[int], later: list[int]) -> bool:
    """Tell whether most of the `earlier` targets are distinct and come again. A loader may drop its last batch."""
    return len(earlier) > 2 and len(set(earlier) & set(later)) > _MOST * len(earlier)


def _is_next_epoch(earlier: Contents, later: Contents) -> bool:
    """Tell whether a stream has another's varied targets with new predictions. An exact copy simply counts once."""
    return (
        _start_alike(_targets(earlier), _targets(later))
        and _varied_length(_targets(earlier)[: len(later)]) > 0
        and not _start_alike(earlier.values(), later.values())
    )


def _still_frames(streams: Sequence[Contents], copies: Mapping[Checksums, int]) -> set[Checksums]:
    """Find the contents that one worker has several times, as from a fixed camera.

    A sampler that pads whole batches may also give a worker its own first images again. All streams are then equally
    long, and each such image has two copies, which are not next to each other.
    """
    may_pad_with_own = len(set(map(len, streams))) == 1
    still_frames = set()
    for stream in streams:
        still_frames |= {content for content, following in pairwise(stream.values()) if content == following}
        repeated = (content for content, count in Counter(stream.values()).items() if count > 1)
        still_frames |= {content for content in repeated if copies[content] > 2 or not may_pad_with_own}
    return still_frames
