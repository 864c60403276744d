"""What every metric in the table must do. A new one needs only its line in `REFERENCES`."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.metrics import GIVEN_BY_DEFAULT, METRICS, GuaranteedMetrics
from breakdown.proof.criteria import metrics as classes
from breakdown.proof.criteria.outputs import output_of
from breakdown.results.posing import METRIC_CLASSES
from tests.maths.jobs import context_of, run
from tests.maths.reference import two_clouds

NAMED = 1
OF_NAMED = {"labels": [NAMED], "average": "macro", "zero_division": 0}


def auc(labels, output, sample_weight):
    return sklearn.roc_auc_score(labels, output, sample_weight=sample_weight, multi_class="ovr")


def widest_gap(groups, predicted, sample_weight):
    members = (groups == each for each in np.unique(groups))
    return np.ptp([np.average(predicted[at] == NAMED, weights=sample_weight[at]) for at in members])


REFERENCES = {
    "accuracy": (sklearn.accuracy_score, "labels", {}),
    "balanced_accuracy": (sklearn.balanced_accuracy_score, "labels", {}),
    "recall": (sklearn.recall_score, "labels", OF_NAMED),
    "agreement": (sklearn.accuracy_score, "clean_predictions", {}),
    "precision": (sklearn.precision_score, "labels", OF_NAMED),
    "f1": (sklearn.f1_score, "labels", OF_NAMED),
    "roc_auc": (auc, "labels", {}),
    "log_loss": (sklearn.log_loss, "labels", {}),
    "brier": (sklearn.brier_score_loss, "labels", {}),
    "selection_gap": (widest_gap, "groups", {}),
}
"""scikit-learn's function, what it takes as the truth, and its options."""
FLIPS = {
    "model": {"loss": "logistic", "regularization": 0.5},
    "contamination": {"type": "label_flip"},
    "effort": "quick",
}


def random_rows(rng, n_classes, n=60):
    labels, clean = rng.integers(n_classes, size=(2, n))
    rows = classes.ScoredRows(labels, rng.uniform(0.1, 5, n), n_classes, clean, labels == NAMED)
    return replace(rows, named_as=NAMED, groups=np.arange(n) % 3)


def test_each_has_a_class_a_field_and_a_reference():
    assert {*METRICS} == {*METRIC_CLASSES} == {*GuaranteedMetrics.model_fields} == {*REFERENCES}
    assert all(METRIC_CLASSES[name].sign == each.sign for name, each in METRICS.items())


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
    for size in (0, 1, 1, 1, 3, 3, 50):
        # Whole scores tie, and large ones give probabilities that are clipped.
        scores = size * rng.integers(-2, 3, (60, n_classes) if n_classes > 2 else 60).astype(float)
        rows = random_rows(rng, n_classes)
        metric = METRIC_CLASSES[name](rows)
        output = output_of(metric.reads, scores)
        expected = reference(getattr(rows, truth), output, sample_weight=rows.weights, **options)
        assert metric.of(output[metric.counted]) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", GIVEN_BY_DEFAULT)
def test_one_more_right_row_never_lowers_it(name, n_classes):
    """A witness's figure counts every doubtful row as right, and must then be an upper bound."""
    rng = np.random.default_rng(1)
    metric = METRIC_CLASSES[name](random_rows(rng, n_classes))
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
        METRIC_CLASSES[name],
    )
    assert metric(rows).is_defined
    assert metric(replace(rows, named=None, named_as=None)).is_defined != traits.of_one_class
    without_last = replace(rows, labels=rows.labels % 2)
    assert metric(without_last).is_defined != traits.needs_every_class
    without_named = replace(rows, labels=rows.labels // 2 * 2, named=rows.labels < 0)
    needs_its_rows = traits.of_one_class and not traits.needs_groups
    assert metric(without_named).is_defined != (needs_its_rows or traits.needs_every_class)
    assert metric(replace(rows, groups=0 * rows.groups)).is_defined != traits.needs_groups


class Squared(classes.BalancedAccuracy):
    """Its parent has a floor, which would be too high for it."""

    def of(self, predicted):
        return super().of(predicted) ** 2


@pytest.mark.parametrize("has_floor", [True, False])
def test_only_a_metric_that_states_its_floor_is_proved(has_floor, monkeypatch):
    if not has_floor:
        monkeypatch.setitem(METRIC_CLASSES, "balanced_accuracy", Squared)
    context = context_of(*two_clouds(0, 40, 2))
    found = run("guarantee", context, rows=1, **FLIPS).metrics
    assert found.accuracy.proved
    assert (found.balanced_accuracy.proved is not None) == has_floor
    criterion = {"type": "metric", "metric": "balanced_accuracy", "at_least": 0.2}
    gate = run("breakdown", context, criterion=criterion, tolerate_fraction=0.025, **FLIPS)
    assert gate.verdict == ("pass" if has_floor else "inconclusive")
    assert (gate.rows_lower > 1) == has_floor
    assert ("No proof covers balanced accuracy" in gate.summary) != has_floor
