import time

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from breakdown.jobs.running import LocalContext
from breakdown.model.losses import LOSSES
from breakdown.studies.pab import wilson_interval
from breakdown.studies.scenarios import SIMULATIONS
from tests.maths.jobs import context_of, run, wdbc
from tests.maths.reference import two_clouds


def fixed(*losses):
    return [{"loss": loss, "regularization": 0.01} for loss in losses]


def shares(curve):
    return [point.pab for point in curve.points]


def test_example1_breaks_unbounded_losses_and_never_the_sigmoid():
    levels = {"type": "outlier", "levels": [0, 50, 75, 100, 150, 250]}
    models = fixed("logistic", "exponential", "sigmoid")
    logistic, exponential, sigmoid = run(
        "pab", scenario="example1", models=models, perturbation=levels, replications=200
    ).curves
    assert shares(logistic) == pytest.approx([0, 0, 0.16, 0.53, 0.91, 0.98], abs=0.12)
    assert shares(exponential)[-1] > 0.9
    assert not any(shares(sigmoid))


def test_each_replication_matches_scikit_learn():
    levels = {"type": "outlier", "levels": [80]}
    curves = run(
        "pab",
        scenario="example1",
        models=fixed("logistic", "hinge"),
        perturbation=levels,
        replications=8,
        per_replication=True,
    ).curves
    peers = [
        LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10),
        SVC(C=0.5, kernel="linear", tol=1e-8),
    ]
    for number in range(8):
        split = SIMULATIONS["example1"](50, 50, np.random.default_rng([0, number]))
        for curve, peer in zip(curves, peers, strict=True):
            beta = peer.fit(split.with_outliers(80, 1), split.train.targets).coef_[0]
            ours = curve.points[0].replications
            assert ours.broken[number] == (beta[:2].sum() <= 0)
            assert ours.norm[number] == pytest.approx(np.linalg.norm(beta), rel=1e-3)
            error = 1 - peer.score(split.test.features, split.test.targets)
            assert ours.test_error[number] == pytest.approx(error, abs=2e-3)


def test_flipping_half_the_labels_is_a_coin_toss_for_every_loss():
    half = {"type": "label_flip", "levels": [0, 0.5], "unit": "fraction"}
    result = run("pab", scenario="wdbc", models=fixed(*LOSSES), perturbation=half, replications=120)
    for curve in result.curves:
        assert shares(curve) == [0, pytest.approx(0.5, abs=0.15)]


@pytest.mark.parametrize("scenario", ["toy", "example2", "example3", "example4"])
def test_a_scenario_runs_with_its_own_design(scenario):
    result = run("pab", scenario=scenario, replications=2)
    assert "not_converged" not in [warning.code for warning in result.warnings]
    for curve in result.curves:
        assert curve.points[0].pab == 0
        assert curve.points[0].test_error < 0.35


def test_a_row_at_1e10_does_not_blur_the_rest():
    """Far out, the outlier only confines the fit to a half-space, whatever its distance."""
    levels = {"type": "outlier", "levels": [1e3, 1e5]}
    models = fixed("hinge", "logistic", "exponential")
    result = run("pab", scenario="example3", models=models, perturbation=levels, replications=5)
    for near, far in (curve.points for curve in result.curves):
        assert far.norm == pytest.approx(near.norm, rel=0.02)


def test_chosen_rows_break_sooner_than_random_ones():
    context, models = context_of(*wdbc()), fixed("logistic")
    points = [
        run("pab", context, models=models, replications=5, perturbation=perturbation)
        .curves[0]
        .points[0]
        for perturbation in (
            {"type": "label_flip", "levels": [45]},
            {"type": "adversarial", "levels": [45]},
        )
    ]
    assert [point.pab for point in points] == [0, 1]


def test_an_outlier_on_uploaded_rows():
    kernel = {"loss": "hinge", "kernel": {"type": "gaussian"}, "standardize": "fixed"}
    models = [*fixed("logistic"), kernel]
    levels = {"type": "outlier", "levels": [0, 2000]}
    context = context_of(*two_clouds(0, n=200, dimension=2, distance=1.5))
    linear, gaussian = run(
        "pab", context, models=models, perturbation=levels, replications=10
    ).curves
    assert linear.points[0].angle_degrees == pytest.approx(0, abs=1e-4)
    assert linear.points[1].angle_degrees > 70
    assert gaussian.points[1].angle_degrees < 20


def test_a_deadline_keeps_the_replications_done():
    context = LocalContext(None, deadline=time.monotonic())
    result = run("pab", context, scenario="toy", replications=50, per_replication=True)
    assert result.truncated
    assert len(result.curves[0].points[0].replications.broken) == 1


@pytest.mark.parametrize("successes", [0, 3, 20])
def test_the_wilson_interval_ends_where_the_score_test_rejects(successes):
    low, high = wilson_interval(successes, 20)
    assert low <= successes / 20 <= high
    for end in (low, high):
        assert 20 * (successes / 20 - end) ** 2 == pytest.approx(1.959964**2 * end * (1 - end))
