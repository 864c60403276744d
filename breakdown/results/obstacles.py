"""What a proof makes of each thing in which real training differs from its stand-in."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Obstacle:
    """Why a proof about the stand-in would not be one about the procedure."""

    reason: str
    """It names the cause and the cure."""
    harmless_rows: int = 0
    """So many bad rows surely leave the step as it is."""

    @classmethod
    def of_step(cls, step: str, cure: str, harmless_rows: int = 0) -> "Obstacle":
        reason = f"Retraining works out {step} again from the bad rows, and no proof covers that."
        return cls(f"{reason} {cure}", harmless_rows)


@dataclass(frozen=True)
class CoveredStep:
    """One that bad rows change, and that the stand-in's proof is told to allow for.

    The proof stands. The stand-in's witnesses still leave the step frozen, so they are replayed.
    """

    name: str
    """It completes "Retraining works out … again"."""
    cure: str
    """How to freeze it, which is said if no proof is found."""


def reasons(obstacles: Sequence[Obstacle]) -> str:
    return " ".join(dict.fromkeys(each.reason for each in obstacles))
