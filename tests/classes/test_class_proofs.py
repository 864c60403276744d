"""Each multinomial proof on its own, where it is tight, against refits of the worst rows."""

from dataclasses import replace

import numpy as np

from breakdown.attack.harm import attacks_on
from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.findings.guarantee import coefficient_probes
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.contamination import CONTAMINATIONS
from breakdown.proof.criteria.angle import Angle
from breakdown.prover.drivers import SEARCHES
from breakdown.prover.searches import Task
from breakdown.solvers.fitting import fit_model

THREATS = ("label_flip", "drop", "insert", "bounded")


def attacked(seed):
    """The question, the number of bad rows, and the fits after attacks on every coefficient."""
    rng = np.random.default_rng(seed)
    labels, rows = np.arange(rng.choice([90, 400])) % 3, int(rng.choice([1, 2, 4]))
    features = np.eye(3)[labels, :2] * rng.choice([2, 4]) + rng.normal(size=(len(labels), 2))
    intercept = rng.choice([np.inf, np.inf, 1.0, 0.0])
    spec = ModelSpec(LOSSES["logistic"], (rng.choice([0.05, 1]),), intercept_scaling=intercept)
    spec = replace(spec, n_classes=3, class_weight=(1.0, *rng.choice([1.0, 1.0, 0.5, 2.0], 2)))
    threat = CONTAMINATIONS[THREATS[seed % len(THREATS)]]()
    fitted = fit_model(features, labels, spec, Budget("quick"))
    question = replace(question_of(fitted), contamination=threat)
    attacks = attacks_on(question, rows, Budget("quick"), most_refits=24)
    attacks.stretch(coefficient_probes(question))
    attacks.attack([Angle()])
    return question, rows, np.array([each.best.theta for each in attacks.attempts])


def found_by(name, question, rows):
    return next(SEARCHES[name].attempts(Task(question, 1.0), Budget()))(rows)


def shares_used(seed):
    """The most that an attack used of the room that the region, and the gap, leave it."""
    question, rows, thetas = attacked(seed)
    theta, (j, k), used = question.fit.theta, np.triu_indices(3, 1), [0.0, 0.0]
    if found := found_by("softmax_region", question, rows):
        vectors = np.vstack([question.problem.design[:30], np.eye(3)[1:], -np.eye(3)[1:]])
        for plus, minus in ((0, 1), (1, 0), (2, 0), (1, 2)):
            values = (thetas[:, plus] - thetas[:, minus]) @ vectors.T
            lows = found.limits.between(vectors, *np.full((2, len(vectors)), [[plus], [minus]]))
            used[0] = max(used[0], ((values[0] - values) / (values[0] - lows)).max())
    normals = theta[j, 1:] - theta[k, 1:]
    alongs = ((thetas[:, j, 1:] - thetas[:, k, 1:]) * normals).sum(axis=2)
    alongs /= np.linalg.norm(normals, axis=1)
    lows = found_by("pair_gaps", question, rows).limits.least(question.directions)
    assert np.all(lows <= alongs[0])
    used[1] = ((alongs[0] - alongs) / (alongs[0] - lows)).max()
    return used


def test_no_attack_passes_a_bound_and_some_come_near():
    region, gap = np.max([shares_used(seed) for seed in range(12)], axis=0)
    assert 0.8 < region < 1
    assert 0.1 < gap < 1
