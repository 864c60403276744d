"""Finds the dual values behind each pair's gap: the best θⱼ − θₖ at 90°, with the rest held."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from breakdown.arrays import Floats
from breakdown.model.softmax import probabilities, pulls
from breakdown.proof.classes.question import ClassQuestion


def splits_of(question: ClassQuestion) -> Iterator[Floats]:
    problem, theta = question.problem, question.fit.theta
    design, labels, weights = problem.design, problem.labels, problem.row_weights
    chances = probabilities(problem, theta)
    slopes, stiffness = pulls(problem, chances), problem.stiffness / 2
    # In coordinates in which a usual pair's Hessian is about the identity.
    usual = (design.T * weights) @ design / (2 * problem.n_classes) + np.diag(stiffness)
    factor = np.linalg.cholesky(usual + 1e-10 * np.diag(usual.diagonal()))
    axes = solve_triangular(factor, np.eye(len(factor)), lower=True).T
    rows, bowl = design @ axes, (axes.T * stiffness) @ axes
    for j, k in combinations(range(problem.n_classes), 2):
        of_pair = (labels == j) | (labels == k)
        sides = weights * (1.0 * (labels == k) - (labels == j))
        tilt = np.where(of_pair, sides, slopes[:, j] - slopes[:, k]) @ rows / 2
        shared = (weights * (chances[:, j] + chances[:, k]))[of_pair]
        wall = np.append(0, theta[j, 1:] - theta[k, 1:]) @ axes
        wall /= np.linalg.norm(wall) + 1e-300
        yield axes @ _least_on(wall, rows[of_pair], shared, tilt, bowl)


def _least_on(wall: Floats, rows: Floats, shared: Floats, tilt: Floats, bowl: Floats) -> Floats:
    def value_and_slope(point: Floats) -> tuple[float, Floats]:
        point = point - (point @ wall) * wall
        halves, bent = rows @ point / 2, bowl @ point
        slope = (shared * np.tanh(halves)) @ rows / 2 + tilt + bent
        value = shared @ np.logaddexp(halves, -halves) + (tilt + bent / 2) @ point
        return float(value), slope - (slope @ wall) * wall

    options = {"ftol": 1e-12, "gtol": 1e-6, "maxiter": 200}
    point = minimize(value_and_slope, 0 * wall, jac=True, method="L-BFGS-B", options=options).x
    return point - (point @ wall) * wall
