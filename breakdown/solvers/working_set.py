"""Shrinks a hinge problem, near a solution, to the rows that are close to a kink."""

from dataclasses import replace

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.model.problem import TrainingProblem


def near_kinks(
    problem: TrainingProblem, theta: Floats, band: float
) -> tuple[TrainingProblem, Bools, Floats]:
    """The smaller problem, which rows come first in it, and the slopes of those left out.

    Flat rows drop out. Sloping ones add a linear term, as one mean row for each class does.
    """
    loss, margins = problem.loss, problem.margins(theta)
    near = (np.abs(margins - 1) < band) | (np.abs(margins - loss.floor) < band)
    sloping = ~near & (loss.floor < margins) & (margins < 1)
    classes = np.array([sloping & (problem.signs == sign) for sign in (1, -1)]) * problem.weights
    totals = classes.sum(axis=1)
    means = classes @ problem.features / np.maximum(totals, 1e-300)[:, None]
    smaller = replace(
        problem,
        features=np.vstack([problem.features[near], means]),
        signs=np.append(problem.signs[near], [1.0, -1.0]),
        weights=np.append(problem.weights[near], totals),
    )
    return smaller, near, np.where(sloping, -loss.scale, 0.0)
