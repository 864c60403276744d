"""The multipliers of a box and of the ball, for given parabolas."""

import math
from contextlib import suppress

import numpy as np

from breakdown.arrays import Floats, Singles
from breakdown.proof.tree.check import Bounds, Quadratic, box_floor

_NEWTON_MOVES = 14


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
    """Each method returns a floor, and the multipliers as they are stored."""

    def __init__(self, bounds: Bounds, axes: Floats) -> None:
        self._bounds, self._axes, self._repair = bounds, axes, 1e-4

    def _stored(self, below: Quadratic, box: Floats, nu: Floats) -> tuple[float, Singles]:
        stored = nu.astype(np.float32)
        return box_floor(below, self._bounds, self._axes, box, stored.astype(float)), stored

    def repaired(self, below: Quadratic, box: Floats, rough: Floats) -> tuple[float, Singles]:
        """Raises them all by what serves best, starting from the last box's amount."""
        raise_by = 1 / np.append(halves_of(box) * math.sqrt(len(box)), self._bounds.ball) ** 2

        def attempt(repair: float) -> tuple[float, Singles, float]:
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
        self, below: Quadratic, box: Floats, start: Singles, floor: float, hoped: float
    ) -> tuple[float, Singles]:
        """By Newton's method from some with this floor. A barrier keeps M definite."""
        nu, barrier = start.astype(float) + 1e-12, (hoped - floor) / (len(below.matrix) + len(box))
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
        pulls = np.vstack([offsets[:, None] * axes, penalised * theta])
        move = np.linalg.solve(2 * pulls @ inverse @ pulls.T + barrier * bends, gradient)
        return move, float(np.sqrt(move @ bends @ move))
