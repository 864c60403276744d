"""What a proof makes of each thing in which real training differs from its stand-in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breakdown.api_schemas.contamination import SuspectRows
from breakdown.data.suspects import group_of_each, trusted_rows
from breakdown.data.table import Table
from breakdown.proof.worst_rows import Suspects


@dataclass(frozen=True)
class Obstacle:
    """Why a proof about the stand-in would not be one about the procedure."""

    reason: str
    """It names the cause and the cure."""
    harmless_rows: int = 0
    """So many bad rows surely leave the step as it is. Under `by`, a procedure counts groups."""

    @classmethod
    def of_step(cls, step: str, cure: str, harmless_rows: int = 0) -> "Obstacle":
        reason = f"Retraining works out {step} again from the bad rows, and no proof covers that."
        return cls(f"{reason} {cure}", harmless_rows)

    def in_units(self, suspects: Suspects) -> "Obstacle":
        """From one that counts rows."""
        return replace(self, harmless_rows=suspects.units_within(self.harmless_rows))


def suspects_in(table: Table, asked: SuspectRows) -> Suspects:
    copies = np.ones(len(table.class_index), np.int64) if table.copies is None else table.copies
    narrowed = trusted_rows(asked, table), group_of_each(asked, table)
    return Suspects(copies, table.copies is not None, *narrowed)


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
