"""What every checker shares."""

from breakdown.proof.contamination import Effect
from breakdown.proof.question import Question

ROUNDING = 1e-9
"""Taken off every bound, relative to the size of its terms."""

SMALLEST_HINT = 1e-60
"""The squares of far smaller multipliers underflow, which no relative padding covers."""


class InvalidProof(Exception):
    """The certificate does not describe a proof."""


def effect_of(question: Question) -> Effect:
    if question.contamination.effect is None:
        raise InvalidProof(f"Nothing is proved under `{question.contamination.name}`.")
    return question.contamination.effect


def require_every_class(question: Question, rows: int) -> None:
    """A model of several classes is trained on those that it sees, so each must keep a row."""
    if question.several_classes and rows > question.most_safe_rows:
        raise InvalidProof("So many bad rows can leave a class with none.")
