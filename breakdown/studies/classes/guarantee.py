"""What a fixed number of bad rows can do: proved limits, and the worst that witnesses did."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from breakdown.attack.classes.aims import Aim, aims_at, linear
from breakdown.attack.classes.campaign import Campaign, Position, radii
from breakdown.attack.plans import leading_count
from breakdown.budget import Budget
from breakdown.findings.classes import ClassRefit, limits_of, settle
from breakdown.proof.classes.criteria import ClassCriterion, Kept, OneKept, Turn
from breakdown.proof.classes.grounds import ClassGrounds
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.prover.classes import all_refits, searches
from breakdown.solvers.classes import refit_seconds


class Barrage:
    """Every attack is tried on every quantity, since one aimed elsewhere may be the worst."""

    def __init__(
        self, question: ClassQuestion, rows: int, budget: Budget, most_refits: int = 4000
    ) -> None:
        self.question, self.rows, self.budget = question, rows, budget
        self.clean = Position.clean(question)
        self.positions = [self.clean]
        self.balls = radii(question)[: leading_count(question.geometry)]
        self.refits = min(budget.pick(0.3, 4, 30) / refit_seconds(question.problem), most_refits)
        """About how many refits each kind of quantity may take."""

    def push(self, aim: Aim, refits: float) -> Position:
        steps, rounds = int(np.clip(refits / 2, 1, 5)), int(np.clip(refits / 2 - 0.5, 0, 5))
        if self.rows and not (len(self.positions) > 1 and self.budget.expired()):
            for ball in self.balls:
                campaign = Campaign(self.question, aim, ball)
                for found in campaign.pushed(self.clean, self.rows, steps, rounds):
                    # Without its problem, which may hold a copy of the table.
                    self.positions.append(Position(found.corruption, self.clean.problem, found.fit))
        return self.positions[-1]

    def attack(self, criteria: Sequence[ClassCriterion]) -> None:
        share = self.refits / len(criteria)
        for criterion in criteria:
            count = int(np.clip(share / 8, 2, 14))
            for aim in islice(aims_at(criterion, self.clean.fit.theta, self.clean.inverse), count):
                self.push(aim, share / count)

    def overturn(self, predictions: Kept) -> None:
        """Attacks each prediction, the closest first, until several in a row resist."""
        theta, failures, left = self.clean.fit.theta, 0, 2 * self.refits
        standing = ~np.any([predictions.lost(each.fit.theta) for each in self.positions], axis=0)
        for row in np.argsort(predictions.leads(theta), kind="stable"):
            if left <= 0 or failures >= self.budget.pick(5, 15, 50) or self.budget.expired():
                return
            if standing[row]:
                one = OneKept(predictions.vectors[[row]], predictions.classes[[row]], np.ones(1))
                aim = next(aims_at(one, theta, self.clean.inverse))
                each = float(np.clip(self.refits / 60, 2, 8))
                standing &= ~predictions.lost(self.push(aim, each).fit.theta)
                left, failures = left - each - 1, (failures + 1) * bool(standing[row])

    def stretch(self) -> None:
        """Lowers and raises each coefficient, the largest first, while the refits last."""
        vectors, theta = self.question.coefficient_vectors, self.clean.fit.theta
        order = np.argsort(-np.abs(theta @ vectors.T).ravel(), kind="stable")
        for place in order[: int(self.refits / 2) + 1].tolist():
            gradient = np.zeros_like(theta)
            gradient[place // len(vectors)] = vectors[place % len(vectors)]
            for side in (1, -1):
                self.push(linear(side * gradient), self.refits / (2 * len(order)))

    def worst_for(self, criterion: ClassCriterion) -> Position:
        side = -1 if isinstance(criterion, Turn) else 1
        return min(self.positions, key=lambda one: side * criterion.reading(one.fit.theta))

    def overturning(self, predictions: Kept) -> list[Position]:
        """Few attacks that change all the predictions that any does."""
        losses = [predictions.lost(each.fit.theta) for each in self.positions]
        changed, chosen = np.zeros(len(predictions.classes), bool), []
        for at in np.argsort([-lost.sum() for lost in losses], kind="stable").tolist():
            if (losses[at] & ~changed).any():
                changed |= losses[at]
                chosen.append(self.positions[at])
        return chosen

    def stretching(self) -> list[Position]:
        """Those that move some coefficient the farthest."""
        space = self.question.space
        values = np.array([space.coefficients(one.fit.theta[:, 1:]) for one in self.positions])
        places, counts = np.unique([values.argmin(0), values.argmax(0)], return_counts=True)
        return [self.positions[at] for at in places[np.argsort(-counts, kind="stable")]]

    def settled(self, positions: Iterable[Position], needed: int) -> list[ClassRefit]:
        """Refitted as a verifier would: the `needed` first, and the others while refits last."""
        distinct = [*{id(one): one for one in positions if len(one)}.values()]
        most = self.refits / (1 if self.question.problem.loss.convex else 60)
        refits: list[ClassRefit | None] = []
        for one in distinct[: needed + int(most)]:
            if refits and self.budget.overdue():
                break
            with self.budget.dispensable():
                refits.append(settle(self.question, one.corruption, one.fit.theta, self.budget))
        return [refit for refit in refits if refit is not None]


def harm_to(
    question: ClassQuestion, criteria: Sequence[ClassCriterion], rows: int, budget: Budget
) -> list[ClassRefit]:
    barrage = Barrage(question, rows, budget)
    with budget.dispensable():
        barrage.attack(criteria)
    return barrage.settled(map(barrage.worst_for, criteria), len(criteria))


def find_witnesses(
    question: ClassQuestion, metrics: dict[str, Kept], rows: int, budget: Budget
) -> list[ClassRefit]:
    barrage, predictions = Barrage(question, rows, budget), metrics["agreement"]
    criteria: list[ClassCriterion] = [*metrics.values(), Turn(question.fit.theta)]
    with budget.dispensable():
        budget.progress(0.0, "attacking the metrics")
        barrage.attack(criteria)
        budget.progress(0.3, "attacking each coefficient and prediction")
        barrage.stretch()
        barrage.overturn(predictions)
    budget.progress(0.8, "refitting the witnesses")
    worst = [*map(barrage.worst_for, criteria)]
    others = [*barrage.overturning(predictions), *barrage.stretching()]
    return barrage.settled([*worst, *others], len(worst))


def find_limits(
    question: ClassQuestion, rows: int, budget: Budget
) -> tuple[ClassLimits, list[ClassGrounds]]:
    """The limits are the checker's, from the hints as they are stored."""
    grounds = []
    with budget.dispensable():
        if exact := all_refits(question, rows, budget):
            return exact.limits, [exact.grounds()]
        for search in searches(question, budget) if rows < question.most_provable else ():
            if found := search(rows):
                grounds.append(found.grounds())
    return limits_of(question, rows, grounds), grounds
