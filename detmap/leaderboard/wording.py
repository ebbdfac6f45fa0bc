"""Turn messages that were written for someone at a command line into messages for a participant."""

import re

from detmap.errors import InputError

_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")"""
_SENTENCE = re.compile(rf"(?:{_QUOTED}|[^\n])+?(?:[.?](?=\s)|$)\s*", re.MULTILINE)
_FLAG = re.compile(rf"{_QUOTED}|(?<![\w/-])--([a-z][a-z-]+)")
_CLASSES = "Use the competition's own classes, by its names or ids."
_ADVICE = {
    "encoding": "Save the file as UTF-8.",
    "box-format": "Write boxes in the layout that the competition asks for, with no size below zero.",
    "dt-format": "Use a format that the competition asks for.",
    "ignore-unknown": "Leave out what the competition does not list.",
    "iou-type": "Submit the kind of shape that the competition scores, in a format that holds it.",
    "sigmas": "Give x, y and visibility for each point of the competition's skeleton.",
    "score-column": "Put the score where the competition asks for it.",
    "split": "Submit the files of one image set.",
    "names": _CLASSES,
    "class-offset": _CLASSES,
    "class-map": _CLASSES,
    "save-conf": "Save the predictions with their scores (save_conf=True).",
}
_PHRASES = {
    "Give the ground truth first and the detections second.": "Give each detection a score.",
    "(not in --names)": "(past the list of names)",
}


class HostError(InputError):
    """A fault in the competition's own files. The message is safe for a participant; `details` is not."""

    def __init__(self, summary: str, details: str | None = None) -> None:
        self.summary, self.details = summary, details or summary
        where = "" if details is None else "\nThe details are withheld here. `detmap rank` shows them to the host."
        super().__init__(f"this is the host's fault, not the submission's: {summary}{where}")

    def __reduce__(self) -> tuple[type, tuple[str, str | None]]:
        return type(self), (self.summary, None if self.details == self.summary else self.details)

    def in_full(self) -> "HostError":
        return HostError(self.details)


def for_participant(message: str, is_refusal: bool = True) -> str:
    """The message without the sentences that name a flag. A refusal gets advice in their place."""
    for phrase, plainer in _PHRASES.items():
        message = message.replace(phrase, plainer)
    first, *others = _SENTENCE.findall(message) or [""]
    # The first sentence says what is wrong, so only its flags can go.
    sentences = [_FLAG.sub(lambda word: f"the competition's {word[1]}" if word[1] else word[0], first)]
    for sentence in others:
        flag = next(filter(None, _FLAG.findall(sentence)), None)
        if flag is None:
            sentences.append(sentence)
        elif is_refusal and flag in _ADVICE and (advice := f"{_ADVICE[flag]} ") not in sentences:
            sentences.append(advice)
    return "".join(sentences).strip()
