"""How far each class of a computed fit can be from every true minimiser."""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import (
    ClassProblem,
    centred,
    gradient,
    hessian,
    probabilities,
    score_slopes,
)
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.proof.enclosure import FINE_ENOUGH, proved_doubt
from breakdown.proof.limits import Doubt

MOST_PARAMETERS = 2600
"""Of a multinomial model whose Hessian is written out."""
_MOST_MOVE = 0.1
"""Of the difference of two of a row's scores. Its curvature keeps e^−0.1 of itself."""


def doubt_of(problem: TrainingProblem, fit: Solution, residual: float) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if isinstance(problem, BinaryProblem):
        return proved_doubt(problem, fit, residual)
    assert isinstance(problem, ClassProblem)
    return class_doubt(problem, fit)


def class_doubt(problem: ClassProblem, fit: Solution) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if problem.multinomial:
        return _softmax_doubt(problem, fit.theta)
    doubts = [proved_doubt(problem.side(place), side) for place, side in enumerate(fit.sides)]
    found = [doubt for doubt in doubts if doubt is not None]
    if len(found) < problem.n_classes:
        return None
    entries = np.max([one.each(problem.features.shape[1]) for one in found], axis=0).tolist()
    intercept, beta = np.max([(one.intercept, one.beta) for one in found], axis=0).tolist()
    return Doubt(intercept, beta, tuple(entries) if any(one.entries for one in found) else ())


def gradient_rounding(problem: ClassProblem, theta: Floats, chances: Floats) -> Floats:
    """At least the error of each entry of the computed gradient."""
    sizes = np.abs(problem.design)
    errors = (
        np.abs(score_slopes(problem, chances)) * (100 + sizes @ np.abs(theta).max(axis=0))[:, None]
    )
    return 2e-15 * (errors.T @ sizes + problem.stiffness * np.abs(theta))


def _softmax_doubt(problem: ClassProblem, theta: Floats) -> Doubt | None:
    """The gradient points outward all over a small ellipsoid about the fit."""
    if problem.l1_ratio and problem.regularization:
        return None
    off_centre, theta = np.linalg.norm(theta - centred(theta), axis=0), centred(theta)
    chances = probabilities(problem, theta)
    slopes = np.abs(gradient(problem, theta, chances)) + gradient_rounding(problem, theta, chances)

    def under(floor: Floats) -> Doubt | None:
        """`floor` is a diagonal, the same for each class, that is below the Hessian."""
        if not floor.min() > 0:
            return None
        reaches = 1.2 * math.sqrt((slopes**2 / floor).sum()) / np.sqrt(floor)
        reaches[0] *= problem.intercept_scaling > 0
        if not math.sqrt(2 * squared_lengths(problem.design * reaches).max()) <= _MOST_MOVE:
            return None
        intercept, *entries = (reaches + off_centre).tolist()
        return Doubt(
            intercept, float(reaches[1:].max() + np.linalg.norm(off_centre[1:])), tuple(entries)
        )

    doubt = under(_ridge_floor(problem, chances)) if problem.regularization else None
    if doubt is not None and doubt.of_rows(problem.features).max() <= FINE_ENOUGH:
        return doubt
    # A ridge says little of a column in large units, whose own curvature dwarfs it.
    closer = under(_hessian_floor(problem, chances))
    return closer if doubt is None else doubt.within(closer)


def _hessian_floor(problem: ClassProblem, chances: Floats) -> Floats:
    if math.prod(problem.shape) > MOST_PARAMETERS:
        return np.zeros(1)
    whole = hessian(problem, chances)
    sizes = whole.diagonal().reshape(problem.shape).mean(axis=0) + 1e-100
    units = np.tile(np.sqrt(sizes), problem.n_classes)
    values = np.linalg.eigvalsh(whole / np.outer(units, units))
    return sizes * (values[0] - 1e-12 * values[-1])


def _ridge_floor(problem: ClassProblem, chances: Floats) -> Floats:
    ridge = problem.stiffness[1]
    # (u + v)² ≥ ε·u² − ε/(1 − ε)·v² for the intercepts' part u of a score; v takes half the ridge.
    weighted = chances * problem.row_weights[:, None]
    links = weighted.T @ chances * (1 - np.eye(problem.n_classes))
    values = np.linalg.eigvalsh(np.diag(links.sum(axis=1)) - links)
    traces = 2 * np.abs(score_slopes(problem, chances)).sum(axis=1)
    share = ridge / (ridge + 2 * traces @ squared_lengths(problem.features))
    lent = share * (values[1] - 1e-12 * values[-1]) * (problem.intercept_scaling > 0)
    return np.append(problem.stiffness[0] + lent, problem.stiffness[1:] / 2)
