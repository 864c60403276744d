"""Which campaigns suit a question, the most promising first."""

import math
from collections.abc import Iterator

import numpy as np

from breakdown.attack.campaign import Campaign, Position
from breakdown.attack.moves import (
    Among,
    Editing,
    Far,
    InBall,
    InSpreads,
    Move,
    OnLevels,
    kernel_points,
)
from breakdown.attack.units import Units, reach_of, units_of
from breakdown.budget import Budget
from breakdown.findings.gap import Gap
from breakdown.model.problem import Solution
from breakdown.proof.binary import Question
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import AnyQuestion
from breakdown.solvers import best_constant
from breakdown.solvers.multistart import local_minima

_DEPTH, _FAR_DEPTH, _FAR_MARGIN = 0.05, 3e-4, 25.0
_EITHER = (1.0, -1.0)


def openings(gap: Gap, budget: Budget) -> Iterator[tuple[Campaign, Position]]:
    """Each campaign, with its position on the clean rows."""
    question = gap.question
    size = float(
        np.linalg.norm(gap.fit.beta) if question.right_angle else gap.fit.theta @ question.normal
    )
    campaigns = campaigns_for(question, size, np.random.default_rng(budget.seed))
    for campaign, target in _pairs(campaigns, gap, budget):
        fit, start = (campaign.question.padded(solution) for solution in (gap.fit, target))
        yield campaign, campaign.refit(Corruption.on(question), fit, start)


def _pairs(
    campaigns: list[Campaign], gap: Gap, budget: Budget
) -> Iterator[tuple[Campaign, Solution]]:
    problem = gap.question.problem
    constant = best_constant(problem)
    if problem.loss.convex:
        # A constant target stays constant, so one that may move starts from the fit.
        yield from ((campaign, gap.fit) for campaign in campaigns)
        if gap.question.broken(problem, constant.theta):
            yield campaigns[0], constant
        return
    yield campaigns[0], gap.minus
    if gap.question.broken(problem, constant.theta):
        yield campaigns[0], gap.fit if gap.minus.constant else constant
    yield from ((campaign, gap.minus) for campaign in campaigns[1:])
    scout = Budget("quick", budget.seed + 1, budget.deadline)
    for other in local_minima(problem, scout, gap.question.normal):
        if other.objective > gap.minus.objective * (1 + 1e-6):
            yield campaigns[0], other


def campaigns_for(
    question: Question, size: float, rng: np.random.Generator, far: bool = True
) -> list[Campaign]:
    """`far` allows points far out along a half-space's normal."""
    signs = question.problem.signs
    everywhere = np.ones(len(signs), bool)
    edit = question.contamination.edit
    if edit is not None and not question.contamination.places:
        classes = sorted([signs > 0, signs < 0], key=np.count_nonzero)
        pools = [everywhere, *classes]
        return [Campaign(question, Editing(edit), _DEPTH * size, rows) for rows in pools]

    labels, units = [_EITHER, (1.0,), (-1.0,)], units_of(question)
    # A point on the levels would leave a space that only spans the clean rows.
    if question.space.kernel.type != "linear" or (question.levels and question.has_outside):
        question, inputs = kernel_points(question, rng)
        features = question.space.embed(inputs)
        moves: list[Move] = [Among(question, inputs, features, label) for label in labels]
    elif question.levels:
        moves = [OnLevels(question, label) for label in labels]
        if units:
            moves.insert(1, OnLevels(question, _EITHER, units))
    elif not question.reaches_anywhere:
        moves = [InBall(question, question.radius, label) for label in labels]
        if units:
            moves.insert(1, InSpreads(question, units, reach_of(question, units), _EITHER))
    elif not far or question.normal[0]:
        moves = [_beyond_rows(question, units, stretch) for stretch in (1000, 5, 50)]
    else:
        depth = _FAR_DEPTH * size
        near = _beyond_rows(question, units, 5)
        return [
            Campaign(question, Far(question, _FAR_MARGIN / depth), depth, everywhere),
            Campaign(question, near, _DEPTH * size, everywhere),
        ]
    campaigns = [Campaign(question, move, _DEPTH * size, everywhere) for move in moves]
    if edit is not None:
        within = question.distances <= question.radius
        edits = Campaign(question, Editing(edit), _DEPTH * size, within)
        campaigns.insert(leading_count(question), edits)
    return campaigns


def leading_count(question: AnyQuestion) -> int:
    """How many of the first campaigns deserve a full try: one for each ball that is searched."""
    return 2 if question.radius < math.inf and units_of(question) else 1


def _beyond_rows(question: Question, units: Units | None, stretch: float) -> Move:
    """Points up to so many times as far out as the farthest row."""
    if units is None:
        return InBall(question, stretch * float(question.distances.max()), _EITHER)
    return InSpreads(question, units, stretch * units.farthest, _EITHER)


def advance(campaign: Campaign, position: Position, rows: int, rounds: int) -> Position:
    """The campaign's best position with this many rows, or as many as it can take."""
    while len(position.corruption) < rows:
        fewest = max(1, rows // 8)
        further = campaign.grown(position, rows, 6, fewest)
        if further is None:
            break
        position = further
    return campaign.repicked(position, rounds)
