"""Ranks and clipping, against scipy's ranks before scikit-learn's own logistic regression."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import breakdown
from benchmarks.rig.in_process import context_of, run
from breakdown import RobustClassifier
from breakdown.estimators.inputs import InputError
from breakdown.model.predictor import Predictor

QUICK = {"effort": "quick"}
SPEC = {"loss": "logistic", "C": 0.05}


def table(seed, n=60, classes=2):
    """A heavy tail, a column that is mostly 0, and one of 0 and 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    tail = np.exp(1.5 * (rng.normal(size=n) + 2.5 * y))
    tied = rng.poisson(0.4 + 2 * (y == 1)) * 10.0
    return np.column_stack([tail, tied, rng.random(n) < 0.3]), y


X, Y = table(0)
X_TEST, Y_TEST = table(1, 30)
TESTED = {"X_test": X_TEST, "y_test": Y_TEST}


def ranked(rows, of):
    ranks = (rankdata(of, axis=0) - 0.5) / len(of)
    order = of.argsort(axis=0)
    each = [np.interp(rows[:, j], of[at, j], ranks[at, j]) for j, at in enumerate(order.T)]
    return np.column_stack([*each[:2], rows[:, 2]])


def clipped(rows, of):
    ordered, beyond = np.sort(of, axis=0), len(of) // 20
    return np.clip(rows, ordered[beyond], ordered[-1 - beyond])


def with_bad_rows(bad, rows=X, y=Y):
    rows, y = rows.copy(), y.copy()
    for one in bad.replacements:
        y[one.row_indices] = int(one.label)
        if one.features is not None:
            rows[one.row_indices] = one.features
    rows, y = (np.delete(each, bad.dropped_row_indices, axis=0) for each in (rows, y))
    for one in bad.inserted:
        rows = np.vstack([rows, *[one.features] * one.count])
        y = np.append(y, [int(one.label)] * one.count)
    return rows, y


def classifier_of(model):
    fields = model.model_dump(exclude_defaults=True, exclude={"kernel"})
    return RobustClassifier(**fields)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "by_hand"), [("rank", ranked), ("clip", clipped)])
def test_the_fit_is_scikit_learn_s_on_the_new_values(name, by_hand, classes):
    rows, y = table(2, 250, classes)
    new = np.vstack([X_TEST, [1e12, -5, 1]])
    ours = RobustClassifier(**SPEC, transform=name).fit(rows, y)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, tol=1e-12, max_iter=999))
    expected = theirs.fit(by_hand(rows, rows), y).predict_proba(by_hand(new, rows))
    assert ours.predict_proba(new) == pytest.approx(expected, abs=1e-6)
    assert pickle.loads(pickle.dumps(ours)).predict_proba(csr_array(new)) == pytest.approx(
        expected, abs=1e-6
    )
    assert ours.coef_ == pytest.approx(theirs[1].coef_ / theirs[0].scale_, rel=1e-4)
    stored = Predictor.from_bytes(ours.predictors_[0].to_bytes())
    assert stored.scores(new).tolist() == ours.predictors_[0].scores(new).tolist()


@pytest.mark.parametrize("name", ["rank", "clip"])
def test_a_weight_counts_as_so_many_rows(name):
    counts, model = 1 + np.arange(len(Y)) % 4, RobustClassifier(**SPEC, transform=name)
    weighed = clone(model).fit(X, Y, counts).decision_function(X_TEST)
    repeated = model.fit(X.repeat(counts, axis=0), Y.repeat(counts)).decision_function(X_TEST)
    assert weighed == pytest.approx(repeated)


def test_clipping_keeps_a_column_that_is_nearly_always_zero():
    rows, y = table(3, 400)
    rows[:, 1] = 0
    rows[[1, 3, 5], 1] = 2, 5, 9
    assert RobustClassifier(**SPEC, transform="clip").fit(rows, y).coef_[0, 1] > 0


def test_scikit_learn_takes_it_for_a_classifier():
    check_estimator(RobustClassifier("logistic", transform="rank"), on_skip=None)


@pytest.mark.parametrize(
    ("threat", "scaling"), [("label_flip", True), ("drop", "fixed"), ("drop", True)]
)
def test_a_floor_holds_for_every_pair_of_bad_rows(threat, scaling):
    rows, y = X[:16], Y[:16]
    spec = SPEC | {"transform": "rank", "standardize": scaling}
    result = breakdown.guarantee(spec, rows, y, 2, None, threat, **TESTED, draws=0, **QUICK)
    model, accuracies = classifier_of(result.model), []
    for pair in map(list, itertools.combinations(range(len(y)), 2)):
        flipped = y ^ np.isin(range(len(y)), pair)
        kept = np.delete(rows, pair, axis=0), np.delete(y, pair)
        bad = kept if threat == "drop" else (rows, flipped)
        accuracies.append(model.fit(*bad).score(X_TEST, Y_TEST))
    limits = result.metrics.accuracy
    assert min(accuracies) <= limits.shown + 1e-9
    if threat == "drop" and scaling is True:
        assert limits.proved is None and "ranks" in result.no_proof_reason
    else:
        assert 0 < limits.proved <= min(accuracies) + 1e-9


@pytest.mark.parametrize("threat", ["label_flip", "drop", "insert", "bounded", "arbitrary"])
@pytest.mark.parametrize(
    ("name", "scaling"), [("rank", "fixed"), ("rank", True), ("clip", "fixed")]
)
def test_a_witness_does_what_is_shown_and_verifies(name, scaling, threat, tmp_path):
    spec = SPEC | {"transform": name, "standardize": scaling}
    result = breakdown.guarantee(spec, X, Y, 3, None, threat, **TESTED, draws=2, **QUICK)
    model = classifier_of(result.model).fit(*with_bad_rows(result.witness))
    assert model.score(X_TEST, Y_TEST) == pytest.approx(result.metrics.accuracy.shown)
    assert model.coef_[0] == pytest.approx(result.witness.fit.coefficients, rel=1e-4, abs=1e-9)
    has_proof = scaling == "fixed" or threat == "label_flip"
    assert (result.metrics.accuracy.proved is not None) == has_proof
    assert "transformed_columns" in [each.code for each in result.assumptions]
    result.save_evidence(tmp_path / "evidence")
    assert breakdown.verify(tmp_path / "evidence")


def test_frozen_ranks_bound_what_any_row_can_do():
    spec = SPEC | {"transform": "rank", "standardize": "fixed"}
    result = breakdown.guarantee(spec, X, Y, 2, None, "arbitrary", draws=0, **QUICK)
    model, limits = classifier_of(result.model), result.coefficients
    for *corner, label in itertools.product(*[(-1e9, 1e9)] * 3, (0, 1)):
        rows, y = X.copy(), Y.copy()
        rows[:2], y[:2] = corner, label
        assert model.fit(rows, y).score(X, Y) >= result.metrics.accuracy.proved > 0.5
        pairs = zip(limits, model.coef_[0], strict=True)
        assert all(each.proved_low <= value <= each.proved_high for each, value in pairs)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("threat", ["label_flip", "arbitrary", {"type": "insert", "radius": 2}])
def test_a_bracket_of_an_estimator_is_of_its_own_refits(threat, classes, tmp_path):
    rows, y = table(0, classes=classes)
    model = make_pipeline(StandardScaler(), RobustClassifier(**SPEC, transform="rank"))
    criterion = {"type": "metric", "metric": "accuracy", "max_drop": 0.1}
    result = breakdown.audit(model, rows, y, threat, criterion, **QUICK)
    clean = clone(model).fit(rows, y).score(rows, y)
    assert (result.method == "proof") == (threat == "label_flip")
    if threat == "label_flip":
        assert (
            clone(model).fit(*with_bad_rows(result.witness, rows, y)).score(rows, y) < clean - 0.1
        )
    assert result.criterion_values.clean == pytest.approx(clean)
    result.save_evidence(tmp_path / "evidence")
    assert breakdown.verify(tmp_path / "evidence", model=model)


@pytest.mark.parametrize("scaling", ["fixed", True])
def test_a_prediction_is_of_the_transformed_row(scaling, tmp_path):
    row = {"x0": 1e9, "x1": 0, "x2": 0}
    spec = SPEC | {"transform": "rank", "standardize": scaling}
    result = breakdown.audit(spec, X, Y, "bounded", {"type": "prediction", "row": row}, **QUICK)
    model, point = classifier_of(result.model), [[*row.values()]]
    clean = model.fit(X, Y).decision_function(point)[0]
    assert result.criterion_values.clean == pytest.approx(clean)
    assert model.fit(*with_bad_rows(result.witness)).decision_function(point)[0] * clean <= 0
    result.save_evidence(tmp_path / "evidence")
    assert breakdown.verify(tmp_path / "evidence")


def test_the_other_jobs_see_only_the_order_of_a_column():
    """Cubing a column leaves its ranks as they are."""
    spec, found = SPEC | {"transform": "rank"}, []
    flips = {"type": "label_flip", "levels": [10]}
    for rows in (X, X**3):
        influence = breakdown.influence(spec, rows, Y, **QUICK)
        pab = breakdown.pab(spec, rows, Y, perturbation=flips, replications=2, whole_table=True)
        design = breakdown.loss_design(spec, rows, Y, rhos=[0.5], **QUICK)
        context = context_of(rows, 2 * Y - 1)
        fit = run("fit", context, model=spec)
        drawn = run("prediction_map", context, models=[spec], added_points=[])
        assert "rank" in fit.summary and "rank" in influence.summary and "rank" in pab.summary
        assert drawn.maps[0].changed_share == 0 and influence.influence_bounded
        angles = influence.rows[0].angle_degrees, pab.curves[0].points[0].angle_degrees
        found.append([*angles, *fit.fit.coefficients, design.estimator.score(rows, Y)])
    assert found[0] == pytest.approx(found[1], abs=0.02)


@pytest.mark.parametrize("perturbation", ["outlier", "adversarial"])
def test_pab_ranks_each_sample_again(perturbation):
    asked = {"perturbation": {"type": perturbation, "levels": [3]}, "replications": 2, **QUICK}
    spec = SPEC | {"transform": "rank"}
    ours, own = (breakdown.pab(each, X, Y, **asked) for each in (spec, RobustClassifier(**spec)))
    first, second = (each.curves[0].points[0] for each in (ours, own))
    assert 0 < first.angle_degrees == pytest.approx(second.angle_degrees, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "rows", "y", "words"),
    [
        ({"transform": "rank"}, csr_array(np.eye(60, 3000)), Y, "no `transform`"),
        ({"transform": "clip", "loss": "least_squares"}, X, X[:, 0], "`transform`"),
        ({"transform": {"knots": [[0, 1]]}}, X, Y, "constants for 1 features"),
        ({"transform": {"knots": [[1, 1]] * 3}}, X, Y, "must rise"),
        ({"transform": {"knots": [[0, 1]] * 3, "ranks": [[0]] * 3}}, X, Y, "one entry for each"),
    ],
)
def test_it_is_refused_by_name(changes, rows, y, words):
    with pytest.raises(InputError, match=words):
        breakdown.guarantee(SPEC | changes, rows, y, rows=1, contamination="drop")
