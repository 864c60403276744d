"""What one campaign tries to lower: a smooth stand-in for a criterion, on one pair of classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import pair_at, pair_normals
from breakdown.proof.classes.question import ClassProbes, Leads
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import AtLeast
from breakdown.proof.limits import Probes
from breakdown.proof.question import AnyQuestion, Pair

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


def aims_at(question: AnyQuestion, inverse: Inverse) -> Iterator[Aim]:
    """The most promising first. `inverse` is that of the Hessian at the clean fit."""
    criterion, probes, theta = question.criterion, question.probes, question.fit.theta
    if isinstance(criterion, Angle):
        return _turning(criterion, theta, inverse)
    if isinstance(criterion, AtLeast):
        assert isinstance(probes, Leads)
        return _losing(probes, criterion.metric.weights, theta)
    return lowering(probes, theta, inverse)


def lowering(probe: Probes, theta: Floats, inverse: Inverse) -> Iterator[Aim]:
    """For one probe. A lead can be lost to any other class."""
    if not isinstance(probe, Leads):
        return iter([linear(probe.gradient(np.ones(1), theta))])
    own, count = int(probe.plus[0]), len(theta)
    leads = [between((own, k), probe.vectors[0], count) for k in range(count) if k != own]
    return (linear(leads[at]) for at in _nearest(leads, theta, inverse))


def _nearest(gradients: list[Floats], theta: Floats, inverse: Inverse) -> list[int]:
    """By how far each linear function is from 0, in the Hessian's metric."""
    values = np.array([np.vdot(gradient, theta) for gradient in gradients])
    places = np.argsort(values, kind="stable")[:_MOST_RANKED]
    softness = [abs(np.vdot(gradients[at], inverse(gradients[at]))) + 1e-300 for at in places]
    return places[np.argsort(values[places] / np.sqrt(softness), kind="stable")].tolist()


def _turning(turn: Angle, theta: Floats, inverse: Inverse) -> Iterator[Aim]:
    count, normals = len(theta), pair_normals(theta[:, 1:])
    units = np.pad(normals / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300), ((0, 0), (1, 0)))
    shortest = np.argsort(np.linalg.norm(normals, axis=1), kind="stable")[:_MOST_RANKED].tolist()
    alongs = [between(pair_at(place, count), units[place], count) for place in shortest]
    for at in _nearest(alongs, theta, inverse):
        pair, unit = pair_at(shortest[at], count), units[shortest[at]]
        if turn.is_right_angle:
            yield linear(alongs[at])
        # The cosine has no gradient at the fit, so it starts along the softest way across.
        across = between(pair, _softest_across(pair, unit, count, inverse), count)
        for side in (1, -1)[: 1 if turn.is_right_angle else 2]:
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


def _losing(leads: Leads, weights: Floats, theta: Floats) -> Iterator[Aim]:
    """All rows at once, and then from each class toward the rival that is nearest its rows."""
    values, count = leads.at(theta), len(theta)
    softness = _SOFTNESS * (min(float(np.abs(values).mean()), 4.0) or 1.0)
    whole = partial(_soft_metric, leads, weights, softness)
    yield Aim(whole)
    scores = leads.vectors @ theta.T
    gaps = scores[np.arange(len(scores)), leads.plus, None] - scores
    nearness = np.zeros((count, count))
    near = weights[:, None] * (values > 0)[:, None] / (1 + (gaps / softness) ** 2)
    np.add.at(nearness, leads.plus, near)
    np.fill_diagonal(nearness, 0)
    for place in np.argsort(-nearness.ravel(), kind="stable")[: np.count_nonzero(nearness)]:
        own, rival = divmod(int(place), count)
        rows = leads.plus == own
        pair = ClassProbes.of(leads.vectors[rows], leads.plus[rows], np.full(rows.sum(), rival))
        toward = partial(_soft_metric, pair, weights[rows], softness)
        yield Aim(whole, toward(theta)[1])
        yield Aim(toward)


def _soft_metric(
    leads: ClassProbes, weights: Floats, softness: float, theta: Floats
) -> tuple[float, Floats]:
    """Each row's step becomes a ramp, with tails long enough to reach far rows."""
    steps = leads.at(theta) / softness
    value = weights @ ((steps > 0) + steps / np.hypot(1, steps))
    return float(value), leads.gradient(weights / (1 + steps**2) ** 1.5, theta)
