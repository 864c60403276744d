"""From limits on every minimiser to limits on what the trained model gives.

A solver stops near the minimiser, and retrained steps can move the very rows that are scored.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.limits import Limits, Probes, Rising
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.drift import changed_parts, require_baselines
from breakdown.proof.steps.probes import MOVE_PROBES, ProbeMoves
from breakdown.proof.stopping import Stopping, stopping_of, takes_a_tolerance


def needs_allowances(question: Question) -> bool:
    has_categories = question.steps is not None and question.steps.categories
    return bool(question.tolerance or has_categories or changed_parts(question) & MOVE_PROBES)


def as_trained(question: Question, rows: int, limits: Limits) -> Limits:
    """`limits` hold for the minimisers after up to so many bad rows."""
    try:
        require_baselines(question, rows)
        return limits if limits.counts_only else _widened(question, rows, limits)
    except InvalidProof:
        return Limits()


def _widened(question: Question, rows: int, limits: Limits) -> Limits:
    moves_probes = bool(changed_parts(question) & MOVE_PROBES)
    if not (question.tolerance or moves_probes):
        return limits
    moves = ProbeMoves(question, rows, limits) if moves_probes else None
    exact = _Widened(question, limits, moves)
    if not question.tolerance:
        return exact
    if not takes_a_tolerance(question) or (stopping := stopping_of(question, rows, exact)) is None:
        return Limits()
    slack = np.sqrt(stopping.spread.diagonal()[1:])
    return _Widened(question, limits, moves and ProbeMoves(question, rows, limits, slack), stopping)


@dataclass(frozen=True)
class _Widened(Limits):
    question: Question
    exact: Limits
    by_steps: ProbeMoves | None
    stopping: Stopping | None = None

    def _moves(self, probes: Probes) -> Floats:
        probes = probes.linear
        moves = np.zeros(len(probes)) if self.by_steps is None else self.by_steps.of(probes)
        return moves if self.stopping is None else moves + self.stopping.moves(probes)

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        moves = self._moves(probes)
        if wanted is not None:
            wanted = np.where(moves < math.inf, wanted + np.nan_to_num(moves), -math.inf)
        return self.exact.least(probes, wanted) - moves

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        moves = np.array([*map(self._moves, sets)])
        return self.exact.least_of(sets, lambda lows: figure(lows - moves))

    def unmoved(self, scores: Probes) -> tuple[Limits, Floats]:
        if self.by_steps is None:
            return super().unmoved(scores)
        return replace(self, by_steps=None), self.by_steps.of(scores)

    def parts(self) -> Iterator[Limits]:
        return (replace(self, exact=part) for part in self.exact.parts())

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """A steady curvature changes by at most a factor of e^δ when a margin moves by δ."""
        question, move = self.question, 0.0
        if self.by_steps is not None:
            return super().standard_errors(probe)
        if self.stopping is not None:
            if question.contamination.places or not question.problem.loss.steady_curvature:
                return super().standard_errors(probe)
            rows = np.pad(question.problem.features, ((0, 0), (1, 0)), constant_values=1)
            move = min(self._moves(Probes(rows, np.zeros(len(rows)))).max(), 100)
        least, most = self.exact.standard_errors(probe)
        return least * math.exp(-move / 2), most * math.exp(move / 2)

    def degrees_of_freedom(self) -> tuple[float, float]:
        return self.exact.degrees_of_freedom()

    def stays_positive(self, probe: Probes) -> bool:
        if self._moves(probe).any():
            return super().stays_positive(probe)
        return self.exact.stays_positive(probe)

    @property
    def broken_floor(self) -> float | None:
        return self.exact.broken_floor

    @property
    def _along(self) -> tuple[Floats, float]:
        """The reference's direction, and the least that a minimiser has of it."""
        vector = self.question.directions.vectors[0]
        return vector, float(self.exact.least(Probes(vector[None], np.zeros(1)))[0])

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        moves, joint = self._moves(probes), math.inf
        free = moves == math.inf
        moves[free], given_up = 0, float(weights[free].sum())
        if self.exact.exhaustive or not moves.any():
            lowered = probes.shifted(-moves)
            return given_up + self.exact.most_lost(lowered, weights * ~free, wanted - given_up)
        if self.question.several_classes or not isinstance(probes.linear.vectors, np.ndarray):
            moved = free | (moves > 0)
            alone = super().most_lost(probes[moved], weights[moved])
            return alone + self.exact.most_lost(probes, weights * ~moved, wanted - alone)
        vector, least = self._along
        if least > 0:
            # Each minimiser has vector·θ ≥ least, so this lowers every probe by at least its move.
            vectors = probes.linear.vectors - np.outer(moves / least, vector)
            lowered = Probes(vectors, probes.outside).shifted(probes.offsets)
            joint = given_up + self.exact.most_lost(lowered, weights * ~free, wanted - given_up)
        return joint if joint < wanted else min(joint, super().most_lost(probes, weights))

    def widest_turn(self, wanted: float = 0.0) -> float:
        question = self.question
        if Part.LEVELS not in changed_parts(question):
            return self._turn(wanted)
        # A new level's coefficient is at a right angle to all of the clean fit's.
        if self.stopping is None:
            return 90.0 if super().stays_positive(question.directions) else 180.0
        return 90.0 if self._turn(90.0) < 90 else 180.0

    def _turn(self, wanted: float) -> float:
        if self.stopping is None:
            return self.exact.widest_turn(wanted)
        # The clean fit, from which the turn is taken, has stopped near its minimiser too.
        extra = of_clean_fit = self.stopping_turn
        if (chosen := self.question.chosen) is not None:
            clean = as_trained(chosen, 0, _AtTheFit(chosen.fit.theta))
            of_clean_fit = clean.stopping_turn if isinstance(clean, _Widened) else 180.0
        extra += of_clean_fit
        return min(self.exact.widest_turn(max(wanted - extra, 0.0)) + extra, 180.0)

    @property
    def stopping_turn(self) -> float:
        """The widest angle between a fit within the tolerance and its minimiser."""
        question = self.question
        assert isinstance(question, BinaryQuestion) and self.stopping is not None
        least, image = self._along[1], question.metric_times(question.reference)
        if not least > 0:
            return 180.0
        shortest = least * np.linalg.norm(image) / math.sqrt(question.reference @ image)
        move = question.metric_stretch * math.sqrt(
            np.linalg.eigvalsh(self.stopping.spread[1:, 1:])[-1]
        )
        return math.degrees(math.asin(move / shortest)) if move < shortest else 180.0


@dataclass(frozen=True)
class _AtTheFit(Limits):
    """With no bad rows."""

    theta: Floats

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return probes.at(self.theta)
