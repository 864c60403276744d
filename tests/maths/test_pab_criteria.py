"""`pab` under each criterion, against scikit-learn on the same draws."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.problems import ServiceError
from breakdown.studies.scenarios import Rows, splits_of
from tests.maths.jobs import context_of, run

RNG = np.random.default_rng(1)
SIGNS = np.tile([1.0, -1.0], 60)
FEATURES = (RNG.standard_normal((120, 2)) + SIGNS[:, None] * [0.6, 0.25]) * [1, 30] + [5, 0]
ROW, FLIPS, REPLICATIONS = [5.3, 4.0], 18, 12


def study(context=None, **fields):
    flips = {"type": "label_flip", "levels": [FLIPS]}
    usual = {"models": [{"loss": "logistic", "regularization": 0}], "perturbation": flips}
    sizes = {"replications": REPLICATIONS, "train_per_class": 30, "per_replication": True}
    return run("pab", context or context_of(FEATURES, SIGNS), **usual | sizes | fields).curves[0]


def peer_fits():
    for number in range(REPLICATIONS):
        rng = np.random.default_rng([0, number])
        split = splits_of(Rows(FEATURES, SIGNS))(30, 0, rng)
        flipped = split.train.targets.copy()
        flipped[rng.permutation(60)[:FLIPS]] *= -1
        peer = {"C": 1e12, "solver": "newton-cholesky", "tol": 1e-10}
        fits = (
            LogisticRegression(**peer).fit(split.train.features, signs)
            for signs in (split.train.targets, flipped)
        )
        yield *fits, split


def significant(model, split):
    design = np.column_stack([np.ones(60), split.train.features])
    weights = model.predict_proba(split.train.features).prod(axis=1)
    error = np.linalg.inv(design.T * weights @ design)[1, 1] ** 0.5
    return abs(model.coef_[0, 0]) / error > norm.isf(0.025)


def negative_recall(model, split):
    return np.mean(model.predict(split.test.features[split.test.targets < 0]) < 0)


@pytest.mark.parametrize(
    ("criterion", "broken"),
    [
        ({"type": "sign", "feature": "x1"}, lambda a, b, _: a.coef_[0, 1] * b.coef_[0, 1] <= 0),
        (
            {"type": "prediction", "row": dict(zip(["x0", "x1"], ROW, strict=True))},
            lambda a, b, _: a.predict([ROW])[0] != b.predict([ROW])[0],
        ),
        (
            {"type": "significance", "feature": "x0"},
            lambda a, b, split: significant(a, split) != significant(b, split),
        ),
        (
            {"type": "metric", "metric": "recall", "class_value": "no", "max_drop": 0.05},
            lambda a, b, split: negative_recall(b, split) < negative_recall(a, split) - 0.05,
        ),
    ],
)
def test_a_refit_is_broken_when_scikit_learns_is(criterion, broken):
    expected = [bool(broken(*fits)) for fits in peer_fits()]
    assert any(expected) and not all(expected)
    assert study(criterion=criterion).points[0].replications.broken == expected


def test_a_smaller_angle_and_a_test_table():
    context = context_of(FEATURES, SIGNS)
    context.given_test = context_of(FEATURES[:7], SIGNS[:7]).given
    angle = {"type": "angle", "degrees": 25}
    each = study(context, criterion=angle, test_dataset_id="test").points[0].replications
    assert each.broken == [turn >= 25 for turn in each.angle_degrees] and any(each.broken)
    errors = [1 - refit.score(FEATURES[:7], SIGNS[:7]) for _, refit, _ in peer_fits()]
    assert each.test_error == pytest.approx(errors)


@pytest.mark.parametrize(("threat", "rows"), [("drop", 45), ("insert", 75), ("label_flip", 60)])
def test_an_attack_aims_at_the_criterion_and_keeps_c(threat, rows):
    clean, attacked = study(
        models=[{"loss": "logistic", "regularization": 0.01}],
        criterion={"type": "metric", "metric": "recall", "max_drop": 0.15},
        perturbation={"type": "adversarial", "contamination": threat, "levels": [0, 15]},
        replications=3,
    ).points
    assert (clean.pab, attacked.pab) == (0, 1)
    assert attacked.replications.regularization == pytest.approx([0.01 * 60 / rows] * 3)


def test_a_scenario_takes_a_metric_and_names_no_column():
    floor = {"type": "metric", "metric": "accuracy", "at_least": 0.83}
    asked = {"scenario": "toy", "replications": 4, "per_replication": True}
    for point in run("pab", criterion=floor, **asked).curves[0].points:
        each = point.replications
        assert each.broken == [round(1 - error, 9) < 0.83 for error in each.test_error]
    with pytest.raises(ServiceError, match="a scenario has none"):
        run("pab", criterion={"type": "sign", "feature": "x1"}, **asked)
