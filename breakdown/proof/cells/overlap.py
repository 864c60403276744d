"""Without a penalty: evidence that no few bad rows can leave the classes separated."""

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of

Group = tuple[Ints, Floats]
"""Rows, and positive weights under which their signed vectors cancel."""


def scaled_rows(question: Question) -> Floats:
    """The signed rows. Rescaling a column or a row changes no sign of a margin."""
    problem = question.problem
    rows = np.column_stack([problem.signs, problem.features * problem.signs[:, None]])
    rows /= np.abs(rows).mean(axis=0) + 1e-300
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def overlaps(rows: Floats, weights: Floats) -> bool:
    """Whether every θ but 0 gives one of these rows a negative margin."""
    if len(rows) <= rows.shape[1] or not weights.min() > 0:
        return False
    weights = weights / weights.max()
    narrowest = np.linalg.svd(rows, compute_uv=False)[-1]
    leftover = np.linalg.norm(weights @ rows) + ROUNDING * weights.sum()
    return bool(weights.min() * narrowest > leftover)


def groups_needed(question: Question, rows: int) -> int:
    """Each bad row can spoil one group, unless the clean rows all stay."""
    return 1 if effect_of(question).keeps else rows + 1


def take_group(free: Ints, members: Ints) -> int:
    """A group counts as often as its members have `free` copies, which this uses up."""
    times = int(free[members].min())
    free[members] -= times
    return times


def check_overlap(question: Question, rows: int, groups: list[Group]) -> None:
    free, signed, count = question.problem.row_copies.copy(), scaled_rows(question), 0
    for members, _ in groups:
        if members.min() < 0 or len(np.unique(members)) < len(members) or not free[members].all():
            raise InvalidProof("The groups of rows are not disjoint.")
        count += take_group(free, members)
    if count < groups_needed(question, rows):
        raise InvalidProof("Too few groups show that the classes cannot be separated.")
    if not all(overlaps(signed[at], weights) for at, weights in groups):
        raise InvalidProof("A group of rows can be separated.")
