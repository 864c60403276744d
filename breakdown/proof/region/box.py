"""What is true of every stationary point whose margins lie in given intervals."""

import math
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.hessian import weighted_gram
from breakdown.model.kernels import KernelFactor
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.geometry import (
    Ellipsoid,
    Inequality,
    signed_vectors,
    unseen_lengths,
)
from breakdown.proof.region.certificate import Intervals, Multipliers, Tuning
from breakdown.proof.region.forces import Forces
from breakdown.proof.region.moments import Kurtosis
from breakdown.proof.region.sites import Sites
from breakdown.proof.region.slopes import Rows, ShapeFacts, row_maxima
from breakdown.proof.rigour import ROUNDING, SMALLEST_HINT, InvalidProof, effect_of
from breakdown.proof.steps.drift import changed_parts

_LARGEST_MARGIN = 1e12


def obstacle(question: BinaryQuestion) -> str | None:
    """Why no region can be proved for this question, if so."""
    problem, effect = question.problem, question.contamination.effect
    if effect is None:
        return f"Nothing is proved under `{question.contamination.name}`."
    if not problem.loss.convex or problem.lasso:
        return "A region needs a convex loss and no ℓ1 penalty."
    facts = ("exact_from", "slope_range", "kinks", "curvature_peak", "most_third_derivative")
    if reason := problem.loss.obstacle(*facts):
        return reason
    if effect.adds_point and question.point_ball[1] == math.inf:
        return (
            "One row far enough out can move this model anywhere. If you reject rows outside the "
            "usual range, ask about `bounded` rows."
        )
    if question.has_outside and not problem.regularization:
        return "Without a penalty, the rows do not determine the fit. Set `regularization` above 0."
    return None


class Centre:
    """The problem in sum form about the fit θ̂: Σ cᵢ ℓ(uᵢ + tᵢ) + ½θᵀPθ, with tᵢ = zᵢ·d."""

    def __init__(self, question: BinaryQuestion, duals: Floats, rising: int | None = None) -> None:
        """`rising` is as for `Sites`."""
        if reason := obstacle(question):
            raise InvalidProof(reason)
        problem = question.problem
        self.question, self.effect, self.loss = question, effect_of(question), problem.loss
        self.features, self.signs, self.theta = problem.features, problem.signs, question.fit.theta
        self.u = problem.margins(self.theta)
        self.own = question.totals_as(self.signs)
        self.other = question.totals_as(-self.signs)
        self.penalty = np.full(problem.dimension + 1, 2 * problem.n_rows * problem.ridge)
        """P's diagonal."""
        self.penalty[0] = 2 * problem.n_rows * problem.intercept_weights[0]
        self.movable = np.append(problem.has_intercept, np.ones(problem.dimension))
        """Only these parts of the gradient vanish, so a multiplier v must be 0 in the rest."""
        if not problem.has_intercept:
            if self.theta[0]:
                raise InvalidProof("The fit has an intercept, and the model has none.")
            # d₀ = 0, so any value is true. A large one tells the ellipsoids so.
            self.penalty[0] = 1e10 * problem.n_rows
        self.duals, slopes, self.dual_error = duals, self.loss.slope(self.u), np.zeros(1)
        if self.loss.has_corner:
            if duals.shape != self.u.shape:
                raise InvalidProof("A loss with a corner needs a dual value for each row.")
            (least, most), corner = self.loss.slope_range, self.loss.corner
            slopes = np.clip(duals, least, most)
            # How far each margin is from one at which its dual value is a subgradient.
            below, above = np.maximum(corner - self.u, 0), np.maximum(self.u - corner, 0)
            self.dual_error = below * (slopes > least) + above * (slopes < most)
        self.sigma = self.own * slopes
        self.e = (self.combined(self.sigma) + self.penalty * self.theta) * self.movable
        self.rising = rising
        self._sites: Sites | None = None

    def sites(self, m: int) -> Sites | None:
        """None if no step is trained again. A search asks about one m many times in a row."""
        if changed_parts(self.question) and (self._sites is None or self._sites.m != m):
            self._sites = Sites(self.question, m, self.sigma, self.penalty, self.rising)
        return self._sites

    def margins_of(self, vectors: Floats, rows: slice = slice(None)) -> Floats:
        """zᵢ·v for each v (vectors × rows), or for one v."""
        products = vectors[..., 1:] @ self.features[rows].T
        products += vectors[..., :1]
        products *= self.signs[rows]
        return products

    def rows(self, places: Ints | slice) -> Floats:
        return signed_vectors(self.question.problem, places)

    def combined(self, amounts: Floats) -> Floats:
        """Σ amountᵢ·zᵢ"""
        signed = amounts * self.signs
        return np.append(signed.sum(), signed @ self.features)

    def gram(self, amounts: Floats) -> Floats:
        """Σ amountᵢ·zᵢzᵢᵀ"""
        return weighted_gram(self.features, amounts)

    def diagonal(self, amounts: Floats) -> Floats:
        return np.append(amounts.sum(), np.einsum("i,ij,ij->j", amounts, *[self.features] * 2))

    @cached_property
    def smoothed_curvatures(self) -> Floats:
        """For a search's first guess. Each row has some, even at a corner or far out."""
        rises = self.loss.slope(self.u + 0.3) - self.loss.slope(self.u - 0.3)
        return self.own * (rises + 1e-3) / 0.6

    @cached_property
    def smoothed_hessian(self) -> Floats:
        return np.diag(self.penalty) + self.gram(self.smoothed_curvatures)

    def point_ball(self, m: int) -> tuple[Floats, float]:
        (middle, radius), sites = self.question.point_ball, self.sites(m)
        return middle, radius + (sites.point_growth if sites else 0.0)

    @cached_property
    def kurtosis(self) -> Kurtosis:
        curvatures = self.own * self.loss.curvature(self.u)
        return Kurtosis.of(self.features, curvatures, np.diag(self.penalty) + self.gram(curvatures))

    @cached_property
    def unseen(self) -> Floats:
        """The length of each row's part that a kernel's factor misses."""
        factored = isinstance(self.question.space.lift, KernelFactor)
        return unseen_lengths(self.question) if factored else np.zeros(1)


class Box:
    def __init__(self, centre: Centre, m: int, intervals: Intervals, tuning: Tuning) -> None:
        low, high, u = intervals.low, intervals.high, centre.u
        sizes = (intervals.point_reach, intervals.outside, intervals.length, tuning.lent, tuning.nu)
        # Far from 1, these would leave the rows' chords to rounding.
        scaled = all(1e-3 <= scale <= 1e3 for scale in (tuning.smoothing, tuning.stride))
        counts = tuning.trials, tuning.probe_trials, tuning.count_rounds
        few = all(isinstance(count, int) and count <= 15 for count in counts)
        if not (low.shape == high.shape == u.shape and low.max() < 0 < high.min()):
            raise InvalidProof("An interval does not hold the clean margin.")
        if not (min(sizes) >= 0 and tuning.mu > 0 and scaled and few):
            raise InvalidProof("A number in the certificate is out of range.")
        self.centre, self.m, self.intervals, self.tuning = centre, m, intervals, tuning
        # A maximum is found from its segment's first end, whose terms may be far larger than it.
        rounding = 1e-14 * (1 + np.abs(u) + high - low)
        margin_error = centre.dual_error + intervals.outside * centre.unseen + rounding
        sites = centre.sites(m)
        at_sites = intervals.site_low, intervals.site_high
        self.forces = None if sites is None else Forces(sites, *at_sites)
        self.class_factors = np.array(sites.weights) if sites else np.ones((2, 2))
        """(least, most) × classes: what retraining may multiply a class's weight by."""
        margin_error += self.forces.margin_errors if self.forces else 0.0
        ends = np.array([u + low - margin_error, u + high + margin_error])
        self.require_in_range(ends)
        own, other = centre.loss.scale * centre.own, centre.loss.scale * centre.other
        # A trusted row's bad curve is its clean one, so no search guards against it.
        exposed = centre.question.suspects.exposed
        kept = own * (centre.effect.keeps | ~exposed)
        flipped = other * (centre.effect.flips & exposed)
        labels = centre.question.problem.labels
        reweighed = labels[: 0 if np.all(self.class_factors == 1) else None]
        factors = self.class_factors.T[np.column_stack([reweighed, 1 - reweighed])]
        shape = ShapeFacts.of(centre.loss)
        self.rows = Rows(
            shape, u, centre.sigma, low, high, margin_error, own, kept, flipped, factors
        )
        if self.forces:
            each = centre.own * centre.loss.slope(ends) * self.class_factors[:, None, labels]
            self.forces.bound_coordinates(np.array([each.min((0, 1)), each.max((0, 1))]))

    def require_in_range(self, *margins: Floats) -> None:
        """A flipped row's margin is mirrored, so both signs must be within the loss's range."""
        limit = min(_LARGEST_MARGIN, -self.centre.loss.exact_from)
        if not np.abs(margins).max() < limit:
            raise InvalidProof("The intervals are too wide.")

    def cells(self, fine: int) -> int:
        """A piecewise linear slope needs no nodes but its kinks."""
        return 1 if self.centre.loss.piecewise_quadratic else fine

    def _rise(self, low: Floats, high: Floats) -> Floats:
        centre = self.centre
        return centre.own * (centre.loss.slope(centre.u + high) - centre.loss.slope(centre.u + low))

    @cached_property
    def curvatures(self) -> Floats:
        """hᵢ. Any would do; the wide term gives some to rows that are farther from a kink."""
        near = self.tuning.smoothing * (self.intervals.high - self.intervals.low) / 2
        spans = ((0.6, near), (0.35, 2 * near), (0.05, 6 * near))
        mean = sum(share * self._rise(-half, half) / (2 * half) for share, half in spans)
        return mean * self.class_factors.mean(axis=0)[self.centre.question.problem.labels]

    @cached_property
    def lent_curvatures(self) -> Floats:
        """κᵢ: about the most with t·g ≥ κt² on a clean row."""
        low, high, centre = self.intervals.low, self.intervals.high, self.centre
        ends = [
            (centre.own * centre.loss.slope(centre.u + t) - centre.sigma) / t for t in (low, high)
        ]
        least = np.maximum(np.minimum(*ends), 0)
        least *= self.class_factors[0, centre.question.problem.labels]
        return np.maximum(least, self.tuning.lent * self.curvatures) if self.tuning.lent else least

    @cached_property
    def point_ball(self) -> tuple[Floats, float]:
        return self.centre.point_ball(self.m)

    @cached_property
    def point_slopes(self) -> Floats:
        """The least and the most that c·ℓ′ is at a new point: (label −1, label +1) × 2."""
        question, loss = self.centre.question, self.centre.loss
        low, high = question.score_range(self.centre.theta)
        reach = self.intervals.point_reach + self.intervals.outside * question.point_outside
        if self.forces:
            reach += self.forces.sites.point_growth * float(np.linalg.norm(question.fit.beta))
        margins = np.array([[-high - reach, reach - low], [low - reach, high + reach]])
        self.require_in_range(margins)
        margins += np.array([-1, 1]) * ROUNDING * (1 + np.abs(margins))
        slopes, weights = loss.slope(margins), np.array(question.class_weights)[:, None]
        if self.forces and Part.LEVELS in self.forces.sites.parts:
            # A new level's own coefficient may move a point's margin anywhere.
            if not loss.lipschitz:
                # It lowers their total loss, though, and ℓ′² ≤ 2ℓ·max ℓ″ bounds their mean slope.
                most = 2 * loss.value(margins).max() * loss.envelope(loss.curvature_peak)
                heaviest = float((weights.T * self.class_factors).max())
                return heaviest * math.sqrt(most) * np.array([[-1, 1]] * 2)
            slopes = np.array([loss.slope_range] * 2)
        each = weights * slopes * self.class_factors[..., None]
        return np.column_stack([each.min((0, 2)), each.max((0, 2))])

    def point_terms(self, vectors: Floats, mu: Floats) -> Floats:
        """For each v and μ, the most that −(z·v + μz·d)·c·ℓ′ is at a new point."""
        if not self.centre.effect.adds_point:
            return np.zeros_like(mu)
        middle, radius = self.point_ball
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
        question = self.centre.question
        return float(question.suspects.worst_sum(question.problem.per_copy(gains) + point, self.m))

    def require_sane(self, multipliers: Multipliers) -> None:
        centre, (v, mu, alpha, gamma) = self.centre, vars(multipliers).values()
        shapes = v.shape == centre.theta.shape and alpha.shape == gamma.shape == centre.u.shape
        if not (shapes and (mu == 0 or mu >= SMALLEST_HINT)):
            raise InvalidProof("The multipliers do not fit the table.")

    def _inequality(
        self, multipliers: Multipliers, fine: int, nu: Floats | None = None, hinted: bool = False
    ) -> Inequality:
        """Without the term μe·d. Hinted multipliers were chosen for the whole of P."""
        self.require_sane(multipliers)
        centre, (v, mu, alpha, gamma) = self.centre, vars(multipliers).values()
        v = v * centre.movable
        powers = np.array([alpha, gamma, 0 * alpha, 0 * alpha if nu is None else nu])
        clean, bad = row_maxima(self.rows, self.cells(fine), powers, centre.margins_of(v), mu)
        point = float(self.point_terms(v, np.array(mu)))
        gains, shared, penalty = bad - clean, abs(float(v @ centre.e)), centre.penalty
        if self.forces:
            aside = self.forces.set_aside * (not hinted)
            costs, problem = self.forces.costs(v, np.array(mu), aside), centre.question.problem
            for block in row_blocks(len(gains)):
                gains[block] += costs.of_copies(block) * problem.row_copies[block]
            point += float(costs.of_point) * centre.effect.adds_point
            shared, penalty = shared + max(float(costs.shared), 0), penalty - aside
        worst = self.worst(gains, point) + shared
        matrix = np.diag(mu * penalty) - centre.gram(gamma)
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
        bare = self._inequality(multipliers, 40, hinted=True)
        return Inequality(
            bare.matrix, bare.vector, bare.constant + multipliers.mu * self.inexactness
        )

    def outside_bound(self) -> float:
        """At least ‖f⊥‖, from stationarity across the space."""
        centre, question, rows = self.centre, self.centre.question, self.rows
        if not question.has_outside:
            return 0.0
        ends = np.array(
            [rows.u + rows.low - 2 * rows.margin_error, rows.u + rows.high + 2 * rows.margin_error]
        )
        steepest = centre.own * np.abs(centre.loss.slope(ends)).max(axis=0)
        if centre.effect.flips:
            flipped = centre.other * np.abs(centre.loss.slope(-ends)).max(axis=0)
            steepest = np.maximum(steepest, flipped * question.suspects.exposed)
        force = math.sqrt(question.residual * float((steepest**2 / question.problem.weights).sum()))
        force *= float(self.class_factors.max())
        if centre.effect.adds_point:
            force += self.m * float(np.abs(self.point_slopes).max()) * question.point_outside
        return force / float(centre.penalty[1]) * (1 + ROUNDING)
