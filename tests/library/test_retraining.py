"""A proof allows for each step of retraining or is withheld, and every figure is the user's own."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import SVC

import breakdown
from breakdown import RobustClassifier
from tests.library.own_training import EXACT, NUMBERS, people, with_bad_rows

TABLE = people(120, 0)
RAW, Y = TABLE[NUMBERS], TABLE["y"]
X = (RAW - RAW.mean()) / RAW.std()
NOISE = np.random.default_rng(0)
QUICK = {"effort": "quick"}

pytestmark = pytest.mark.filterwarnings("ignore")


def logistic(**options):
    return LogisticRegression(**{"C": 0.05} | EXACT | options)


def jittered(rows):
    return rows + 1e-4 * NOISE.normal(size=rows.shape)


class Tweaked(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("model", "step", "under_flips"),
    [
        (make_pipeline(StandardScaler(), Normalizer(), logistic()), "StandardScaler", True),
        (make_pipeline(PCA(2), logistic()), "PCA", True),
        (make_pipeline(SelectKBest(f_regression, k=2), logistic()), "SelectKBest", False),
        (make_pipeline(FunctionTransformer(lambda t: t - t.mean()), logistic()), "Function", True),
        (make_pipeline(RBFSampler(n_components=5), logistic()), "RBFSampler", False),
        (make_pipeline(FunctionTransformer(jittered), logistic()), "Function", False),
        (GridSearchCV(logistic(), {"fit_intercept": [True, False]}, cv=2), "GridSearchCV", False),
        (Tweaked(C=0.05), "Tweaked", False),
        (SVC(C=0.3), 'gamma="scale"', True),
    ],
)
def test_a_step_that_no_proof_allows_for_is_named(model, step, under_flips):
    for threat, proved in (("label_flip", under_flips), ("drop", False)):
        result = breakdown.guarantee(model, X, Y, rows=1, contamination=threat, **QUICK)
        assert (result.metrics.accuracy.proved is not None) == proved
        assert not any(each.code.startswith("frozen") for each in result.assumptions)
        if not proved:
            assert step in result.no_proof_reason and result.no_proof_reason in result.summary
            assert result.predictions.proved == 0 and result.angle_degrees.proved is None
            assert all(each.proved_low is None for each in result.coefficients)
            gate = breakdown.audit(model, X, Y, threat, {"type": "angle"}, 0.01, **QUICK)
            assert (gate.verdict, gate.rows_lower) == ("inconclusive", 1)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), logistic()),
        make_pipeline(SelectKBest(k=2), logistic()),
        logistic(class_weight="balanced"),
        GridSearchCV(logistic(), {"C": [0.01, 0.02]}, cv=2),
        LogisticRegressionCV(Cs=[0.01, 0.02], cv=2),
        RobustClassifier("logistic", C=0.05),
        RobustClassifier("logistic", regularization=0.1, standardize=False),
        {"loss": "logistic", "C": 0.05},
        {"loss": "logistic", "C": 0.05, "class_weight": "balanced", "standardize": False},
        {"loss": "logistic", "regularization_grid": [0.1, 1], "standardize": False},
    ],
)
def test_a_step_that_proofs_allow_for_is_not_assumed_frozen(model):
    for threat in ("label_flip", "drop"):
        result = breakdown.guarantee(model, X, Y, rows=1, contamination=threat, **QUICK)
        assert 0 < result.metrics.accuracy.proved <= result.metrics.accuracy.shown
        assert not any(each.code.startswith("frozen") for each in result.assumptions)


@pytest.mark.parametrize(
    ("model", "assumption"),
    [
        (
            make_pipeline(FrozenEstimator(StandardScaler().fit(X)), logistic()),
            "frozen_preprocessing",
        ),
        (make_pipeline(Normalizer(), FunctionTransformer(np.tanh), logistic()), None),
        (
            RobustClassifier("logistic", C=0.05, standardize={"center": [0] * 3, "scale": [2] * 3}),
            "frozen_scaler",
        ),
        ({"loss": "logistic", "C": 0.05, "standardize": "fixed"}, "frozen_scaler"),
    ],
)
def test_a_frozen_step_gets_a_proof(model, assumption):
    result = breakdown.guarantee(model, X, Y, rows=2, contamination="drop", **QUICK)
    assert result.metrics.accuracy.proved > 0.6
    frozen = [each.code for each in result.assumptions if each.code.startswith("frozen")]
    assert frozen == [assumption] * bool(assumption)


def test_a_fixed_scaling_is_resolved_to_constants_that_train_the_same_model():
    spec = {"loss": "logistic", "regularization": 0.1, "standardize": "fixed"}
    result = breakdown.guarantee(spec, RAW, Y, rows=3, contamination="drop", **QUICK)
    constants = result.model.standardize
    assert constants.center == pytest.approx(RAW.mean().tolist())
    assert constants.scale == pytest.approx(RAW.std(ddof=0).tolist())
    bad = with_bad_rows(TABLE, result.witness)
    again = RobustClassifier(**result.model.model_dump(exclude_defaults=True))
    assert again.fit(bad[NUMBERS], bad["y"]).coef_[0] == pytest.approx(
        result.witness.fit.coefficients
    )
    with pytest.raises(breakdown.InputError, match="constants"):
        RobustClassifier(standardize="fixed").fit(RAW, Y)
    with pytest.raises(breakdown.InputError, match="3 features, and the model gets 2"):
        breakdown.audit(result.model, RAW[["age", "score"]], Y)


@pytest.mark.parametrize("threat", ["drop", "insert", "bounded", "arbitrary"])
def test_a_specs_witness_is_standardised_again(threat):
    result = breakdown.audit({"loss": "logistic", "C": 0.05}, RAW, Y, threat, **QUICK)
    for point in (*result.witness.replacements, *result.witness.inserted):
        point.row = point.features and dict(zip(NUMBERS, point.features, strict=True))
    bad, theirs = with_bad_rows(TABLE, result.witness), make_pipeline(StandardScaler(), logistic())
    if bad["y"].nunique() == 1:
        assert result.witness.fit.norm == 0
        return
    clean = clone(theirs).fit(RAW, Y)
    turned = theirs.fit(bad[NUMBERS], bad["y"])[1].coef_[0] / theirs[0].scale_
    assert result.witness.fit.coefficients == pytest.approx(turned, rel=1e-4)
    assert (turned * clean[0].scale_) @ clean[1].coef_[0] <= 0


@pytest.mark.parametrize("far", [1e4, 1e9, -1e99])
@pytest.mark.parametrize("loss", [{"loss": "sigmoid"}, {"loss": "logistic", "rho": 0.5}])
def test_a_bounded_loss_survives_one_far_row(loss, far):
    rows, labels = load_breast_cancer(return_X_y=True)
    bad = rows.copy()
    bad[0] = far
    model = RobustClassifier(**loss, regularization=0.01, **QUICK)
    assert model.fit(bad, labels).score(rows, labels) > 0.97


def test_a_bounded_loss_leaves_a_column_of_two_values_as_it_is():
    rows = RAW.assign(
        flag=(TABLE["region"] == "west") * 5.0, rare=RAW["age"].where(RAW["age"] > 60, 0)
    )
    (predictor,) = RobustClassifier(**QUICK).fit(rows, Y).predictors_
    assert predictor.center.tolist() == [*RAW.median(), 0, 0]
    assert predictor.scale[3] == 1 and 60 < predictor.scale[4] < 120


@pytest.mark.parametrize(
    "model", [RidgeClassifier(class_weight="balanced"), SVC(class_weight="balanced")]
)
def test_weights_reach_the_users_own_fit(model):
    weights = np.where(Y == 1, 3, 1)
    result = breakdown.guarantee(model, X, Y, rows=1, sample_weight=weights, class_value=0, **QUICK)
    right = clone(model).fit(X, Y, sample_weight=weights).predict(X[Y == 0]) == 0
    assert result.metrics.recall.clean == pytest.approx(right.mean())


@pytest.mark.parametrize(
    ("model", "cause"),
    [(LogisticRegression(max_iter=2), "converge"), (LogisticRegression(tol=0.1), "`tol`")],
)
def test_a_solver_that_misses_the_minimum_gets_its_own_figures_and_no_proof(model, cause):
    gate = {"type": "metric", "metric": "accuracy", "at_least": 0.3}
    result = breakdown.audit(model.fit(X, Y), X, Y, criterion=gate, tolerate=0.01, **QUICK)
    assert result.criterion_values.clean == pytest.approx(model.score(X, Y))
    assert result.fit.coefficients == model.coef_[0].tolist()
    assert result.verdict == "inconclusive" and cause in result.no_proof_reason


def test_a_fit_that_did_not_converge_fails_no_gate():
    gate = {"type": "metric", "metric": "accuracy", "at_least": 0.99}
    result = breakdown.audit(LogisticRegression(max_iter=2), X, Y, criterion=gate, tolerate=0.01)
    assert result.verdict == "inconclusive" and "did not converge" in result.verdict_reason


def test_a_long_kernel_is_scored_by_the_users_own_fit():
    rows, labels = make_classification(
        2001, 12, n_informative=10, n_clusters_per_class=6, random_state=0
    )
    model = SVC(C=10, gamma=1).fit(rows, labels)
    result = breakdown.guarantee(model, rows, labels, rows=0, **QUICK)
    assert result.metrics.accuracy.clean == model.score(rows, labels) == 1
    assert result.metrics.accuracy.proved is None and "low rank" in result.no_proof_reason


@pytest.mark.parametrize("kind", ["int64", "float64", "bool", "boolean", "category", "str"])
def test_labels_come_back_in_their_own_type(kind):
    labels = Y.astype(kind)
    result = breakdown.guarantee(logistic().fit(X, labels), X, labels, rows=3, **QUICK)
    rows, bad = result.to_frame(), labels.copy()
    assert (
        rows["new_label"].dtype == labels.dtype and (rows["old_label"] == labels[rows.index]).all()
    )
    bad[rows.index] = rows["new_label"]
    assert logistic().fit(X, bad).score(X, labels) == pytest.approx(result.metrics.accuracy.shown)


def test_an_arrays_rows_keep_their_numbers_where_statsmodels_drops_some():
    rows, labels = sm.add_constant(X.to_numpy()), Y.to_numpy()
    rows[[2, 5, 9, 30], 1] = np.nan

    def without(out):
        return sm.Logit(np.delete(labels, out), np.delete(rows, out, 0), missing="drop").fit(disp=0)

    criterion = {"type": "significance", "feature": "x1"}
    result = breakdown.audit(without([]), contamination="drop", criterion=criterion, **QUICK)
    named = result.witness.dropped_row_indices
    assert result.criterion_values.shown == pytest.approx(without(named).pvalues[1])
    assert result.to_frame()["row_index"].to_list() == named
    scored = breakdown.guarantee(without([]), rows=1, **QUICK).scores()["row_index"]
    assert scored.to_list() == np.flatnonzero(~np.isnan(rows[:, 1])).tolist()


def test_a_level_that_no_training_row_has_is_named():
    fit, test = smf.logit("y ~ age + C(region)", TABLE).fit(disp=0), people(20, 1)
    test.loc[test.index[3], "region"] = "east"
    with pytest.raises(breakdown.InputError, match="'region' has 'east'") as error:
        breakdown.guarantee(fit, rows=1, X_test=test, y_test=test["y"], **QUICK)
    assert error.value.problem.code == "unseen_category"


@pytest.mark.parametrize("form", [np.array, pl.from_dict, lambda rows: rows.values.tolist()])
def test_a_new_point_is_given_in_the_users_own_columns(form):
    model = make_pipeline(StandardScaler(), logistic())
    given = form(RAW.to_dict("list") if form is pl.from_dict else RAW)
    result = breakdown.guarantee(model, given, Y.tolist(), rows=4, contamination="insert", **QUICK)
    points = [point for point in result.witness.inserted for _ in range(point.count)]
    rows = np.vstack([RAW, [[*point.row.values()] for point in points]])
    refit = clone(model).fit(rows, [*Y, *(int(point.label) for point in points)])
    assert refit.score(RAW.to_numpy(), Y) == pytest.approx(result.metrics.accuracy.shown)
    scaled = StandardScaler().fit(RAW).transform(rows[len(RAW) :])
    assert np.linalg.norm(scaled, axis=1).max() <= result.radius * (1 + 1e-9)


def test_a_new_text_is_one_that_could_be_written():
    rng, words = np.random.default_rng(0), [f"word{at}" for at in range(400)]
    labels = np.arange(80) % 2
    texts = [" ".join([*rng.choice(words, 8), ["dull", "fine"][label]]) for label in labels]
    model = make_pipeline(TfidfVectorizer(), logistic(C=1))
    criterion = {"type": "metric", "metric": "accuracy", "max_drop": 0.02}
    result = breakdown.audit(model, texts, labels, "insert", criterion, **QUICK)
    points = [point for point in result.witness.inserted for _ in range(point.count)]
    more = [point.row["text"] for point in points], [int(point.label) for point in points]
    refit = clone(model).fit([*texts, *more[0]], [*labels, *more[1]])
    assert refit.score(texts, labels) == pytest.approx(result.criterion_values.shown)
    assert result.criterion_values.shown < result.criterion_values.limit


def test_several_classes_are_replayed_too():
    rows, labels = load_iris(return_X_y=True)
    model = make_pipeline(StandardScaler(), logistic(C=1, class_weight="balanced"))
    result = breakdown.guarantee(model, rows, labels, rows=6, contamination="drop", **QUICK)
    kept = np.delete(np.arange(150), result.witness.dropped_row_indices)
    refit = clone(model).fit(rows[kept], labels[kept])
    assert refit.score(rows, labels) == pytest.approx(result.metrics.accuracy.shown)
    assert result.metrics.accuracy.shown < result.metrics.accuracy.clean
    assert result.scores()["predicted"].to_list() == model.fit(rows, labels).predict(rows).tolist()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "perturbation",
    [
        {"type": "label_flip", "levels": [0, 12]},
        {"type": "outlier", "levels": [0, 40]},
        {"type": "adversarial", "contamination": "drop", "levels": [0, 8]},
    ],
    ids=lambda each: each["type"],
)
def test_pab_standardises_and_balances_again_as_a_pipeline_does(perturbation, classes):
    labels = Y + (X["age"] > 0.5) * (classes - 2) * Y
    theirs = make_pipeline(StandardScaler(), logistic(C=1, class_weight="balanced"))
    ours = {"loss": "logistic", "C": 1, "class_weight": "balanced"}
    asked = {"perturbation": perturbation, "replications": 2, "whole_table": True}
    first, second = (
        breakdown.pab(model, RAW, labels, **asked).curves[0].points for model in (theirs, ours)
    )
    if perturbation["type"] != "adversarial":
        assert first[1].test_error == pytest.approx(second[1].test_error)
        assert first[1].angle_degrees == pytest.approx(second[1].angle_degrees, abs=0.01)
    assert first[0].test_error == pytest.approx(1 - theirs.fit(RAW, labels).score(RAW, labels))
    assert first[1].angle_degrees == pytest.approx(second[1].angle_degrees, rel=0.3)


@pytest.mark.parametrize("ours", [False, True])
def test_influence_leaves_a_row_out_of_every_step(ours):
    theirs = make_pipeline(StandardScaler(), logistic())
    model = {"loss": "logistic", "C": 0.05} if ours else theirs
    row = breakdown.influence(model, RAW, Y, top=1, **QUICK).rows[0]
    kept = np.delete(np.arange(len(Y)), row.row_index)
    clean, other = clone(theirs).fit(RAW, Y), clone(theirs).fit(RAW.iloc[kept], Y.iloc[kept])
    first, second = clean[1].coef_[0], other[1].coef_[0] * clean[0].scale_ / other[0].scale_
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    assert row.angle_degrees == pytest.approx(np.degrees(np.arccos(cosine)), abs=1e-3)


def test_hardens_choice_freezes_the_steps_that_its_proof_needs():
    model = make_pipeline(StandardScaler(), PCA(), logistic())
    gate = {"type": "angle", "degrees": 45}
    asked = {"tolerate": 0.01, "contamination": "drop", "criterion": gate, **QUICK}
    result = breakdown.harden(model, RAW, Y, losses=["logistic"], rhos=[1], **asked)
    (own,) = (each for each in result.candidates if each.own)
    assert own.verdict == breakdown.audit(model, RAW, Y, **asked).verdict == "inconclusive"
    assert "yours is not proved" in result.summary and isinstance(
        result.estimator[0], FrozenEstimator
    )
    assert breakdown.audit(result.estimator, RAW, Y, **asked).verdict == result.verdict == "pass"


def test_harden_keeps_a_pipeline_that_is_proved_with_its_steps_trained_again():
    model, gate = (
        make_pipeline(StandardScaler(), logistic(C=0.042)),
        {"type": "angle", "degrees": 45},
    )
    asked = {"tolerate": 0.01, "contamination": "drop", "criterion": gate, **QUICK}
    result = breakdown.harden(model, RAW, Y, losses=["logistic"], rhos=[1], transforms=[], **asked)
    (own,) = (each for each in result.candidates if each.own)
    assert own.verdict == breakdown.audit(model, RAW, Y, **asked).verdict == "pass"
    assert own.chosen and "Keep your model" in result.summary and "frozen" not in result.summary


def test_steps_that_a_caller_names_are_not_overwritten_by_a_pipelines():
    with pytest.raises(breakdown.InputError, match="Leave it out"):
        model, steps = logistic(class_weight="balanced"), {"penalty_per_row": True}
        breakdown.guarantee(model, X, Y, rows=1, steps=steps)


def test_a_service_gives_the_users_own_figures_too(client):
    model = make_pipeline(StandardScaler(), logistic())
    rows, asked = RAW.assign(one=1.0), {"rows": 3, "contamination": "bounded", **QUICK}
    here, there = (place.guarantee(model, rows, Y, **asked) for place in (breakdown, client))
    assert there.metrics.accuracy == here.metrics.accuracy and "StandardScaler" in there.report()
    pd.testing.assert_frame_equal(there.scores(), here.scores())
    assert "the constant 'one'" in there.no_proof_reason


def test_a_service_that_leaves_a_constant_column_out_is_told_of_the_other_columns_steps(client):
    columns = make_column_transformer(
        (StandardScaler(), ["one", "income"]), remainder="passthrough"
    )
    model, asked = make_pipeline(columns, logistic()), {"rows": 2, "contamination": "drop", **QUICK}
    there = client.guarantee(model, X.assign(one=1.0), Y, **asked)
    model.set_params(columntransformer__transformers=[("scaled", StandardScaler(), ["income"])])
    here = breakdown.guarantee(model, X, Y, **asked).scores()["proved_low"].to_numpy(float)
    assert there.scores()["proved_low"].to_numpy(float) == pytest.approx(here, abs=1e-3)


def test_a_service_proves_nothing_of_new_values_in_a_column_that_it_leaves_out(client):
    rows, asked = X.assign(one=1.0), {"rows": 1, "contamination": "insert", **QUICK}
    model = logistic().set_params(C=0.02)
    assert breakdown.guarantee(model, rows, Y, **asked).metrics.accuracy.proved
    there = client.guarantee(model, rows, Y, **asked)
    assert there.metrics.accuracy.proved is None and "constant" in there.no_proof_reason


def test_a_model_that_cannot_be_trained_says_why():
    with pytest.raises(breakdown.InputError, match="n_components=9") as error:
        breakdown.audit(make_pipeline(PCA(9), logistic()), X, Y)
    assert error.value.problem.code == "training_failed"


def test_lbfgs_gets_no_proof_on_columns_where_it_stops_unnoticed():
    rows = X.assign(income=(X["income"] + 3) * 3e6)
    for model, proved in (
        (LogisticRegression(), False),
        (LogisticRegression(solver="newton-cholesky"), True),
    ):
        assert (
            bool(breakdown.guarantee(model, rows, Y, rows=1, **QUICK).metrics.accuracy.proved)
            == proved
        )


def test_lbfgs_stops_unnoticed_on_far_smaller_columns_in_single_precision():
    def proved(rows):
        return breakdown.guarantee(
            LogisticRegression(), rows, Y, rows=1, **QUICK
        ).metrics.accuracy.proved

    rows = X.assign(income=X["income"] * 100)
    assert proved(rows) and proved(X.astype(np.float32))
    assert proved(rows.astype(np.float32)) is None


@pytest.mark.parametrize(
    "model", [logistic(C=np.inf), {"loss": "logistic", "regularization": 0, "standardize": "fixed"}]
)
def test_a_new_row_that_can_leave_collinear_columns_gets_no_proof(model):
    rows, asked = X.assign(total=X["age"] + X["score"]), {"rows": 1, **QUICK}
    assert (
        "collinear"
        in breakdown.guarantee(model, rows, Y, contamination="insert", **asked).no_proof_reason
    )
    assert breakdown.guarantee(
        model, rows, Y, contamination="drop", **asked
    ).metrics.accuracy.proved


@pytest.mark.parametrize(
    "model", [make_pipeline(StandardScaler(copy=False), logistic()), RidgeClassifier(copy_X=False)]
)
def test_a_step_that_works_in_place_leaves_the_users_rows_alone(model):
    rows = np.array(RAW)
    result = breakdown.guarantee(model, rows, Y, rows=1, **QUICK)
    assert np.array_equal(rows, RAW)
    assert result.metrics.accuracy.clean == pytest.approx(
        clone(model).fit(rows.copy(), Y).score(rows, Y)
    )


def test_counts_are_copies_to_a_step_that_takes_no_weights():
    model, counts = make_pipeline(PCA(2), logistic()), 1 + np.arange(len(Y)) % 4
    result = breakdown.guarantee(model, X, Y, counts=counts, rows=6, **QUICK)
    places = np.repeat(np.arange(len(Y)), counts)
    bad = Y.to_numpy()[places]
    for row in result.to_frame().itertuples():
        bad[np.flatnonzero(places == row.row_index)[: row.count]] = row.new_label
    accuracy = clone(model).fit(X.iloc[places], bad).score(X, Y, sample_weight=counts)
    assert (
        result.metrics.accuracy.proved <= accuracy == pytest.approx(result.metrics.accuracy.shown)
    )


def test_a_formula_that_reads_the_outcome_sees_the_bad_labels():
    def rate(group, outcome):
        return outcome.groupby(group).transform("mean")

    def fit(table):
        return smf.logit("y ~ score + rate(region, y)", table, eval_env={"rate": rate}).fit(disp=0)

    result = breakdown.guarantee(fit(TABLE), rows=4, **QUICK)
    theirs = fit(with_bad_rows(TABLE, result.witness))
    assert result.witness.fit.p_values == pytest.approx(theirs.pvalues[1:].tolist())
    assert result.metrics.accuracy.proved is None and "outcome" in result.no_proof_reason


def test_freezing_a_function_of_the_whole_table_earns_no_proof():
    step = FrozenEstimator(FunctionTransformer(lambda rows: rows - rows.mean()))
    result = breakdown.guarantee(
        make_pipeline(step, logistic()), X, Y, rows=1, contamination="drop", **QUICK
    )
    assert result.metrics.accuracy.proved is None and "whole table" in result.no_proof_reason


def test_a_search_may_choose_another_kernel_or_need_its_groups():
    kernels = GridSearchCV(SVC(), {"kernel": ["linear", "rbf"], "C": [0.3, 10]}, cv=2)
    grouped = GridSearchCV(logistic(), {"C": [0.1, 1]}, cv=GroupKFold(3)).fit(
        X, Y, groups=TABLE["region"]
    )
    for search, again in ((kernels, kernels), (grouped, grouped.best_estimator_)):
        result = breakdown.guarantee(search, X, Y, rows=10, **QUICK)
        refit = clone(again).fit(X, with_bad_rows(TABLE, result.witness)["y"])
        assert (
            result.metrics.accuracy.clean
            > refit.score(X, Y)
            == pytest.approx(result.metrics.accuracy.shown)
        )
    assert "search_not_repeated" in {notice.code for notice in result.warnings}


def test_a_list_of_dictionaries_takes_new_rows():
    records, model = X.to_dict("records"), make_pipeline(DictVectorizer(sparse=False), logistic())
    result = breakdown.guarantee(model, records, Y, rows=8, contamination="insert", **QUICK)
    assert result.witness.inserted and all(
        point.row in records for point in result.witness.inserted
    )


def test_harden_does_not_lend_a_loose_solver_the_exact_minimums_proof():
    rows, model = X * [1, 1, 0.01], LogisticRegression(C=1e4, tol=1e-2)
    result = breakdown.harden(model, rows, Y, tolerate=0.01, losses=["logistic"], rhos=[1], **QUICK)
    (own,) = (each for each in result.candidates if each.own)
    assert own.guarantee.accuracy.clean == pytest.approx(model.fit(rows, Y).score(rows, Y))
    assert own.guarantee.accuracy.proved is None and not own.chosen


def test_a_report_says_that_its_model_is_the_users_own():
    model = make_pipeline(StandardScaler(), logistic(class_weight="balanced"))
    gate = breakdown.audit(model, RAW, Y, "bounded", tolerate=0.02, **QUICK).report()
    assert "your own estimator" in gate and "the units that the classifier sees" in gate
    spec = breakdown.guarantee({"loss": "logistic", "C": 1}, RAW, Y, rows=1, **QUICK)
    assert "your own estimator" not in spec.report()
