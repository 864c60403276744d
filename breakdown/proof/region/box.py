"""What is true of every stationary point whose margins lie in given intervals."""

import math
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.losses import EXPONENTIAL, LOGISTIC
from breakdown.proof.region.centre import Centre
from breakdown.proof.region.certificate import Intervals, Multipliers, Tuning
from breakdown.proof.region.ellipsoid import Ellipsoid, Inequality
from breakdown.proof.region.slopes import Rows, row_maxima
from breakdown.proof.rigour import ROUNDING, SMALLEST_HINT, InvalidProof
from breakdown.proof.worst_rows import largest_sum

_LARGEST_EXPONENT = 250.0


class Box:
    def __init__(self, centre: Centre, m: int, intervals: Intervals, tuning: Tuning) -> None:
        low, high, u = intervals.low, intervals.high, centre.u
        sizes = (intervals.point_reach, intervals.outside, intervals.length, tuning.lent, tuning.nu)
        # Far from 1, these would leave the rows' chords to rounding.
        scaled = all(1e-3 <= scale <= 1e3 for scale in (tuning.smoothing, tuning.stride))
        few = max(tuning.trials, tuning.probe_trials) <= 15
        if not (low.shape == high.shape == u.shape and low.max() < 0 < high.min()):
            raise InvalidProof("An interval does not hold the clean margin.")
        if not (min(sizes) >= 0 and tuning.mu > 0 and scaled and few):
            raise InvalidProof("A number in the certificate is out of range.")
        self.centre, self.m, self.intervals, self.tuning = centre, m, intervals, tuning
        # A maximum is found from its segment's first end, whose terms may be far larger than it.
        rounding = 1e-14 * (1 + np.abs(u) + high - low)
        blur = centre.slip + intervals.outside * centre.unseen + rounding
        self._require_in_range(u + low - blur, u + high + blur)
        own, other = centre.loss.scale * centre.own, centre.loss.scale * centre.other
        kept, flipped = own * centre.effect.keeps, other * centre.effect.flips
        self.rows = Rows(centre.loss.shape, u, centre.sigma, low, high, blur, own, kept, flipped)

    def _require_in_range(self, *margins: Floats) -> None:
        """Farther out, the exponential's slope would be clipped."""
        limit = _LARGEST_EXPONENT if self.centre.loss.shape == EXPONENTIAL else 1e12
        if not np.abs(margins).max() < limit:
            raise InvalidProof("The intervals are too wide.")

    def cells(self, fine: int) -> int:
        """The other losses have piecewise linear slopes, which need no nodes but their kinks."""
        return fine if self.rows.shape in (LOGISTIC, EXPONENTIAL) else 1

    def _rise(self, low: Floats, high: Floats) -> Floats:
        centre = self.centre
        return centre.own * (centre.loss.slope(centre.u + high) - centre.loss.slope(centre.u + low))

    @cached_property
    def curvatures(self) -> Floats:
        """hᵢ. Any would do; the wide term gives some to rows that are farther from a kink."""
        near = self.tuning.smoothing * (self.intervals.high - self.intervals.low) / 2
        spans = ((0.6, near), (0.35, 2 * near), (0.05, 6 * near))
        return sum(share * self._rise(-half, half) / (2 * half) for share, half in spans) + 0 * near

    @cached_property
    def lent_curvatures(self) -> Floats:
        """κᵢ: about the most with t·g ≥ κt² on a clean row."""
        low, high, centre = self.intervals.low, self.intervals.high, self.centre
        ends = [
            (centre.own * centre.loss.slope(centre.u + t) - centre.sigma) / t for t in (low, high)
        ]
        least = np.maximum(np.minimum(*ends), 0)
        return np.maximum(least, self.tuning.lent * self.curvatures) if self.tuning.lent else least

    @cached_property
    def point_slopes(self) -> Floats:
        """The least and the most that c·ℓ′ is at a new point: (label −1, label +1) × 2."""
        question = self.centre.question
        low, high = question.score_range(self.centre.theta)
        reach = self.intervals.point_reach + self.intervals.outside * question.point_outside
        margins = np.array([[-high - reach, reach - low], [low - reach, high + reach]])
        self._require_in_range(margins)
        margins += np.array([-1, 1]) * ROUNDING * (1 + np.abs(margins))
        return np.array(question.class_weights)[:, None] * self.centre.loss.slope(margins)

    def point_terms(self, vectors: Floats, mu: Floats) -> Floats:
        """For each v and μ, the most that −(z·v + μz·d)·c·ℓ′ is at a new point."""
        if not self.centre.effect.adds_point:
            return np.zeros_like(mu)
        middle, radius = self.centre.question.point_ball
        along = vectors[..., 0] + vectors[..., 1:] @ middle
        spread = radius * np.linalg.norm(vectors[..., 1:], axis=-1)
        spread = spread + mu * self.intervals.point_reach
        terms = [
            -slope * label * along + abs(slope) * spread
            for label, slopes in zip((-1, 1), self.point_slopes, strict=True)
            for slope in slopes
        ]
        # A point that takes a light row's place has only a share of its term.
        lighter = not self.centre.effect.keeps and self.centre.question.shares.min() < 1
        return np.max(terms, axis=0, initial=0 if lighter else -np.inf)

    def worst(self, gains: Floats, point: float = 0.0) -> float:
        """The most that m bad copies gain, given what all of each row's would, and a new point."""
        problem = self.centre.question.problem
        return float(largest_sum(problem.per_copy(gains) + point, self.m, problem.copies))

    def require_sane(self, multipliers: Multipliers) -> None:
        centre, (v, mu, alpha, gamma) = self.centre, vars(multipliers).values()
        shapes = v.shape == centre.theta.shape and alpha.shape == gamma.shape == centre.u.shape
        if not (shapes and (mu == 0 or mu >= SMALLEST_HINT)):
            raise InvalidProof("The multipliers do not fit the table.")

    def _inequality(
        self, multipliers: Multipliers, fine: int, nu: Floats | None = None
    ) -> Inequality:
        """Without the term μe·d."""
        self.require_sane(multipliers)
        centre, (v, mu, alpha, gamma) = self.centre, vars(multipliers).values()
        v = v * centre.movable
        k, nu = centre.margins_of(v), np.zeros(len(alpha)) if nu is None else nu
        clean, bad = row_maxima(self.rows, self.cells(fine), alpha, gamma, k, mu, nu)
        point = float(self.point_terms(v, np.array(mu)))
        worst = self.worst(bad - clean, point) + abs(float(v @ centre.e))
        matrix = np.diag(mu * centre.penalty) - centre.gram(gamma)
        matrix -= np.diag(ROUNDING * (mu * centre.penalty + centre.diagonal(np.abs(gamma))))
        constant = clean.sum() + worst + ROUNDING * (np.abs(clean).sum() + worst)
        return Inequality(matrix, centre.penalty * v + centre.combined(alpha), float(constant))

    @cached_property
    def energy(self) -> Ellipsoid:
        """From the product of the gradient with d alone. It also bounds what rounding leaves."""
        zeros, curvatures = np.zeros_like(self.centre.theta), self.lent_curvatures
        # The chords' error adds up over the rows, so they are coarse only beside a better bound.
        cells = 3 if self.tuning.nu and len(curvatures) > 5000 else 20
        bare = self._inequality(Multipliers(zeros, 1.0, 0 * curvatures, -curvatures), cells)
        found = bare.ellipsoid()
        if found is None:
            raise InvalidProof("The rows and the penalty leave a direction free.")
        # dᵀMd ≤ C + |e·d| ≤ C + ‖e‖·‖d‖
        return found.widened(float(found.lengths(self.centre.e[None])[0]))

    def own_ellipsoids(self) -> list[Ellipsoid]:
        """Those that need no stored multipliers."""
        if not self.tuning.nu:
            return [self.energy]
        kurtosis, nu = self.centre.kurtosis, self.tuning.nu
        h, zeros = kurtosis.curvatures, np.zeros_like(self.centre.theta)
        bare = self._inequality(Multipliers(zeros, 1.0, 0 * h, -self.tuning.delta * h), 7, nu * h)
        constant = bare.constant + nu * kurtosis.bound * self.intervals.length**4 + self.inexactness
        found = Inequality(bare.matrix, bare.vector, constant).ellipsoid()
        return [self.energy] if found is None else [self.energy, found]

    @cached_property
    def inexactness(self) -> float:
        """At least |e·d|."""
        return float(self.energy.highest(self.centre.e[None])[0])

    def inequality(self, multipliers: Multipliers) -> Inequality:
        bare = self._inequality(multipliers, 40)
        return Inequality(
            bare.matrix, bare.vector, bare.constant + multipliers.mu * self.inexactness
        )

    def outside_bound(self) -> float:
        """At least ‖f⊥‖, from stationarity across the space."""
        centre, question, rows = self.centre, self.centre.question, self.rows
        if not question.has_outside:
            return 0.0
        ends = np.array([rows.u + rows.low - 2 * rows.blur, rows.u + rows.high + 2 * rows.blur])
        steepest = centre.own * np.abs(centre.loss.slope(ends)).max(axis=0)
        if centre.effect.flips:
            steepest = np.maximum(steepest, centre.other * np.abs(centre.loss.slope(-ends)).max(0))
        force = math.sqrt(question.residual * float((steepest**2 / question.problem.weights).sum()))
        if centre.effect.adds_point:
            force += self.m * float(np.abs(self.point_slopes).max()) * question.point_outside
        return force / float(centre.penalty[1]) * (1 + ROUNDING)
