"""Checks that a certificate's intervals prove themselves, and then bounds what criteria ask."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import cho_solve, lapack

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.geometry import Ellipsoid, Inequality, parabola_peaks
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.region.box import Box, Centre
from breakdown.proof.region.certificate import Intervals, Multipliers, RegionCertificate, Tally
from breakdown.proof.region.counting import most_lost_in_ball
from breakdown.proof.region.directions import Directions
from breakdown.proof.region.surface import is_clear, require_the_fit
from breakdown.proof.rigour import ROUNDING, InvalidProof

_SITE_TRIALS = 6


Hull = tuple[Ellipsoid, ...]
"""The convex hull of one ellipsoid, or of a frustum's ends. They have the same axes."""


def least_over(hulls: Sequence[Hull], most: Callable[[Ellipsoid], Floats | float]) -> Floats:
    """The best bound on a convex function, given the most that it is over an ellipsoid."""
    return np.min([np.array([*map(most, hull)]).max(axis=0) for hull in hulls], axis=0)


def ellipsoids_of(box: Box, hints: Iterable[Multipliers]) -> list[Ellipsoid]:
    found = (box.inequality(multipliers).ellipsoid() for multipliers in hints)
    return [ellipsoid for ellipsoid in found if ellipsoid is not None]


def enclosed(centre: Centre, m: int, hulls: Sequence[Hull]) -> Intervals:
    """Intervals that hold whatever is in all of the hulls. They leave f⊥ and the length at 0."""
    ends = np.empty((2, len(centre.u)))
    for block in row_blocks(len(centre.u)):
        ends[:, block] = least_over(hulls, partial(Ellipsoid.both_ways, vectors=centre.rows(block)))
    reach, at_sites = 0.0, np.empty((2, 0))
    if centre.effect.adds_point:
        reach = float(least_over(hulls, lambda one: one.farthest_score(*centre.point_ball(m))))
    if sites := centre.sites(m):
        at_sites = least_over(hulls, lambda one: one.both_ways(sites.vectors))
    return Intervals(-ends[1], ends[0], reach, 0.0, 0.0, -at_sites[1], at_sites[0])


def implied(directions: Directions, hulls: Sequence[Hull], faces: Ints) -> Intervals:
    """Intervals that hold every stationary point of the box."""
    box, centre = directions.box, directions.box.centre
    inner = enclosed(centre, box.m, hulls)
    ends, at_sites = (
        np.array([inner.high, -inner.low]),
        np.array([inner.site_high, -inner.site_low]),
    )
    sides, places = np.divmod(faces, len(centre.u))
    own = directions.highest(centre.rows(places) * (1 - 2 * sides)[:, None], box.tuning.trials)
    ends[sides, places] = np.minimum(ends[sides, places], own)
    length = float(least_over(hulls, centre.kurtosis.farthest)) if box.tuning.nu else 0.0
    if box.forces:
        vectors = np.vstack([box.forces.sites.vectors, -box.forces.sites.vectors])
        at_sites = np.minimum(at_sites, directions.highest(vectors, _SITE_TRIALS).reshape(2, -1))
    reach, outside = inner.point_reach, box.outside_bound()
    return Intervals(-ends[1], ends[0], reach, outside, length, -at_sites[1], at_sites[0])


def closes(box: Box, inner: Intervals) -> bool:
    outer, centre = box.intervals, box.centre
    return bool(
        np.all((outer.low < inner.low) & (inner.high < outer.high))
        and np.all((outer.site_low < inner.site_low) & (inner.site_high < outer.site_high))
        and (inner.point_reach < outer.point_reach or not centre.effect.adds_point)
        and (inner.length < outer.length or not box.tuning.nu)
        and (inner.outside < outer.outside or not centre.question.has_outside)
    )


def supposed_region(directions: Directions, certificate: RegionCertificate) -> "Region":
    """It means something only if its box closes, and its frustum is clear."""
    box, frustum = directions.box, certificate.frustum
    ellipsoids = [*box.own_ellipsoids(), *ellipsoids_of(box, certificate.closing)]
    hulls: list[Hull] = [*zip(ellipsoids), *([frustum.ends] if frustum else [])]
    return Region(directions, hulls, implied(directions, hulls, certificate.faces))


def checked_region(
    question: BinaryQuestion, rows: int, certificate: RegionCertificate, rising: int | None = None
) -> "Region":
    """Raises `InvalidProof` unless the region holds every minimiser after up to `rows` bad rows."""
    centre = Centre(question, certificate.duals, rising)
    n, faces = len(centre.u), certificate.faces
    if not (0 <= rows <= question.problem.n_rows and np.all((faces >= 0) & (faces < 2 * n))):
        raise InvalidProof("The certificate names more rows than there are.")
    box = Box(centre, rows, certificate.intervals, certificate.tuning)
    if certificate.frustum:
        require_the_fit(centre, certificate.frustum)
        if not is_clear(box, certificate.frustum):
            raise InvalidProof("A minimiser may lie on the frustum's surface.")
    region = supposed_region(Directions(box), certificate)
    if not closes(box, region.inner):
        raise InvalidProof("The intervals do not prove themselves.")
    region.aimed = ellipsoids_of(box, certificate.aimed)
    region.turns = ellipsoids_of(box, certificate.turns)
    for tally in certificate.tallies:
        box.require_sane(tally.multipliers)
        counts = map(len, (np.unique(tally.places), tally.places, tally.alpha, tally.gamma))
        if len({*counts}) > 1:
            raise InvalidProof("A joint count's parabolas do not match its probes.")
    region.tallies = list(certificate.tallies)
    return region


class Region(Limits):
    """For a box that closes."""

    def __init__(self, directions: Directions, hulls: list[Hull], inner: Intervals) -> None:
        self.directions, self.box, self.centre = directions, directions.box, directions.box.centre
        self.hulls, self.inner = hulls, inner
        self.aimed: list[Ellipsoid] = []
        self.turns: list[Ellipsoid] = []
        self.tallies: list[Tally] = []
        self._falls: dict[bytes, float] = {}

    def levels(self, probes: Probes) -> Floats:
        """Each probe at the fit, less what f⊥ can take."""
        values = probes.linear.at(self.centre.theta) + probes.sure_offsets
        return values - self.inner.outside * probes.outside

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        levels, downhill = self.levels(probes), -probes.linear.vectors
        falls = least_over(self.hulls, lambda one: one.highest(downhill))
        affordable = max(1000, int(self.box.tuning.probe_products / len(self.centre.u)))
        closest = np.argsort(np.abs(levels) / (np.abs(falls) + 1e-300), kind="stable")[:affordable]
        if len(probes) * len(self.centre.u) > self.box.tuning.probe_products:
            closest = closest[np.abs(levels[closest]) <= falls[closest]]
        falls[closest] = np.minimum(falls[closest], self._own_falls(downhill[closest]))
        for ellipsoid in self.aimed:
            falls = np.minimum(falls, ellipsoid.highest(downhill))
        return levels - falls - ROUNDING * np.abs(levels)

    def _own_falls(self, vectors: Floats) -> Floats:
        """Remembered, since several metrics ask about the same rows."""
        keys = [vector.tobytes() for vector in vectors]
        new = [place for place, key in enumerate(keys) if key not in self._falls]
        found = (
            self.directions.highest(vectors[new], self.box.tuning.probe_trials).tolist()
            if new
            else []
        )
        self._falls.update(zip((keys[place] for place in new), found, strict=True))
        return np.array([self._falls[key] for key in keys])

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        exposed = weights * ~(Region.least(self, probes) > 0)
        lost = float(exposed.sum())
        if lost and self.box.tuning.count_rounds:
            lost = self._counted_in_a_hull(probes[exposed > 0], exposed[exposed > 0])
        for tally in self.tallies:
            if len(tally.places) and 0 <= tally.places.min() <= tally.places.max() < len(probes):
                lost = min(lost, self._tallied(probes, exposed, tally))
        if len(weights) and weights.min() == weights.max() > 0:
            lost = math.floor(lost / weights[0] + 1e-6) * float(weights[0])
        return lost

    def _counted_in_a_hull(self, probes: Probes, weights: Floats) -> float:
        """A probe that a frustum loses at some y is lost at that y of one of its ends."""
        levels, vectors = self.levels(probes), probes.linear.vectors
        hull = min(
            self.hulls, key=lambda ends: least_over([ends], lambda one: one.highest(-vectors)).sum()
        )
        shifts = [vectors @ end.middle for end in hull]
        sure = [
            levels + shift - 1e3 * ROUNDING * (np.abs(levels) + np.abs(shift)) for shift in shifts
        ]
        lowest = np.min(
            [each / max(end.radius, 1e-30) for each, end in zip(sure, hull, strict=True)], axis=0
        )
        return most_lost_in_ball(
            lowest, vectors @ hull[0].axes, weights, self.box.tuning.count_rounds
        )

    def moves(self, probes: Probes) -> tuple[Floats, Floats]:
        """The least and the most that a·d is for each probe."""
        inside = Probes(probes.linear.vectors, 0 * probes.outside)
        values = inside.at(self.centre.theta)
        return Region.least(self, inside) - values, -Region.least(self, -inside) - values

    def _tallied(self, probes: Probes, exposed: Floats, tally: Tally) -> float:
        """Each probe's loss lies below a parabola in t = a·d, and their sum is one quadratic."""
        places, alpha, gamma = tally.places, tally.alpha, tally.gamma
        chosen = probes[places]
        (low, high), levels = self.moves(chosen), self.levels(chosen)
        edge = np.minimum(ROUNDING * np.abs(levels) - levels, high)
        lost = np.where(
            low <= edge, exposed[places] + parabola_peaks(alpha, gamma, low, edge), -np.inf
        )
        heights = np.maximum(parabola_peaks(alpha, gamma, low, high), lost)
        rows, vectors = self.box.inequality(tally.multipliers), chosen.linear.vectors
        matrix = rows.matrix - (vectors.T * gamma) @ vectors
        matrix -= np.diag(ROUNDING * (np.abs(gamma) @ vectors**2))
        constant = rows.constant + heights.sum() + ROUNDING * np.abs(heights).sum()
        whole = Inequality(matrix, rows.vector + alpha @ vectors, constant)
        return max(whole.room(), 0.0) + float(np.delete(exposed, places).sum())

    def widest_turn(self, wanted: float = 0.0) -> float:
        question = self.centre.question
        if not question.reference.any():
            return 180.0
        parts = along_and_across(question)
        along = Probes(parts[0][None], np.zeros(1))
        ends = float(Region.least(self, along)[0]), -float(Region.least(self, -along)[0])
        unseen = (self.inner.outside, 0.0)
        if question.metric == "covariance":
            squares = np.broadcast_to(self.centre.unseen**2, self.centre.u.shape)
            unseen = (0.0, self.inner.outside * math.sqrt(question.problem.mean_of(squares)))
        hulls = [*self.hulls, *zip(self.turns)]
        tangent = widest_tangent(self.centre.theta, parts, ends, hulls, unseen)
        return math.degrees(math.atan(tangent)) if tangent < math.inf else 180.0

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        if not self.centre.loss.bell_curvature or self.centre.penalty[1:].any() or self.box.forces:
            return super().standard_errors(probe)
        return standard_errors(self.box, self.inner.low, self.inner.high, probe)


def along_and_across(question: BinaryQuestion) -> tuple[Floats, Floats]:
    """In the metric, θ's part along the reference is along·θ; the rest's square is θᵀ·across·θ."""
    features = question.problem.features
    metric = np.eye(question.problem.dimension)
    if question.metric == "covariance":
        # Without a free intercept the rows are not shifted, and their moments would cancel.
        centred = question.problem.deviations(features)
        metric = centred.T @ centred
    image = metric @ question.reference
    along = image / math.sqrt(image @ question.reference)
    across = metric * (1 + ROUNDING) - np.outer(along, along)
    return np.append(0, along), np.pad(across, ((1, 0), (1, 0)))


def widest_tangent(
    theta: Floats,
    parts: tuple[Floats, Floats],
    ends: tuple[float, float],
    hulls: Sequence[Hull],
    unseen: tuple[float, float],
) -> float:
    """`ends` bound x = along·θ. f⊥ adds `unseen`: a part orthogonal to the space, and another."""
    places = np.linspace(*ends, 400)
    if not places[0] > unseen[1]:
        return math.inf
    # Lines across² ≤ offset + tilt·x; with tilt ≥ 0 each is largest at a stretch's far end.
    tilts = np.append(0, places.mean() * np.geomspace(1e-4, 1e3, 36))
    offsets = least_over(hulls, partial(_offsets, theta, *parts, tilts))
    squares = (offsets + np.outer(places[1:], tilts)).min(axis=1)
    across = np.sqrt(np.maximum(squares, 0) + unseen[0] ** 2) + unseen[1]
    return float((across / (places[:-1] - unseen[1])).max()) * (1 + 1e3 * ROUNDING)


def _offsets(
    theta: Floats, along: Floats, across: Floats, tilts: Floats, ellipsoid: Ellipsoid
) -> Floats:
    """For each tilt, at least the maximum of θᵀ·across·θ − tilt·along·θ over the ellipsoid."""
    middle, axes = theta + ellipsoid.middle, ellipsoid.radius * ellipsoid.axes
    squares, vectors = np.linalg.eigh(axes.T @ across @ axes)
    halves = (across @ middle - tilts[:, None] * along / 2) @ (axes @ vectors)
    # For ‖y‖ ≤ 1 and s above every eigenvalue, adding s(1 − ‖y‖²) leaves a concave function.
    top = max(squares[-1], 0) * (1 + ROUNDING) + 1e-300
    sizes = np.linalg.norm(halves, axis=1) + 1e-6 * top
    shifts = top + sizes[:, None] * np.geomspace(1e-4, 1, 60)
    gains = (shifts + (halves[:, None] ** 2 / (shifts[..., None] - squares)).sum(axis=2)).min(
        axis=1
    )
    constants = middle @ across @ middle, -tilts * (along @ middle)
    return sum(constants) + gains + ROUNDING * (abs(constants[0]) + np.abs(constants[1]) + gains)


def standard_errors(box: Box, low: Floats, high: Floats, probe: Floats) -> tuple[float, float]:
    """Bounds a Wald standard error, for a loss whose curvature is even and falls away from 0."""
    centre = box.centre
    loss, effect, ends = centre.loss, centre.effect, (centre.u + low, centre.u + high)
    flattest = np.minimum(*(loss.curvature(end) for end in ends))
    sharpest = loss.curvature(np.clip(0, *ends))
    change = (effect.keeps - 1) * centre.own + effect.flips * centre.other
    least = _least_variance(box, centre.own * sharpest, change * sharpest, probe)
    most = _most_variance(box, centre.own * flattest, np.maximum(-change, 0) * flattest, probe)
    least, most = least / centre.question.mean_weight, most / centre.question.mean_weight
    return math.sqrt(least) * (1 - 1e3 * ROUNDING), math.sqrt(most) * (1 + 1e3 * ROUNDING)


def _inverse(box: Box, curvatures: Floats) -> Floats | None:
    """Over the coordinates that the model has, and 0 in the rest."""
    block = np.ix_(*[np.flatnonzero(box.centre.movable)] * 2)
    gram = box.centre.gram(curvatures)
    (factor, singular), inverse = lapack.dpotrf(gram[block], lower=1), np.zeros_like(gram)
    if singular:
        return None
    inverse[block] = cho_solve((factor, True), np.eye(len(factor)))
    return inverse


def _least_variance(box: Box, curvatures: Floats, gained: Floats, probe: Floats) -> float:
    """aᵀH⁻¹a ≥ (a·v)²/vᵀHv for any v."""
    centre, inverse = box.centre, _inverse(box, curvatures)
    if inverse is None:
        return 0.0
    v = inverse @ probe
    squares, point = centre.margins_of(v) ** 2, 0.0
    if centre.effect.adds_point:
        farthest = max(map(abs, centre.question.score_range(v)))
        point = max(centre.question.class_weights) * farthest**2 * float(centre.loss.curvature(0))
    information = curvatures @ squares + box.worst(gained * squares, point)
    return float((probe @ v) ** 2 / information) if information > 0 else 0.0


def _most_variance(box: Box, curvatures: Floats, lost: Floats, probe: Floats) -> float:
    """With H whitened and the lost terms X ⪯ ρI, (I − X)⁻¹ ⪯ I + X/(1 − ρ)."""
    centre, inverse = box.centre, _inverse(box, curvatures)
    if inverse is None:
        return math.inf
    blocks = (centre.rows(block) for block in row_blocks(len(lost)))
    leverages = np.concatenate([np.einsum("ij,ij->i", rows @ inverse, rows) for rows in blocks])
    share, v = box.worst(lost * leverages), inverse @ probe
    if not share < 1 - 1e-3:
        return math.inf
    return float(probe @ v + box.worst(lost * centre.margins_of(v) ** 2) / (1 - share))
