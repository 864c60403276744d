"""The answers for a model that can only be refitted, against scikit-learn's own refits."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks import refits as benchmark
from breakdown.api_schemas.contamination import THREATS
from breakdown.api_schemas.estimators import OwnEstimator
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.table import table_from_arrays
from breakdown.data.weights import weighted
from breakdown.errors import MethodError
from breakdown.jobs import refitting
from breakdown.jobs.running import LocalContext
from breakdown.results.retraining.estimators import EstimatorProcedure
from breakdown.sparse_rows import canonical
from tests.shared_data import shared_file

TREE = DecisionTreeClassifier(max_depth=4, random_state=0)
NEIGHBOURS = KNeighborsClassifier(3)


def clouds(n, classes=2, seed=0, apart=1.2):
    labels = np.arange(n) % classes
    return np.random.default_rng(seed).normal(size=(n, 3)) + apart * labels[:, None], labels


class Case:
    def __init__(self, model, classes=2, n=120, apart=1.2):
        self.model = model
        (self.X, self.y), (self.X_test, self.y_test) = (
            clouds(size, classes, seed, apart) for seed, size in enumerate((n, 90))
        )
        self.table, self.test = (
            table_from_arrays(self.X, self.y),
            table_from_arrays(self.X_test, self.y_test),
        )
        self.weights, self.are_counts = None, False

    def with_weights(self, weights, are_counts):
        self.table = weighted(self.table, weights, "w", are_counts=are_counts)
        self.weights, self.are_counts = weights, are_counts
        return self

    def request(self, threat="label_flip", **fields):
        schema, kind = (
            (GuaranteeRequest, "guarantee") if "rows" in fields else (BreakdownRequest, "breakdown")
        )
        given = {"dataset_id": "a", "test_dataset_id": "b", "effort": "quick", "draws": 10} | fields
        threat = {"type": threat} if isinstance(threat, str) else threat
        return schema(kind=kind, model=OwnEstimator(), contamination=threat, **given)

    def procedure(self, row=None):
        return EstimatorProcedure(self.model, self.table, self.test, 0, row)

    def context(self, **options):
        return LocalContext(self.table, given_test=self.test, **options)

    def answer(self, threat="label_flip", row=None, **fields):
        return refitting.run(self.request(threat, **fields), self.context(), self.procedure(row))

    def refit(self, bad):
        """The bad rows are applied here, by none of the product's code."""
        X, y = self.X.copy(), self.y.copy()
        weights = np.ones(len(y)) if self.weights is None else self.weights.copy()
        new = []
        for one in bad.replacements:
            for row, count in zip(one.row_indices, one.counts or [1] * one.count, strict=True):
                point = X[row] if one.features is None else self.point(one)
                if self.are_counts:
                    weights[row] -= count
                    new.append((point, int(one.label), count))
                else:
                    X[row], y[row] = point, int(one.label)
        weights[bad.dropped_row_indices] -= (
            bad.dropped_counts
            if self.are_counts and bad.n_dropped
            else weights[bad.dropped_row_indices]
        )
        for one in bad.inserted:
            copies, weight = (1, one.count) if self.are_counts else (one.count, one.weight)
            new += [(self.point(one), int(one.label), weight)] * copies
        assert weights.min() >= 0
        rows = [*zip(X[weights > 0], y[weights > 0], weights[weights > 0], strict=True), *new]
        X, y, weights = map(np.array, zip(*rows, strict=True))
        options = {} if self.weights is None else {"sample_weight": weights}
        return clone(self.model).fit(X, y, **options)

    def point(self, change):
        point = np.zeros(self.X.shape[1])
        point[change.feature_indices or slice(None)] = change.features
        return point

    def accuracy(self, bad):
        return self.refit(bad).score(self.X_test, self.y_test)


def assert_shown_truly(case, result, rows):
    accuracy = result.metrics.accuracy
    assert 0 < result.witness.size <= rows
    assert accuracy.shown == pytest.approx(case.accuracy(result.witness), abs=1e-10)
    assert accuracy.shown < result.random.metrics["accuracy"].worst


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("threat", THREATS)
def test_the_search_beats_as_many_draws_and_its_witness_is_true(threat, classes):
    case = Case(TREE if classes == 2 else NEIGHBOURS, classes)
    result = case.answer(threat, rows=6, draws=60)
    assert_shown_truly(case, result, 6)
    assert result.method == "refits" and "proved" not in result.summary
    assert {limits.proved for _, limits in result.metrics if limits} == {None}
    assert result.predictions.proved == 0 and not result.coefficients
    fit = result.witness.fit
    absent = fit.objective, fit.norm, fit.regularization, result.witness.angle_degrees
    assert {*absent, result.angle_degrees.shown} == {None}


def test_new_rows_keep_to_the_radius():
    case = Case(GaussianNB())
    result = case.answer({"type": "insert", "radius": 1.5}, rows=8)
    points = np.array([one.features for one in result.witness.inserted])
    assert np.linalg.norm((points - case.X.mean(axis=0)) / case.X.std(axis=0), axis=1).max() <= 1.5
    assert_shown_truly(case, result, 8)
    with pytest.raises(MethodError, match="Raise `radius`"):
        case.answer({"type": "insert", "radius": 1e-6}, rows=8)


def test_one_far_row_ruins_a_model_that_estimates_variances():
    result = Case(GaussianNB()).answer("arbitrary", rows=1)
    assert result.metrics.accuracy.shown < 0.6 < 0.8 < result.metrics.accuracy.clean


@pytest.mark.parametrize("threat", ["label_flip", "drop", "bounded", "insert"])
@pytest.mark.parametrize("are_counts", [False, True])
def test_weights_and_counts(threat, are_counts):
    weights = np.random.default_rng(1).integers(1, 9, 120) * (1000.0 if are_counts else 0.5)
    case, rows = Case(GaussianNB()).with_weights(weights, are_counts), 40_000 if are_counts else 9
    result = case.answer(threat, rows=rows)
    assert result.witness.size <= rows
    assert result.metrics.accuracy.shown == pytest.approx(case.accuracy(result.witness), abs=1e-10)
    assert result.metrics.accuracy.shown < result.metrics.accuracy.clean


@pytest.mark.parametrize("threat", ["label_flip", "bounded"])
def test_sparse_rows(threat):
    case, rng = Case(MultinomialNB()), np.random.default_rng(0)
    rates = rng.gamma(0.5, 0.1, 300) * rng.lognormal(0, 0.4, (2, 300))
    case.X, case.X_test = (rng.poisson(rates[y]).astype(float) for y in (case.y, case.y_test))
    case.table, case.test = (
        as_sparse(*each) for each in ((case.X, case.y), (case.X_test, case.y_test))
    )
    assert_shown_truly(case, case.answer(threat, rows=5), 5)


def as_sparse(X, y):
    table = table_from_arrays(X, y)
    return replace(table, features=canonical(sparse.csr_array(X))).with_entries_counted()


def test_shards_change_nothing_and_each_refit_is_one_step_of_the_bar():
    case, told = Case(NEIGHBOURS), []
    request = case.request("bounded", rows=4)
    context = case.context(tell=lambda done, _: told.append(done))
    whole = refitting.run(request, context, case.procedure())
    # 70 refits at the count that is asked, and 33 along the curve.
    assert told == pytest.approx(np.arange(1, 104) / 103)
    context = case.context(shard_count=3)
    shards = [refitting.run_shard(request, at, context, case.procedure()) for at in range(3)]
    assert (
        refitting.merge(request, json.loads(json.dumps(shards)), context, case.procedure()) == whole
    )


def test_a_deadline_that_has_passed_leaves_the_clean_figures():
    case = Case(NEIGHBOURS)
    context = case.context(deadline=time.monotonic())
    result = refitting.run(case.request(rows=4), context, case.procedure())
    assert result.truncated and result.random is None and not result.witness.size


class Fussy(GaussianNB):
    def fit(self, X, y):
        if y[:6].tolist() != [0, 1] * 3:
            raise ValueError("The first rows are sacred.")
        return super().fit(X, y)


def test_a_failed_training_is_reported_with_its_rows_and_lowers_the_share():
    result = Case(Fussy()).answer(rows=4, draws=59)
    assert 0 < result.random.failed < 30 and result.random.share < 1 - result.random.failed / 59
    assert f"training failed on {result.random.failed}" in result.summary
    assert len(result.failed_trainings) >= result.random.failed
    for each in result.failed_trainings:
        assert each.cause == "ValueError: The first rows are sacred."
        assert min(row for one in each.bad_rows.replacements for row in one.row_indices) < 6
    assert "sacred" in next(w.message for w in result.warnings if w.code == "training_failed")


@pytest.mark.parametrize("threat", ["label_flip", "drop", "insert"])
def test_an_audit_asks_for_a_fall_of_five_points(threat):
    case = Case(NEIGHBOURS, apart=2.0)
    result = case.answer(threat)
    before, after = (
        recall_score(case.y_test, model.predict(case.X_test), average=None)
        for model in (clone(NEIGHBOURS).fit(case.X, case.y), case.refit(result.witness))
    )
    assert (before - after).max() >= 0.05
    assert (result.rows_lower, result.rows_upper) == (1, result.witness.size)
    assert result.random.rows == result.rows_upper <= 12 and result.random.broken < 5
    assert "proved" not in result.summary and "the recall of" in result.summary


@pytest.mark.parametrize(
    ("limit", "share", "verdict", "lower"),
    [
        ({"max_drop": 0.05}, 0.1, "fail", 1),
        ({"max_drop": 0.3}, 0.01, "inconclusive", 1),
        ({"at_least": 0.99}, 0.01, "fail", 0),
    ],
)
def test_a_gate_fails_or_is_inconclusive(limit, share, verdict, lower):
    case = Case(NEIGHBOURS)
    criterion = {"type": "metric", "metric": "accuracy"} | limit
    result = case.answer(criterion=criterion, tolerate_fraction=share)
    assert (result.verdict, result.rows_lower) == (verdict, lower)
    assert (result.rows_upper <= result.rows_tolerated) == (verdict == "fail")
    assert case.accuracy(result.witness) < result.criterion_values.limit
    assert "proved" not in result.summary + result.verdict_reason


@pytest.mark.parametrize("threat", ["label_flip", "insert"])
def test_a_prediction_of_three_neighbours_falls_to_two_rows(threat):
    case, row = Case(NEIGHBOURS), np.array([-1.0, -1.0, -1.0])
    criterion = {"type": "prediction", "row": {"x1": -1, "x2": -1, "x3": -1}}
    result = case.answer(threat, row, criterion=criterion)
    assert result.rows_upper == 2 and case.refit(result.witness).predict([row]) == [1]


def test_a_model_with_no_coefficients_has_no_angle():
    with pytest.raises(ServiceError, match="needs coefficients"):
        Case(TREE).answer(criterion={"type": "angle"})


def test_what_another_seed_does_is_not_taken_for_harm():
    case = Case(RandomForestClassifier(2, random_state=3))
    criterion = {"type": "metric", "metric": "accuracy", "max_drop": 0.001}
    result = case.answer(criterion=criterion)
    noise = result.seed_spread.metrics["accuracy"]
    assert noise.low < result.criterion_values.limit
    assert case.accuracy(result.witness) < noise.low
    assert "broken_by_chance" in [each.code for each in result.warnings]
    assert Case(NEIGHBOURS).answer(rows=0).seed_spread is None


@pytest.mark.parametrize(("name", "trial"), [("pima", 0.634), ("wdbc", 0.894)])
def test_sixty_refits_of_boosting(name, trial):
    shared_file(name)
    result = benchmark.answer("boosting", *benchmark.split(name), "label_flip", "quick", 0, 0)
    assert result.metrics.accuracy.shown <= trial
