"""Best-first branch and bound on a claim. It can stop at any time with a certificate."""

import heapq
import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.boxes.check import (
    Bounds,
    Hint,
    Quadratic,
    Split,
    allows_own_rivals,
    box_floor,
    minorant,
)
from breakdown.proof.boxes.claim import Claim
from breakdown.proof.hints import as_stored
from breakdown.prover.boxes.relaxation import (
    COLUMNS,
    TYPICAL_CURVATURE,
    Aim,
    Basis,
    Relaxation,
    Steering,
)

_NEWTON_MOVES = 14
_STEPS, _FINISHING_STEPS = 40, 6
_POLISHING_STEPS, _MOST_POLISHES = 150, 3
ROUGH, VERY_ROUGH = 0.02, 0.3
"""The share of a relaxation's worth that its floor falls short by."""
_SAMPLED_ROWS = 12_000
_THINNEST_CUT = 0.14


def halves_of(box: Floats) -> Floats:
    return np.maximum((box[:, 1] - box[:, 0]) / 2, 1e-15)


def pressures_on(box: Floats, moments: Floats, gradient: Floats) -> Floats:
    """The box's multipliers, had the relaxation been solved exactly."""
    halves, offsets = halves_of(box), moments[: len(box)].copy()
    offsets[:, 0] -= box.mean(axis=1)
    pressures = -np.einsum("jk,jk->j", offsets, gradient[: len(box)]) / (2 * halves**2)
    touching = np.einsum("jk,jk->j", offsets, offsets) > 0.999 * halves**2
    return np.maximum(pressures, 0) * touching


class Multipliers:
    """Finds those of a box and of the ball, for given parabolas.

    Each method returns a floor, and the multipliers as they are stored.
    """

    def __init__(self, bounds: Bounds, axes: Floats) -> None:
        self._bounds, self._axes, self._repair = bounds, axes, 1e-4

    def _stored(self, below: Quadratic, box: Floats, nu: Floats) -> tuple[float, Floats]:
        stored = as_stored(nu)
        return box_floor(below, self._bounds, self._axes, box, stored), stored

    def repaired(self, below: Quadratic, box: Floats, rough: Floats) -> tuple[float, Floats]:
        """Raises them all by what serves best, starting from the last box's amount."""
        raise_by = 1 / np.append(halves_of(box) * math.sqrt(len(box)), self._bounds.ball) ** 2

        def attempt(repair: float) -> tuple[float, Floats, float]:
            return *self._stored(below, box, rough + repair * raise_by), repair

        best, higher = attempt(self._repair), attempt(2.5 * self._repair)
        factor = 2.5 if higher[0] > best[0] or best[0] == -math.inf else 0.4
        best = higher if factor > 1 else best
        while 1e-8 < best[2] < 1e12:
            further = attempt(best[2] * factor)
            if further[0] <= best[0] + 1e-6 and best[0] > -math.inf:
                break
            best = further
        self._repair = min(max(best[2], 1e-7), 1.0)
        return best[:2]

    def best(
        self, below: Quadratic, box: Floats, start: Floats, floor: float, hoped: float
    ) -> tuple[float, Floats]:
        """By Newton's method from some with this floor. A barrier keeps M definite."""
        nu, barrier = start + 1e-12, (hoped - floor) / (len(below.matrix) + len(box))
        found = floor, start
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            for _ in range(_NEWTON_MOVES):
                move, length = self._newton(below, box, nu, barrier)
                nu = nu + move * 0.8 / max(length, 0.8)
                barrier *= 0.4 if length < 2 else 1.0
            found = max(found, self._stored(below, box, nu), key=lambda each: each[0])
        return found

    def _newton(
        self, below: Quadratic, box: Floats, nu: Floats, barrier: float
    ) -> tuple[Floats, float]:
        """With its length in the barrier's own norm: a move shorter than 1 stays inside."""
        axes, middles, penalised = self._axes, box.mean(axis=1), np.arange(len(below.matrix)) > 0
        matrix = below.matrix + (axes.T * nu[:-1]) @ axes + np.diag(nu[-1] * penalised)
        inverse = np.linalg.inv(matrix)
        theta = inverse @ ((nu[:-1] * middles) @ axes - below.vector / 2)
        offsets, turned, of_beta = axes @ theta - middles, axes @ inverse, inverse[1:, 1:]
        gradient = np.append(offsets**2, theta[1:] @ theta[1:])
        gradient -= np.append(halves_of(box), self._bounds.ball) ** 2
        gradient += barrier * (np.append((turned * axes).sum(axis=1), of_beta.trace()) + 1 / nu)
        bends = np.diag(nu**-2)
        bends[:-1, :-1] += (turned @ axes.T) ** 2
        bends[-1, :-1] = bends[:-1, -1] = (turned[:, 1:] ** 2).sum(axis=1)
        bends[-1, -1] += (of_beta**2).sum()
        gradients = np.vstack([offsets[:, None] * axes, penalised * theta])
        move = np.linalg.solve(2 * gradients @ inverse @ gradients.T + barrier * bends, gradient)
        return move, float(np.sqrt(move @ bends @ move))


@dataclass
class Node:
    box: Floats
    moments: Floats
    floor: float
    hint: Hint
    split: Split
    aim: Aim | None
    value: float
    """The relaxation's, which the floor would reach if that were solved exactly."""
    polishes: int = 0
    children: tuple["Node", ...] = ()


class Tree:
    def __init__(self, basis: Basis, bounds: Bounds, reach: float, rival: Floats) -> None:
        claim = bounds.claim
        self.basis, self.bounds, self.reach, self.table = basis, bounds, reach, bounds.table()
        self.axes, box = bounds.root(basis.first_axis, basis.axes, reach)
        # A pure ℓ1 penalty has no curvature, so it borrows some from the ball.
        self.nu_0 = max(0.0, 0.1 * claim.lasso / bounds.ball - claim.q)
        q, size = claim.q + self.nu_0, len(basis.variances)
        rows, weights, members = basis.rows, claim.question.problem.weights, claim.members
        if (sites := claim.sites) is not None:
            rows = np.vstack([rows, (sites.vectors @ basis.to_theta).astype(np.float32)])
            weights = np.append(weights, sites.weights)
            members = np.append(members, 0 * sites.weights)
        self.relaxation = Relaxation(
            rows,
            weights,
            members,
            self.table,
            q,
            basis.beta_part,
            claim.p @ basis.to_theta[1:],
            claim.lasso,
            np.ascontiguousarray(basis.to_theta[1 : size if claim.lasso else 1]),
            0.01 * bounds.ball / math.sqrt(size),
            basis.metric(2 * q),
            np.empty(len(rows)),
        )
        self._whole = Steering(basis, claim, self.relaxation)
        self._sample = _sampled(self._whole)
        aim = (
            Aim(np.linalg.solve(basis.to_theta, rival).astype(float))
            if allows_own_rivals(claim.question)
            else None
        )
        self._rng, self._order = np.random.default_rng(0), itertools.count()
        self._multipliers = Multipliers(bounds, self.axes)
        self._jitter = np.sqrt(TYPICAL_CURVATURE / self.relaxation.metric / size)[:, None]
        self.root = self._solve(box, self._noise() * 5, aim)
        self._open = [(self.root.floor, next(self._order), self.root)]
        self.nodes = 1

    @property
    def floor(self) -> float:
        return self._open[0][0]

    @property
    def least_value(self) -> float:
        """About the floor that polishing would give. It proves nothing, but is less erratic."""
        return min(node.value for _, _, node in self._open)

    @property
    def suspect(self) -> Floats:
        """The θ of the box with the lowest floor."""
        return self.basis.to_theta @ self._open[0][2].moments[:, 0]

    def grow(self, polish_from: float = ROUGH) -> None:
        """Splits the box with the lowest floor, or first solves it better if it was rough."""
        floor, _, node = heapq.heappop(self._open)
        worth = node.value - self.bounds.claim.offset
        if node.polishes < _MOST_POLISHES and node.value - floor > polish_from * worth > 0:
            self._polish(node)
            heapq.heappush(self._open, (max(floor, node.floor), next(self._order), node))
            # It takes as long as so many boxes.
            self.nodes += 1 if node.aim else 3
            return
        axis, cut = node.split
        boxes = node.box.copy(), node.box.copy()
        boxes[0][axis, 1] = boxes[1][axis, 0] = cut
        node.children = tuple(
            self._solve(box, node.moments + self._noise(), node.aim) for box in boxes
        )
        for child in node.children:
            heapq.heappush(self._open, (max(floor, child.floor), next(self._order), child))
        self.nodes += 2

    def proof(self) -> tuple[list[Split | None], list[Hint]]:
        """The smallest part of the tree that reaches its floor."""
        splits: list[Split | None] = []
        hints, waiting = [], [self.root]
        while waiting:
            node = waiting.pop()
            if node.floor >= self.floor or not node.children:
                splits.append(None)
                hints.append(node.hint)
            else:
                splits.append(node.split)
                waiting += reversed(node.children)
        return splits, hints

    def _noise(self) -> Floats:
        """Seeds the directions of variance that the parent had no use for."""
        noise = self._rng.standard_normal((len(self._jitter), COLUMNS)) * self._jitter * 0.1
        noise[:, 0] = 0
        return noise

    def _solve(self, box: Floats, moments: Floats, aim: Aim | None) -> Node:
        gradient, sample, whole = np.empty_like(moments), self._sample, self._whole
        if aim is None:
            value = sample.relaxed(None, box, moments, gradient, _STEPS)
        else:
            aim, value = sample.steer(aim, box, moments, gradient)
        if sample is not whole:
            aim = aim and replace(aim, rival=whole.within_knots(aim.rival))
            value = whole.relaxed(aim, box, moments, gradient, _FINISHING_STEPS)
        return Node(box, moments, *self._hinted(box, moments, gradient, aim, None), aim, value)

    def _polish(self, node: Node) -> None:
        box, moments, gradient = node.box, node.moments, np.empty_like(node.moments)
        steps = _POLISHING_STEPS if self._sample is self._whole else 3 * _FINISHING_STEPS
        value = self._whole.relaxed(node.aim, box, moments, gradient, steps)
        floor, hint, node.split = self._hinted(box, moments, gradient, node.aim, value)
        node.value, node.polishes = value, node.polishes + 1
        if floor > node.floor:
            node.floor, node.hint = floor, hint

    def _hinted(
        self, box: Floats, moments: Floats, gradient: Floats, aim: Aim | None, value: float | None
    ) -> tuple[float, Hint, Split]:
        """Given the relaxation's value, it takes the time to find the best multipliers."""
        claim, rival = self.bounds.claim, np.empty(0)
        if aim is not None:
            rival = as_stored(self.basis.to_theta @ aim.rival)
            claim = claim.aimed_at(rival)
        betas = self.relaxation.to_beta @ moments[:, 0]
        signs = as_stored(betas / np.hypot(betas, self.relaxation.softness))
        stored = as_stored(self.basis.to_theta @ moments)
        below = minorant(claim, self.table, stored, signs)

        pressures = pressures_on(box, moments, gradient)
        floor, nu = self._multipliers.repaired(below, box, np.append(pressures, self.nu_0))
        if value is not None and -math.inf < floor < value:
            floor, nu = self._multipliers.best(below, box, nu, floor, value)
        return floor, Hint(stored, nu, signs, rival), self._split(box, moments, pressures)

    def _split(self, box: Floats, moments: Floats, pressures: Floats) -> Split:
        """Cuts the axis whose variance the relaxation gains most from, at its mean."""
        variances = np.einsum("jk,jk->j", moments[: len(box), 1:], moments[: len(box), 1:])
        axis = int(np.argmax(variances * (pressures + 0.003 * self.basis.variances[: len(box)])))
        (low, high), sliver = box[axis], 2 * _THINNEST_CUT * halves_of(box)[axis]
        cut = float(np.clip(np.nan_to_num(moments[axis, 0]), low + sliver, high - sliver))
        return axis, min(max(cut, low), high)


def _sampled(whole: Steering) -> Steering:
    """A long table's relaxations are solved on some of its rows, and only finished on all."""
    question = whole.claim.question
    if question.problem.n_distinct <= 1.5 * _SAMPLED_ROWS:
        return whole
    rows = np.sort(
        np.random.default_rng(0).choice(question.problem.n_distinct, _SAMPLED_ROWS, False)
    )
    problem, basis = (
        question.problem.restricted(rows),
        replace(whole.basis, rows=whole.basis.rows[rows]),
    )
    sites = np.arange(question.problem.n_distinct, len(whole.base.rows))
    kept = np.append(rows, sites)
    base = whole.base._replace(
        rows=whole.base.rows[kept],
        weights=np.append(problem.weights, whole.base.weights[sites]),
        members=whole.base.members[kept],
        rises=np.empty(len(kept)),
    )
    allowance = replace(whole.claim.allowance, question=replace(question, problem=problem))
    return Steering(basis, replace(whole.claim, allowance=allowance), base)


def plant(claim: Claim, rival: Floats, basis: Basis, ceiling: float, spacing: float) -> Tree:
    """The root box is just large enough that G is about at the wanted ceiling outside it."""
    probe = Bounds(claim, 1.0, 0.02)
    ball = _least(lambda ball: probe.outside_ball(ball) >= ceiling, 1e-30, 1e30)
    bounds = Bounds(claim, ball, spacing)
    enough = min(ceiling, bounds.beyond_reach(bounds.widest_reach))
    enough -= 1e-4 * abs(enough)
    reach = _least(lambda reach: bounds.beyond_reach(reach) >= enough, 1.0, bounds.widest_reach)
    return Tree(basis, bounds, reach, rival)


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    while high > 1.03 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
