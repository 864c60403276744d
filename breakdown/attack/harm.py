"""The worst that attacks with a fixed number of bad rows do to metrics, scores and coefficients."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.attack import class_campaign as of_classes
from breakdown.attack import regression_campaign as of_regressions
from breakdown.attack.ascent import Ascent, ascents, first_gradients, sensitivity_at
from breakdown.attack.campaign import Position, leading_count
from breakdown.attack.choices import is_narrowed, within_reach
from breakdown.attack.class_campaign import Aim, aims_at, lowering
from breakdown.attack.exchanges import Attempt, Exchanges
from breakdown.attack.witness import moved
from breakdown.budget import Budget
from breakdown.findings.refits import Refit, referee, settle, settle_together
from breakdown.model.losses import HINGE
from breakdown.proof.binary import BinaryQuestion, SparseQuestion
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import HalfSpace
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.limits import Probes
from breakdown.proof.question import Criterion, Question, Trained
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.solvers.minima import refit_seconds

_ENTRIES_OF_REFITS = 40_000_000


class Attacks(ABC):
    """Every attempt is tried on every quantity, since one aimed elsewhere may be the worst."""

    question: Question
    """In a space that holds the points that attacks may use."""
    attempts: list[Any]
    """The first has no bad rows."""
    refits: float
    """About how many refits each kind of quantity may take."""
    most_aimed_at: int
    """Of the coefficients. The attempts that move `most_watched` of them farthest are kept."""
    most_watched: int

    def __init__(self, asked: Question, rows: int, budget: Budget) -> None:
        self.asked, self.rows, self.budget = asked, within_reach(asked, rows), budget

    @abstractmethod
    def attack(self, criteria: Sequence[Criterion]) -> None:
        """Each one, from several starts."""

    def polish(self, criteria: Sequence[Criterion]) -> None:  # noqa: B027  It is optional.
        """Each one again, from whichever attempt so far has hurt it most."""

    @abstractmethod
    def _lower(self, probe: Probes, refits: float) -> Attempt:
        """The best attempt on one probe."""

    @abstractmethod
    def _effort_on_predictions(self, shards: int) -> tuple[float, int]:
        """The refits for each prediction, and how many predictions may get them."""

    @abstractmethod
    def _most_settled(self, needed: int) -> int: ...

    def _resistance(self, leads: Probes) -> Floats:
        """Ranks predictions by how hard they are to change."""
        return leads.at(self.question.fit.theta)

    def stretch(self, coefficients: Probes) -> None:
        """Lowers and raises each one in turn, while the refits last."""
        count = 2 * min(len(coefficients), self.most_watched)
        for place in range(min(count, 2 * self.most_aimed_at)):
            if not self.budget.expired():
                probe = coefficients[place // 2 : place // 2 + 1]
                self._lower(-probe if place % 2 else probe, self.refits / count)

    def overturn(self, leads: Probes, shards: int = 1) -> None:
        """Attacks each prediction, the likeliest first, until several in a row resist."""
        (each, left), failures = self._effort_on_predictions(shards), 0
        standing = self._overturned_by(leads) < 0
        for row in np.argsort(self._resistance(leads), kind="stable").tolist():
            if left <= 0 or failures >= self.budget.pick(5, 15, 50) or self.budget.expired():
                break
            if standing[row]:
                standing &= leads.at(self._lower(leads[row : row + 1], each).best.theta) > 0
                left, failures = left - 1, (failures + 1) * bool(standing[row])

    def _overturned_by(self, leads: Probes) -> Ints:
        """For each prediction, an attempt that clearly changes it, or −1. Few serve them all."""
        beta, sizes = self.question.fit.beta, self.question.column_sizes
        clearance = 1e-4 * np.linalg.norm(beta if sizes is None else beta * sizes)
        counts = [np.sum(leads.at(one.best.theta) < -clearance) for one in self.attempts]
        places = np.full(len(leads), -1)
        for at in np.argsort(counts, kind="stable")[::-1].tolist():
            if counts[at]:
                places[(leads.at(self.attempts[at].best.theta) < -clearance) & (places < 0)] = at
        return places

    def worst_for(self, criterion: Criterion) -> Any:
        question = self.question.watching(criterion)
        return min(
            self.attempts,
            key=lambda one: criterion.slack(question, Trained(question.problem, one.best.theta)),
        )

    def strongest(self) -> Attempt:
        """Against the question's own criterion."""
        return self.worst_for(self.asked.criterion)

    def overturning(self, leads: Probes) -> list[Attempt]:
        """Few attempts that change all the predictions that any does."""
        places = self._overturned_by(leads)
        return self._most_useful_first(places[places >= 0])

    def stretching(self, coefficients: Probes) -> list[Attempt]:
        """Those that move some coefficient the farthest."""
        thetas = np.array([one.best.theta for one in self.attempts])
        values = coefficients[: self.most_watched].at_each(thetas)
        return self._most_useful_first(np.append(values.argmin(axis=0), values.argmax(axis=0)))

    def _most_useful_first(self, places: Ints) -> list[Attempt]:
        places, counts = np.unique(places, return_counts=True)
        return [self.attempts[at] for at in places[np.argsort(-counts, kind="stable")]]

    def settled(self, needed: Sequence[Attempt], others: Iterable[Attempt] = ()) -> list[Refit]:
        """Refitted as a verifier would, in this order, while the refits last."""
        distinct = {id(one): one for one in (*needed, *others) if len(one.corruption)}
        chosen, refits = [*distinct.values()][: self._most_settled(len(needed))], []
        # The needed ones give the metrics, so each gets the least doubt that can be had.
        rest = [] if self.budget.overdue() else chosen[len(needed) :]
        corruptions, fits = [one.corruption for one in rest], [one.best for one in rest]
        known = dict(
            zip(map(id, rest), settle_together(self.asked, corruptions, fits), strict=True)
        )
        for attempt in chosen:
            if (refit := known.get(id(attempt))) is not None:
                refits.append(refit)
                continue
            if refits and self.budget.overdue():
                break
            question, corruption = attempt.corruption.placed_in(self.asked)
            starts = [moved(attempt.best, self.question, question), question.fit]
            with self.budget.dispensable():
                refits += filter(None, [settle(question, corruption, starts, referee(self.budget))])
        return refits


class BinaryAttacks(Attacks):
    question: BinaryQuestion

    def __init__(self, question: BinaryQuestion, rows: int, budget: Budget) -> None:
        super().__init__(question, rows, budget)
        self.ascents, self.leading = ascents(question, budget.seed), leading_count(question)
        self.question = self.ascents[0].question
        problem = self.question.problem
        self.clean = sensitivity_at(problem, self.question.fit.theta)
        self.attempts = [self.ascents[0].opening(self.clean)]
        seconds, self.most_stored, self.most_watched = self._costs()
        seconds *= 1 if problem.loss.convex and problem.loss.shape != HINGE else 3
        self.refits = budget.pick(0.15, 3, 30) / seconds
        self.most_aimed_at = max(1, math.ceil(int(3 * self.refits) / 2))

    def _costs(self) -> tuple[float, int, int]:
        """About the seconds of a refit, the most refits to store, and `most_watched`."""
        problem = self.question.problem
        seconds = 6e-4 + 1.2e-8 * problem.features.size * (1 + problem.dimension / 60)
        return seconds, sys.maxsize, 2000

    def attack(self, criteria: Sequence[Criterion]) -> None:
        share = self.refits / (6 * len(criteria))
        for criterion in criteria:
            aimed = [ascent.aimed(criterion) for ascent in self.ascents]
            gradients = first_gradients(aimed[0].question, self.clean)
            starts = [(one, gradient) for gradient in gradients for one in aimed[: self.leading]]
            starts += [(ascent, None) for ascent in aimed[self.leading :] if share >= 6]
            for ascent, gradient in starts[: max(1, int(3 * share)) * self.leading]:
                if not self.budget.expired():
                    self._push(ascent, share, gradient)
            if is_narrowed(self.question):
                worst = self.worst_for(criterion)
                start = aimed[0].refit(worst.corruption, worst.best, worst.target)
                exchanges = Exchanges(aimed[0], 6 * share, self.budget)
                self.attempts += exchanges.around(start, self.rows)

    def polish(self, criteria: Sequence[Criterion]) -> None:
        rounds = int(np.clip(self.refits / (4 * len(criteria)), 0, 12))
        for criterion in criteria if rounds and self.rows else ():
            worst = self.worst_for(criterion)
            if self.budget.expired() or not len(worst.corruption):
                continue
            ascent = self.ascents[0].aimed(criterion).sharpened()
            start = ascent.refit(worst.corruption, worst.best, worst.target)
            self.attempts += ascent.pushed(start, self.rows, 1, rounds)

    def strongest(self) -> Position:
        return min(self.attempts, key=lambda one: (not one.broken, one.distance))

    def _push(self, ascent: Ascent, refits: float, gradient: Floats | None = None) -> Position:
        steps, rounds = int(np.clip(refits / 2, 1, 6)), int(np.clip(refits / 2 - 0.5, 0, 6))
        opening = ascent.opening(self.clean, gradient)
        found = [*ascent.pushed(opening, self.rows, steps, rounds)]
        self.attempts += found
        return min(found, key=lambda position: position.distance, default=opening)

    def _lower(self, probe: Probes, refits: float) -> Position:
        aim = HalfSpace(probe.linear.dense()[0], float(probe.offsets[0]))
        aimed = (ascent.aimed(aim) for ascent in self.ascents[: self.leading])
        return min((self._push(ascent, refits) for ascent in aimed), key=lambda one: one.distance)

    def _resistance(self, leads: Probes) -> Floats:
        return leads.at(self.question.fit.theta) / (self.clean.lengths(leads) + 1e-300)

    def _effort_on_predictions(self, shards: int) -> tuple[float, int]:
        each = max(1.5, min(self.budget.pick(1.5, 8, 12), self.refits / 100))
        return each, min(math.ceil((5 * self.refits + 10 / shards) / each), self.most_stored)

    def _most_settled(self, needed: int) -> int:
        """A bounded loss's refits are dear."""
        return self.most_stored if self.asked.problem.loss.convex else self.budget.pick(6, 16, 60)


class SparseAttacks(BinaryAttacks):
    def _costs(self) -> tuple[float, int, int]:
        problem = self.question.problem
        seconds = 3e-3 + 3e-7 * problem.features.size + 1e-6 * problem.dimension
        # A certificate holds the coefficients of every refit.
        most_stored = 8 + self.budget.pick(100_000, 600_000, 3_000_000) // problem.dimension
        return seconds, most_stored, min(most_stored // 8, 200)


class ClassAttacks(Attacks):
    question: ClassQuestion

    def __init__(
        self, question: ClassQuestion, rows: int, budget: Budget, most_refits: int
    ) -> None:
        super().__init__(question, rows, budget)
        self.question, self.clean = question, of_classes.Position.clean(question)
        self.attempts = [self.clean]
        self.balls = of_classes.radii(question)[: leading_count(question)]
        self.refits = min(budget.pick(0.3, 4, 30) / refit_seconds(question.problem), most_refits)
        self.most_aimed_at, self.most_watched = int(self.refits / 2) + 1, sys.maxsize

    def attack(self, criteria: Sequence[Criterion]) -> None:
        share = self.refits / len(criteria)
        for criterion in criteria:
            count = int(np.clip(share / 8, 2, 14))
            aims = [*islice(aims_at(self.question.watching(criterion), self.clean.inverse), count)]
            for aim in aims:
                self._push(aim, share / count)
            if is_narrowed(self.question):
                campaign = of_classes.Campaign(self.question, aims[0], self.balls[0])
                start = campaign.refit(self.worst_for(criterion).corruption, self.clean)
                self._keep(Exchanges(campaign, share, self.budget).around(start, self.rows))

    def _keep(self, positions: Iterable[of_classes.Position]) -> None:
        """Without their problems, each of which may hold a copy of the table."""
        for found in positions:
            light = of_classes.Position(found.corruption, self.clean.problem, found.best)
            self.attempts.append(light)

    def _push(self, aim: Aim, refits: float) -> Attempt:
        steps, rounds = int(np.clip(refits / 2, 1, 5)), int(np.clip(refits / 2 - 0.5, 0, 5))
        if self.rows and not (len(self.attempts) > 1 and self.budget.expired()):
            for ball in self.balls:
                campaign = of_classes.Campaign(self.question, aim, ball)
                self._keep(campaign.pushed(self.clean, self.rows, steps, rounds))
        return self.attempts[-1]

    def _lower(self, probe: Probes, refits: float) -> Attempt:
        return self._push(
            next(lowering(probe, self.question.fit.theta, self.clean.inverse)), refits
        )

    def _effort_on_predictions(self, shards: int) -> tuple[float, int]:
        each = float(np.clip(self.refits / 60, 2, 8))
        return each, math.ceil(2 * self.refits / (each + 1))

    def _most_settled(self, needed: int) -> int:
        return needed + int(self.refits / (1 if self.question.problem.loss.convex else 60))


class RegressionAttacks(Attacks):
    """An attack on a coefficient that is `significant` raises its p-value, whatever the level."""

    question: RegressionQuestion

    def __init__(self, question: RegressionQuestion, rows: int, budget: Budget) -> None:
        super().__init__(question, rows, budget)
        self.question, self._worst = question, dict[Criterion, Attempt]()
        self.attempts = [of_regressions.Position(Corruption.on(question), question.fit)]
        self.refits = budget.pick(0.3, 3, 30) / refit_seconds(question.problem)
        self.most_aimed_at = self.most_watched = max(3, int(self.refits / 2))

    def attack(self, criteria: Sequence[Criterion]) -> None:
        for criterion in criteria:
            aim = criterion
            if isinstance(criterion, Significance) and criterion.significant:
                aim = replace(criterion, level=1.0)
            self._worst[criterion] = self._push(aim, self.refits / len(criteria))

    def worst_for(self, criterion: Criterion) -> Attempt:
        """A test depends on more than θ, so only the attacks on it are compared."""
        if isinstance(criterion, Significance):
            return self._worst.get(criterion, self.attempts[0])
        return super().worst_for(criterion)

    def _lower(self, probe: Probes, refits: float) -> Attempt:
        return self._push(HalfSpace(probe.linear.vectors[0], float(probe.offsets[0])), refits)

    def _push(self, aim: Criterion, refits: float) -> Attempt:
        batches, seeds = int(np.clip(refits / 12, 1, 8)), int(min(refits / 6, 30)) * (self.rows > 0)
        starts = of_regressions.openings(self.question.watching(aim), batches, seeds, self.rows)
        to_zero, found = isinstance(aim, Significance) and aim.significant, []
        for campaign, start in islice(starts, int(np.clip(refits / (8 * batches), 1, 8))):
            steps = chain([start], campaign.grown(start, self.rows, self.budget, to_zero))
            found.append((campaign, min(steps, key=campaign.value)))
        campaign, best = min(found, key=lambda pair: pair[1].value)
        others = Exchanges(campaign, min(refits / 3, 60), self.budget, of_rows=True)
        best = min(chain([best], others.around(best, self.rows)), key=campaign.value)
        self.attempts.append(of_regressions.Position(best.corruption, best.best))
        return self.attempts[-1]

    def _effort_on_predictions(self, shards: int) -> tuple[float, int]:
        return 0.0, 0

    def _most_settled(self, needed: int) -> int:
        """Each refit keeps its projection, which is about twice the table."""
        problem, width = self.question.problem, self.question.fit.projection.width
        entries = problem.n_distinct * (2 * problem.dimension + 12) + width**2
        return max(min(needed, 2) + 2, _ENTRIES_OF_REFITS // entries)


def attacks_on(question: Question, rows: int, budget: Budget, most_refits: int = 4000) -> Attacks:
    """`most_refits` is for several classes, whose campaigns can use far more than two's."""
    if isinstance(question, ClassQuestion):
        return ClassAttacks(question, rows, budget, most_refits)
    if isinstance(question, RegressionQuestion):
        return RegressionAttacks(question, rows, budget)
    assert isinstance(question, BinaryQuestion)
    kind = SparseAttacks if isinstance(question, SparseQuestion) else BinaryAttacks
    return kind(question, rows, budget)
