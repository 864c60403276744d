"""Best-first branch and bound on a claim. It can stop at any time with a certificate."""

import heapq
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.certificate import Hint, Singles, Split
from breakdown.proof.check import Bounds, box_floor, minorant
from breakdown.proof.claim import Claim
from breakdown.prover.frame import Frame
from breakdown.prover.relaxation import COLUMNS, Relaxation, relax
from breakdown.prover.steering import Aim, Steering, steerable

_STEPS, _FINISHING_STEPS = 40, 6
_SAMPLED_ROWS = 12_000
_TYPICAL_CURVATURE = 0.03
_THINNEST_CUT = 0.14


@dataclass
class Node:
    box: Floats
    moments: Floats
    floor: float
    hint: Hint
    split: Split
    aim: Aim | None
    children: tuple["Node", ...] = ()


class Tree:
    def __init__(self, frame: Frame, bounds: Bounds, reach: float, rival: Floats) -> None:
        claim = bounds.claim
        self.frame, self.bounds, self.reach, self.table = frame, bounds, reach, bounds.table()
        self.axes, box = bounds.root(frame.axes, reach)
        # A pure ℓ1 penalty has no curvature, so it borrows some from the ball.
        self.ball = max(0.0, 0.1 * claim.lasso / bounds.radius - claim.ridge)
        ridge, size = claim.ridge + self.ball, len(frame.variances)
        self.relaxation = Relaxation(
            frame.rows,
            claim.question.problem.weights,
            claim.members,
            self.table,
            ridge,
            claim.linear @ frame.to_theta[1:],
            claim.lasso,
            np.ascontiguousarray(frame.to_theta[1 : size if claim.lasso else 1]),
            0.01 * bounds.radius / math.sqrt(size),
            2 * ridge * (np.arange(size) > 0) + _TYPICAL_CURVATURE * frame.variances,
            np.empty(len(frame.rows)),
        )
        self._whole = Steering(frame, claim, self.relaxation)
        self._sample = _sampled(self._whole)
        aim = (
            Aim(np.linalg.solve(frame.to_theta, rival).astype(float))
            if steerable(claim.question)
            else None
        )
        self._rng, self._order = np.random.default_rng(0), itertools.count()
        self._repair = 1e-4
        self._jitter = np.sqrt(_TYPICAL_CURVATURE / self.relaxation.metric / size)[:, None]
        self.root = self._solve(box, self._noise() * 5, aim)
        self._open = [(self.root.floor, next(self._order), self.root)]
        self.nodes = 1

    @property
    def floor(self) -> float:
        return self._open[0][0]

    @property
    def suspect(self) -> Floats:
        """The θ of the box with the lowest floor."""
        return self.frame.to_theta @ self._open[0][2].moments[:, 0]

    def grow(self) -> None:
        """Splits the box with the lowest floor."""
        floor, _, node = heapq.heappop(self._open)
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
        claim, gradient, rival = self.bounds.claim, np.empty_like(moments), np.empty(0, np.float32)
        sample, whole = self._sample, self._whole
        if aim is None:
            relax(sample.base, box, moments, gradient, _STEPS)
            if sample is not whole:
                relax(whole.base, box, moments, gradient, _FINISHING_STEPS)
        else:
            aim = sample.steer(aim, box, moments, gradient)
            if sample is not whole:
                aim = replace(aim, rival=whole.within_knots(aim.rival))
                whole.solve(aim.rival, box, moments, gradient, _FINISHING_STEPS)
            rival = (self.frame.to_theta @ aim.rival).astype(np.float32)
            claim = claim.aimed_at(rival.astype(float))
        halves = _halves(box)
        offsets = moments[: len(box)].copy()
        offsets[:, 0] -= box.mean(axis=1)
        pressure = -np.einsum("jk,jk->j", offsets, gradient[: len(box)]) / (2 * halves**2)
        touching = np.einsum("jk,jk->j", offsets, offsets) > 0.999 * halves**2
        multipliers = np.append(np.maximum(pressure, 0) * touching, self.ball)
        floor, hint = self._certify(claim, rival, box, moments, multipliers)

        variances = np.einsum("jk,jk->j", moments[: len(box), 1:], moments[: len(box), 1:])
        # Cut the axis whose variance the relaxation gains most from, at its mean.
        gains = variances * (multipliers[:-1] + 0.003 * self.frame.variances[: len(box)])
        axis = int(np.argmax(gains))
        (low, high), sliver = box[axis], 2 * _THINNEST_CUT * halves[axis]
        cut = float(np.clip(np.nan_to_num(moments[axis, 0]), low + sliver, high - sliver))
        return Node(box, moments, floor, hint, (axis, min(max(cut, low), high)), aim)

    def _certify(
        self, claim: Claim, rival: Singles, box: Floats, moments: Floats, multipliers: Floats
    ) -> tuple[float, Hint]:
        """The relaxation is solved roughly, so its multipliers are raised by what serves best."""
        betas = self.relaxation.to_beta @ moments[:, 0]
        signs = (betas / np.hypot(betas, self.relaxation.softness)).astype(np.float32)
        stored = (self.frame.to_theta @ moments).astype(np.float32)
        below = minorant(claim, self.table, stored.astype(float), signs.astype(float))
        raise_by = 1 / np.append(_halves(box) * math.sqrt(len(box)), self.bounds.radius) ** 2

        def attempt(repair: float) -> tuple[float, float, Hint]:
            raised = (multipliers + repair * raise_by).astype(np.float32)
            floor = box_floor(below, self.bounds, self.axes, box, raised.astype(float))
            return floor, repair, Hint(stored, raised, signs, rival)

        best, higher = attempt(self._repair), attempt(2.5 * self._repair)
        factor = 2.5 if higher[0] > best[0] or best[0] == -math.inf else 0.4
        best = higher if factor > 1 else best
        while 1e-8 < best[1] < 1e12:
            further = attempt(best[1] * factor)
            if further[0] <= best[0] + 1e-6 and best[0] > -math.inf:
                break
            best = further
        self._repair = min(max(best[1], 1e-7), 1.0)
        return best[0], best[2]


def _sampled(whole: Steering) -> Steering:
    """A long table's relaxations are solved on some of its rows, and only finished on all."""
    question = whole.claim.question
    if question.problem.n_rows <= 1.5 * _SAMPLED_ROWS:
        return whole
    rows = np.sort(np.random.default_rng(0).choice(question.problem.n_rows, _SAMPLED_ROWS, False))
    problem, frame = (
        question.problem.restricted(rows),
        replace(whole.frame, rows=whole.frame.rows[rows]),
    )
    members, rises = whole.base.members[rows], np.empty(len(rows))
    base = whole.base._replace(
        rows=frame.rows, weights=problem.weights, members=members, rises=rises
    )
    return Steering(frame, replace(whole.claim, question=replace(question, problem=problem)), base)


def _halves(box: Floats) -> Floats:
    return np.maximum((box[:, 1] - box[:, 0]) / 2, 1e-15)
