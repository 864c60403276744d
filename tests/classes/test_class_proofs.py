"""Each multinomial proof on its own, where it is tight, against refits of the worst rows."""

import numpy as np

from breakdown.budget import Budget
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.classes.criteria import Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.contamination import CONTAMINATIONS
from breakdown.prover.classes import gap_searches, searches
from breakdown.solvers.classes import ClassSpec, fit_classes
from breakdown.studies.classes.guarantee import Barrage

THREATS = ("label_flip", "drop", "insert", "bounded")


def attacked(seed):
    """The question, the number of bad rows, and the fits after attacks on every coefficient."""
    rng = np.random.default_rng(seed)
    labels, rows = np.arange(rng.choice([90, 400])) % 3, int(rng.choice([1, 2, 4]))
    features = np.eye(3)[labels, :2] * rng.choice([2, 4]) + rng.normal(size=(len(labels), 2))
    intercept = rng.choice([np.inf, np.inf, 1.0, 0.0])
    shared = ModelSpec(LOSSES["logistic"], (rng.choice([0.05, 1]),), intercept_scaling=intercept)
    spec = ClassSpec(shared, (1.0, *rng.choice([1.0, 1.0, 0.5, 2.0], 2)))
    fitted = fit_classes(features, labels, spec, Budget("quick"))
    threat = CONTAMINATIONS[THREATS[seed % len(THREATS)]]()
    question = ClassQuestion(fitted.space, fitted.problem, fitted.fit, threat)
    barrage = Barrage(question, rows, Budget("quick"), most_refits=24)
    barrage.stretch()
    barrage.attack([Turn(fitted.fit.theta)])
    return question, rows, np.array([each.fit.theta for each in barrage.positions])


def shares_used(seed):
    """The most that an attack used of the room that the region, and the gap, leave it."""
    question, rows, thetas = attacked(seed)
    theta, (j, k), used = question.fit.theta, np.triu_indices(3, 1), [0.0, 0.0]
    if found := next(searches(question, Budget()))(rows):
        vectors = np.vstack([question.problem.design[:30], np.eye(3)[1:], -np.eye(3)[1:]])
        for plus, minus in ((0, 1), (1, 0), (2, 0), (1, 2)):
            values = (thetas[:, plus] - thetas[:, minus]) @ vectors.T
            lows = found.limits.least(vectors, *np.full((2, len(vectors)), [[plus], [minus]]))
            used[0] = max(used[0], ((values[0] - values) / (values[0] - lows)).max())
    normals = theta[j, 1:] - theta[k, 1:]
    alongs = ((thetas[:, j, 1:] - thetas[:, k, 1:]) * normals).sum(axis=2)
    alongs /= np.linalg.norm(normals, axis=1)
    lows = next(gap_searches(question, Budget()))(rows).limits.alongs()
    assert np.all(lows <= alongs[0])
    used[1] = ((alongs[0] - alongs) / (alongs[0] - lows)).max()
    return used


def test_no_attack_passes_a_bound_and_some_come_near():
    region, gap = np.max([shares_used(seed) for seed in range(12)], axis=0)
    assert 0.8 < region < 1
    assert 0.1 < gap < 1
