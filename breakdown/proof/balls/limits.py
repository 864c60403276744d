"""What the balls say of probes, angles and metrics.

Any rival gives a true ball, so the checker picks its own. A certificate only says how much work to
spend on them.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.hessian import SparseHessian
from breakdown.proof.balls.drift import BallDrift
from breakdown.proof.balls.inequality import Inequality, Interval, Setting
from breakdown.proof.balls.overlaps import keys_of, lost_within_ball, most_bought, training_rows_of
from breakdown.proof.binary import BinaryQuestion, SparseProbes
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.limits import Doubt, Limits, Probes
from breakdown.proof.question import Trained
from breakdown.proof.rigour import ROUNDING, InvalidProof

_FOR_A_BALL, _FOR_A_PROBE, _FOR_THE_ROWS = 0.5, 0.7, 0.95
"""The share of the penalty's curvature that pays for the bad rows' slopes."""
_ENTRIES_AT_ONCE = 300_000
_NEAR_MISS = 0.12

_quietly = np.errstate(all="ignore")
"""A rival so far off that it overflows gives no bound, which is all that need be said."""


def checked_balls(question: BinaryQuestion, m: int, products: float, rivals: int) -> "BallLimits":
    return BallLimits(Setting.of(question, products), m, rivals)


class BallLimits(Limits):
    """`rivals` is the most probes, of those asked about together, that get one of their own."""

    @_quietly
    def __init__(self, setting: Setting, m: int, rivals: int) -> None:
        if m > setting.question.most_safe_rows:
            raise InvalidProof("So many bad rows could remove a class.")
        if not (isinstance(rivals, int) and rivals >= 0):
            raise InvalidProof("The work is out of range.")
        self._setting, self._m, self._rivals = setting, m, rivals
        self._question, self._problem = setting.question, setting.problem
        self._still = np.zeros((self._problem.dimension + 1, 1))
        self._known: dict[tuple[bytes, float], float] = {}
        self._drift = BallDrift(self._question, self._problem, m)
        self._of_rows = self._inequality(_FOR_THE_ROWS)
        self._hessian = SparseHessian(self._problem, self._of_rows.clean.curvatures[:, 0])
        self._lift = self._solved(np.eye(len(self._still), 1))
        self.intercepts = self._intercepts()
        """Holds every minimiser's b − b̂."""
        self.radius = self._inequality(_FOR_A_BALL).balls(self._still).radius(self.intercepts)
        """Bounds ‖β − β̂‖."""

    def _inequality(self, share: float) -> Inequality:
        return Inequality(self._setting, self._m, self._drift, share)

    @cached_property
    def _of_probes(self) -> Inequality:
        return self._inequality(_FOR_A_PROBE)

    def _solved(self, vectors: Floats) -> Floats:
        return self._hessian.solve(vectors, 0.02, 40) / self._problem.n_rows

    def _blocks(self, count: int) -> Iterator[slice]:
        size = self._problem.n_rows + self._problem.dimension
        return iter(row_blocks(count, _ENTRIES_AT_ONCE // size + 1))

    def _intercepts(self) -> Interval:
        """From rivals whose balls are tilted along b by more than the bad rows can tilt them."""
        if not self._problem.has_intercept:
            return 0.0, 0.0
        slope = max(float(self._of_rows.balls(self._still).intercept_slopes[0]), 1e-6)
        tilts = slope * 2.0 ** np.array([0.3, 0.6, 1, 1.5, 2.2, 3, 4, 6, 9])
        low, high = (
            min(
                self._of_rows.balls(side * self._lift * tilts[block]).highest_intercept(side)
                for block in self._blocks(len(tilts))
            )
            for side in (-1.0, 1.0)
        )
        return -low, high

    @property
    def bounded(self) -> bool:
        return self.radius < math.inf

    @_quietly
    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        if not self.bounded:
            return super().least(probes)
        rows = _as_sparse(probes)
        lows = self._by_ball(rows)
        if len(rows) == 1 and self._rivals and (wanted is None or not lows[0] > wanted[0]):
            return np.maximum(lows, self._closely(rows.linear.dense().T) + rows.sure_offsets)
        places = self._worth_a_rival(rows, lows, wanted is None)
        for block, found in self._by_rivals(rows, places):
            lows[block] = np.maximum(lows[block], found)
        return lows

    def _values(self, probes: Probes) -> Floats:
        """At the fit, less their rounding."""
        theta, vectors = self._question.fit.theta, _vectors(probes)
        return vectors @ theta + probes.sure_offsets - ROUNDING * (abs(vectors) @ np.abs(theta))

    def _slacks(self, probes: Probes) -> Floats:
        """The least that each probe can be at the fit's β."""
        intercepts = _intercepts(probes)
        falls = np.maximum(*(-intercepts * end for end in self.intercepts))
        return self._values(probes) - falls * (1 + ROUNDING)

    def _by_ball(self, probes: Probes) -> Floats:
        return self._slacks(probes) - self.radius * probes.sizes[1] * (1 + ROUNDING)

    def _worth_a_rival(self, probes: Probes, lows: Floats, all_wanted: bool) -> Ints:
        """Those left open by the ball that are likeliest to keep their sign, weakest first."""
        values = self._values(probes)
        clearances = np.abs(values) / (values - lows + 1e-300)
        order = np.lexsort((-clearances, clearances > 1))
        # Coefficients are many, and matter less than predictions.
        order = order[: self._rivals // (1 if probes.sizes[0].any() else 8)][::-1]
        return order if all_wanted else order[(values[order] > 0) & (lows[order] <= 0)]

    def _by_rivals(self, probes: Probes, places: Ints) -> Iterator[tuple[Ints, Floats]]:
        for block in self._blocks(len(places)):
            chosen = probes[places[block]]
            vectors = _vectors(chosen)
            keys = [*zip(keys_of(vectors), chosen.offsets.tolist(), strict=True)]
            if new := [at for at, key in enumerate(keys) if key not in self._known]:
                columns = np.ascontiguousarray(vectors[new].toarray().T)
                found = self._quickly(columns, chosen.sure_offsets[new])
                self._known.update(zip((keys[at] for at in new), found.tolist(), strict=True))
            yield places[block], np.array([self._known[key] for key in keys])

    def _aimed(self, probes: Floats) -> Floats:
        """Shifts to each probe's rival, of one length in the Hessian's metric."""
        images = self._solved(probes)
        return -images / np.sqrt(np.einsum("ij,ij->j", images, probes) + 1e-300)

    def _bounds(self, probes: Floats, shifts: Floats, intercepts: Interval) -> Floats:
        return self._of_probes.balls(shifts).least(probes, intercepts)

    @cached_property
    def _distances(self) -> Floats:
        """How far off a rival may usefully be: the ball's radius, in that metric, times these."""
        stiffness = 2 * self._problem.n_rows * self._problem.ridge
        return self.radius * math.sqrt(stiffness) * 2.0 ** np.arange(-3, 4.1, 0.5)

    @cached_property
    def _usual_distance(self) -> float:
        """The best for the scores of a few training rows."""
        problem = self._problem
        rows = np.linspace(0, problem.n_rows - 1, int(np.clip(self._rivals // 100, 1, 8)))
        sample = sparse.csr_array(problem.features[rows.astype(int)]).toarray()
        probes = np.vstack([np.ones(len(rows)), sample.T]) * problem.signs[rows.astype(int)]
        shifts = self._aimed(probes)
        totals = [
            self._bounds(probes, far * shifts, self.intercepts).sum() for far in self._distances
        ]
        return float(self._distances[np.argmax(totals)])

    def _quickly(self, probes: Floats, offsets: Floats) -> Floats:
        """One rival each, and two more after a near miss."""
        shifts = self._usual_distance * self._aimed(probes)
        lows = self._bounds(probes, shifts, self.intercepts) + offsets
        values = self._question.fit.theta @ probes + offsets
        for stretch in (0.5, 2.0):
            if (near := (lows <= 0) & (lows > -_NEAR_MISS * values)).any():
                again = self._bounds(probes[:, near], stretch * shifts[:, near], self.intercepts)
                lows[near] = np.maximum(lows[near], again + offsets[near])
        return lows

    def _closely(self, probe: Floats) -> float:
        """A rising intercept and a falling one each get rivals that are shifted against them."""
        shift, slope = (
            self._aimed(probe),
            float(self._of_probes.balls(self._still).intercept_slopes[0]),
        )

        def best(shifts: Floats, intercepts: Interval) -> tuple[float, Floats]:
            blocks = self._blocks(shifts.shape[1])
            lows = np.concatenate([self._bounds(probe, shifts[:, b], intercepts) for b in blocks])
            return float(lows.max()), shifts[:, [lows.argmax()]]

        (low, high), found = self.intercepts, []
        for side, intercepts in ((-1, (low, 0.0)), (1, (0.0, high))):
            offset = side * slope * self._lift
            bound, chosen = best(shift * self._distances + offset, intercepts)
            for moves in (
                offset * np.linspace(-1, 1, 7),
                (chosen - offset) * np.linspace(-0.3, 0.3, 5),
            ):
                bound, chosen = best(chosen + moves, intercepts)
            found.append(bound)
        return min(found)

    @_quietly
    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        if not self.bounded:
            return float(weights.sum())
        rows = _as_sparse(probes)
        lows = self._by_ball(rows)
        lost = self._jointly(rows, weights * ~(lows > 0))
        if lost < wanted:
            return lost
        places, waiting = self._worth_a_rival(rows, lows, False), np.zeros(len(rows), bool)
        waiting[places] = True
        for block, found in self._by_rivals(rows, places):
            lows[block], waiting[block] = found, False
            # The rows that resist are the first to be tried, so a lost cause shows early.
            if wanted and weights[~(lows > 0) & ~waiting].sum() > wanted:
                break
        if not (lows[places] > 0).any():
            return lost
        return min(lost, self._jointly(rows, weights * ~(lows > 0)))

    def _jointly(self, probes: Probes, weights: Floats) -> float:
        probes, weights = probes[weights > 0], weights[weights > 0]
        if not len(weights):
            return 0.0
        rows = training_rows_of(_vectors(probes), sparse.csr_array(self._problem.features))
        lost = self._lost_by_their_losses(probes, rows, weights)
        if (rows >= 0).all():
            return lost
        slacks, vectors = self._slacks(probes), _vectors(probes)[:, 1:]
        return min(
            lost,
            lost_within_ball(vectors, slacks, weights, self.radius, self._setting.products),
        )

    def _lost_by_their_losses(self, probes: Probes, rows: Ints, weights: Floats) -> float:
        """A clean training row whose score crosses the cut rises that far above its line."""
        funds = float(self._of_rows.balls(self._still).spare_room(self.intercepts)[0])
        at_the_cut = probes.offsets == -self._question.cut * _intercepts(probes)
        standing = (rows >= 0) & at_the_cut & (self._values(probes) > 0)
        costs = self._of_rows.rises_at_the_cut()[rows] * standing
        stakes = np.bincount(rows[costs > 0], weights[costs > 0], self._problem.n_distinct)
        removed = self._m * (not self._question.contamination.inserts)
        bad = self._question.suspects.worst_sum(stakes.astype(float), removed)
        lost = most_bought(weights, costs, funds) + float(bad)
        return min(float(weights.sum()), lost)

    @_quietly
    def widest_turn(self, wanted: float = 0.0) -> float:
        question, beta, radius = self._question, self._question.fit.beta, self.radius
        if not (self.bounded and question.reference.any() and beta.any()):
            return 180.0
        about = Trained(self._problem, question.fit.theta, Doubt(beta=radius))
        widest = float(question.turns(about)[1][0])
        if widest >= wanted and (least := float(self.least(Angle().probes(question))[0])) > 0:
            along = float(beta @ question.direction)
            widest = min(widest, 90.0)
            if question.metric == "euclidean" and along >= least:
                # The cone that holds the ball touches it here, unless that part is cut off.
                touch = max(least, along - radius**2 / along)
                across = math.sqrt(max(radius**2 - (along - touch) ** 2, 0)) / touch
                across += float(np.linalg.norm(beta - along * question.direction)) / least
                widest = min(widest, math.degrees(math.atan(across)))
        return min(widest + 1e-5, 180.0)


def _as_sparse(probes: Probes) -> Probes:
    if isinstance(probes.linear, SparseProbes):
        return probes
    vectors = sparse.csr_array(probes.linear.vectors)
    return SparseProbes(vectors, probes.outside).shifted(probes.offsets)


def _vectors(probes: Probes) -> Any:
    """Of sparse probes."""
    return probes.linear.vectors


def _intercepts(probes: Probes) -> Floats:
    return _vectors(probes)[:, [0]].toarray()[:, 0]
