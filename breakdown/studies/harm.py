"""The worst that attacks with a fixed number of bad rows do to metrics, scores and coefficients."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.ascent import Ascent, ascents, first_gradients
from breakdown.attack.campaign import Position
from breakdown.attack.plans import leading_count
from breakdown.attack.sensitivity import sensitivity_at
from breakdown.attack.witness import moved
from breakdown.budget import Budget
from breakdown.findings.refits import Refit, referee, settle
from breakdown.model.losses import HINGE
from breakdown.model.sparse import SparseProblem
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Criterion, HalfSpace, Trained
from breakdown.proof.criteria.predictions import Metric, classed_as
from breakdown.proof.limits import Probes
from breakdown.proof.question import Question


class Barrage:
    """Every attack is tried on every quantity, since one aimed elsewhere may be the worst."""

    def __init__(self, question: Question, rows: int, budget: Budget) -> None:
        self.asked, self.rows, self.budget = question, rows, budget
        self.ascents = ascents(question, budget.seed)
        self.leading = leading_count(question)
        self.question = self.ascents[0].question
        """In a space that holds the points that attacks may use."""
        self.clean = sensitivity_at(self.question.problem, self.question.fit.theta)
        self.positions = [self.ascents[0].opening(self.clean)]
        problem = self.question.problem
        each = 6e-4 + 1.2e-8 * problem.features.size * (1 + problem.dimension / 60)
        self.most_shots, self.most_stretched = sys.maxsize, 2000
        if isinstance(problem, SparseProblem):
            each = 3e-3 + 3e-7 * problem.features.size + 1e-6 * problem.dimension
            # A certificate holds every shot's coefficients.
            self.most_shots = 8 + budget.pick(100_000, 600_000, 3_000_000) // problem.dimension
            self.most_stretched = min(self.most_shots // 8, 200)
        each *= 1 if problem.loss.convex and problem.loss.shape != HINGE else 3
        self.refits = budget.pick(0.15, 3, 30) / each
        """About how many refits each kind of quantity may take."""

    def push(self, ascent: Ascent, refits: float, gradient: Floats | None = None) -> Position:
        steps, rounds = int(np.clip(refits / 2, 1, 6)), int(np.clip(refits / 2 - 0.5, 0, 6))
        opening = ascent.opening(self.clean, gradient)
        return self._keep(opening, ascent.pushed(opening, self.rows, steps, rounds))

    def lower(self, vector: Floats, refits: float) -> Position:
        """The best attack on one linear function."""
        aimed = (ascent.aimed(HalfSpace(vector)) for ascent in self.ascents[: self.leading])
        return min((self.push(ascent, refits) for ascent in aimed), key=lambda one: one.distance)

    def _keep(self, start: Position, found: Iterable[Position]) -> Position:
        positions = [*found]
        self.positions += positions
        return min(positions, key=lambda position: position.distance, default=start)

    def attack(self, criteria: Sequence[Criterion]) -> None:
        """Each from several starts, and then from whichever attack so far has hurt it most."""
        share = self.refits / (6 * len(criteria))
        for criterion in criteria:
            aimed = [ascent.aimed(criterion) for ascent in self.ascents]
            gradients = first_gradients(aimed[0].question, self.clean)
            starts = [(one, gradient) for gradient in gradients for one in aimed[: self.leading]]
            starts += [(ascent, None) for ascent in aimed[self.leading :] if share >= 6]
            for ascent, gradient in starts[: max(1, int(3 * share)) * self.leading]:
                if not self.budget.expired():
                    self.push(ascent, share, gradient)

    def polish(self, criteria: Sequence[Criterion]) -> None:
        rounds = int(np.clip(self.refits / (4 * len(criteria)), 0, 12))
        for criterion in criteria if rounds and self.rows else ():
            worst = self.worst_for(criterion)
            if self.budget.expired() or not len(worst.corruption):
                continue
            ascent = self.ascents[0].aimed(criterion).sharpened()
            start = ascent.refit(worst.corruption, worst.best, worst.target)
            self._keep(start, ascent.pushed(start, self.rows, 1, rounds))

    def stretch(self, vectors: Floats) -> None:
        """Lowers each linear function in turn, while the refits last."""
        for vector in vectors[: max(2, int(3 * self.refits))]:
            if not self.budget.expired():
                self.lower(vector, self.refits / len(vectors))

    def overturn(self, probes: Probes, signs: Floats, shards: int = 1) -> None:
        """Attacks each prediction, the likeliest first, until several in a row resist."""
        vectors, theta = probes.vectors, self.question.fit.theta
        lengths = self.clean.lengths(probes)
        standing = self.overturned_by(probes, signs) < 0
        each, failures = self.budget.pick(1.5, 8, 12), 0
        each = max(1.5, min(each, self.refits / 100))
        left = min(5 * self.refits + 10 / shards, each * self.most_shots)
        for row in np.argsort(vectors @ theta / (lengths + 1e-300), kind="stable").tolist():
            if left <= 0 or failures >= self.budget.pick(5, 15, 50) or self.budget.expired():
                break
            if standing[row]:
                found = self.lower(probes[row : row + 1].dense()[0], each)
                standing &= classed_as(vectors @ found.best.theta, signs)
                left, failures = left - each, (failures + 1) * bool(standing[row])

    def overturned_by(self, probes: Probes, signs: Floats) -> Ints:
        """For each prediction, an attack that changes it, or −1. Few attacks serve them all."""
        beta, sizes = self.question.fit.beta, self.question.column_sizes
        places = np.full(len(probes), -1)
        clearance = 1e-4 * np.linalg.norm(beta if sizes is None else beta * sizes)

        def changes(at: int) -> Bools:
            scores = probes.vectors @ self.positions[at].best.theta
            return ~classed_as(scores + clearance, signs)

        counts = [int(changes(at).sum()) for at in range(len(self.positions))]
        for at in np.argsort(counts, kind="stable")[::-1].tolist():
            if counts[at]:
                places[changes(at) & (places < 0)] = at
        return places

    def worst_for(self, criterion: Criterion) -> Position:
        question = self.question.watching(criterion)
        return min(
            self.positions,
            key=lambda one: criterion.slack(question, Trained(question.problem, one.best.theta)),
        )

    def settled(self, positions: Iterable[Position]) -> list[Refit]:
        """Refitted as a verifier would. A bounded loss's refits are dear, so only the first are."""
        distinct = [*{id(one): one for one in positions if len(one.corruption)}.values()]
        if not self.asked.problem.loss.convex:
            distinct = distinct[: self.budget.pick(6, 16, 60)]
        refits: list[Refit | None] = []
        for position in distinct[: self.most_shots]:
            if refits and self.budget.overdue():
                break
            question, corruption = position.corruption.placed_in(self.asked)
            starts = [moved(position.best, self.question, question), question.fit]
            with self.budget.dispensable():
                refits.append(settle(question, corruption, starts, referee(self.budget)))
        return [refit for refit in refits if refit is not None]


def harm_to(
    question: Question, metrics: Sequence[Metric], rows: int, budget: Budget
) -> list[Refit]:
    barrage = Barrage(question.watching(Angle()), rows, budget)
    with budget.dispensable():
        barrage.attack(metrics)
        barrage.polish(metrics)
    return barrage.settled(barrage.worst_for(metric) for metric in metrics)
