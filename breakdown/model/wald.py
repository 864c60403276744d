"""A regression's Wald tests, as statsmodels works them out with a dummy for every level.

With whitened residuals r and a probe's whitened influences k, the classical variance is ‖k‖² times
a scale, and a sandwich is the sum of the squares of the clusters' sums of kᵢrᵢ.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from breakdown.arrays import Bools, Floats, Ints, quotients
from breakdown.model.outcomes import Binomial
from breakdown.model.projection import Projection
from breakdown.model.regression import RegressionFit, RegressionProblem

CovType = Literal["nonrobust", "HC0", "HC1", "cluster"]
_MOST_STEPS = 100


def critical_value(level: float, df: float) -> float:
    """Of a two-sided test. Infinite `df` are the normal distribution's."""
    if not df > 0:
        return math.inf
    return -float(ndtri(level / 2) if df == math.inf else stdtrit(df, level / 2))


def p_value(statistic: float, df: float) -> float:
    if df == math.inf:
        return math.erfc(abs(statistic) / math.sqrt(2))
    return 2 * float(stdtr(df, -abs(statistic)))


@dataclass(frozen=True)
class Estimate:
    """Of one probe. Its error is NaN where the rows do not identify it, or are too few."""

    value: float
    error: float
    df: float = math.inf
    error_doubt: float = 0.0
    """How far the error at a true minimiser may be from this one."""

    @property
    def p_value(self) -> float:
        return p_value(self.value / (self.error + 1e-300), self.df)

    def interval(self, level: float) -> tuple[float, float]:
        half = critical_value(level, self.df) * self.error
        return self.value - half, self.value + half


@dataclass(frozen=True)
class Counts:
    """What a test's degrees of freedom and its correction are worked out from."""

    rows: int
    rank: int
    clusters: int
    columns: int
    records: int


@dataclass(frozen=True, eq=False)
class WaldTest:
    """Every array has an entry for each clean row. No row may weigh 0, and there is no ridge."""

    weights: Floats
    """As the user gave them, times a binomial's trials. The problem's are a multiple of them."""
    cov_type: CovType = "nonrobust"
    """Only OLS and WLS have HC1. Any other model of statsmodels answers it with HC0."""
    use_t: bool = False
    clusters: Ints | None = None
    use_correction: bool = True
    """It multiplies a clustered variance by G/(G − 1) · (records − 1)/(records − columns)."""
    df_correction: bool = True
    """Whether a clustered t has G − 1 degrees of freedom, and not those of the residuals."""
    columns: int = 0
    """Of the clean design, with every dummy, and whether or not they are independent."""
    levels: tuple[Ints, ...] = ()
    """Each level that is emptied, of each of these, takes one column out of the design."""
    records: Ints | None = None
    """Where frequency weights are listed as copies: the line that each is a copy of."""
    expected_information: bool = False
    """In place of the observed one. They differ only for a probit."""

    def __post_init__(self) -> None:
        if (self.cov_type == "cluster") != (self.clusters is not None):
            raise ValueError("Clustered errors need clusters, and no others take them.")
        if self.clusters is not None and self.use_correction and not self.columns:
            raise ValueError("The correction for clusters needs the design's count of columns.")

    def counts(self, kept: Bools, rank: int) -> Counts:
        def left(codes: Ints | None, rows: Bools | slice = kept) -> int:
            return int(kept.sum() if codes is None else np.count_nonzero(np.bincount(codes[rows])))

        emptied = sum(left(codes, slice(None)) - left(codes) for codes in self.levels)
        columns = self.columns - emptied
        return Counts(left(None), rank, left(self.clusters), columns, left(self.records))

    def df(self, counts: Counts) -> float:
        if not self.use_t:
            return math.inf
        by_clusters = self.clusters is not None and self.df_correction
        return counts.clusters - 1 if by_clusters else counts.rows - counts.rank

    def multiplier(self, counts: Counts, problem: RegressionProblem) -> float:
        """Of ‖k‖², of that times ‖r‖² for least squares, or of a sandwich. NaN if there is none."""
        if self.cov_type == "nonrobust" and not problem.loss.quadratic:
            return float(problem.weights.sum() / self.weights[problem.weights > 0].sum())
        residual = counts.rows - counts.rank
        if residual <= 0 or counts.clusters < 2:
            return math.nan
        if self.clusters is None:
            return {"nonrobust": 1, "HC0": residual, "HC1": counts.rows}[self.cov_type] / residual
        if not self.use_correction:
            return 1.0
        spare = counts.records - counts.columns
        between = counts.clusters / (counts.clusters - 1)
        return between * (counts.records - 1) / spare if spare > 0 else math.nan

    def by_cluster(self, values: Floats) -> Floats:
        """Without clusters, each row is its own."""
        if self.clusters is None:
            return values
        return np.bincount(self.clusters, values).astype(float)

    def at(self, problem: RegressionProblem, fit: RegressionFit) -> "Tested":
        return Tested(self, problem, fit.theta, fit.scores, fit.projection)

    def at_scores(self, problem: RegressionProblem, theta: Floats, scores: Floats) -> "Tested":
        """The scores are those of θ with any fixed effects, which are then fitted."""
        projection = problem.projection(scores)
        for _ in range(_MOST_STEPS if problem.factors else 0):
            slopes = problem.weights * problem.loss.slope(scores, problem.outcomes)
            targets = quotients(-slopes, projection.curvatures)
            moves = targets - projection.without_factors(targets[:, None])[:, 0]
            if problem.loss.quadratic:
                return Tested(self, problem, theta, scores + moves, projection)
            if (longest := np.abs(moves[projection.roots > 0]).max()) < 1e-10:
                break
            scores = scores + moves / max(longest, 1)
            projection = problem.projection(scores)
        return Tested(self, problem, theta, scores, projection)


@dataclass(frozen=True, eq=False)
class Tested:
    """A test at one model, of the clean rows or of others."""

    test: WaldTest
    problem: RegressionProblem
    theta: Floats
    scores: Floats = field(repr=False)
    observed: Projection = field(repr=False)
    """Under the curvature at those scores."""

    def __post_init__(self) -> None:
        if self.problem.regularization:
            raise ValueError("A penalised fit has no Wald test.")

    @property
    def _is_expected(self) -> bool:
        return self.test.expected_information and isinstance(self.problem.loss, Binomial)

    @cached_property
    def projection(self) -> Projection:
        """Under the information that the test takes."""
        problem, scores = self.problem, self.scores
        if not self._is_expected:
            return self.observed
        live = self.observed.roots > 0
        return self._under(live * problem.weights * self.information(scores, problem.outcomes))

    def _under(self, curvatures: Floats) -> Projection:
        problem = self.problem
        parts = problem.features, problem.factors, problem.has_intercept
        return Projection(*parts, curvatures, problem.stiffness)

    def information(self, scores: Floats, outcomes: Floats) -> Floats:
        """Of each row, before its weight."""
        loss = self.problem.loss
        if not self._is_expected:
            return loss.curvature(scores, outcomes)
        # Both derivatives are affine in the outcome, and the slope is 0 at the expected one.
        ends = np.zeros_like(scores), np.ones_like(scores)
        at_0, at_1 = (loss.slope(scores, end) for end in ends)
        bend_0, bend_1 = (loss.curvature(scores, end) for end in ends)
        return quotients(at_0 * bend_1 - at_1 * bend_0, at_0 - at_1)

    def rates(self, low: Floats, high: Floats, outcomes: Floats) -> Floats:
        """2 × rows: the ends of the slope of its logarithm, between these scores."""
        loss = self.problem.loss
        if not self._is_expected:
            return np.array(loss.rates(low, high, outcomes))
        # It is the product of the two outcomes' slopes, and its logarithm is concave.
        ends = np.zeros_like(low), np.ones_like(low)
        with np.errstate(invalid="ignore", divide="ignore"):
            each = [[loss.curvature(s, y) / loss.slope(s, y) for y in ends] for s in (high, low)]
        return np.sum(each, axis=1)

    @cached_property
    def residuals(self) -> Floats:
        """Whitened: each row's slope over the root of its information."""
        problem, roots = self.problem, self.projection.roots
        slopes = problem.weights * problem.loss.slope(self.scores, problem.outcomes)
        return quotients(slopes, roots)

    @cached_property
    def counts(self) -> Counts:
        kept, projection = self.problem.weights > 0, self.projection
        # A level whose effect is infinite has no curvature left, and still has its column.
        if self.test.use_t and not projection.roots[kept].all():
            projection = self._under(self.problem.weights)
        return self.test.counts(kept, projection.rank)

    @cached_property
    def multiplier(self) -> float:
        return self.test.multiplier(self.counts, self.problem)

    def estimate(self, vector: Floats, radius: float = 0.0) -> Estimate:
        """Of vector·θ. A true minimiser lies within `radius`, in the Hessian's norm."""
        value, df = float(vector @ self.theta), self.test.df(self.counts)
        if not (self.projection.identifies(vector[None])[0] and df > 0):
            return Estimate(value, math.nan, df)
        root, doubt = self._root(vector, radius)
        factor = math.sqrt(self.multiplier)
        return Estimate(value, factor * root, df, factor * doubt)

    def _root(self, vector: Floats, radius: float) -> tuple[float, float]:
        """Of the variance before its multiplier, and how far it can move within the radius."""
        test, r = self.test, self.residuals
        length = float(self.projection.lengths(vector[None])[0])
        stretch, move = self._moves(radius) if radius else (0.0, 0.0)
        if test.cov_type == "nonrobust":
            if not self.problem.loss.quadratic:
                return length, length * stretch
            root = length * float(np.linalg.norm(r))
            return root, root * stretch + length * (1 + stretch) * move
        k = self.projection.influences(vector[None])[0]
        widest_k, widest_r = (math.sqrt(test.by_cluster(each**2).max()) for each in (k, r))
        doubt = widest_k * move + length * stretch * (widest_r + move)
        return float(np.linalg.norm(test.by_cluster(k * r))), doubt

    def _moves(self, radius: float) -> tuple[float, float]:
        """Within the radius: the most that k moves as a share of its length, and that r does."""
        observed, rounding = self.observed, self.projection.rounding
        if self.problem.loss.quadratic:
            return rounding, radius
        kept = self.projection.roots > 0
        shifts = radius * np.sqrt(observed.leverages[kept]) / observed.roots[kept]
        # The logarithm of each loss's information has a slope of at most 1 + |score|.
        logs = shifts * (1 + np.abs(self.scores[kept]) + shifts)
        stretch = math.expm1(min(logs.max(), 100)) + rounding
        rewhitening = float((observed.roots[kept] / self.projection.roots[kept]).max())
        return stretch, radius * (1 + stretch) * rewhitening

    def effects(
        self, vector: Floats, outcomes: Floats | None = None, groups: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """About what each row adds to vector·θ and to its error, if it goes or takes `outcomes`.

        The rows of a group go bad together. Nothing is proved with these.
        """
        problem, projection, r = self.problem, self.projection, self.residuals
        k, freedoms = projection.influences(vector[None])[0], 1 - projection.leverages
        if outcomes is None:
            freedoms = np.where(freedoms > 1e-6, freedoms, np.inf)
            forces, lost = r / freedoms, k / freedoms
            own_r, own_k = -r, -k
        else:
            slopes = problem.weights * problem.loss.slope(self.scores, outcomes)
            own_r = quotients(slopes, projection.roots) - r
            forces, lost, own_k = -own_r, 0 * k, 0 * k
        if self.test.cov_type == "nonrobust":
            square, rises = k @ k, k * lost + forces * self._bent(-k * k)
            if problem.loss.quadratic:
                of_sum = -r * forces if outcomes is None else own_r * (2 * r + own_r * freedoms)
                square, rises = square * (r @ r), rises * (r @ r) + square * of_sum
        else:
            clusters = np.arange(len(k)) if self.test.clusters is None else self.test.clusters
            sums = np.bincount(clusters, k * r)
            square, of_rows = sums @ sums, sums[clusters]
            by_k = self.projection.projected(2 * of_rows * r)
            rises = (
                forces * (self.projection.projected(2 * of_rows * k) + self._bent(-by_k * k))
                + lost * by_k
            )
            own = together = (k + own_k) * (r + own_r) - k * r
            if groups is not None:
                cells = np.unique(groups * len(sums) + clusters, return_inverse=True)[1]
                together = np.bincount(cells, own)[cells]
            rises += own * (2 * of_rows + together)
        if groups is None:
            errors = np.sqrt(np.maximum(square + rises, 0)) - math.sqrt(square)
        else:
            totals = np.sqrt(np.maximum(square + np.bincount(groups, rises), 0))
            errors = quotients(rises, totals[groups] + math.sqrt(square))
        return k * forces, math.sqrt(self.multiplier) * errors

    def _bent(self, worth: Floats) -> Floats:
        """The effect of a force on each row, given the worth of each one's log information."""
        if self.problem.loss.quadratic:
            return 0 * worth
        up, down = (self.information(self.scores + h, self.problem.outcomes) for h in (1e-4, -1e-4))
        return self.projection.projected(
            quotients(worth * quotients(up - down, 1e-4 * (up + down)), self.projection.roots)
        )
