"""Tries to refute the proofs of tiny random problems: `python -m tests.maths.soundness 1000`."""

import itertools
import math
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from breakdown.attack.corruption import Corruption, Point
from breakdown.attack.witness import witnesses
from breakdown.bracket import certified_gap
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.fitting import fit_model
from breakdown.gap import find_gap
from breakdown.kernels import Kernel
from breakdown.losses import LOSSES
from breakdown.multistart import best_of, descend, or_constant
from breakdown.prover.search import prove
from breakdown.solvers import best_constant, solve
from breakdown.spec import ModelSpec
from tests.maths.reference import CONVEX, formula

MOST_SUBSETS = 400


def draw(seed):
    """A table, a model and a question. The classes lie apart, so that most have rows to prove."""
    rng = np.random.default_rng(seed)
    n, columns = rng.integers(10, 19), rng.integers(1, 4)
    signs = np.where(np.arange(n) < rng.integers(n // 3 + 1, n // 2 + 1), 1.0, -1.0)
    rows = rng.normal(size=(n, columns)) * rng.choice([0.3, 0.7, 1.2]) + rng.normal(size=columns)
    rows[:, 0] += signs * rng.uniform(1, 2.5)
    rows = rows.round() if rng.random() < 0.2 else rows
    name = list(LOSSES)[seed % len(LOSSES)]
    rho = rng.choice([0, 0.3, 0.7]) if name in CONVEX and name != "square" else None
    rho = rho if rng.random() < 0.35 else None
    kernel = [Kernel(), Kernel(), Kernel("gaussian", gamma=0.4), Kernel("polynomial")][seed % 4]
    spec = ModelSpec(
        LOSSES[name].with_rho(rho),
        (rng.choice([0.01, 0.03, 0.1, 0.3]),),
        l1_ratio=rng.choice([0, 0, 0.5, 1]) if kernel.type == "linear" else 0,
        class_weight=[(1, 1), (1, 1), "balanced", (1.5, 0.8)][rng.integers(4)],
        kernel=kernel,
        standardize=rng.random() < 0.7,
    )
    budget = Budget("quick", seed)
    fitted = fit_model(rows, signs, spec, budget)
    reference = None
    if kernel.type == "linear" and rng.random() < 0.2:
        reference = fitted.space.direction(np.eye(columns)[0] + 0.4 * rng.normal(size=columns))
    gap = find_gap(fitted, rng.choice(["euclidean", "covariance"]), budget, reference)
    contamination = rng.choice(["arbitrary", "bounded", "bounded", "label_flip", "label_flip"])
    radius = rng.choice([None, 1.0, 6.0]) if contamination == "bounded" else None
    return gap.under(contamination, radius), formula(name, rho), rng


def refute(seed):
    """Raises if anything beats the proof. Returns what kind of problem it was."""
    try:
        gap, loss, rng = draw(seed)
    except MethodError:
        return "constant fit"
    if gap.already_broken:
        return "broken already"
    question, budget = gap.question, Budget("quick", seed)
    proof = prove(question, gap.fit, gap.minus, question.problem.n_rows, budget)
    certified = certified_gap(question, gap.fit, proof.floor)
    if certified is not None:
        least = min(least_in_minus(question, loss, rng), gap.minus.objective)
        assert certified + gap.fit.objective <= least + 1e-9, (seed, "certified minimum")
    if proof.rows_lower == 1:
        return "one row"
    *_, witness = witnesses(gap, Budget("standard", seed))
    assert proof.rows_lower <= len(witness.corruption), (seed, "attack")
    assert not any_breaks(gap, proof.rows_lower - 1, rng), (seed, "exhaustive search")
    return "exact" if proof.rows_lower == len(witness.corruption) else "proved"


def least_in_minus(question, loss, rng):
    """By SciPy, from the independent formula of the loss."""
    problem, direction = question.problem, question.direction

    def objective(theta):
        beta = theta[1:] - max(0, theta[1:] @ direction) * direction
        margins = problem.signs * (theta[0] + problem.features @ beta)
        penalty = problem.ridge * beta @ beta + problem.lasso * np.abs(beta).sum()
        return problem.weights @ loss(margins) + penalty

    starts = rng.normal(size=(300, problem.dimension + 1)) * rng.choice([0.3, 1, 3], (300, 1))
    best = sorted(starts, key=objective)[:3]
    return min(minimize(objective, start, options={"maxiter": 30}).fun for start in best)


def any_breaks(gap, count, rng):
    """Every set of `count` rows (or a sample, if there are too many), flipped or replaced."""
    question, n = gap.question, gap.question.problem.n_rows
    subsets = list(itertools.combinations(range(n), count))
    subsets = [subsets[at] for at in rng.permutation(len(subsets))]
    points = [None]
    if question.contamination != "label_flip":
        units = rng.normal(size=(6, len(question.mean_input)))
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        reach = question.radius if question.radius < math.inf else 30
        inputs = question.mean_input + units * reach * np.array([[1, 1, 1, 1, 0.4, 0.05]]).T
        question = question.spanning(inputs)
        places = list(zip(inputs, question.space.embed(inputs), strict=True))
        points = [Point(*place, sign) for place in places for sign in (1.0, -1.0)]
        subsets = subsets[: MOST_SUBSETS // len(points)]
    elif not question.problem.loss.convex:
        subsets = subsets[:MOST_SUBSETS]
    starts = [replace(question.padded(start), slopes=None) for start in (gap.fit, gap.minus)]
    for rows, point in itertools.product(subsets, points):
        with Corruption().adding(np.array(rows), point).applied(question) as problem:
            tried = starts[:1] if problem.loss.convex else [*starts, solve(problem)]
            found = best_of(descend(problem, start) for start in tried)
            if or_constant(found, best_constant(problem)).beta @ question.direction <= 0:
                return True
    return False


if __name__ == "__main__":
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    print(Counter(refute(seed) for seed in range(first, first + int(sys.argv[1]))))
