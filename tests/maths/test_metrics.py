"""What every metric in the table must do. A new one needs only its line in `REFERENCES`."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.metrics import METRICS, GuaranteedMetrics
from breakdown.proof.criteria import metrics as classes
from tests.maths.jobs import context_of, run
from tests.maths.reference import two_clouds

NAMED = 1
OF_NAMED = {"labels": [NAMED], "average": "macro", "zero_division": 0}
REFERENCES = {
    "accuracy": (sklearn.accuracy_score, "labels", {}),
    "balanced_accuracy": (sklearn.balanced_accuracy_score, "labels", {}),
    "recall": (sklearn.recall_score, "labels", OF_NAMED),
    "agreement": (sklearn.accuracy_score, "clean_predictions", {}),
}
"""scikit-learn's function, what it takes as the truth, and its options."""
FLIPS = {
    "model": {"loss": "logistic", "regularization": 0.5},
    "contamination": {"type": "label_flip"},
    "effort": "quick",
}


def random_rows(rng, n_classes, n=60):
    labels, clean = rng.integers(n_classes, size=(2, n))
    return classes.ScoredRows(labels, rng.uniform(0.1, 5, n), n_classes, clean, labels == NAMED)


def value_of(metric, predicted):
    return metric.of(predicted[metric.counted])


def test_each_has_a_class_a_field_and_a_reference():
    assert {*METRICS} == {*classes.METRICS} == {*GuaranteedMetrics.model_fields} == {*REFERENCES}


def test_a_stored_result_opens_without_those_that_are_not_always_given():
    required = {
        name for name, field in GuaranteedMetrics.model_fields.items() if field.is_required()
    }
    assert required == {"accuracy", "agreement"}


def test_a_guarantee_gives_four_by_default():
    request = GuaranteeRequest(kind="guarantee", dataset_id="ds_" + "0" * 32, rows=1, **FLIPS)
    assert request.metric_names() == ["accuracy", "balanced_accuracy", "recall", "agreement"]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", METRICS)
def test_it_agrees_with_scikit_learn(name, n_classes):
    rng, (reference, truth, options) = np.random.default_rng(0), REFERENCES[name]
    for _ in range(10):
        rows, predicted = random_rows(rng, n_classes), rng.integers(n_classes, size=60)
        expected = reference(getattr(rows, truth), predicted, sample_weight=rows.weights, **options)
        assert value_of(classes.METRICS[name](rows), predicted) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", METRICS)
def test_one_more_right_row_never_lowers_it(name, n_classes):
    """A witness's figure counts every doubtful row as right, and must then be an upper bound."""
    rng = np.random.default_rng(1)
    metric = classes.METRICS[name](random_rows(rng, n_classes))
    predicted = rng.integers(n_classes, size=len(metric.classes))
    for row in rng.permutation(len(predicted)):
        before, predicted[row] = metric.of(predicted), metric.classes[row]
        assert metric.of(predicted) >= before - 1e-12
    assert metric.of(predicted) == pytest.approx(1)


@pytest.mark.parametrize("name", METRICS)
def test_the_table_says_which_classes_it_needs(name):
    """Admission goes by the table, and the job then relies on the class being defined."""
    rows, traits, metric = (
        random_rows(np.random.default_rng(2), 3),
        METRICS[name],
        classes.METRICS[name],
    )
    assert metric(rows).is_defined
    assert metric(replace(rows, named=None)).is_defined != traits.of_one_class
    without_last = replace(rows, labels=rows.labels % 2)
    assert metric(without_last).is_defined != traits.needs_every_class
    without_named = replace(rows, labels=rows.labels // 2 * 2, named=rows.labels < 0)
    assert metric(without_named).is_defined != (traits.of_one_class or traits.needs_every_class)


class Squared(classes.BalancedAccuracy):
    """Its parent has a floor, which would be too high for it."""

    def of(self, predicted):
        return super().of(predicted) ** 2


@pytest.mark.parametrize("has_floor", [True, False])
def test_only_a_metric_that_states_its_floor_is_proved(has_floor, monkeypatch):
    if not has_floor:
        monkeypatch.setitem(classes.METRICS, "balanced_accuracy", Squared)
    context = context_of(*two_clouds(0, 40, 2))
    found = run("guarantee", context, rows=1, **FLIPS).metrics
    assert found.accuracy.proved
    assert (found.balanced_accuracy.proved is not None) == has_floor
    criterion = {"type": "metric", "metric": "balanced_accuracy", "at_least": 0.2}
    gate = run("breakdown", context, criterion=criterion, tolerate_fraction=0.025, **FLIPS)
    assert gate.verdict == ("pass" if has_floor else "inconclusive")
    assert (gate.rows_lower > 1) == has_floor
    assert ("No proof covers balanced accuracy" in gate.summary) != has_floor
