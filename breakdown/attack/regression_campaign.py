"""One attack's course on a regression: take the rows that help most at the refit, and repeat.

Rows mask each other, so a ranking is good only for the fit that it was made at.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest

import numpy as np

from breakdown.arrays import Bools, Floats, Ints, quotients
from breakdown.attack.choices import Choices
from breakdown.budget import Budget
from breakdown.model.problem import Solution
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.model.wald import critical_value
from breakdown.proof.changes import Edit
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.question import Trained
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.solvers.regression import solve_regression

_LEAST_FREEDOM = 1e-6
"""A row whose leverage is nearer than this to 1 fits itself."""
_FAINT = 1e-4
"""Of a dropped row's weight, where it is given some so that its effect can be read."""
_MOST_SETBACKS = 6


@dataclass(frozen=True)
class Position:
    corruption: Corruption
    best: Solution
    """θ alone, since a whole fit is as large as the table."""
    value: float = math.inf
    """What the campaign lowers. It is infinite where the refit does not define it."""
    broken: bool = False
    scores: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    gains: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    """About what each row takes off the value by being bad. A dropped row's is left at 0."""
    raises: Bools | None = field(default=None, repr=False)
    """Of wrong outcomes: the rows for which the upper end does more."""
    information: Floats | float = field(default=0.0, repr=False)
    """The share by which the probe's classical variance grows if each row is dropped."""
    rate: float = 1.0
    """The change in the value for a unit of the probe."""


@dataclass(frozen=True)
class Campaign:
    question: RegressionQuestion
    batches: int
    """Each step takes about 1/`batches` of the rows that seem to be missing."""
    tilt: float = 0.0
    """Drops are ranked by the value over this power of the probe's variance. At 1 that is the
    coefficient's numerator. Below 0 it favours rows whose loss lets the others move it more."""
    toward: float = 1.0
    """The sign with which a coefficient is to become significant."""

    @property
    def drops(self) -> bool:
        return self.question.contamination.edit is Edit.DROP

    def refit(self, corruption: Corruption) -> Position:
        question, criterion = self.question, self.question.criterion
        problem = corruption.as_trained(question)
        if not problem.live_weights.any():
            return Position(corruption, question.fit)
        fit = solve_regression(problem, question.fit) if len(corruption) else question.fit
        doubt = regression_doubt(problem, fit)
        if doubt is None or not np.isfinite(doubt.of(question.probes)).all():
            return Position(corruption, Solution(question.fit.theta, math.inf, fit.converged))
        model, vector = Trained(problem, fit.theta, doubt, fit), question.probes.linear.vectors[0]
        k, raises = fit.projection.influences(vector[None])[0], None
        value, rate = float(question.probes.at(fit.theta)[0]), 1.0
        if isinstance(criterion, Significance):
            found = question.estimate(vector, model)
            if not found.error > 0:
                return Position(corruption, question.fit)
            side = 1 if criterion.significant else -1
            rate = (math.copysign(1, value) if side > 0 else -self.toward) / found.error
            value = rate * value - side * critical_value(criterion.level, found.df)

        def effects(outcomes: Floats | None) -> Floats:
            """On the value, if each row alone is dropped or takes these outcomes."""
            if not isinstance(criterion, Significance):
                return k * _forces(problem, fit, outcomes)
            moves, errors = question.tested(model).effects(
                vector, outcomes, question.suspects.groups
            )
            statistic = rate * found.value
            after = (statistic + rate * moves) / np.maximum(1 + errors / found.error, 0.1)
            return (np.abs(after) if side > 0 else after) - statistic

        information: Floats | float = 0.0
        if self.drops:
            gains = -effects(None)
            information = quotients(
                k * k / (k @ k or 1), 1 - fit.projection.leverages, _LEAST_FREEDOM
            )
        else:
            low, high = map(effects, question.outcome_ends)
            gains = effects(question.problem.outcomes) - np.minimum(low, high)
            raises = None if question.contamination.edit else high < low
        light, broken = Solution(fit.theta, fit.objective), criterion.broken(question, model)
        return Position(
            corruption, light, value, broken, fit.scores, gains, raises, information, rate
        )

    def value(self, position: Position) -> float:
        return position.value

    def row_gains(self, position: Position) -> Floats:
        """A dropped row gains what putting it back would undo of the probe's move."""
        question, held = self.question, position.corruption.rows
        if position.value == math.inf:
            return np.full(question.problem.n_distinct, -np.inf)
        if not (self.drops and len(held)):
            return position.gains
        shares, gains = np.ones(len(position.gains)), position.gains.copy()
        shares[held] = _FAINT
        faint = question.problem.with_shares(shares)
        projection = faint.projection(position.scores)
        k = projection.influences(question.probes.linear.vectors)[0]
        moves, leverages = -k * faint.residuals(position.scores), projection.leverages
        gains[held] = position.rate * (moves / (_FAINT + leverages * (1 - _FAINT)))[held]
        return gains

    def holding(self, position: Position, rows: Bools) -> Position:
        return self.taking(position, Corruption.on(self.question), np.flatnonzero(rows))

    def taking(self, position: Position, kept: Corruption, rows: Ints) -> Position:
        """The refit once those rows have joined `kept`."""
        if edit := self.question.contamination.edit:
            return self.refit(kept.adding(rows, edit))
        assert position.raises is not None
        up = position.raises[rows]
        return self.refit(kept.adding(rows[~up], Edit.LOWER).adding(rows[up], Edit.RAISE))

    def grown(
        self, position: Position, most: int, budget: Budget, to_zero: bool = True
    ) -> Iterator[Position]:
        """Each step, up to `most` rows or groups. With `to_zero` it slows as the value nears 0."""
        barred, setbacks, caution = np.zeros(self.question.problem.n_distinct, bool), 0, 1
        while position.value < math.inf and setbacks < _MOST_SETBACKS and not budget.expired():
            taken, value = position.corruption, position.value
            gains = value - (value - position.gains) * (1 + position.information) ** -self.tilt
            free = Choices.free(self.question, taken, np.where(barred, -np.inf, gains))
            ranked = free.where(free.gains > 0).best(most - len(taken))
            if not ranked.count:
                return
            missing = ranked.most_below(value) + 1 if to_zero else ranked.count
            count = max(math.ceil(missing / self.batches), len(taken) // (8 * self.batches))
            chosen = ranked.best(max(1, count // caution))
            trial = self.taking(position, taken, chosen.rows[0])
            if trial.value < math.inf:
                position, caution = trial, max(1, caution // 2)
                yield position
                continue
            setbacks, caution = setbacks + 1, 4 * caution
            barred[chosen.rows[0]] = chosen.count == 1

    def pruned(self, position: Position, budget: Budget) -> Position:
        """From a position that is broken, without the rows that it does not need."""
        count = len(position.corruption) - 1
        while count and not budget.expired():
            taken = position.corruption
            held = Choices.held(taken, self.row_gains(position)[taken.rows])
            count = min(count, held.worst(count).most_below(-position.value), len(taken) - 1)
            while count:
                trial = self.refit(taken.keeping(*held.best(len(taken) - count).rows))
                if trial.broken:
                    position = trial
                    break
                count //= 2
        return position


def _forces(problem: RegressionProblem, fit: RegressionFit, outcomes: Floats | None) -> Floats:
    """Times a row's influence, its effect on a probe: exact for least squares, else one step's."""
    if outcomes is None:
        return quotients(
            problem.residuals(fit.scores), 1 - fit.projection.leverages, _LEAST_FREEDOM
        )
    before, after = (problem.loss.slope(fit.scores, y) for y in (problem.outcomes, outcomes))
    return quotients(problem.weights * (before - after), fit.projection.roots)


def openings(
    question: RegressionQuestion, batches: int, seeds: int, rows: int | None = None
) -> Iterator[tuple[Campaign, Position]]:
    """Each campaign with its first position, the most promising first.

    Up to so many `seeds` get a refit. They are for so many `rows`, or else for breaking the model.
    """
    plain, criterion = Campaign(question, batches), question.criterion
    campaigns = [plain]
    if isinstance(criterion, Significance) and not criterion.significant:
        sign = math.copysign(1, question.probes.at(question.fit.theta)[0])
        campaigns = [replace(plain, toward=each) for each in (sign, -sign)]
    cleans = [(campaign, campaign.refit(Corruption.on(question))) for campaign in campaigns]
    yield from cleans
    campaign, clean = cleans[0]
    is_linear = question.problem.loss.quadratic and not isinstance(criterion, Significance)
    if clean.value == math.inf or (is_linear and not plain.drops):
        return
    ranked = Choices.free(question, clean.corruption, clean.gains).helpful
    most = ranked.most_below(clean.value) + 1 if rows is None else rows

    def outlook(position: Position) -> float:
        free = Choices.free(question, position.corruption, np.maximum(position.gains, 0))
        return position.value - free.best(most - len(position.corruption)).total

    kinds = _of_most_leverage(question, most), _levels(question, clean, most), _singles(ranked)
    sets = (each for some in zip_longest(*kinds) for each in some if each is not None)
    seeded = [campaign.taking(clean, clean.corruption, each) for each in islice(sets, seeds)]
    seeded = sorted((each for each in seeded if each.value < math.inf), key=outlook)
    for tilt, start in zip_longest((1.0, -1.0, 0.5) if plain.drops else (), seeded):
        if start is not None:
            yield campaign, start
        if tilt is not None:
            yield replace(campaign, tilt=tilt), clean


def _of_most_leverage(question: RegressionQuestion, most: int) -> Iterator[Ints]:
    """The rows far out on one side of the probe's column hide each other."""
    k = question.fit.projection.influences(question.probes.linear.vectors)[0]
    for power in range(1, most.bit_length()):
        for side in (k, -k):
            yield Choices.free(question, Corruption.on(question), side).best(2**power).rows[0]


def _levels(question: RegressionQuestion, clean: Position, most: int) -> Iterator[Ints]:
    """Of fixed effects and dummies, by their rows' mean gain. Their own effect hides their rows."""
    problem, exposed, levels = question.problem, question.suspects.exposed, []
    dummies = [column != 0 for column in problem.features.T if np.isin(column, (0, 1)).all()]
    for codes in [*problem.factors, *dummies] if question.suspects.groups is None else ():
        sizes, totals = (np.bincount(codes, exposed * each) for each in (1, clean.gains))
        means = totals / np.maximum(sizes, 1) * (sizes > 1) * (sizes <= most)
        levels += [(means[at], codes, at) for at in np.argsort(-means)[:3] if means[at] > 0]
    for _, codes, at in sorted(levels, key=lambda level: -level[0]):
        yield np.flatnonzero((codes == at) & exposed)


def _singles(ranked: Choices) -> Iterator[Ints]:
    """Each row or group after the best."""
    for place in range(1, ranked.count):
        yield ranked.where(np.arange(len(ranked.places)) == place).best(1).rows[0]
