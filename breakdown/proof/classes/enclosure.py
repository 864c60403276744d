"""How far each class of a computed fit can be from every true minimiser."""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.model.kernels import squared_lengths
from breakdown.model.softmax import centred, gradient, hessian, probabilities, pulls
from breakdown.proof.enclosure import proved_doubt
from breakdown.proof.limits import Doubt

MOST_PARAMETERS = 2600
"""Of a multinomial model whose Hessian is written out."""
_MOST_MOVE = 0.1
"""Of the difference of two of a row's scores. Its curvature keeps e^−0.1 of itself."""


def class_doubt(problem: ClassProblem, fit: ClassFit) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if problem.multinomial:
        return _softmax_doubt(problem, fit.theta)
    doubts = [proved_doubt(problem.side(place), side) for place, side in enumerate(fit.sides)]
    found = [doubt for doubt in doubts if doubt is not None]
    if len(found) < problem.n_classes:
        return None
    return Doubt(max(each.intercept for each in found), max(each.beta for each in found))


def gradient_rounding(problem: ClassProblem, theta: Floats, chances: Floats) -> Floats:
    """At least the error of each entry of the computed gradient."""
    sizes = np.abs(problem.design)
    errors = np.abs(pulls(problem, chances)) * (100 + sizes @ np.abs(theta).max(axis=0))[:, None]
    return 2e-15 * (errors.T @ sizes + problem.stiffness * np.abs(theta))


def _softmax_doubt(problem: ClassProblem, theta: Floats) -> Doubt | None:
    """The gradient points outward all over a small ellipsoid about the fit."""
    if problem.l1_ratio and problem.regularization:
        return None
    off_centre, theta = float(np.linalg.norm(theta - centred(theta))), centred(theta)
    chances = probabilities(problem, theta)
    floor = _curvature_floor(problem, chances)
    if not floor.min() > 0:
        return None
    slopes = np.abs(gradient(problem, theta, chances)) + gradient_rounding(problem, theta, chances)
    radius = 1.2 * math.sqrt((slopes**2 / floor).sum())
    intercept = radius / math.sqrt(floor[0]) * (problem.intercept_scaling > 0)
    beta = radius / math.sqrt(floor[1:].min())
    longest = math.sqrt(squared_lengths(problem.features).max())
    if not math.sqrt(2) * (intercept + beta * longest) <= _MOST_MOVE:
        return None
    return Doubt(intercept + off_centre, beta + off_centre)


def _curvature_floor(problem: ClassProblem, chances: Floats) -> Floats:
    """A diagonal, the same for each class, that is below the Hessian."""
    ridge = problem.stiffness[1]
    if not ridge:
        if math.prod(problem.shape) > MOST_PARAMETERS:
            return np.zeros(1)
        whole = hessian(problem, chances)
        sizes = whole.diagonal().reshape(problem.shape).mean(axis=0) + 1e-100
        units = np.tile(np.sqrt(sizes), problem.n_classes)
        values = np.linalg.eigvalsh(whole / np.outer(units, units))
        return sizes * (values[0] - 1e-12 * values[-1])
    # (u + v)² ≥ ε·u² − ε/(1 − ε)·v² for the intercepts' part u of a score; v takes half the ridge.
    weighted = chances * problem.row_weights[:, None]
    links = weighted.T @ chances * (1 - np.eye(problem.n_classes))
    values = np.linalg.eigvalsh(np.diag(links.sum(axis=1)) - links)
    traces = 2 * np.abs(pulls(problem, chances)).sum(axis=1)
    share = ridge / (ridge + 2 * traces @ squared_lengths(problem.features))
    lent = share * (values[1] - 1e-12 * values[-1]) * (problem.intercept_scaling > 0)
    return np.append(problem.stiffness[0] + lent, problem.stiffness[1:] / 2)
