"""What is proved and shown of a vote, against real refits of the user's own estimator."""

import json
from contextlib import nullcontext
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown import RobustClassifier, VoteClassifier
from breakdown.api_schemas.estimators import Vote
from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.data.table import table_from_arrays
from breakdown.proof.hints import packed, unpacked
from breakdown.results.retraining.named import named_vote
from tests.evidence.folders import edit
from tests.reports.pages import ParsedPage
from tests.votes.small import QUICK, NearestMean, clouds, with_witness

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")

THREATS = ["label_flip", "drop", "insert", "bounded", "arbitrary"]
OF_CLASSES = ["accuracy", "balanced_accuracy", "recall", "agreement", "precision", "f1"]
SPEC = {"vote": {"loss": "logistic", "C": 1}, "parts": 9}


@pytest.fixture(autouse=True)
def threads_as_they_are(monkeypatch):
    """Finding the thread pools takes longer than one of these hundreds of refits."""
    monkeypatch.setattr("breakdown.estimators.vote.threadpool_limits", nullcontext)


def awkward(classes):
    """With copies of rows, a seven that a flip makes fatal, and parts that cast no vote."""
    X, y = clouds(30 + 6 * classes, classes, apart=3.5)
    X[-3:], X[1, 1], y[-1] = X[3], 7, 1 - y[3]
    return X, y, VoteClassifier(NearestMean(), 12)


def bad_tables(threat, X, y, model):
    """Every one bad row. New ones are far and near points of each class, in every part."""
    labels = np.unique(y)
    if threat in ("label_flip", "drop"):
        for at, label in product(range(len(y)), labels):
            if (threat == "drop") == (label == y[at]):
                rest = np.delete(X, at, 0), np.delete(y, at)
                yield rest if threat == "drop" else (X, np.where(np.arange(len(y)) == at, label, y))
        return
    rng = np.random.default_rng(0)
    for size, label in product((1, 100) if threat == "arbitrary" else (0.5,), labels):
        points = X.mean(axis=0) + size * rng.uniform(-3, 3, (200, 2))
        for point in points[np.unique(model.parts_of(points), return_index=True)[1]]:
            gone = [] if threat == "insert" else rng.integers(len(y))
            yield np.vstack([np.delete(X, gone, 0), point]), np.append(np.delete(y, gone), label)


def figures(predicted, clean, y):
    one = {"labels": [1], "average": "macro", "zero_division": 0}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, predicted, **one)
    each_class = [np.mean(predicted[y == label] == label) for label in np.unique(y)]
    values = np.mean(predicted == y), np.mean(each_class), recall, np.mean(predicted == clean)
    return dict(zip(OF_CLASSES, (*values, precision, f1), strict=True))


def test_the_awkward_table_is_awkward():
    X, y, model = awkward(2)
    parts, votes = model.fit(X, y).parts_of(X), model.votes(clouds(150, 2, 1)[0])
    assert {len({*y[parts == part]}) for part in range(12)} == {0, 1, 2}
    assert (votes[:, 0] == votes[:, 1]).any()


@pytest.mark.parametrize(
    ("threat", "classes"), [*product(THREATS, [2]), ("label_flip", 3), ("insert", 3)]
)
def test_no_bad_row_does_worse_than_is_proved(threat, classes):
    (X, y, model), (X_test, y_test) = awkward(classes), clouds(150, classes, 1)
    asked = {"contamination": threat, "metrics": [*OF_CLASSES, "selection_gap"], "class_value": 1}
    asked |= {"by": "group", "groups_test": np.arange(150) < 70} | QUICK
    result = breakdown.guarantee(model, X, y, 1, X_test=X_test, y_test=y_test, **asked)
    clean, rows = clone(model).fit(X, y).predict(X_test), result.scores()
    assert result.method == "proof" and 0 < result.predictions.proved < 150
    every = [clone(model).fit(*bad) for bad in bad_tables(threat, X, y, model)]
    predicted = np.array([each.predict(X_test) for each in every])
    assert (predicted == clean)[:, rows["status"] == "proved"].all()
    if classes == 2:
        scores = np.array([each.decision_function(X_test) for each in every])
        assert (scores >= rows["proved_low"].to_numpy()).all()
        assert (scores <= rows["proved_high"].to_numpy()).all()
    found = [figures(each, clean, y_test) for each in np.unique(predicted, axis=0)]
    gaps = (predicted[:, :70] == 1).mean(axis=1) - (predicted[:, 70:] == 1).mean(axis=1)
    assert abs(gaps).max() <= result.metrics.selection_gap.proved + 1e-9 < 1
    for name in OF_CLASSES:
        limits, worst = getattr(result.metrics, name), min(each[name] for each in found)
        assert 0 < limits.proved <= worst + 1e-9
        again = clone(model).fit(*with_witness(X, y, result.witnesses[name])).predict(X_test)
        assert limits.shown == pytest.approx(figures(again, clean, y_test)[name])
        if threat in ("label_flip", "drop") and classes == 2 and name == "accuracy":
            assert limits.shown == pytest.approx(worst)


def test_a_bracket_holds_against_every_pair_of_flips():
    (X, y), (X_test, y_test) = clouds(30, apart=3), clouds(60, seed=1, apart=3)
    model, suspect = VoteClassifier(NearestMean(), 7), np.arange(30) < 16
    worst = 1.0
    for pair in combinations(range(16), 2):
        flipped = np.where(np.isin(np.arange(30), pair), 1 - y, y)
        worst = min(worst, clone(model).fit(X, flipped).score(X_test, y_test))
    rows = {"X_test": X_test, "y_test": y_test, "suspect": suspect} | QUICK
    limit = {"type": "metric", "metric": "accuracy", "at_least": worst + 0.001}
    result = breakdown.audit(model, X, y, criterion=limit, **rows)
    assert result.rows_lower <= result.rows_upper <= 2
    floor = breakdown.guarantee(model, X, y, 2, **rows).metrics.accuracy.proved
    gate = breakdown.audit(model, X, y, None, limit | {"at_least": floor}, 2.5 / 30, **rows)
    assert (gate.verdict, gate.method, 0.5 < floor <= worst) == ("pass", "proof", True)


@pytest.mark.parametrize("threat", ["label_flip", "drop"])
def test_a_group_spoils_every_part_that_it_touches(threat):
    (X, y), (X_test, y_test) = clouds(90, apart=3), clouds(100, seed=1, apart=3)
    model, groups = VoteClassifier(NearestMean(), 15), np.arange(90) // 3
    asked = {"contamination": {"type": threat, "by": "group"}, "groups": groups} | QUICK
    result = breakdown.guarantee(model, X, y, 1, X_test=X_test, y_test=y_test, **asked)
    single = breakdown.guarantee(model, X, y, 3, None, threat, X_test, y_test, **QUICK)
    assert result.predictions.proved == single.predictions.proved > 0
    for bad in (groups == each for each in range(30)):
        rows = (X[~bad], y[~bad]) if threat == "drop" else (X, np.where(bad, 1 - y, y))
        assert clone(model).fit(*rows).score(X_test, y_test) >= result.metrics.accuracy.proved


@pytest.mark.parametrize(
    ("inner", "own", "labels", "weighing"),
    [
        (
            {"loss": "logistic", "C": 1, "threshold": 0.3, "class_weight": {"a": 2}},
            RobustClassifier("logistic", C=1, threshold=0.7, class_weight={"a": 2}),
            "ab",
            "sample_weight",
        ),
        (
            {"loss": "square", "C": 1, "class_weight": {"c": 3}},
            RobustClassifier("square", C=1, class_weight={"a": 1, "B": 1, "c": 3}),
            "aBc",
            "counts",
        ),
        ({"estimator": "DecisionTreeClassifier"}, DecisionTreeClassifier(), "ab", "counts"),
    ],
)
def test_a_spec_votes_as_the_estimator_does(inner, own, labels, weighing, tmp_path):
    (X, y), (X_test, y_test) = (clouds(48, len(labels), seed) for seed in (0, 1))
    y, y_test = np.array([*labels])[y], np.array([*labels])[y_test]
    weights, model = 1 + np.arange(48) % 3, VoteClassifier(own, 8)
    asked = {weighing: weights, "X_test": X_test, "y_test": y_test} | QUICK
    asked |= {"positive": "a"} if len(labels) == 2 else {}
    result = breakdown.guarantee({"vote": inner, "parts": 8}, X, y, 1, **asked)
    copies = np.repeat(np.arange(48), weights)
    model.fit(*((X[copies], y[copies]) if weighing == "counts" else (X, y, weights)))
    assert result.metrics.accuracy.clean == pytest.approx(model.score(X_test, y_test))
    if len(labels) == 2:
        assert result.scores()["score"].to_numpy() == pytest.approx(
            -model.decision_function(X_test)
        )
    result.save_evidence(tmp_path)
    assert result.metrics.accuracy.proved and breakdown.verify(tmp_path)


def test_new_rows_land_in_the_parts_that_matter():
    (X, y), (X_test, y_test) = clouds(150), clouds(200, seed=1)
    model = VoteClassifier(NearestMean(), 25)
    result = breakdown.guarantee(model, X, y, 4, None, "arbitrary", X_test, y_test, **QUICK)
    new = [one.features for one in result.witness.replacements]
    gone = [at for one in result.witness.replacements for at in one.row_indices]
    assert len({*model.parts_of(np.vstack([new, X[gone]]))}) == 8
    accuracy = result.metrics.accuracy
    assert accuracy.clean - accuracy.shown > 0.4 * (accuracy.clean - accuracy.proved) > 0
    assert [point.rows for point in result.curve] == [1, 2, 3, 4]


@pytest.mark.parametrize("form", ["frame", "texts", "sparse"])
def test_new_rows_take_the_form_of_x(form, monkeypatch):
    monkeypatch.setattr("breakdown.jobs.refitting.parts.fits_for", lambda budget: 30)
    X, y = clouds(45)
    frame = pd.DataFrame({"x": X[:, 1], "site": [*"abc"] * 15}).mask(np.eye(45, 2) > 0)
    steps = make_column_transformer((SimpleImputer(), ["x"]), (OneHotEncoder(), ["site"]))
    texts = [f"{'good' if x > 1 else 'bad'} w{at}" for at, x in enumerate(X[:, 1])]
    rows, inner = {
        "frame": (frame, make_pipeline(steps, GaussianNB())),
        "texts": (texts, make_pipeline(CountVectorizer(), MultinomialNB())),
        "sparse": (sparse.hstack([abs(X), sparse.eye(45, 300)], "csr"), MultinomialNB()),
    }[form]
    result = breakdown.guarantee(VoteClassifier(inner, 5), rows, y, 2, None, "insert", **QUICK)
    assert result.method == "proof" and result.predictions.proved and result.predictions.changed


class Unsteady(NearestMean):
    fits = 0

    def fit(self, X, y):
        Unsteady.fits += 1
        return super().fit(X + np.array([3, 0]) * (Unsteady.fits % 2), y)


class Unseedable(NearestMean):
    """Its chance is too slight to change a vote on these rows."""

    def fit(self, X, y):
        self.noise_ = np.random.default_rng().random()
        return super().fit(X, y)

    def decision_function(self, X):
        return self.predict(X) + self.noise_


def test_only_what_leaves_every_other_part_alone_is_proved():
    X, y = clouds(40, apart=4)
    vote, scaler = VoteClassifier(NearestMean(), 5), StandardScaler().fit(X)
    centring = FrozenEstimator(FunctionTransformer(lambda rows: rows - rows.mean(axis=0)).fit(X))
    cases = [
        (make_pipeline(scaler, vote), "label_flip", None),
        (make_pipeline(FrozenEstimator(scaler), vote), "insert", None),
        (make_pipeline(scaler, vote), "drop", "move it inside the vote"),
        (make_pipeline(centring, vote), "drop", "a function of the whole table"),
        (FixedThresholdClassifier(vote, threshold=0.3), "label_flip", "threshold inside"),
        (VoteClassifier(Unsteady(), 5), "label_flip", "trained again"),
        (VoteClassifier(Unseedable(), 5), "label_flip", "trained again"),
    ]
    for model, threat, cause in cases:
        # With no bad rows there is no search, which only a proof makes quick.
        result = breakdown.guarantee(clone(model), X, y, int(not cause), None, threat, **QUICK)
        assert result.method == ("refits" if cause else "proof"), cause
        assert cause in result.no_proof_reason if cause else result.metrics.accuracy.proved


def test_an_uploads_levels_and_constant_columns_stop_a_proof_unless_they_are_frozen():
    X, y = clouds(90, apart=4)
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "site": ["rare"] * 2 + [*"ab"] * 44})
    frozen = {"vote": SPEC["vote"] | {"standardize": "fixed"}, "parts": 9}

    def asked(model, rows, threat, count):
        return breakdown.guarantee(model, rows, y, count, None, threat, effort="quick", draws=0)

    drops = asked(SPEC, frame, "drop", 2)
    assert [bool(point.metrics["accuracy"].proved) for point in drops.curve] == [True, False]
    assert "the levels of" in drops.no_proof_reason
    assert asked(SPEC, frame, "insert", 1).method == "refits"
    assert asked(SPEC, frame, "label_flip", 2).metrics.accuracy.proved
    result = asked(frozen, frame, "insert", 1)
    assert result.metrics.accuracy.proved and len(result.model.vote.standardize.center) == 4
    assert "The model to train" in result.report()
    rare = np.column_stack([X, np.arange(90) == 0])
    assert "is constant" in asked(SPEC, rare, "drop", 1).no_proof_reason


def test_a_gate_on_one_prediction_and_the_default_gate():
    X, y = clouds(90, apart=5)
    row = {"type": "prediction", "row": {"x0": 5, "x1": 0}}
    for model in (SPEC, VoteClassifier(NearestMean(), 9)):
        result = breakdown.audit(
            model, pd.DataFrame(X, columns=[*row["row"]]), y, None, row, **QUICK
        )
        assert result.rows_lower == 5 <= result.rows_upper
    gate = breakdown.audit(SPEC, X, y, tolerate=0.02, **QUICK)
    assert gate.verdict == "pass" and "It is proved that" in gate.verdict_reason
    assert "a vote of 9 copies" in ParsedPage(gate.report()).text


def test_what_a_vote_lacks_is_refused():
    X, y = clouds(40)
    for model, fields, code in [
        (SPEC, {"metrics": ["log_loss"]}, "metric_needs_probabilities"),
        (VoteClassifier(NearestMean(), 3), {"metrics": ["brier"]}, "metric_needs_probabilities"),
        (SPEC, {"tol": 0.1}, "needs_model_spec"),
        ({"vote": {"loss": "hinge"}}, {}, "missing_penalty"),
        ({"vote": SPEC}, {}, "invalid_request"),
        ({"vote": {"loss": "poisson"}}, {}, "invalid_request"),
        (SPEC | {"parts": 0}, {}, "invalid_request"),
    ]:
        with pytest.raises(breakdown.InputError) as refused:
            breakdown.guarantee(model, X, y, 1, **fields)
        assert refused.value.problem.code == code
    ranked = breakdown.guarantee(SPEC, X, y, 1, metrics=["roc_auc"], prove=False, **QUICK)
    assert (ranked.method, ranked.metrics.accuracy.proved) == ("refits", None)


def test_evidence_of_a_spec_is_checked_whole(tmp_path):
    (X, y), (X_test, y_test) = clouds(130), clouds(400, seed=1)
    asked = {"X_test": X_test, "y_test": y_test, "curve": False} | QUICK
    breakdown.guarantee(SPEC | {"parts": 21}, X, y, 2, **asked).save_evidence(tmp_path)
    assert breakdown.verify(tmp_path)
    path = tmp_path / "certificate.json"
    hints = unpacked(json.loads(path.read_text())["refitted"]["multipliers"]["2 accuracy"])
    for forged in (packed(0 * hints), packed(hints + 2), packed(hints[1:]), "x"):
        edit(path, lambda c, text=forged: c["refitted"]["multipliers"].update({"2 accuracy": text}))
        with pytest.raises(breakdown.Rejected):
            breakdown.verify(tmp_path)


def test_evidence_of_an_estimator_needs_it(tmp_path):
    (X, y), model = clouds(60, apart=4), VoteClassifier(NearestMean(), 7)
    result = breakdown.audit(model, X, y, tolerate=0.02, **QUICK)
    result.save_evidence(tmp_path)
    assert result.verdict == "pass" and breakdown.verify(tmp_path).unchecked
    assert breakdown.verify(tmp_path, model)
    with pytest.raises(breakdown.Rejected):
        breakdown.verify(tmp_path, VoteClassifier(NearestMean(), 9))


def test_held_out_predictions_are_those_of_a_vote_without_the_rows_own_part():
    X, y = clouds(60, apart=1)
    table, model = table_from_arrays(X, y), VoteClassifier(DecisionTreeClassifier(), 6)
    vote = Vote(vote={"estimator": "DecisionTreeClassifier"}, parts=6)
    found = named_vote(vote, JobRequestBase(), table, table).held_out_classes()
    for held in (model.parts_of(X) == part for part in range(6)):
        assert np.array_equal(
            np.unique(y)[found[held]], model.fit(X[~held], y[~held]).predict(X[held])
        )


def test_pab_takes_either_kind():
    X, y = clouds(80, apart=4)
    flips = {"type": "label_flip", "levels": [0, 0.5], "unit": "fraction"}
    for model in (SPEC | {"parts": 3}, VoteClassifier(NearestMean(), 3)):
        result = breakdown.pab(model, X, y, perturbation=flips, replications=3)
        assert [point.pab for point in result.curves[0].points] == [0, pytest.approx(1, abs=0.4)]
