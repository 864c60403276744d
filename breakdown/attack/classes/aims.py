"""What one campaign tries to lower: a smooth stand-in for a criterion, on one pair of classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.classes import pair_at, pair_normals, runners_up
from breakdown.proof.classes.criteria import ClassCriterion, Kept, OneKept, Pair, Turn

Inverse = Callable[[Floats], Floats]
_SOFTNESS = 0.25
"""Of the leads' spread."""
_MOST_RANKED = 60


@dataclass(frozen=True)
class Aim:
    at: Callable[[Floats], tuple[float, Floats]]
    """Its value and its gradient at θ."""
    first: Floats | None = None
    """The gradient to follow from the clean fit, if not its own."""


def between(pair: Pair, vector: Floats, n_classes: int) -> Floats:
    """The gradient of vector·(θⱼ − θₖ)."""
    return np.outer(np.subtract(*np.eye(n_classes)[[*pair]]), vector)


def linear(gradient: Floats) -> Aim:
    return Aim(lambda theta: (float(np.vdot(gradient, theta)), gradient))


def aims_at(criterion: ClassCriterion, theta: Floats, inverse: Inverse) -> Iterator[Aim]:
    """The most promising first. `inverse` is that of the Hessian at the clean fit θ."""
    if isinstance(criterion, Turn):
        return _turning(criterion, theta, inverse)
    if not isinstance(criterion, OneKept):
        return _losing(criterion, theta)
    own, count = int(criterion.classes[0]), len(theta)
    leads = [between((own, k), criterion.vectors[0], count) for k in range(count) if k != own]
    return (linear(leads[at]) for at in _nearest(leads, theta, inverse))


def _nearest(gradients: list[Floats], theta: Floats, inverse: Inverse) -> list[int]:
    """By how far each linear function is from 0, in the Hessian's metric."""
    values = np.array([np.vdot(gradient, theta) for gradient in gradients])
    places = np.argsort(values, kind="stable")[:_MOST_RANKED]
    softness = [abs(np.vdot(gradients[at], inverse(gradients[at]))) + 1e-300 for at in places]
    return places[np.argsort(values[places] / np.sqrt(softness), kind="stable")].tolist()


def _turning(turn: Turn, theta: Floats, inverse: Inverse) -> Iterator[Aim]:
    count, normals = len(theta), pair_normals(theta[:, 1:])
    units = np.pad(normals / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300), ((0, 0), (1, 0)))
    shortest = np.argsort(np.linalg.norm(normals, axis=1), kind="stable")[:_MOST_RANKED].tolist()
    alongs = [between(pair_at(place, count), units[place], count) for place in shortest]
    for at in _nearest(alongs, theta, inverse):
        pair, unit = pair_at(shortest[at], count), units[shortest[at]]
        if turn.limit == 90:
            yield linear(alongs[at])
        # The cosine has no gradient at the fit, so it starts along the softest way across.
        across = between(pair, _softest_across(pair, unit, count, inverse), count)
        for side in (1, -1)[: 1 if turn.limit == 90 else 2]:
            yield Aim(partial(_cosine, pair, unit), side * across + 0.3 * alongs[at])


def _softest_across(pair: Pair, unit: Floats, count: int, inverse: Inverse) -> Floats:
    vector = np.cos(np.arange(len(unit)))
    for step in range(5):
        if step:
            vector = np.subtract(*inverse(between(pair, vector, count))[[*pair]])
        vector[0] = 0
        vector -= (vector @ unit) * unit
        vector /= np.linalg.norm(vector) + 1e-300
    return vector


def _cosine(pair: Pair, unit: Floats, theta: Floats) -> tuple[float, Floats]:
    normal = np.append(0, np.subtract(*theta[[*pair], 1:]))
    normal /= np.linalg.norm(normal) + 1e-300
    cosine = float(normal @ unit)
    return cosine, between(pair, unit - cosine * normal, len(theta))


def _losing(metric: Kept, theta: Floats) -> Iterator[Aim]:
    """All rows at once, and then from each class toward the rival that is nearest its rows."""
    leads, count = metric.leads(theta), len(theta)
    softness = _SOFTNESS * (min(float(np.abs(leads).mean()), 4.0) or 1.0)
    whole = partial(_soft_metric, metric, softness, None)
    yield Aim(whole)
    scores = metric.vectors @ theta.T
    gaps = scores[np.arange(len(scores)), metric.classes, None] - scores
    nearness = np.zeros((count, count))
    near = metric.stakes[:, None] * (leads > 0)[:, None] / (1 + (gaps / softness) ** 2)
    np.add.at(nearness, metric.classes, near)
    np.fill_diagonal(nearness, 0)
    for place in np.argsort(-nearness.ravel(), kind="stable")[: np.count_nonzero(nearness)]:
        own, rival = divmod(int(place), count)
        rows = metric.classes == own
        part = Kept(metric.vectors[rows], metric.classes[rows], metric.stakes[rows])
        toward = partial(_soft_metric, part, softness, np.full(len(part.classes), rival))
        yield Aim(whole, toward(theta)[1])
        yield Aim(toward)


def _soft_metric(
    metric: Kept, softness: float, rivals: Ints | None, theta: Floats
) -> tuple[float, Floats]:
    """Each row's step becomes a ramp, with tails long enough to feel far rows."""
    scores, rows = metric.vectors @ theta.T, np.arange(len(metric.classes))
    rivals = runners_up(scores, metric.classes) if rivals is None else rivals
    steps = (scores[rows, metric.classes] - scores[rows, rivals]) / softness
    slopes = np.zeros_like(scores)
    slopes[rows, metric.classes] = metric.stakes / (1 + steps**2) ** 1.5
    slopes[rows, rivals] = -slopes[rows, metric.classes]
    value = metric.stakes @ ((steps > 0) + steps / np.hypot(1, steps))
    return float(value), slopes.T @ metric.vectors
