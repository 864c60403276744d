"""The semidefinite relaxation of a claim on one box, solved in low rank.

θ is relaxed to a random vector with mean `moments[:, 0]` and covariance VVᵀ, V the other columns.
A row then pays the least that any margin with its mean and variance can, which the table of
parabolas holds. A box confines the first rows of `moments` to balls.
"""

import math
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Singles
from breakdown.compiling import compiled
from breakdown.proof.tree.parabolas import MEAN_SCALE, MEAN_STEPS, SPREAD_SCALE, SPREAD_STEPS

COLUMNS = 8
_BLOCK = 512
_MEMORY = 8


class Relaxation(NamedTuple):
    """In coordinates that are the box's axes and then the remaining principal axes."""

    rows: Singles
    weights: Floats
    members: Floats
    table: Floats
    q: float
    lean: Floats
    p: Floats
    lasso: float
    to_beta: Floats
    """Gives β, for the ℓ1 penalty, which is rounded over `softness`."""
    softness: float
    metric: Floats
    rises: Floats
    """Filled in: what each row's weighted term gains from its member to the next."""


@compiled(fastmath=True, error_model="numpy")
def _rows_part(relaxation: Relaxation, first: int, images: Singles) -> float:
    """The rows' part of the value. Each row's image becomes the derivative by it."""
    table = relaxation.table
    flat, per_mean = table.ravel(), 3 * table.shape[2]
    per_member, total = per_mean * table.shape[1], 0.0
    for i in range(len(images)):
        mean, variance = float(images[i, 0]), 0.0
        for k in range(1, COLUMNS):
            variance += images[i, k] * images[i, k]
        spread, square = math.sqrt(variance), mean * mean + variance
        across = MEAN_STEPS * (1 + mean / (abs(mean) + MEAN_SCALE)) - 1
        across = min(max(across, 0.0), table.shape[1] - 1.000001)
        down = min(SPREAD_STEPS * spread / (spread + SPREAD_SCALE), table.shape[2] - 1.000001)
        member = relaxation.members[first + i]
        sides = 2 if int(member) + 1 < len(table) else 1
        at = int(member) * per_member + int(across) * per_mean + 3 * int(down)
        # Whatever a margin overflowed to, the reads stay inside the table.
        at = max(0, min(at, len(flat) - (sides - 1) * per_member - per_mean - 6))
        member, across, down = member - int(member), across - int(across), down - int(down)
        value = slope = gamma = rise = 0.0
        for side in range(sides):
            c = a = g = 0.0
            for step in range(2):
                entry = np.uint64(at + side * per_member + step * per_mean)
                near = (across if step else 1 - across) * (1 - down)
                far = (across if step else 1 - across) * down
                c += near * flat[entry] + far * flat[entry + np.uint64(3)]
                a += near * flat[entry + np.uint64(1)] + far * flat[entry + np.uint64(4)]
                g += near * flat[entry + np.uint64(2)] + far * flat[entry + np.uint64(5)]
            share, height = member if side else 1 - member, c + a * mean - g * square
            value, slope, gamma = value + share * height, slope + share * a, gamma + share * g
            rise = height - rise
        weight = relaxation.weights[first + i]
        total += weight * value
        relaxation.rises[first + i] = weight * rise
        shrink = np.float32(-2 * weight * gamma)
        for k in range(COLUMNS):
            images[i, k] *= shrink
        images[i, 0] = weight * (slope - 2 * gamma * mean)
    return total


@compiled(fastmath=True, error_model="numpy")
def _value(relaxation: Relaxation, moments: Floats, gradient: Floats) -> float:
    single, total, lean = moments.astype(np.float32), 0.0, relaxation.lean
    for j in range(len(moments)):
        for k in range(COLUMNS):
            own = moments[j, k]
            if j < 2:
                own = lean[j] * (lean[0] * moments[0, k] + lean[1] * moments[1, k])
            total += relaxation.q * own * moments[j, k]
            gradient[j, k] = 2 * relaxation.q * own
        total += relaxation.p[j] * moments[j, 0]
        gradient[j, 0] += relaxation.p[j]
    for first in range(0, len(relaxation.rows), _BLOCK):
        rows = relaxation.rows[first : first + _BLOCK]
        images = np.dot(rows, single)
        total += _rows_part(relaxation, first, images)
        part = np.dot(rows.T, images)
        for j in range(len(moments)):
            for k in range(COLUMNS):
                gradient[j, k] += part[j, k]
    for line in relaxation.to_beta:
        beta = 0.0
        for j in range(len(moments)):
            beta += line[j] * moments[j, 0]
        size = math.sqrt(beta * beta + relaxation.softness**2)
        total += relaxation.lasso * (size - relaxation.softness)
        for j in range(len(moments)):
            gradient[j, 0] += relaxation.lasso * beta / size * line[j]
    return total


@compiled(error_model="numpy")
def _project(moments: Floats, box: Floats) -> None:
    for j in range(len(box)):
        middle, half = (box[j, 0] + box[j, 1]) / 2, (box[j, 1] - box[j, 0]) / 2
        moments[j, 0] -= middle
        squares = 0.0
        for k in range(COLUMNS):
            squares += moments[j, k] ** 2
        if squares > half * half:
            for k in range(COLUMNS):
                moments[j, k] *= half / math.sqrt(squares)
        moments[j, 0] += middle


@compiled(error_model="numpy")
def relax(
    relaxation: Relaxation, box: Floats, moments: Floats, gradient: Floats, steps: int
) -> float:
    """Spectral projected gradient steps, in place. Returns the value, and leaves its gradient."""
    metric = relaxation.metric
    _project(moments, box)
    value = _value(relaxation, moments, gradient)
    trial, trial_gradient = np.empty_like(moments), np.empty_like(moments)
    recent, length = np.full(_MEMORY, value), 0.5
    for step in range(steps):
        for j in range(len(moments)):
            for k in range(COLUMNS):
                trial[j, k] = moments[j, k] - length * gradient[j, k] / metric[j]
        _project(trial, box)
        trial_value = _value(relaxation, trial, trial_gradient)
        # The last steps must descend, so that the end is a calm point.
        ceiling = max(recent) if step < steps - 4 else value
        if not trial_value <= ceiling + 1e-7:
            length *= 0.25
            continue
        moved = bent = turned = 0.0
        for j in range(len(moments)):
            for k in range(COLUMNS):
                move, change = trial[j, k] - moments[j, k], trial_gradient[j, k] - gradient[j, k]
                moved += metric[j] * move * move
                bent += move * change
                turned += change * change / metric[j]
                moments[j, k], gradient[j, k] = trial[j, k], trial_gradient[j, k]
        value = recent[step % _MEMORY] = trial_value
        if moved < 1e-14 * length * length:
            break
        if bent <= 0:
            length = min(3 * length, 100.0)
        else:
            length = min(moved / bent if step % 2 and step < steps - 5 else bent / turned, 100.0)
    return value
