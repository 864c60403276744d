"""Ever smaller confirmed witnesses among several classes."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice, product

import numpy as np

from breakdown.attack.campaign import leading_count
from breakdown.attack.choices import with_their_groups
from breakdown.attack.class_campaign import Aim, Campaign, Position, aims_at, radii
from breakdown.attack.exchanges import Exchanges
from breakdown.attack.moves import units_of
from breakdown.budget import Budget
from breakdown.findings.refits import Refit, referee, settle, usual_doubt
from breakdown.proof.changes import Point
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.question import Trained
from breakdown.solvers.minima import refit_seconds

_REFITS_IN_A_CAMPAIGN = 45
_MOST_CONFIRMATIONS = 5


def class_witnesses(question: ClassQuestion, budget: Budget) -> Iterator[Refit]:
    clean, most = Position.clean(question), question.problem.n_rows
    affordable = budget.pick(1, 20, 120) / refit_seconds(question.problem) / _REFITS_IN_A_CAMPAIGN
    count = int(np.clip(affordable, budget.pick(1, 2, 4), budget.pick(4, 12, 40)))
    aims = [*islice(aims_at(question, clean.inverse), count)]
    if question.reaches_anywhere and question.problem.loss.convex:
        for aim in aims[:3]:
            if found := _single_outlier(question, aim, budget):
                yield found
                return
    campaigns = [Campaign(question, aim, ball) for aim, ball in product(aims, radii(question))]
    count *= leading_count(question)
    for done, campaign in enumerate(campaigns[:count]):
        if most < 1 or (done and budget.expired()):
            return
        budget.progress(done / count, "searching for a witness")
        if found := _run(campaign, clean, most, budget):
            most = len(found.corruption) - 1
            yield found


def _single_outlier(question: ClassQuestion, aim: Aim, budget: Budget) -> Refit | None:
    """A far point along a class's gradient, under a rival's label, takes all its lead there."""
    theta = question.fit.theta
    gradient = aim.at(theta)[1] if aim.first is None else aim.first
    units = units_of(question)
    columns = question.column_sizes if units else None
    sizes = 1.0 if columns is None else np.append(1, columns + 1e-100)
    own, rival = np.argsort(-np.linalg.norm(gradient / sizes, axis=1), kind="stable")[:2]
    middle = question.vectors_at(question.mean_input[None])[0]
    along = gradient[own] - gradient[rival]
    heading = question.space.coefficients((along - along[0] * middle)[1:])
    spreads, farthest = (
        (units.spreads, units.farthest) if units else (1.0, question.distances.max())
    )
    heading /= np.linalg.norm(heading / spreads) + 1e-100
    of_largest = question.problem.labels == question.problem.counts.argmax()
    row = np.argmax((1 + of_largest) * (question.suspects.counts > 0), keepdims=True)
    start = question.fit
    for growth in 4.0 ** np.arange(1, 10):
        inputs = question.mean_input + growth * farthest * heading
        point = Point(inputs, question.space.embed(inputs), int(rival))
        corruption, starts = with_their_groups(question, row, point), [start, question.fit]
        refit = None if budget.expired() else settle(question, corruption, starts, referee(budget))
        if refit is None or refit.broken:
            return refit
        start = refit.solution
    return None


def _broken(campaign: Campaign, position: Position) -> bool:
    question, theta = campaign.question, position.best.theta
    model = Trained(position.problem, theta, usual_doubt(theta, question.column_sizes))
    return question.criterion.broken(question, model)


def _run(campaign: Campaign, clean: Position, most: int, budget: Budget) -> Refit | None:
    """A witness of at most so many rows."""
    # A little past that, since trading rows then wins some back.
    limit = min(most + most // 4 + 1, campaign.question.problem.n_rows)
    below, position = _grown(campaign, clean, limit, budget.pick(1.6, 1.3, 1.2), budget)
    affordable = budget.pick(0.3, 2, 10) / refit_seconds(campaign.question.problem)
    exchanges, broken = Exchanges(campaign, affordable, budget), partial(_broken, campaign)
    if position is None:
        below, position = clean, exchanges.first(below, limit, broken)
    if position is None:
        return None
    position = exchanges.fewest(_shrunk(campaign, below, position, budget), broken)
    for _ in range(_MOST_CONFIRMATIONS):
        if position is None or len(position) > most:
            return None
        # Under a bounded loss, the clean fit's basin may still be the best.
        starts = [position.best, campaign.question.fit]
        refit = settle(campaign.question, position.corruption, starts, referee(budget))
        if refit is None or refit.broken:
            return refit
        # The refit knows a better model than the campaign did: go on against that one.
        better = Position(position.corruption, position.problem, refit.solution)
        position = _grown(campaign, better, most, 1.05, budget)[1]
    return None


def _grown(
    campaign: Campaign,
    position: Position,
    most: int,
    growth: float,
    budget: Budget,
) -> tuple[Position, Position | None]:
    """The last position that is intact, and the first that is broken."""
    while len(position) < most and not (len(position) and budget.overdue()):
        count = min(math.floor(growth * len(position)) + 1, most)
        further = campaign.chosen(position, count, len(position) // 4 * (not campaign.radius))
        if _broken(campaign, further):
            return position, further
        if len(further) <= len(position):
            break
        position = further
    return position, None


def _shrunk(campaign: Campaign, below: Position, best: Position, budget: Budget) -> Position:
    """Takes rows away in ever smaller steps, trading others to make up for them."""
    step, rounds = max((len(best) - len(below)) // 2, 1), budget.pick(2, 4, 8)
    while step > len(best) // 200 and len(best) > step and not budget.expired():
        count = len(best) - step
        trials = campaign.traded(campaign.chosen(best, count, 0), rounds)
        found = next((trial for trial in trials if _broken(campaign, trial)), None)
        if found is None and campaign.radius and len(below) < count:
            found = _grown(campaign, below, count, 1.1, budget)[1]
        best, step = (best, step // 2) if found is None else (found, step)
    return best
