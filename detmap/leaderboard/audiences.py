"""Word messages for a participant, who can change only the submission, and for the host, who can edit settings."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from detmap.errors import INPUTS_IN_ORDER, Audience, InputError, Notice, Phrase, addressing
from detmap.leaderboard.settings import NOT_SETTINGS

# What a participant can do in place of setting an option.
_ADVICE = {
    "encoding": "Save the file as UTF-8.",
    "box_format": "Write boxes in the layout that the competition asks for, with no negative size.",
    "dt_format": "Use a format that the competition asks for.",
    "ignore_unknown": "Leave out what the competition does not list.",
    "iou_type": "Submit the kind of shape that the competition scores, in a format that holds it.",
    "sigmas": "Give x, y and visibility for each point of the competition's skeleton.",
    "score_column": "Put the score where the competition asks for it.",
    "split": "Submit the files of one image set.",
    **dict.fromkeys(["names", "class_offset", "class_map"], "Use the competition's own classes, by its names or ids."),
}


class Participant(Audience):
    """Replaces each remedy that needs an option by advice on the submission, or drops it."""

    def spell(self, name: str, value: object) -> str:
        return f"the competition's {name.replace('_', ' ')}"

    def adapt(self, remedy: Phrase) -> Phrase | None:
        if remedy == INPUTS_IN_ORDER:
            return Phrase("Give each detection a score.")
        if not (names := remedy.option_names()):
            return remedy
        return Phrase(_ADVICE[names[0]]) if names[0] in _ADVICE else None


class Host(Audience):
    """Shows options as lines of the competition file."""

    def spell(self, name: str, value: object) -> str:
        return f"`{name}`" if value is None else f"`{name} = {json.dumps(value, ensure_ascii=False, default=str)}`"

    def adapt(self, remedy: Phrase) -> Phrase | None:
        return remedy if remedy != INPUTS_IN_ORDER and NOT_SETTINGS.isdisjoint(remedy.option_names()) else None


class HostError(InputError):
    """A fault in the competition's own files. Its message is safe to show to a participant.

    Args:
        fault: What is wrong.
        summary: Replaces the message of a fault that may quote the answers or a split that is not published.

    Attributes:
        details: The whole message of the fault, for the host alone.

    >>> error = HostError(InputError("bbox is [7, 0, -7, 9]."), "the ground truth cannot be read.")
    >>> "bbox" in str(error), error.details
    (False, 'bbox is [7, 0, -7, 9].')
    """

    def __init__(self, fault: InputError, summary: str | None = None) -> None:
        self._fault, self._summary, self.details = fault, summary, str(fault)
        if summary is not None:
            fault = InputError(summary, "The details are withheld here. `detmap rank` shows them to the host.")
        where = "" if fault.location is None else f"{fault.location}: "
        problem = Phrase("this is the host's fault, not the submission's: ", where, fault.problem)
        with addressing(Host()):
            super().__init__(problem, *fault.remedies)

    def __reduce__(self) -> tuple[type, tuple[InputError, str | None]]:
        return type(self), (self._fault, self._summary)

    def in_full(self) -> "HostError":
        """Return the same error with the details in its message."""
        return HostError(self._fault)


@contextmanager
def host_at_fault(summary: str | None = None) -> Iterator[None]:
    """Turn refusals into `HostError`. Platforms show all output to the participant, so some need a `summary`."""
    try:
        with addressing(Host()):
            yield
    except InputError as error:
        raise HostError(error, summary) from None


@contextmanager
def participant_at_fault() -> Iterator[None]:
    """Word refusals for the participant."""
    with addressing(Participant()):
        try:
            yield
        except InputError as error:  # raised anew, since a platform may show the traceback and its causes
            raise InputError(error.problem, *error.remedies, location=error.location) from None
        except MemoryError:
            problem = "the submission does not fit in the scoring machine's memory."
            raise InputError(problem, "Make it smaller.") from None


def participant_notices(notices: Iterable[Notice]) -> list[str]:
    """Drop the remedies that need an option. The submission was accepted, so they need no advice in their place."""
    texts = []
    with addressing(Participant()):
        for notice in notices:
            remedies = [remedy for remedy in notice.remedies if not remedy.option_names()]
            texts.append(str(Notice(notice.problem, *remedies, location=notice.location)))
    return texts
