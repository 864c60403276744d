"""Which campaigns suit a question, the most promising first."""

from collections.abc import Iterator

import numpy as np

from breakdown.attack.campaign import Campaign, Position
from breakdown.attack.corruption import Corruption
from breakdown.attack.moves import Among, Far, Flip, InBall, Move, kernel_points
from breakdown.budget import Budget
from breakdown.gap import Gap
from breakdown.multistart import local_minima
from breakdown.problem import Solution
from breakdown.question import Question
from breakdown.solvers import best_constant

_DEPTH, _FAR_DEPTH, _FAR_MARGIN = 0.05, 3e-4, 25.0
_EITHER = (1.0, -1.0)


def openings(gap: Gap, budget: Budget) -> Iterator[tuple[Campaign, Position]]:
    """Each campaign, with its position on the clean rows."""
    question, size = gap.question, float(np.linalg.norm(gap.fit.beta))
    campaigns = _campaigns(question, size, np.random.default_rng(budget.seed))
    for campaign, target in _pairs(campaigns, gap, budget):
        fit, start = (campaign.question.padded(solution) for solution in (gap.fit, target))
        yield campaign, campaign.refit(Corruption(), fit, start)


def _pairs(
    campaigns: list[Campaign], gap: Gap, budget: Budget
) -> Iterator[tuple[Campaign, Solution]]:
    problem = gap.question.problem
    constant = best_constant(problem)
    if problem.loss.convex:
        # A constant target stays constant, so one that may move starts from the fit.
        yield from ((campaign, gap.fit) for campaign in campaigns)
        yield campaigns[0], constant
        return
    yield campaigns[0], gap.minus
    yield campaigns[0], gap.fit if gap.minus.constant else constant
    yield from ((campaign, gap.minus) for campaign in campaigns[1:])
    scout = Budget("quick", budget.seed + 1, budget.deadline)
    for other in local_minima(problem, scout, gap.question.direction):
        if other.objective > gap.minus.objective * (1 + 1e-6):
            yield campaigns[0], other


def _campaigns(question: Question, size: float, rng: np.random.Generator) -> list[Campaign]:
    signs = question.problem.signs
    everywhere = np.ones(len(signs), bool)
    if question.contamination == "label_flip":
        classes = sorted([signs > 0, signs < 0], key=np.count_nonzero)
        return [Campaign(question, Flip(), _DEPTH * size, rows) for rows in [everywhere, *classes]]

    labels = [_EITHER, (1.0,), (-1.0,)]
    if question.space.kernel.type != "linear":
        question, inputs = kernel_points(question, rng)
        features = question.space.embed(inputs)
        moves: list[Move] = [Among(question, inputs, features, label) for label in labels]
    elif question.contamination == "bounded":
        moves = [InBall(question, question.radius, label) for label in labels]
    else:
        depth = _FAR_DEPTH * size
        near = InBall(question, 5 * float(question.distances.max()), _EITHER)
        return [
            Campaign(question, Far(question, _FAR_MARGIN / depth), depth, everywhere),
            Campaign(question, near, _DEPTH * size, everywhere),
        ]
    campaigns = [Campaign(question, move, _DEPTH * size, everywhere) for move in moves]
    flips = Campaign(question, Flip(), _DEPTH * size, question.distances <= question.radius)
    return [campaigns[0], flips, *campaigns[1:]]


def advance(campaign: Campaign, position: Position, rows: int, rounds: int) -> Position:
    """The campaign's best position with this many rows, or as many as it can take."""
    while len(position.corruption) < rows:
        fewest = max(1, rows // 8)
        further = campaign.grown(position, rows, 6, fewest)
        if further is None:
            break
        position = further
    return campaign.repicked(position, rounds)
