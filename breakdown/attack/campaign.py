"""One attack's course: corrupt the rows that most favour a target in Δ⁻, refit, and repeat.

`campaigns_for` lists the campaigns that suit a question, the most promising first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.choices import Choices, is_narrowed, within_reach
from breakdown.attack.moves import (
    Among,
    Confined,
    Editing,
    Far,
    InBall,
    InSparseRanges,
    InSpreads,
    Move,
    Units,
    is_confined,
    kernel_points,
    preference,
    reach_of,
    units_of,
)
from breakdown.budget import Budget
from breakdown.findings.gap import Gap
from breakdown.model.problem import Solution
from breakdown.proof.binary import BinaryQuestion, SparseQuestion
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question, Trained
from breakdown.solvers import best_constant, solve
from breakdown.solvers.multistart import best_of, descend, local_minima, or_constant

ROOM = 1e-6
"""The share of β that a campaign's refit must be broken by."""
_DEPTH, _FAR_DEPTH, _FAR_MARGIN = 0.05, 3e-4, 25.0
_EITHER = (1.0, -1.0)
_POINTS_AT_A_STEP = 3


@dataclass(frozen=True)
class Position:
    corruption: Corruption
    best: Solution
    """The best refit that is known."""
    target: Solution
    """The best one a little inside Δ⁻."""
    distance: float = math.inf
    """What the campaign tries to lower."""
    broken: bool = False
    """With room to spare, so that the witness is likely to be confirmed."""
    nudge: float = 0.0
    """For an ascent, how many units of gain a unit of slack is."""


@dataclass(frozen=True)
class Campaign:
    question: BinaryQuestion
    move: Move
    depth: float
    """How far inside Δ⁻ the target lies."""
    eligible: Bools
    """The rows that may be corrupted."""

    def refit(self, corruption: Corruption, best: Solution, target: Solution) -> Position:
        normal, problem = self.question.normal, corruption.applied(self.question)
        found = [descend(problem, best)]
        level = min(0.0, float(found[0].theta @ normal)) - self.depth
        constant = best_constant(problem)
        if not target.constant:
            target = solve(problem, target, normal, level)
            if not problem.loss.convex:
                found.append(descend(problem, target))
        else:
            target = constant
        best = or_constant(best_of(found), constant)
        distance = target.objective - best.objective
        if problem.loss.convex and not target.constant:
            distance = float(best.theta @ normal)
        doubt = Doubt.relative(best.beta, self.question.column_sizes, ROOM)
        model = Trained(problem, best.theta, doubt)
        broken = self.question.criterion.broken(self.question, model)
        return Position(corruption, best, target, distance, broken)

    def _gains(self, position: Position) -> tuple[Floats, Floats, Change]:
        """What a copy of each clean row would gain the target, and what each taken one does."""
        question, corruption = self.question, position.corruption
        problem, thetas = question.problem, (position.best.theta, position.target.theta)
        best, target = (problem.scores(theta) for theta in thetas)
        # An inserted point takes nothing away.
        clean = preference(question, best, target, problem.signs) * (
            not question.contamination.inserts
        )

        def worth(rows: Ints | slice, change: Change) -> Floats:
            if isinstance(change, Point):
                first, second = (theta[:1] + change.features @ theta[1:] for theta in thetas)
                return preference(question, first, second, np.array([change.sign]))
            if change is Edit.DROP:
                return np.zeros(1)
            return preference(question, best[rows], target[rows], -problem.signs[rows])

        offered = self.move.offer(*thetas)
        gains, held = worth(slice(None), offered) - clean, -clean[corruption.rows]
        for choice in np.unique(corruption.choices).tolist():
            places = corruption.choices == choice
            held[places] += worth(corruption.rows[places], corruption.change_of(choice))
        if not question.contamination.inserts:
            gains, held = gains * question.shares, held * question.shares[corruption.rows]
        gains[~self.eligible] = -np.inf
        return gains, held, offered

    def value(self, position: Position) -> float:
        return position.distance

    def row_gains(self, position: Position) -> Floats:
        gains, held, _ = self._gains(position)
        gains[position.corruption.rows] = held
        return gains

    def holding(self, position: Position, rows: Bools) -> Position | None:
        if self.question.contamination.edit is Edit.DROP and rows.all():
            return None
        taken, offered = position.corruption, self._offer(position)
        kept = taken.keeping(np.flatnonzero(rows[taken.rows]))
        free = kept.free(self.question) * rows
        return self.taking(position, kept, offered, np.flatnonzero(free), free[free > 0])

    def _offer(self, position: Position) -> Change:
        return self.move.offer(position.best.theta, position.target.theta)

    def taking(
        self, position: Position, kept: Corruption, offered: Change, rows: Ints, counts: Ints
    ) -> Position:
        """The refit once those rows have joined `kept`.

        A group's rows go to new points in lots, since copies of one point are soon fitted.
        """
        in_lots = kept.groups is not None and isinstance(offered, Point)
        lots = max(1, min(_POINTS_AT_A_STEP, len(rows)) * in_lots)
        for lot in range(lots):
            offered = self._offer(position) if lot else offered
            kept = kept.adding(rows[lot::lots], offered, counts[lot::lots])
            position = self.refit(kept, position.best, position.target)
        return position

    def grown(
        self, position: Position, most: int, batches: int, fewest: int = 1
    ) -> Position | None:
        """Adds about 1/`batches` of the rows that seem to be missing. None if no row is left."""
        gains, _, offered = self._gains(position)
        taken = position.corruption
        ranked = Choices.free(self.question, taken, gains).best(most - len(taken))
        if not ranked.count:
            return None
        gap = self.question.problem.n_rows * (position.target.objective - position.best.objective)
        missing = ranked.most_below(gap) + 1
        count = max(fewest, math.ceil(missing / batches), len(taken) // 50)
        return self.taking(position, taken, offered, *ranked.best(count).rows)

    def spare(self, position: Position) -> int:
        """How many rows to try to do without, at first."""
        return max(1, len(position.corruption) // 16)

    def shrunk(self, position: Position, count: int) -> Position:
        """Without the rows that gain least."""
        _, held, _ = self._gains(position)
        taken = position.corruption
        corruption = taken.keeping(*Choices.held(taken, held).best(len(taken) - count).rows)
        return self.refit(corruption, position.best, position.target)

    def repicked(self, position: Position, rounds: int, until_broken: bool = True) -> Position:
        """Trades the weakest corruptions for better ones, in smaller lots after each failure."""
        size = len(position.corruption)
        lot = math.ceil(size / 4)
        for _ in range(rounds):
            if lot == 0 or (until_broken and position.broken):
                break
            gains, held, offered = self._gains(position)
            own = Choices.held(position.corruption, held)
            kept = position.corruption.keeping(*own.best(size - lot).rows)
            new = Choices.free(self.question, kept, gains).best(lot)
            if new.count < lot or new.total <= own.worst(lot).total + 1e-12:
                break
            trial = self.taking(position, kept, offered, *new.rows)
            if trial.distance < position.distance:
                position = trial
            else:
                lot //= 2
        return position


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
    question: BinaryQuestion, size: float, rng: np.random.Generator, far: bool = True
) -> list[Campaign]:
    """`far` allows points far out along a half-space's normal."""
    everywhere = np.ones(question.problem.n_distinct, bool)
    edit = question.contamination.edit
    if edit is not None and not question.contamination.places:
        return [Campaign(question, Editing(edit), _DEPTH * size, rows) for rows in _pools(question)]

    labels, units = [_EITHER, (1.0,), (-1.0,)], units_of(question)
    # A confined point would leave a space that only spans the clean rows.
    if question.space.kernel.type != "linear" or (is_confined(question) and question.has_outside):
        question, inputs = kernel_points(question, rng)
        features = question.space.embed(inputs)
        moves: list[Move] = [Among(question, inputs, features, label) for label in labels]
    elif isinstance(question, SparseQuestion) and question.ranges is not None:
        # The model soon fits a point with many large entries, so nearer ones may do more.
        nearer = min(question.radius, float(question.distances.max()))
        moves = [InSparseRanges(question, nearer, label) for label in labels]
        moves.insert(1, InSparseRanges(question, question.radius, _EITHER))
    elif is_confined(question):
        moves = [Confined(question, label) for label in labels]
        if units:
            moves.insert(1, Confined(question, _EITHER, units))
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


def _pools(question: BinaryQuestion) -> list[Bools]:
    """Every row, then each class's rows, or the groups that have more of it than the others do."""
    positive, suspects = question.problem.signs > 0, question.suspects
    if suspects.groups is not None:
        excess: Floats = positive - positive @ suspects.counts / max(suspects.counts.sum(), 1)
        positive = (suspects.by_group(excess) > 0)[suspects.groups]
    sides = sorted([positive, ~positive], key=np.count_nonzero)
    both = all(suspects.counts[side].any() for side in sides)
    return [np.ones(len(positive), bool), *sides * both]


def leading_count(question: Question) -> int:
    """How many of the first campaigns deserve a full try: one for each ball that is searched."""
    if isinstance(question, SparseQuestion) and question.ranges is not None:
        return 2
    return 2 if question.radius < math.inf and units_of(question) else 1


def _beyond_rows(question: BinaryQuestion, units: Units | None, stretch: float) -> Move:
    """Points up to so many times as far out as the farthest row."""
    if units is None:
        return InBall(question, stretch * float(question.distances.max()), _EITHER)
    return InSpreads(question, units, stretch * units.farthest, _EITHER)


def advance(campaign: Campaign, position: Position, rows: int, rounds: int) -> Position:
    """The campaign's best position with this many rows, or as many as it can take."""
    rows, narrowed = within_reach(campaign.question, rows), is_narrowed(campaign.question)
    while len(position.corruption) < rows:
        fewest = max(1, rows // 8)
        further = campaign.grown(position, rows, 6, fewest)
        if further is None or (narrowed and further.distance > position.distance):
            break
        position = further
    return campaign.repicked(position, rounds)
