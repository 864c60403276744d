"""The derivatives of n times the multinomial objective.

A row's Hessian in its scores is Σ pⱼpₖ·(eⱼ − eₖ)(eⱼ − eₖ)ᵀ over the pairs j < k of classes.
Adding one vector to every class's row of θ changes no probability, so the rows sum to 0.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.special import softmax

from breakdown.arrays import Floats
from breakdown.model.classes import ClassProblem


def centred(theta: Floats) -> Floats:
    return theta - theta.mean(axis=-2, keepdims=True)


def probabilities(problem: ClassProblem, theta: Floats) -> Floats:
    return softmax(problem.scores(theta), axis=1)


def pulls(problem: ClassProblem, chances: Floats) -> Floats:
    """Each row's derivative in its scores. Its own class's is a sum, which keeps its digits."""
    found, own = chances.copy(), (np.arange(problem.n_distinct), problem.labels)
    found[own] = 0
    found[own] = -found.sum(axis=1)
    return found * problem.row_weights[:, None]


def gradient(problem: ClassProblem, theta: Floats, chances: Floats) -> Floats:
    """Without any ℓ1 penalty."""
    return pulls(problem, chances).T @ problem.design + problem.stiffness * theta


def pair_matrix(problem: ClassProblem, weights: Callable[[int, int], Floats]) -> Floats:
    """Σ cᵢ·weightᵢⱼₖ·(eⱼ − eₖ)(eⱼ − eₖ)ᵀ ⊗ zᵢzᵢᵀ, over θ as one long vector."""
    (count, width), design = problem.shape, problem.design
    matrix = np.zeros((count, width, count, width))
    for j, k in combinations(range(count), 2):
        scaled = design * np.sqrt(problem.row_weights * weights(j, k))[:, None]
        block = scaled.T @ scaled
        matrix[j, :, j] += block
        matrix[k, :, k] += block
        matrix[j, :, k] = matrix[k, :, j] = -block
    return matrix.reshape(count * width, -1)


def stiffened(problem: ClassProblem, matrix: Floats) -> Floats:
    """With the ridge, and with a term that is 0 while the classes' rows sum to 0."""
    count = problem.n_classes
    usual = matrix.diagonal().reshape(problem.shape).mean(axis=0) / count
    whole = matrix + np.kron(np.ones((count, count)), np.diag(usual))
    whole[np.diag_indices_from(whole)] += np.tile(problem.stiffness, count)
    return whole


def hessian(problem: ClassProblem, chances: Floats) -> Floats:
    return stiffened(problem, pair_matrix(problem, lambda j, k: chances[:, j] * chances[:, k]))
