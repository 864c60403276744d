"""A metric's bound, doubt and gradient, against its own value at known models."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.data.table import Groups, table_from_arrays
from breakdown.findings.gap import question_of
from breakdown.findings.guarantee import proved_limit
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.criteria.metrics import gradient_of
from breakdown.proof.limits import Doubt, Limits
from breakdown.proof.question import Trained
from breakdown.results.posing import metrics_of
from breakdown.solvers.fitting import fit_model

NAMES = ["precision", "f1", "roc_auc", "log_loss", "brier", "selection_gap"]


@cache
def posed(n_classes, weighted=True):
    rng, labels = np.random.default_rng(0), np.arange(120) % n_classes
    table = table_from_arrays(rng.normal(size=(120, 4)) + 1.5 * np.eye(4)[labels], labels)
    spec = ModelSpec(LOSSES["logistic"], regularizations=(0.02,), n_classes=n_classes)
    spec = replace(spec, class_weight=(1.0,) * n_classes)
    question = question_of(fit_model(table.features, table.targets(), spec, Budget("quick")))
    groups = Groups("site", [*"abcdef"], rng.integers(6, size=120))
    test = replace(table, groups=(groups,), weights=rng.uniform(0.5, 2, 120) if weighted else None)
    return question, metrics_of(NAMES, question, test, "1", "site")


@dataclass
class Among(Limits):
    """Exactly these models, of which it tells each probe's least value and joint counts."""

    thetas: np.ndarray

    def least(self, probes, wanted=None):
        return probes.at_each(self.thetas).min(axis=0) - 1e-10

    def most_lost(self, probes, weights, wanted=0.0):
        return float(((probes.at_each(self.thetas) <= 1e-10) @ weights).max())


class RowByRow(Among):
    """It knows nothing of a mix of rows, and counts nothing jointly."""

    most_lost = Limits.most_lost

    def unmoved(self, scores):
        return Limits(), np.zeros(len(scores))


def around(question, size, count, seed=0):
    theta = question.fit.theta
    return theta + size * np.random.default_rng(seed).normal(size=(count, *theta.shape))


def merits(question, metric, thetas):
    probes, models = metric.probes(question), (Trained(question.problem, one) for one in thetas)
    return np.array([metric.sign * metric.value(question, probes, model) for model in models])


@pytest.mark.parametrize(("n_classes", "weighted"), [(2, True), (2, False), (4, True)])
@pytest.mark.parametrize("name", NAMES)
def test_no_model_within_the_limits_is_worse_than_the_bound(name, n_classes, weighted):
    """With one or two models the probes are exact, so that only a remainder can be at fault."""
    question, metrics = posed(n_classes, weighted)
    metric, probes = metrics[name], metrics[name].probes(question)
    for seed, (size, count) in enumerate(
        [(0.05, 1), (0.5, 1), (3, 1), (0.2, 2), (1, 2), (0.1, 20)]
    ):
        limits = Among(around(question, size, count, seed))
        worst = merits(question, metric, limits.thetas).min()
        for wanted in (None, metric.sign * worst + metric.sign * 1e-3):
            bound = metric.bound(question, probes, limits, wanted and max(wanted, 1e-3))
            assert metric.sign * bound <= worst + 1e-12


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [*((name, 2) for name in NAMES if name != "roc_auc"), ("log_loss", 4), ("brier", 4)],
)
def test_taking_the_rows_together_closes_half_the_distance_to_the_truth(name, n_classes):
    question, metrics = posed(n_classes)
    metric, thetas = metrics[name], around(question, 0.1 if n_classes == 2 else 0.02, 20)
    worst = merits(question, metric, thetas).min()
    joint, apart = (proved_limit(metric, question, kind(thetas)) for kind in (Among, RowByRow))
    assert worst - metric.sign * joint < (worst - metric.sign * apart) / 2


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_limits_that_know_nothing_prove_nothing(name, n_classes):
    question, metrics = posed(n_classes)
    assert proved_limit(metrics[name], question, Limits()) is None


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_a_shown_figure_is_no_worse_than_any_within_the_doubt(name, n_classes):
    question, metrics = posed(n_classes)
    metric, thetas = metrics[name], around(question, 0.03, 30)
    reach = np.linalg.norm(thetas - question.fit.theta, axis=-1).max()
    model = replace(question.clean, doubt=Doubt(reach, reach))
    shown = metric.value(question, metric.probes(question), model)
    assert metric.sign * shown >= merits(question, metric, thetas).max()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_steps_against_the_gradient_worsen_it(name, n_classes):
    question, metrics = posed(n_classes)
    metric, theta = metrics[name], question.fit.theta
    probes = metric.probes(question)
    for _ in range(10):
        gradient = gradient_of(metric.smoothed(probes, theta, 0.5)[1], probes, theta)
        theta = theta - 0.05 * gradient / np.linalg.norm(gradient)
    moves = around(question, 1, 30) - question.fit.theta
    length = np.linalg.norm(theta - question.fit.theta)
    thetas = [question.fit.theta + length * move / np.linalg.norm(move) for move in moves]
    at_random = merits(question, metric, thetas)
    assert merits(question, metric, [theta])[0] < np.median(at_random)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", ["roc_auc", "log_loss", "brier"])
def test_the_gradient_is_that_of_the_smoothed_figure(name, n_classes):
    question, metrics = posed(n_classes)
    metric, theta = metrics[name], around(question, 0.3, 1)[0]
    probes = metric.probes(question)
    gradient = gradient_of(metric.smoothed(probes, theta, 0.5)[1], probes, theta).ravel()
    rises = [
        np.subtract(*(metric.smoothed(probes, theta + side * step, 0.5)[0] for side in (1, -1)))
        for step in 0.02 * np.eye(theta.size).reshape(-1, *theta.shape)
    ]
    assert gradient @ rises > 0.95 * np.linalg.norm(gradient) * np.linalg.norm(rises)
