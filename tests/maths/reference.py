"""The losses and the convex problems, written again without any of the product's code."""

import cvxpy as cp
import numpy as np
from scipy.special import expit, log_ndtr

from benchmarks.rig.tables import two_clouds
from breakdown.model.losses import LOSSES
from breakdown.model.problem import BinaryProblem

FORMULAS = {
    "hinge": lambda u: np.maximum(1 - u, 0),
    "squared_hinge": lambda u: np.maximum(1 - u, 0) ** 2,
    "logistic": lambda u: np.logaddexp(0, -u),
    "exponential": lambda u: np.exp(np.minimum(-u, 300)),
    "modified_huber": lambda u: np.where(u >= -1, np.maximum(1 - u, 0) ** 2, -4 * u),
    "square": lambda u: (1 - u) ** 2,
    "sigmoid": lambda u: expit(-u),
    "truncated_hinge": lambda u: np.clip(1 - u, 0, 2),
    "psi": lambda u: 2 * np.clip(1 - u, 0, 1),
    "probit": lambda u: -log_ndtr(u),
}
CONVEX = {
    "hinge": lambda u: cp.pos(1 - u),
    "squared_hinge": lambda u: cp.square(cp.pos(1 - u)),
    "logistic": lambda u: cp.logistic(-u),
    "exponential": lambda u: cp.exp(-u),
    "modified_huber": lambda u: cp.huber(cp.pos(1 - u), 2),
    "square": lambda u: cp.square(1 - u),
}


def formula(name, rho=None):
    if rho is None or rho == 1:
        return FORMULAS[name]
    cap = FORMULAS[name](np.zeros(1))[0] / (1 - rho)
    return lambda u: np.minimum(FORMULAS[name](u), cap)


def convex_minimum(name, problem, against=None):
    """The objective and θ from cvxpy."""
    intercept, beta = cp.Variable(), cp.Variable(problem.dimension)
    margins = cp.multiply(problem.signs, intercept + problem.features @ beta)
    penalty = problem.ridge * cp.sum_squares(beta) + problem.lasso * cp.norm1(beta)
    program = cp.Problem(
        cp.Minimize(problem.weights @ CONVEX[name](margins) + penalty),
        [] if against is None else [against[0] * intercept + against[1:] @ beta <= 0],
    )
    program.solve(solver=cp.CLARABEL)
    return program.value, np.append(intercept.value, beta.value)


def cloud_problem(name, seed=0, regularization=0.02, l1_ratio=0.0, rho=None, **shape):
    features, signs = two_clouds(seed, **shape)
    weights = np.full(len(signs), 1 / len(signs))
    return BinaryProblem(
        features, signs, weights, LOSSES[name].with_rho(rho), regularization, l1_ratio
    )
