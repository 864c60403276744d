"""An ellipsoid that holds every multinomial refit, from intervals that prove themselves.

A *box* is an array of rows × classes × classes. A move t of a row's scores is within it if every
tⱼ − tₖ ≤ box[j, k], which is symmetric here.
"""

import math
from functools import cached_property, reduce
from itertools import combinations, pairwise

import numpy as np
from scipy.special import exprel, log_softmax, wrightomega

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.classes import centred, gradient, pair_matrix, pairs_of, stiffened
from breakdown.model.kernels import squared_lengths
from breakdown.proof.classes.count import most_lost_on_ball
from breakdown.proof.classes.drift import ClassDrift
from breakdown.proof.classes.enclosure import MOST_PARAMETERS, gradient_rounding
from breakdown.proof.classes.question import ClassLimits, ClassQuestion, Leads
from breakdown.proof.geometry import Inequality
from breakdown.proof.limits import Probes
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.statistics import Range

_NODES = (0.0, 0.15, 0.45, 1.0)
_LARGEST_GAP = 600.0
MOST_PAIR_CELLS = 4_000_000
_PADDING = 1 + 1e3 * ROUNDING
_MOST_REACHES, _NO_LEAD = 10_000_000, 1e-6
_DIRECTED_WORK, _VALUES_AT_ONCE = 1e10, 2_000_000


def least_weights(scores: Floats, reaches: Floats) -> Floats:
    """At most the mean of pⱼpₖ along any straight move within the box `reaches`.

    log pⱼpₖ is concave in the scores, so it lies above its chords.
    """
    gaps = scores[:, :, None] - scores[:, None]
    logs = {node: _least_logs(gaps + node * reaches) for node in _NODES}
    total = np.zeros_like(gaps)
    for start, end in pairwise(_NODES):
        top = np.maximum(logs[start], logs[end])
        total += (end - start) * np.exp(top) * exprel(-np.abs(logs[start] - logs[end]))
    within = (gaps + reaches).max(axis=(1, 2), keepdims=True) < _LARGEST_GAP
    return total * within * (1 - np.eye(scores.shape[1])) * (1 - ROUNDING)


def _least_logs(widest: Floats) -> Floats:
    """1/√(pⱼpₖ) = Σₗ exp((sₗ − sⱼ)/2 + (sₗ − sₖ)/2), whose terms j and k make 2cosh."""
    same = np.eye(widest.shape[1])
    halves = np.exp(np.clip(widest, -_LARGEST_GAP, _LARGEST_GAP) / 2) * (1 - same)
    own = np.maximum(halves, halves.transpose(0, 2, 1)) + same
    return -2 * np.log(halves.transpose(0, 2, 1) @ halves + own + 1 / own)


def most_weights(log_chances: Floats, reaches: Floats) -> Floats:
    """At least that mean, as log pⱼpₖ lies below its tangent, and pⱼpₖ is never above ¼.

    The tangent's slope is Σₗ pₗ·(tⱼ − tₗ + tₖ − tₗ).
    """
    chances = np.exp(log_chances)
    sums = np.einsum("ijl,il->ij", reaches, chances)
    # The terms l = j and l = k have opposite signs.
    shared = 2 * np.minimum(chances[:, :, None], chances[:, None]) * reaches
    slopes = (sums[:, :, None] + sums[:, None]) * (1 + ROUNDING) - shared + 1e-100
    logs = np.minimum(log_chances[:, :, None] + log_chances[:, None], np.log(0.25))
    rising = np.minimum((np.log(0.25) - logs) / slopes, 1)
    mean = rising * np.exp(logs + slopes * rising) * exprel(-slopes * rising) + (1 - rising) / 4
    return mean * (1 - np.eye(chances.shape[1])) * (1 + ROUNDING)


def obstacle(question: ClassQuestion) -> str | None:
    """Why no region can be proved for this multinomial model, if so."""
    problem = question.problem
    if problem.l1_ratio and problem.regularization:
        return "Nothing is proved of a multinomial model with an ℓ1 penalty."
    if question.reaches_anywhere:
        return (
            "One row far enough out can move this model anywhere. If you reject rows outside the "
            "usual range, ask about `bounded` rows."
        )
    if math.prod(problem.shape) > MOST_PARAMETERS:
        return (
            f"Of a multinomial model with over {MOST_PARAMETERS:,} coefficients, only a turn by "
            "90° can be ruled out. Use fewer features, a stronger penalty or another loss."
        )
    if problem.n_distinct * problem.n_classes**2 > MOST_PAIR_CELLS:
        return (
            f"Past {MOST_PAIR_CELLS:,} rows times classes squared, only a multinomial model's turn "
            "by 90° can be ruled out. Use a stronger penalty or another loss."
        )
    return None


class SoftmaxRegion(ClassLimits):
    """What follows if no difference of two of a row's scores moves by more than its entry of
    `box`. It is true of every minimiser only if it `closes`."""

    def __init__(self, drift: ClassDrift, box: Floats, counts_jointly: bool = True) -> None:
        question, rows = drift.question, drift.rows
        super().__init__(question)
        problem, self.theta, self.drift = question.problem, drift.theta, drift
        if reason := obstacle(question):
            raise InvalidProof(reason)
        if not (problem.multinomial and 0 <= rows <= question.most_safe_rows and box.min() >= 0):
            raise InvalidProof("The region is for another question.")
        self.rows, self.box, self.effect = rows, box, effect_of(question)
        self.counts_jointly = counts_jointly
        self._others = ~np.eye(problem.n_classes, dtype=bool)
        scores = problem.scores(self.theta)
        self.log_chances = log_softmax(scores, axis=1)
        self.chances, self.lent = np.exp(self.log_chances), least_weights(scores, box)
        self.lent *= drift.factors.low[problem.labels, None, None]

        matrix = pair_matrix(problem, lambda j, k: self.lent[:, j, k])
        matrix = stiffened(problem, matrix, drift.scales.low**2)
        matrix[np.diag_indices_from(matrix)] *= 1 - ROUNDING
        ellipsoid = Inequality(matrix, np.zeros(len(matrix)), 1).ellipsoid()
        if ellipsoid is None:
            raise InvalidProof("The rows lend too little curvature.")
        self.axes = ellipsoid.axes
        """Of the unit ellipsoid. A linear function's reach on it is the length of a·axes."""
        self.residual = np.abs(gradient(problem, self.theta, self.chances)).ravel()
        """At least the size of each entry of the fit's own gradient."""
        rounding = gradient_rounding(problem, self.theta, self.chances).ravel()
        self.residual += rounding * (1 + drift.most_change)
        self.fill_slip = self._fill_slip() if len(drift.moved.rows) else 0.0
        self.slip = float(self.residual @ np.sqrt(squared_lengths(self.axes)))
        lengths = drift.forces.lengths(self.axes) if drift.forces else (0.0, 0.0, 0.0)
        self.step_slip, self._row_forces = lengths[0] + self.fill_slip, lengths[1]
        self.step_slip += rows * lengths[2]
        self.radius = self.radius_within(box)

    @cached_property
    def _blocks(self) -> Floats:
        """features × classes × the ellipsoid's axes, for θ less its mean over the classes."""
        return centred(self.axes.reshape(*self.question.problem.shape, -1).swapaxes(0, 1))

    def _spread(self, plus: int, minus: int | None) -> Floats:
        """S, where θ[plus] − θ[minus] moves by at most √(zᵀSz) along z on the unit ellipsoid."""
        block = self._blocks[:, plus] - (0 if minus is None else self._blocks[:, minus])
        spread = block @ block.T
        return spread + np.diag(1e-12 * spread.diagonal())

    @cached_property
    def _spreads(self) -> dict[tuple[int, int], Floats]:
        """For each pair, and under (k, k) for one class alone."""
        classes = range(len(self.theta))
        spreads = {(k, k): self._spread(k, None) for k in classes}
        for j, k in combinations(classes, 2):
            spreads[j, k] = spreads[k, j] = self._spread(j, k)
        return spreads

    def _lengths(self, vectors: Floats, pair: tuple[int, int]) -> Floats:
        return np.sqrt(np.einsum("ij,ij->i", vectors @ self._spreads[pair], vectors)) * _PADDING

    def _box_of(self, vectors: Floats) -> Floats:
        found = np.zeros((len(vectors), *self._others.shape))
        for j, k in combinations(range(len(self.theta)), 2):
            found[:, j, k] = found[:, k, j] = self._lengths(vectors, (j, k))
        return found

    @cached_property
    def leverages(self) -> Floats:
        """The box that the unit ellipsoid gives."""
        return self._box_of(self.question.problem.design)

    def _radius_in(self, box: Floats) -> float:
        """Of the largest ellipsoid within a box, which proves itself if the box `closes`."""
        return float((box / (self.leverages + 1e-100))[:, self._others].min())

    def _fill_slip(self) -> float:
        """The most that r·d is on the unit ellipsoid, where moved cells add r to the gradient."""
        problem, drift, supposed = self.question.problem, self.drift, self._radius_in(self.box)
        rows, columns, moves = drift.moved
        of_rows, log_chances = self.leverages[rows], self.log_chances[rows]
        of_columns = self._box_of(np.eye(problem.shape[1])[columns + 1])
        at_fit = self.theta.T[columns + 1]
        coefficients = np.abs(at_fit[:, :, None] - at_fit[:, None]) + supposed * of_columns
        shifts = np.tensordot(moves, coefficients, 1)
        # log pₗ lies below its tangent.
        rises = np.einsum("ilk,ik->il", supposed * of_rows + shifts, np.exp(log_chances))
        chances = np.exp(np.minimum(log_chances + rises, 0))
        curvatures = np.minimum(chances[:, :, None] * chances[:, None], 0.25)
        labels = problem.labels[rows]
        own_moves = np.einsum("ij,jil->il", moves, of_columns[:, labels])
        each = (curvatures * shifts * of_rows).sum(axis=(1, 2)) / 2
        each += np.minimum((chances * own_moves).sum(axis=1), own_moves.max(axis=1))
        return float(drift.weights.high[labels] * problem.row_shares[rows] @ each) * _PADDING

    @property
    def closes(self) -> bool:
        return bool(np.all((self.radius * self.leverages < self.box)[:, self._others]))

    @cached_property
    def own_weights(self) -> Range:
        """Of a copy of each row, as a column."""
        problem = self.question.problem
        shares = problem.copy_shares
        return Range(*((end[problem.labels] * shares)[:, None] for end in self.drift.weights))

    @cached_property
    def new_weights(self) -> Range:
        """Of that copy once it has gone bad, with a column for each new label."""
        shares = self.question.problem.copy_shares * self.effect.flips
        return Range(*(np.outer(shares, end) for end in self.drift.weights))

    def pushes(self, box: Floats) -> Floats:
        """For each row, the most that t·f can be, where f is what going bad takes off its slope."""
        return self._gains(box)[0].max(axis=1)

    def _gains(self, box: Floats) -> tuple[Floats, Floats]:
        """For a copy of each row and each new label: t·f, and that less what it was to lend."""
        problem = self.question.problem
        (least_own, own), (least_new, new) = self.own_weights, self.new_weights
        moves = box[np.arange(problem.n_distinct), problem.labels]
        # Σ p·|t| at the fit, and at most that anywhere in the box.
        at_fit = (self.chances * moves).sum(axis=1, keepdims=True)
        raised = np.exp(np.minimum(self.log_chances + box.max(axis=2), 0))
        anywhere = np.minimum((raised * moves).sum(axis=1), moves.max(axis=1))[:, None]
        relabelled, forced = new * moves, np.zeros(1)
        if self.drift.forces:
            supposed = self._radius_in(box)
            forced = supposed * np.asarray(self._row_forces)
            relabelled = np.maximum(relabelled, supposed * self._relabellings)
        plain = relabelled + np.maximum(own - least_new, new - least_own) * anywhere
        returned = (self.lent * box**2).sum(axis=(1, 2))[:, None] / 2
        # A row's slope vanishes once the model gives it its new label.
        frozen = problem.class_weights[problem.labels, 1:] * problem.copy_shares[:, None]
        saturated = own * at_fit + frozen * returned + new * self._saturations + forced
        changes = self._others[problem.labels] * (not self.effect.keeps)
        return plain * changes, np.minimum(plain, saturated) * changes

    @cached_property
    def _relabellings(self) -> Floats:
        """The reach of a flip's change of gradient together with its u, which partly undoes it."""
        problem, forces = self.question.problem, self.drift.forces
        if not (forces and self.effect.flips):
            return np.asarray(self._row_forces)
        leverages = self.leverages[np.arange(problem.n_distinct), problem.labels]
        overlaps = forces.overlaps(self.axes)
        squares = (
            ((new * leverages) ** 2 + self._row_forces**2) * _PADDING + 2 * new * overlaps
            for new in self.new_weights
        )
        return np.sqrt(np.maximum(*squares))

    @cached_property
    def _saturations(self) -> Floats:
        odds = np.log(np.maximum(-np.expm1(self.log_chances), 1e-15)) - self.log_chances
        return wrightomega(odds - 1)

    @cached_property
    def point_push(self) -> float:
        """The most that t·f is at a new point, whatever t is."""
        if not self.effect.adds_point:
            return 0.0
        odds = self.question.point_odds(self.theta, self.drift.point_move)
        return float((self.drift.weights.high * wrightomega(odds - 1)).max())

    def radius_within(self, box: Floats) -> float:
        """For `box`, or for a smaller one that is known to hold."""
        gains = self._gains(box)[1].max(axis=1)
        energy = float(self.question.suspects.worst_sum(gains, self.rows))
        energy += self.rows * self.point_push
        half = self.step_slip / 2
        return (math.sqrt(energy + half**2) + half + self.slip) * _PADDING

    def _levels(self, vectors: Floats, plus: Ints, minus: Ints | None) -> Floats:
        weights = self.theta[plus] - (0 if minus is None else self.theta[minus])
        sizes = np.abs(vectors) @ np.abs(self.theta).max(axis=0)
        return np.einsum("ij,ij->i", vectors, weights) - ROUNDING * sizes

    def _falls(self, vectors: Floats, plus: Ints, minus: Ints | None) -> Floats:
        falls, second = np.empty(len(vectors)), plus if minus is None else minus
        for j, k in {*zip(plus.tolist(), second.tolist(), strict=True)}:
            places = (plus == j) & (second == k)
            falls[places] = self.radius * self._lengths(vectors[places], (j, k))
        return falls

    @cached_property
    def _directions(self) -> "Directions":
        return Directions(self)

    def between(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        levels, falls = self._levels(vectors, plus, minus), self._falls(vectors, plus, minus)
        # Those that the ellipsoid leaves most in doubt get a direction of their own.
        size, count = self.theta.size, len(self.theta)
        affordable = int(
            _DIRECTED_WORK / count / (size * (self.question.problem.n_distinct + 4 * size))
        )
        order = np.argsort(np.abs(np.log((np.abs(levels) + 1e-100) / (0.7 * falls + 1e-100))))
        chosen = order[:affordable]
        for block in row_blocks(
            len(chosen), _VALUES_AT_ONCE // (count * (len(self.box) + size)) + 1
        ):
            places = chosen[block]
            mixes = np.eye(count)[plus[places]]
            mixes -= 1 / count if minus is None else np.eye(count)[minus[places]]
            own = self._directions.highest(-mixes[:, :, None] * vectors[places, None])
            falls[places] = np.fmin(falls[places], own * _PADDING)
        return levels - falls

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        if not (self.counts_jointly and isinstance(probes, Leads)):
            return super().most_lost(probes, weights)
        is_open = ~(self.over_rivals(probes.vectors, probes.plus) > 0) & (weights > 0)[:, None]
        rows, rivals = np.nonzero(is_open)
        if (alone := float(weights[np.unique(rows)].sum())) < wanted or len(
            rows
        ) * self.theta.size > _MOST_REACHES:
            return alone
        levels = self._levels(probes.vectors[rows], probes.plus[rows], rivals)
        gone = np.unique(rows[levels <= _NO_LEAD])
        if not (left := ~np.isin(rows, gone)).any():
            return alone
        rows, rivals, own = rows[left], rivals[left], probes.plus[rows[left]]
        vectors = probes.vectors[rows] * (self.radius / levels[left, None])
        reaches = np.empty((len(rows), self.theta.size))
        for j, k in {*zip(own.tolist(), rivals.tolist(), strict=True)}:
            places = (own == j) & (rivals == k)
            reaches[places] = vectors[places] @ (self._blocks[:, k] - self._blocks[:, j])
        counted, owners = np.unique(rows, return_inverse=True)
        return float(weights[gone].sum()) + most_lost_on_ball(reaches, owners, weights[counted])

    def reaches(self) -> Floats:
        pairs = combinations(range(len(self.theta)), 2)
        largest = [np.linalg.eigvalsh(self._spreads[pair][1:, 1:])[-1] for pair in pairs]
        return self.radius * np.sqrt(largest) * _PADDING + ROUNDING * np.abs(self.theta).max()


def unfolded(halves: Floats, n_classes: int) -> Floats:
    """A box from its entries for the pairs j < k."""
    box = np.zeros((len(halves), n_classes, n_classes))
    j, k = pairs_of(n_classes)
    box[:, j, k] = box[:, k, j] = halves
    return box


def checked_region(
    question: ClassQuestion, rows: int, halves: Floats, counts_jointly: bool = True
) -> SoftmaxRegion:
    """Raises `InvalidProof` unless it holds every minimiser after up to `rows` bad rows."""
    problem = question.problem
    box = unfolded(halves.reshape(problem.n_distinct, -1), problem.n_classes)
    region = SoftmaxRegion(ClassDrift(question, rows), box, counts_jointly)
    if not region.closes:
        raise InvalidProof("The intervals do not prove themselves.")
    return region


class Directions:
    """Bounds one linear function of a refit: its influence function plus a remainder."""

    def __init__(self, region: SoftmaxRegion) -> None:
        self.region, problem, box = region, region.question.problem, region.box
        (least, most), heaviest = region.drift.scales, region.drift.factors.high[problem.labels]
        low = np.sqrt(region.lent)
        high = np.sqrt(most_weights(region.log_chances, box) * heaviest[:, None, None])
        usual = pair_matrix(problem, lambda j, k: (low * high)[:, j, k])
        self.hessian = stiffened(problem, usual, least * most)
        self.inverse = np.linalg.inv(self.hessian)
        self.mismatch = pair_matrix(problem, lambda j, k: (high[:, j, k] - low[:, j, k]) ** 2)
        diagonal = np.diag_indices_from(self.mismatch)
        self.mismatch[diagonal] += np.tile(problem.stiffness * (most - least) ** 2, len(box[0]))
        self.mismatch[diagonal] *= 1 + ROUNDING
        pushes = float(region.question.suspects.worst_sum(region.pushes(box), region.rows))
        self.energy = pushes + region.rows * region.point_push
        self.energy += (region.slip + region.step_slip) * region.radius
        widest = box.max(axis=2)
        self.chances = [
            np.exp(np.minimum(region.log_chances + side * widest, 0)).T for side in (-1, 1)
        ]
        self.stretches = np.linalg.norm(region.axes, axis=1)

    def highest(self, probes: Floats) -> Floats:
        """The most that a·d is, for each a (classes × features)."""
        region, flat = self.region, probes.reshape(len(probes), -1)
        steps = centred((flat @ self.inverse).reshape(probes.shape))
        v = steps.reshape(flat.shape)
        remainder = np.sqrt(np.abs(np.einsum("ij,ij->i", v @ self.mismatch, v)) * self.energy)
        # What the solve and the rounding in the Hessian leave of a, and the fit's own error.
        sizes = np.sqrt(self.hessian.diagonal())
        images = v @ self.hessian
        left = np.abs(flat - images) + 1e-13 * np.outer(np.abs(v) @ sizes, sizes)
        errors = region.radius * left @ self.stretches
        errors += np.abs(v) @ region.residual
        if region.fill_slip:
            errors += region.fill_slip * np.sqrt(np.abs(np.einsum("ij,ij->i", images, v)))
        forces = region.drift.forces
        rest, by_rows, by_point = forces.falls(v) if forces else (0.0, None, 0.0)
        bad = self._of_rows(steps, by_rows) + region.rows * self._of_point(steps, by_point)
        return bad + remainder + errors + rest

    def _of_rows(self, steps: Floats, forces: Floats | None) -> Floats:
        """The m largest of the rows' v·f, with their `forces`."""
        region, problem = self.region, self.region.question.problem
        if region.effect.keeps:
            return np.zeros(len(steps))
        moves = (steps.reshape(-1, problem.shape[1]) @ problem.design.T).reshape(
            len(steps), problem.n_classes, -1
        )
        moves -= moves[:, problem.labels, np.arange(problem.n_distinct)][:, None]
        least_own, own, least_new, new = (
            np.ascontiguousarray(each.T) for each in (*region.own_weights, *region.new_weights)
        )
        gains, losses = new * moves, [own - new]
        if forces is not None:
            gains = np.maximum(gains, least_new * moves) + forces
            losses = [own - least_new, least_own - new]
        if np.any(losses):
            means = self._most_mean(moves), -self._most_mean(-moves)
            gains += reduce(np.maximum, (lost * mean[:, None] for lost in losses for mean in means))
        return region.question.suspects.worst_sum(gains.max(axis=1), region.rows)

    def _most_mean(self, moves: Floats) -> Floats:
        """Under any probabilities that a row has within the box."""
        low, high = self.chances
        return np.minimum(np.maximum(low * moves, high * moves).sum(axis=1), moves.max(axis=1))

    def _of_point(self, steps: Floats, forces: Floats | float) -> Floats:
        """A new point's v·f is at most its weight times the range of its v·z over the classes."""
        question, drift = self.region.question, self.region.drift
        if not self.region.effect.adds_point:
            return np.zeros(len(steps))
        middle, radius = question.point_ball
        middle = np.append(question.problem.intercept_scaling > 0, middle)
        gaps = steps[:, :, None] - steps[:, None]
        ranges = gaps @ middle + (radius + drift.point_move) * np.linalg.norm(gaps[..., 1:], axis=3)
        return (ranges.max(axis=2) * drift.weights.high + forces).max(axis=1)
