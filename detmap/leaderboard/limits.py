"""How large a submission may be."""

from dataclasses import asdict, dataclass

from detmap.errors import InputError

ANY_RATIO_BYTES = 1 << 26  # up to here a file may compress as well as it likes
SPARE_ROWS = 1 << 18  # reading stops this far past the limit: headers, empty lines and lists of images are rows too


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The table `[limits]` of a competition file."""

    bytes: int = 4_000_000_000
    unpacked_bytes: int = 8_000_000_000
    compression: int = 100  # unpacked bytes per byte; results shrink about 5 times, and bombs 1,000
    members: int = 200_000
    detections: int = 20_000_000
    detections_per_image: int = 100_000

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            if limit < 1:
                raise InputError(f"the limit {name} is {limit}, but must be a whole number from 1 up.")

    def check_bytes(self, name: str, size: int) -> None:
        if size > self.bytes:
            raise _past(name, "has", self.bytes, "bytes", "Submit fewer detections, or write fewer digits.")

    def check_unpacked(self, name: str, size: int, packed_size: int) -> None:
        advice = "Submit only the results, without padding or repeats."
        if size > self.unpacked_bytes:
            raise _past(name, "comes to", self.unpacked_bytes, "unpacked bytes", advice)
        if size > max(ANY_RATIO_BYTES, self.compression * packed_size):
            raise _past(name, "unpacks to", self.compression, "times its size", advice)

    def check_members(self, name: str, count: int) -> None:
        if count > self.members:
            raise _past(name, "has", self.members, "members", "Submit only the files with results.")

    def check_detections(self, name: str, count: int) -> None:
        if count > self.detections:
            raise _past(name, "has", self.detections, "detections or rows", "Leave out the lowest scores.")

    def check_image(self, name: str, count: int) -> None:
        if count > self.detections_per_image:
            raise _past(name, "has", self.detections_per_image, "detections", "Leave out the lowest scores.")


def _past(name: str, verb: str, limit: int, unit: str, advice: str) -> InputError:
    return InputError(f"{name} {verb} more than {limit:,} {unit}, the competition's limit. {advice}")
