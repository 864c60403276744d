"""An estimator by name, against the caller's own scikit-learn object, and under `verify`."""

import importlib
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import breakdown
from breakdown.api_schemas.estimators import ESTIMATORS
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.results.admission import Described, admitted
from breakdown.results.certificates import CertificateFile
from breakdown.verification import NOT_CHECKED, Evidence, Rejected, verify
from tests.reports.pages import ParsedPage

SMALL = {
    "HistGradientBoostingClassifier": {"max_iter": 3, "min_samples_leaf": 3, "learning_rate": 0.5},
    "RandomForestClassifier": {"n_estimators": 2},
    "ExtraTreesClassifier": {"n_estimators": 2, "max_depth": 3},
    "DecisionTreeClassifier": {"max_depth": 3},
    "KNeighborsClassifier": {"n_neighbors": 2},
}
TREE, NEIGHBOURS = "DecisionTreeClassifier", "KNeighborsClassifier"
QUICK = {"effort": "quick", "draws": 5, "seed": 3}


def rows(labels=("no", "yes"), n=60, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % len(labels)
    return rng.normal(size=(n, 3)).round(2) + codes[:, None], np.array(labels)[codes]


def spec(name, **params):
    return {"estimator": name, "params": SMALL[name] | params}


def own_fit(model, X, y, witness, weights=None):
    """With the witness applied by this test alone, and the request's seed."""
    X, y = X.copy(), y.copy()
    for one in witness.replacements:
        y[one.row_indices] = one.label
        if one.features is not None:
            X[one.row_indices] = one.features
    kept = np.setdiff1d(np.arange(len(y)), witness.dropped_row_indices)
    new = [one for one in witness.inserted for _ in range(one.count)]
    X = np.vstack([X[kept], *(one.features for one in new)])
    y = np.concatenate([y[kept], np.array([one.label for one in new], y.dtype)])
    name = model["estimator"]
    estimator = getattr(importlib.import_module(ESTIMATORS[name].module), name)(**model["params"])
    if name != NEIGHBOURS:
        estimator.set_params(random_state=QUICK["seed"])
    return estimator.fit(X, y, **({} if weights is None else {"sample_weight": weights[kept]}))


def evidence_of(result):
    files, tables = result._attachments, result._tables
    scores = Scores.model_validate_json(files["scores"]) if "scores" in files else None
    certificate = CertificateFile.model_validate_json(files["certificate"])
    job, training = result.job.model_copy(deep=True), tables.training
    job.request = admitted(job.request, Described.of(training), None)[0]
    return Evidence(
        job.request, job.result, certificate, tables.training, tables.test, None, scores
    )


def assert_verifies(result):
    assert not [line for line in verify(evidence_of(result)) if line.startswith(NOT_CHECKED)]


@pytest.mark.parametrize(
    ("name", "threat"),
    [*zip(SMALL, ["drop", "label_flip", "insert", "bounded", "arbitrary"], strict=True)],
)
def test_a_witness_does_what_is_shown_to_the_callers_own_estimator(name, threat):
    (X, y), (X_test, y_test), model = rows(), rows(seed=1), spec(name)
    result = breakdown.guarantee(
        model, X, y, X_test=X_test, y_test=y_test, rows=4, contamination=threat, **QUICK
    )
    accuracy = result.metrics.accuracy
    assert (result.method, accuracy.proved, result.random.draws) == ("refits", None, 5)
    assert accuracy.shown < accuracy.clean
    assert own_fit(model, X, y, result.witness).score(X_test, y_test) == pytest.approx(
        accuracy.shown
    )
    assert_verifies(result)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(("a", "b"), "a"), (("no", "Yes"), None), ((10, 9), 9), (("b", "C", "a"), None)],
)
def test_ties_fall_as_with_the_callers_own_labels(labels, positive):
    (X, y), model = rows(labels), spec(NEIGHBOURS)
    result = breakdown.guarantee(
        model, X, y, positive=positive, rows=0, contamination="label_flip", **QUICK
    )
    own = own_fit(model, X, y, result.witness)
    assert (own.predict_proba(X).max(axis=1) == 0.5).sum() > 5
    assert result.metrics.accuracy.clean == pytest.approx(own.score(X, y))
    scores = result.scores()
    if len(labels) > 2:
        assert scores["predicted"].to_list() == own.predict(X).tolist()
    else:
        sides = (
            np.array([str(value) for value in own.classes_])
            == result._tables.training.dataset.positive
        )
        assert scores["score"].to_numpy() == pytest.approx(own.predict_proba(X) @ (2 * sides - 1))


def test_row_weights_and_class_weights_reach_the_estimator():
    (X, y), weights = rows((1, 0)), np.random.default_rng(0).uniform(0.2, 3, 60)
    model = spec(TREE, max_depth=2, class_weight={0: 4})
    result = breakdown.guarantee(
        model, X, y, sample_weight=weights, positive=0, rows=3, contamination="drop", **QUICK
    )
    own = own_fit(model, X, y, result.witness, weights)
    assert own.score(X, y, sample_weight=weights) == pytest.approx(result.metrics.accuracy.shown)
    assert_verifies(result)


@pytest.mark.parametrize("counts", [1 + np.arange(60) % 3, 10**6 * (1 + np.arange(60) % 3)])
def test_counts(counts):
    X, y = rows()
    result = breakdown.guarantee(
        spec(TREE), X, y, counts=counts, fraction=0.05, contamination="label_flip", **QUICK
    )
    assert result.witness.size <= counts.sum() // 20
    assert result.metrics.accuracy.shown < result.metrics.accuracy.clean
    assert_verifies(result)


@pytest.mark.parametrize("threat", ["label_flip", "insert"])
def test_a_sparse_table_keeps_its_empty_columns(threat):
    X, y = rows()
    X, model = np.hstack([X, np.zeros((60, 3000))]), spec(TREE, max_features=0.5)
    result = breakdown.guarantee(
        model, sparse.csr_array(X), y, rows=3, contamination=threat, **QUICK
    )
    assert result._tables.training.dataset.stored_entries
    assert result.metrics.accuracy.shown < result.metrics.accuracy.clean
    assert_verifies(result)


def test_the_result_is_the_same_for_any_number_of_shards():
    (X, y), model = rows(), spec(TREE, splitter="random")
    one, three = (
        breakdown.guarantee(model, X, y, rows=4, contamination="drop", shards=shards, **QUICK)
        for shards in (1, 3)
    )
    assert one.job.result == three.job.result and one._attachments == three._attachments


@pytest.mark.parametrize(
    "question",
    [
        {},
        {"tolerate": 0.05},
        {"criterion": {"type": "prediction", "row": {"x0": 0, "x1": 0, "x2": 0}}},
    ],
)
def test_a_bracket_verifies_and_a_smaller_one_does_not(question):
    X, y = rows()
    result = breakdown.audit(spec(TREE), X, y, contamination="label_flip", **QUICK, **question)
    assert (result.method, result.rows_lower) == ("refits", 1)
    assert_verifies(result)
    forged = evidence_of(result)
    forged.result.rows_upper -= 1
    with pytest.raises(Rejected, match="rows_upper"):
        [*verify(forged)]


def test_failed_trainings_are_reported_with_their_rows_and_verified():
    (X, y), model = rows(n=12), spec(NEIGHBOURS, n_neighbors=11)
    result = breakdown.guarantee(model, X, y, rows=2, contamination="drop", shards=2, **QUICK)
    assert (result.random.failed, result.random.metrics) == (5, {})
    dropped = result.failed_trainings[0].bad_rows.dropped_row_indices
    lines = result.rows_csv("failed_trainings.0").splitlines()[1:]
    assert [int(line.split(",")[0]) for line in lines] == dropped
    assert "Expected n_neighbors &lt;= n_samples_fit" in result.report().split("that failed")[1]
    assert_verifies(result)


@pytest.mark.parametrize("ask", [partial(breakdown.guarantee, rows=3, shards=2), breakdown.audit])
def test_an_answer_that_had_no_time_still_verifies(ask):
    (X, y), model = rows(), spec(TREE, splitter="random")
    result = ask(model, X, y, contamination="label_flip", time_limit_s=1e-9, **QUICK)
    assert result.truncated
    assert_verifies(result)


def test_a_request_in_a_report_keeps_a_null_that_is_no_default():
    X, y = rows()
    model = spec("RandomForestClassifier", max_features=None)
    result = breakdown.guarantee(model, X, y, rows=0, contamination="drop", **QUICK)
    assert '"max_features": null' in ParsedPage(result.report()).text


@pytest.fixture(scope="module")
def flipped():
    X, y = rows()
    model = spec(TREE, splitter="random")
    return breakdown.guarantee(model, X, y, rows=3, contamination="label_flip", **QUICK)


def _searched(evidence):
    return evidence.certificate.refitted.searched[0]


FORGERIES = {
    "shown": lambda e: setattr(e.result.metrics.balanced_accuracy, "shown", 0.1),
    "proved": lambda e: setattr(e.result.metrics.accuracy, "proved", 0.1),
    "random": lambda e: setattr(e.result.random.metrics["accuracy"], "worst", 0.99),
    "seed_spread": lambda e: setattr(e.result, "seed_spread", None),
    "method": lambda e: setattr(e.result, "method", "proof"),
    "a draw left out": lambda e: e.certificate.refitted.draws.pop(),
    "another model": lambda e: setattr(e.request.model.params, "max_depth", 2),
    "no record": lambda e: setattr(e.certificate, "refitted", None),
    "an earlier edition": lambda e: setattr(e.certificate, "edition", 2),
    "a dropped row": lambda e: (
        setattr(_searched(e), "replacements", []),
        setattr(_searched(e), "dropped_row_indices", [0]),
    ),
    "too many rows": lambda e: (
        setattr(_searched(e), "replacements", _searched(e).replacements[:1]),
        setattr(_searched(e).replacements[0], "row_indices", [0, 2, 4, 6]),
        setattr(_searched(e).replacements[0], "label", "yes"),
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_is_rejected(flipped, name):
    FORGERIES[name](evidence := evidence_of(flipped))
    with pytest.raises(Rejected):
        [*verify(evidence)]


def test_another_scikit_learn_that_gives_other_figures_checks_nothing(flipped):
    evidence = evidence_of(flipped)
    evidence.certificate.refitted.scikit_learn = "0.1"
    assert not any(line.startswith(NOT_CHECKED) for line in verify(evidence))
    FORGERIES["random"](evidence)
    assert [*verify(evidence)][-1].startswith(f"{NOT_CHECKED} every figure")
