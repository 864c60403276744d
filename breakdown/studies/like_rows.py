"""Groups of like rows that hide one another: without one of them, the rest hold the fit there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.budget import Budget
from breakdown.model.kernels import squared_lengths
from breakdown.proof.binary import Question
from breakdown.studies.influence import Linearisation, affordable_refits

_ALIKE, _SET_APART = 0.3, 2.0
_LARGEST_SHARE = 0.25
_LEAST_DEGREES, _LEAST_RATIO = 5.0, 3.0
_MOST_SEEDS, _MOST_GROUPS = 100, 5


@dataclass(frozen=True)
class GroupEffect:
    rows: Ints
    angle_degrees: float
    alone_degrees: float


def groups_that_matter(
    question: Question, linearisation: Linearisation, among: Ints, budget: Budget
) -> list[GroupEffect]:
    """They share no rows, and the largest turn comes first. `among` are the rows to start from."""
    angular, effects = linearisation.angular_influence_of_rows, []
    count = int(np.clip(affordable_refits(question.problem, budget) // 2, 4, _MOST_SEEDS))
    for rows in _groups(question, _seeds(among, angular, question.distances), count):
        if budget.expired():
            break
        if (together := linearisation.turn_without(rows)) >= _LEAST_DEGREES:
            alone = linearisation.turn_without(rows[[np.argmax(angular[rows])]])
            if together >= _LEAST_RATIO * alone:
                effects.append(GroupEffect(rows, together, alone))
    return sorted(effects, key=lambda effect: -effect.angle_degrees)[:_MOST_GROUPS]


def _seeds(among: Ints, angular: Floats, distances: Floats) -> Ints:
    """By turns the most influential and the farthest, since a large group hides its influence."""
    ranks = [among[np.argsort(-values[among], kind="stable")] for values in (angular, distances)]
    return np.column_stack(ranks).ravel()


def _groups(question: Question, seeds: Ints, count: int) -> Iterator[Ints]:
    taken, tried = np.zeros(question.problem.n_rows, bool), set[int]()
    for seed in seeds:
        if len(tried) == count:
            return
        if not taken[seed] and seed not in tried:
            tried.add(seed)
            if len(rows := _like(question, seed)) and not taken[rows].any():
                taken[rows] = True
                yield rows


def _like(question: Question, seed: int) -> Ints:
    """The most rows of its label that lie close to it, and well apart from the next."""
    rows, scale, signs = question.space.rows, question.space.scaling.scale, question.problem.signs
    peers = np.flatnonzero(signs == signs[seed])
    blocks = ((rows[peers[block]] - rows[seed]) / scale for block in row_blocks(len(peers)))
    distances = np.sqrt(np.concatenate([squared_lengths(block) for block in blocks]))
    nearest = np.argsort(distances)[: int(_LARGEST_SHARE * len(signs)) + 1]
    last, following = distances[nearest[:-1]], distances[nearest[1:]]
    fits = (last <= _ALIKE * question.distances[seed]) & (following > _SET_APART * last)
    size = np.flatnonzero(fits).max(initial=0) + 1
    return np.sort(peers[nearest[: size * (size > 1)]])
