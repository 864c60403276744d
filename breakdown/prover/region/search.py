"""`close` widens the rows' intervals until they prove themselves, then narrows them.

`RegionSearch` then finds better multipliers for whatever it is asked, while its work lasts.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.budget import Budget
from breakdown.model.hessian import balanced_inverse
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.hints import as_stored
from breakdown.proof.limits import Probes
from breakdown.proof.region.box import Box, Centre
from breakdown.proof.region.certificate import Frustum, Intervals, RegionCertificate, Tally, Tuning
from breakdown.proof.region.directions import Directions
from breakdown.proof.region.moments import MOST_DIMENSIONS
from breakdown.proof.region.region import (
    Region,
    along_and_across,
    closes,
    ellipsoids_of,
    supposed_region,
)
from breakdown.proof.region.slopes import row_maxima
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.worst_rows import largest_sum
from breakdown.prover.region.frustum import fitted, suits
from breakdown.prover.region.interior import Program, best_multipliers
from breakdown.solvers import solve

_FEWEST_FACES_PER_BAD_ROW = 3
_FAILURES_IN_A_ROW = 4
_MOST_COUNTED = 2000
_ENOUGH_LENT = 0.5
_COUNT_ROUNDS, _MOST_COUNTED_DIMENSIONS = 4, 200


@dataclass(frozen=True)
class Plan:
    """How much one attempt to close may do."""

    products: float
    """Rows times faces in a round."""
    fitted_ellipsoid: bool
    rounds: int
    settled: float = 0.97
    """Narrowing ends once the bounds fill this share of the intervals."""
    probe_share: float = 1.0
    """Rows times probes, over `products`. Probes are bounded once, and faces in every round."""


@dataclass(frozen=True)
class Attempt:
    certificate: RegionCertificate
    region: Region
    """Meaningful only if it closes."""

    @property
    def closes(self) -> bool:
        return closes(self.region.box, self.region.inner)


def centre_of(question: BinaryQuestion, rising: int | None = None) -> Centre:
    if not question.problem.loss.has_corner:
        return Centre(question, np.empty(0), rising)
    slopes = solve(question.problem, question.fit).slopes
    assert slopes is not None
    return Centre(question, as_stored(slopes), rising)


def close(centre: Centre, m: int, plan: Plan, budget: Budget) -> Attempt | None:
    """None if the intervals keep growing."""
    with suppress(InvalidProof), np.errstate(all="ignore"):
        return _narrowed(_widened(centre, m, plan, budget), plan, budget)
    return None


def with_frustum(
    closed: Attempt | None, centre: Centre, m: int, plan: Plan, slabs: int, budget: Budget
) -> Attempt | None:
    """A frustum is dear, so it is tried only where the intervals are wide, or do not close."""
    if not suits(centre) or (closed and _lent_share(closed.region.box) > _ENOUGH_LENT):
        return closed
    with suppress(InvalidProof), np.errstate(all="ignore"):
        tuning = closed.certificate.tuning if closed else _first_order(centre, m, plan)[1]
        if found := fitted(centre, m, tuning, slabs, budget):
            intervals, frustum = found
            if closed:
                intervals = closed.region.inner.scaled(1.005).within(intervals)
            attempt = _attempt(centre, m, intervals, tuning, plan, frustum, closed)
            return _narrowed(attempt, plan, budget) if attempt.closes else closed
    return closed


def _lent_share(box: Box) -> float:
    return float(box.lent_curvatures.sum() / box.centre.smoothed_curvatures.sum())


def _narrowed(closed: Attempt | None, plan: Plan, budget: Budget) -> Attempt | None:
    with suppress(InvalidProof):
        for _ in range(plan.rounds if closed else 0):
            assert closed is not None
            box, inner = closed.region.box, closed.region.inner
            centre, m = box.centre, box.m
            ratio = float(centre.question.problem.mean_of(inner.widths / box.intervals.widths))
            if ratio > plan.settled or budget.expired():
                break
            intervals, frustum = inner.scaled(1.005), closed.certificate.frustum
            if frustum:
                # Its surface was shown clear for this box, and may not be for a wider one.
                intervals = intervals.within(box.intervals)
            given = intervals, box.tuning, plan, frustum
            narrower = _attempt(centre, m, *given)
            if not narrower.closes:
                narrower = _attempt(centre, m, *given, closed)
            if not narrower.closes:
                break
            closed = narrower
    return closed


def _widened(centre: Centre, m: int, plan: Plan, budget: Budget) -> Attempt | None:
    """The bounds grow with the intervals, so each round steps past them by what may yet come."""
    intervals, tuning = _first_order(centre, m, plan)
    n, mean_of = len(centre.u), centre.question.problem.mean_of
    smooth = not centre.loss.piecewise_quadratic
    if smooth and 2 * n * n > plan.products and centre.features.shape[1] <= MOST_DIMENSIONS:
        tuning = replace(tuning, nu=0.3)
    sizes: list[float] = []
    bounds: list[float] = []
    # The rows' bounds follow the sites' one round late, so steps settle more slowly.
    pace = 1.0 if centre.sites(m) is None else 0.4
    for done in range(int(plan.rounds / pace)):
        if budget.expired():
            break
        attempt = _attempt(centre, m, intervals, tuning, plan)
        if attempt.closes:
            return attempt
        inner, tuning = attempt.region.inner, attempt.certificate.tuning
        sizes.append(float(mean_of(np.log(intervals.widths))))
        bounds.append(float(mean_of(np.log(inner.widths))))
        excess, rate = bounds[-1] - sizes[-1], 0.3
        if done:
            rate = (bounds[-1] - bounds[-2]) / max(sizes[-1] - sizes[-2], 1e-3)
        if done > 2 / pace and rate > 0.97 and excess > 0.03:
            break
        rate = min(max(rate, 0), 0.85)
        to_come = min(max(excess, 0) * rate / (1 - rate), 0.5)
        intervals = inner.scaled(np.exp(to_come + (1 - plan.settled) * pace * (0.7 + done / 3)))
    return None


def _first_order(centre: Centre, m: int, plan: Plan) -> tuple[Intervals, Tuning]:
    """Somewhat less than the bad rows would do to each margin."""
    loss, u, inverse = centre.loss, centre.u, balanced_inverse(centre.smoothed_hessian)
    blocks = (centre.rows(block) for block in row_blocks(len(u)))
    lengths = np.sqrt(np.concatenate([np.einsum("ij,ij->i", z @ inverse, z) for z in blocks]))
    changes = np.abs(centre.sigma) if not centre.effect.flips else centre.other
    problem = centre.question.problem
    total = float(centre.question.suspects.worst_sum(problem.per_copy(changes * lengths), m))
    length = 0.3 * total + 1e-3 * float(lengths.max())
    half = lengths * length
    kinked = loss.has_corner
    tuning = Tuning(
        0.3 if kinked else 0.05,
        0.1 * kinked,
        float(np.median(lengths)),
        0.7 if kinked else 3.0,
        1,
        probe_trials=int(np.clip(plan.products / (100 * len(u)), 2, 7)),
        probe_products=plan.probe_share * plan.products,
        count_rounds=_COUNT_ROUNDS * (len(inverse) <= _MOST_COUNTED_DIMENSIONS),
    )
    vectors = sites.vectors if (sites := centre.sites(m)) else inverse[:0]
    at_sites = length * np.sqrt(np.einsum("ij,ij->i", vectors @ inverse, vectors))
    reach = float(half.max()) * centre.effect.adds_point
    return Intervals(-half, half, reach, 0.0, length, -at_sites, at_sites).scaled(1), tuning


def _attempt(
    centre: Centre,
    m: int,
    intervals: Intervals,
    tuning: Tuning,
    plan: Plan,
    frustum: Frustum | None = None,
    like: Attempt | None = None,
) -> Attempt:
    """With the faces and multipliers of `like`, narrower intervals nearly always close too."""
    box = Box(centre, m, intervals, tuning)
    if tuning.nu and like is None:
        box.tuning = tuning = _fourth_moment_tuned(box)
    closing = () if like is None else like.certificate.closing
    if plan.fitted_ellipsoid and like is None:
        program = Program.of(box)
        closing = (program.multipliers(best_multipliers(program, gap=0.1))[0],)
    faces = _faces(box, plan) if like is None else like.certificate.faces
    directions = Directions(box)
    if len(faces) and like is None:
        affordable = plan.products / (len(faces) * len(centre.u))
        trials = 7 if affordable >= 20 else 4 if affordable >= 4 else 1
        box.tuning = replace(tuning, mu=best_mu(directions, faces), trials=trials)
    hints = RegionCertificate(centre.duals, intervals, box.tuning, faces, closing, frustum=frustum)
    region = supposed_region(directions, hints)
    if not len(faces) and closes(box, region.inner) and like is None:
        box.tuning = replace(tuning, mu=best_mu(directions, np.arange(2 * len(centre.u))))
    return Attempt(replace(hints, tuning=box.tuning), region)


def _faces(box: Box, plan: Plan) -> Ints:
    """All that are affordable, by the energy that a bad row could bring at that end."""
    centre, n = box.centre, len(box.centre.u)
    count = int(plan.products / n)
    if count >= 2 * n:
        return np.arange(2 * n)
    if count < _FEWEST_FACES_PER_BAD_ROW * box.m * n / centre.question.problem.n_rows:
        return np.empty(0, int)
    lengths = np.concatenate([box.energy.lengths(centre.rows(at)) for at in row_blocks(n)])
    exposed = centre.question.suspects.exposed
    flipped = np.abs(centre.loss.slope(-centre.u)) * (centre.effect.flips & exposed)
    gone = np.abs(centre.loss.slope(centre.u)) * ((not centre.effect.keeps) & exposed)
    worth = np.append(lengths * (gone + 0.1), lengths * (flipped + 0.1))
    return np.sort(np.argsort(-worth, kind="stable")[:count])


def best_mu(directions: Directions, faces: Ints) -> float:
    """For a sample of the faces of all the copies."""
    box, n = directions.box, len(directions.box.centre.u)
    ends = np.cumsum(box.centre.question.problem.row_copies[faces % n])
    sample = np.searchsorted(ends, np.arange(0, ends[-1], ends[-1] // 12 + 1), "right")
    sides, places = np.divmod(faces[sample], n)
    candidates = box.tuning.mu * 1.6 ** np.arange(-3, 4)
    bounds = directions.at_each(box.centre.rows(places) * (1 - 2 * sides)[:, None], candidates)
    return float(candidates[np.argmin(np.log(np.maximum(bounds, 1e-300)).sum(axis=0))])


def _fourth_moment_tuned(box: Box) -> Tuning:
    """The ν and δ that give the least ellipsoid on a sample of the rows, by one sweep of each."""
    kurtosis, step = box.centre.kurtosis, len(box.centre.u) // 1500 + 1
    rows = box.rows.at(slice(None, None, step))
    h, zeros = kurtosis.curvatures[::step], np.zeros(len(rows.u))
    copies = box.centre.question.problem.row_copies[::step]

    def size(tuning: Tuning) -> float:
        powers = np.outer([0, -tuning.delta, 0, tuning.nu], h)
        clean, bad = row_maxima(rows, 7, powers, zeros, 1.0)
        sampled = step * (clean.sum() + largest_sum((bad - clean) / copies, box.m // step, copies))
        return (sampled + tuning.nu * kurtosis.bound * box.intervals.length**4) / tuning.delta

    best = min((replace(box.tuning, nu=box.tuning.nu * by) for by in (0.55, 1, 1.8)), key=size)
    return min((replace(best, delta=1 - (1 - best.delta) * by) for by in (0.65, 1, 1.3)), key=size)


class RegionSearch(Region):
    def __init__(self, closed: Attempt, solves: int, budget: Budget) -> None:
        super().__init__(closed.region.directions, closed.region.hulls, closed.region.inner)
        self.certificate: RegionCertificate = closed.certificate
        self.solves, self._budget = solves, budget

    @property
    def improves(self) -> bool:
        return self.solves > 0

    @cached_property
    def _program(self) -> Program:
        return Program.of(self.box)

    def _may_solve(self) -> bool:
        if self.solves <= 0 or self._budget.expired():
            return False
        self.solves -= 1
        return True

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        """Works on the probes that are nearest to what is wanted. +∞ asks for the best bound."""
        bounds = super().least(probes)
        if wanted is None or self.solves <= 0:
            return bounds
        levels, downhill, failures = self.levels(probes), -probes.linear.vectors, 0
        rooms = np.where(wanted == math.inf, math.inf, levels - wanted)
        open_ = np.flatnonzero((bounds <= wanted) & (rooms > 0))
        for at in open_[np.argsort((levels - bounds)[open_] / rooms[open_], kind="stable")]:
            if bounds[at] > wanted[at]:
                continue
            if failures >= _FAILURES_IN_A_ROW or not self._may_solve():
                break
            program = replace(self._program, linear=downhill[at])
            enough = 0.97 * rooms[at] if rooms[at] < math.inf else -math.inf
            multipliers = program.multipliers(best_multipliers(program, enough))[0]
            for ellipsoid in ellipsoids_of(self.box, [multipliers]):
                lows = levels - ellipsoid.highest(downhill)
                if lows[at] > bounds[at]:
                    bounds = np.maximum(bounds, lows)
                    self.aimed.append(ellipsoid)
                    aimed = (*self.certificate.aimed, multipliers)
                    self.certificate = replace(self.certificate, aimed=aimed)
            failures = 0 if bounds[at] > wanted[at] or wanted[at] == math.inf else failures + 1
        return super().least(probes)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        lost = super().most_lost(probes, weights)
        if lost > 0 and lost >= wanted:
            lost = self._counted(probes, weights, lost, wanted)
        if 0 < wanted <= lost < 1.25 * wanted:
            self.least(probes, np.zeros(len(probes)))
            lost = super().most_lost(probes, weights)
        return lost

    def _counted(self, probes: Probes, weights: Floats, lost: float, wanted: float) -> float:
        exposed = np.flatnonzero(~(super().least(probes) > 0) & (weights > 0))
        if self.solves <= 0 or not len(exposed):
            return lost
        (low, high), edge = self.moves(probes[exposed]), -self.levels(probes[exposed])
        chosen = np.flatnonzero((low < edge) & (edge < high))
        chosen = chosen[np.argsort(edge[chosen] / (high - low)[chosen])[:_MOST_COUNTED]]
        if not len(chosen) or not self._may_solve():
            return lost
        places = exposed[chosen]
        program = self._program.counting(
            probes.linear.vectors[places], low[chosen], edge[chosen], high[chosen], weights[places]
        )
        certain = float(weights[exposed].sum() - weights[places].sum())
        enough = 0.95 * (wanted - certain) if wanted > 0 else -math.inf
        multipliers, alpha, gamma = program.multipliers(best_multipliers(program, enough))
        self.tallies.append(Tally(multipliers, places, alpha, gamma))
        if (counted := super().most_lost(probes, weights)) < lost:
            self.certificate = replace(self.certificate, tallies=tuple(self.tallies))
            return counted
        self.tallies.pop()
        return lost

    def widest_turn(self, wanted: float = 0.0) -> float:
        turn, theta = super().widest_turn(), self.centre.theta
        if turn < wanted or self.solves <= 0 or not self.centre.question.reference.any():
            return turn
        along, across = along_and_across(self.centre.question)
        lowest = self.least(Probes(along[None], np.zeros(1)), np.array([math.inf]))[0]
        for _ in range(2):
            if lowest <= 0 or turn < wanted or not self._may_solve():
                break
            # The cone's tangent, at a guess of where the widest turn lies.
            tangent = math.tan(math.radians(wanted or 0.7 * min(turn, 60)))
            tilt = tangent**2 * (lowest + along @ theta)
            linear = 2 * across @ theta - tilt * along
            program = replace(self._program, linear=linear, quadratic=across)
            multipliers = program.multipliers(best_multipliers(program))[0]
            self.turns += ellipsoids_of(self.box, [multipliers])
            turns = (*self.certificate.turns, multipliers)
            self.certificate, turn = replace(self.certificate, turns=turns), super().widest_turn()
            if wanted:
                break
        return turn
