"""Ever smaller confirmed witnesses."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from breakdown.attack.campaign import Campaign, Position
from breakdown.attack.confirm import Refit, confirm
from breakdown.attack.corruption import Corruption, Point
from breakdown.attack.moves import Far, far_point
from breakdown.attack.plans import openings
from breakdown.budget import Budget
from breakdown.gap import Gap
from breakdown.problem import Solution
from breakdown.question import Question

_COMFORTABLE_CELLS = 400_000
_MOST_CONFIRMATIONS = 12


def witnesses(gap: Gap, budget: Budget) -> Iterator[Refit]:
    """The best witness so far, after each campaign. There is always at least one."""
    question = gap.question
    if question.problem.loss.convex and _linear_and_arbitrary(question):
        single = _single_outlier(gap, budget)
        if single is not None:
            yield single
            return
    best = _without_minority(question, budget)
    affordable = math.sqrt(min(1.0, _COMFORTABLE_CELLS / question.problem.features.size))
    count = max(1, round(budget.pick(3, 6, 16) * affordable))
    for index, (campaign, position) in enumerate(itertools.islice(openings(gap, budget), count)):
        budget.progress(index / count, "searching for a witness")
        found = _run(campaign, position, gap, len(best.corruption), affordable, budget)
        if found is not None and _rank(found) < _rank(best):
            best = found
        yield best
        if budget.expired():
            return


def _rank(refit: Refit) -> tuple[int, bool]:
    return len(refit.corruption), refit.solution.constant


def _linear_and_arbitrary(question: Question) -> bool:
    return question.space.kernel.type == "linear" and question.contamination == "arbitrary"


def _without_minority(question: Question, budget: Budget) -> Refit:
    """With one class left, the fit is the constant classifier."""
    signs = question.problem.signs
    majority = math.copysign(1, signs.sum())
    # A flipped row may lie outside the radius; the mean row never does.
    bounded = question.contamination == "bounded"
    point = Point(question.mean_input, np.empty(0), majority) if bounded else None
    corruption = Corruption().adding(np.flatnonzero(signs != majority), point)
    return confirm(*corruption.placed_in(question), [], budget)


def _single_outlier(gap: Gap, budget: Budget) -> Refit | None:
    """Moves one point out, under either label, until the refit is broken and turns no further."""
    question, problem = gap.question, gap.question.problem
    favour = problem.loss.value(problem.margins(gap.minus.theta))
    row = np.argmax(favour - problem.loss.value(problem.margins(gap.fit.theta)), keepdims=True)
    # Nearer than this, one row's pull cannot match that of the rest.
    distance = problem.n_rows * gap.value / float(gap.fit.beta @ question.direction)
    distance = max(distance / (8 * max(question.class_weights)), 1e-300) ** (
        1 if problem.loss.lipschitz else 0.3
    )
    best, best_cosine = None, 0.0
    for _ in range(40):
        trials = [
            confirm(question, Corruption().adding(row, point), [gap.minus], budget)
            for point in (far_point(question, distance, sign) for sign in (1.0, -1.0))
        ]
        previous = best
        for trial in trials:
            cosine = question.cosine(trial.solution.beta)
            if trial.broken and (best is None or cosine < 1.2 * best_cosine):
                best, best_cosine = trial, cosine
        if previous is not None and best is previous:
            break
        distance *= 3
    return best


def _run(
    campaign: Campaign, position: Position, gap: Gap, most: int, affordable: float, budget: Budget
) -> Refit | None:
    batches = max(2, round(budget.pick(4, 10, 20) * affordable))
    rounds = max(2, round(budget.pick(4, 12, 30) * affordable))
    # A little past the best witness, since trading rows then wins some back.
    limit = min(most + most // 3 + 1, campaign.question.problem.n_rows)
    broken = _until_broken(campaign, position, limit, batches, budget)
    if broken is None:
        return None
    position = _smallest(campaign, broken, rounds, budget)
    fit = campaign.question.padded(gap.fit)
    for attempt in range(_MOST_CONFIRMATIONS):
        if len(position.corruption) > most:
            return None
        # Confirmed in the space that a verifier would build from the witness alone.
        question, corruption = position.corruption.placed_in(gap.question)
        starts = [
            _moved(start, campaign.question, question)
            for start in (position.best, position.target, fit)
        ]
        refit = confirm(question, corruption, starts, referee(budget))
        if refit.broken:
            return _nearest(refit, campaign, fit, budget)
        # The refit knows a better model than the campaign did: go on against that one.
        position = campaign.refit(
            position.corruption,
            _moved(refit.solution, question, campaign.question),
            position.target,
        )
        step = (
            1 if attempt < 3 else math.ceil(len(position.corruption) * 0.01 * 1.6 ** (attempt - 3))
        )
        further = campaign.grown(position, limit, batches, step)
        broken = (
            None if further is None else _until_broken(campaign, further, limit, batches, budget)
        )
        if broken is None:
            return None
        position = broken
    return None


def _moved(solution: Solution, source: Question, target: Question) -> Solution:
    if source.space is target.space:
        return solution
    return replace(solution, theta=target.space.projected(solution.theta, source.space))


def referee(budget: Budget) -> Budget:
    """A witness is as good as its refit, so that search is never hurried or cut short."""
    return Budget(budget.pick("standard", "standard", "thorough"), budget.seed + 2)


def _until_broken(
    campaign: Campaign, position: Position, most: int, batches: int, budget: Budget
) -> Position | None:
    while not campaign.broken(position):
        further = None if budget.expired() else campaign.grown(position, most, batches)
        if further is None:
            return None
        position = further
    return position


def _smallest(campaign: Campaign, position: Position, rounds: int, budget: Budget) -> Position:
    finest = len(position.corruption) // 300
    drop = max(1, len(position.corruption) // 16)
    while drop > finest and len(position.corruption) > drop and not budget.expired():
        trial = campaign.repicked(campaign.shrunk(position, drop), rounds)
        if campaign.broken(trial):
            position = trial
        else:
            drop //= 2
    return position


def _nearest(refit: Refit, campaign: Campaign, fit: Solution, budget: Budget) -> Refit:
    """Brings far points in as far as still works, so that other software can refit them too."""
    if not isinstance(campaign.move, Far):
        return refit
    question, distance = campaign.question, campaign.move.distance
    position, nearer = Position(refit.corruption, refit.solution, refit.solution), []
    while distance > question.distances.mean() and not budget.expired():
        distance /= 4
        points = tuple(far_point(question, distance, p.sign) for p in refit.corruption.points)
        deeper = replace(campaign, depth=campaign.depth * campaign.move.distance / distance / 4)
        position = deeper.refit(replace(refit.corruption, points=points), fit, position.best)
        if not campaign.broken(position):
            break
        nearer.append(position)
    # The very nearest breaks by the thinnest margin.
    for position in nearer[-2:-4:-1]:
        trial = confirm(question, position.corruption, [position.best, fit], referee(budget))
        if trial.broken:
            return trial
    return refit
