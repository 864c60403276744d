"""A guarantee's curve, witnesses and sentence, against scikit-learn's own refits."""

import json
import re
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as scoring
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown.api_schemas.metrics import METRICS
from breakdown.verification.folder import digest
from tests.evidence.folders import edit
from tests.maths.reference import two_clouds

FEATURES, SIGNS = two_clouds(1, 220, 3, 0.7)
LABELS = (SIGNS > 0).astype(int)
X, y, X_TEST, Y_TEST = FEATURES[:120], LABELS[:120], FEATURES[120:], LABELS[120:]
ROWS = {"X": X, "y": y, "X_test": X_TEST, "y_test": Y_TEST, "effort": "quick"}
SPEC = {"loss": "logistic", "C": 0.3, "standardize": False}
LOGISTIC = LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-10)
BALANCED = make_pipeline(StandardScaler(), clone(LOGISTIC).set_params(class_weight="balanced"))
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
ASKED = ["roc_auc", "precision", "log_loss"]
JOBS = {
    "spec": (SPEC, LOGISTIC, {}),
    "shards": (SPEC, LOGISTIC, {"shards": 2}),
    "pipeline": (BALANCED, BALANCED, {}),
    "refits": (TREE, TREE, {"metrics": ["roc_auc", "precision", "brier"]}),
}


@cache
def answered(job):
    model, _, fields = JOBS[job]
    return breakdown.guarantee(model, **ROWS, rows=30, draws=20, **{"metrics": ASKED} | fields)


def figures_of(model):
    predicted, chances = model.predict(X_TEST), model.predict_proba(X_TEST)[:, 1]
    return {
        "accuracy": scoring.accuracy_score(Y_TEST, predicted),
        "balanced_accuracy": scoring.balanced_accuracy_score(Y_TEST, predicted),
        "precision": scoring.precision_score(Y_TEST, predicted, zero_division=0),
        "f1": scoring.f1_score(Y_TEST, predicted),
        "roc_auc": scoring.roc_auc_score(Y_TEST, chances),
        "log_loss": scoring.log_loss(Y_TEST, chances),
        "brier": scoring.brier_score_loss(Y_TEST, chances),
    }


def refitted(model, flips, rows=slice(None)):
    labels = y[rows].copy()
    labels[list(flips)] ^= 1
    return clone(model).fit(X[rows], labels)


def flips_in(witness):
    return [at for one in witness.replacements for at in one.row_indices]


def no_better(name, first, second):
    return METRICS[name].sign * (first - second) <= 1e-7


@pytest.mark.parametrize("job", JOBS)
def test_each_metric_has_the_witness_that_does_what_is_shown(job):
    result = answered(job)
    assert {*result.witnesses} == {name for name, limits in result.metrics if limits}
    for name in {*result.witnesses} - {"agreement"}:
        flips = flips_in(result.witnesses[name])
        own = figures_of(refitted(JOBS[job][1], flips))[name]
        assert 0 < len(flips) <= 30
        # Two scores that tie within the refit's doubt count in the model's favour.
        within = 1e-3 if name == "roc_auc" else 1e-5
        assert own == pytest.approx(getattr(result.metrics, name).shown, abs=within)


@pytest.mark.parametrize("job", JOBS)
def test_a_curve_worsens_steadily_to_the_headline(job):
    result = answered(job)
    counts = [point.rows for point in result.curve]
    assert counts == sorted({*counts}) and counts[-1] == 30 and 5 <= len(counts) <= 8
    assert result.curve[-1].random == result.random.metrics
    for name, last in result.curve[-1].metrics.items():
        limits = getattr(result.metrics, name)
        assert (last.shown, last.proved) == (limits.shown, limits.proved)
        each = [point.metrics[name] for point in result.curve]
        assert each[0].shown != last.shown
        for fewer, more in pairwise(each):
            assert no_better(name, more.shown, fewer.shown)
            assert more.proved is None or no_better(name, more.proved, fewer.proved)
        for point in result.curve:
            assert no_better(name, point.metrics[name].shown, point.random[name].worst)


def test_every_point_holds_for_every_set_of_flips():
    few = slice(10)
    asked = ROWS | {"X": X[few], "y": y[few], "metrics": ["accuracy", "brier"]}
    result = breakdown.guarantee(SPEC, **asked, rows=3, draws=0)
    assert [point.rows for point in result.curve] == [1, 2, 3]
    found = [figures_of(refitted(LOGISTIC, (), few))]
    for point in result.curve:
        sets = combinations(range(10), point.rows)
        found += [figures_of(refitted(LOGISTIC, flips, few)) for flips in sets]
        assert point.random is None
        for name in asked["metrics"]:
            own, worst = point.metrics[name], METRICS[name].worst(each[name] for each in found)
            assert own.proved == pytest.approx(worst, abs=1e-4)
            assert no_better(name, own.proved, worst) and no_better(name, worst, own.shown)


def test_the_sentence_gives_the_most_rows_that_have_a_useful_proof():
    result = breakdown.guarantee(SPEC, **ROWS, rows=40, draws=5)
    point = result.most_proved("accuracy")
    beyond = breakdown.guarantee(SPEC, **ROWS, rows=point.rows + 1, draws=0, curve=False)
    majority = 1 - Y_TEST.mean()
    assert point.metrics["accuracy"].proved > majority >= (beyond.metrics.accuracy.proved or 0)
    assert result.summary.startswith(
        "No useful bound on accuracy on the test rows is proved when up to 40 of the 120 training "
        f"labels (33.3%) are wrong. There is one for up to {point.rows} rows ("
    )
    bounds = re.findall(r"stays at or above ([\d.]+)%", result.summary)
    assert [*map(float, bounds)] == [pytest.approx(100 * point.metrics["accuracy"].proved)]
    assert "A search found 40 rows" in result.summary and "5 random sets of 40" in result.summary
    assert len(beyond.curve) == 1 and "rows accuracy stays" not in beyond.summary


def test_the_sentence_names_what_was_asked_in_its_order():
    only = {"type": "label_flip", "only": {"column": "group", "values": ["b"]}}
    result = breakdown.guarantee(
        SPEC | {"threshold": 0.3},
        **ROWS,
        rows=3,
        contamination=only,
        groups=np.resize(["a", "b", "c"], 120),
        metrics=["log_loss", "precision"],
        draws=0,
    )
    found = re.match(
        r"If up to 3 of the 120 training labels \(2.5%\) are wrong, all of them where 'group' is "
        r"'b', then on the test rows log loss stays at or below (\S+) \(clean \S+\), and precision "
        r"of '1' at a threshold of 0.3 stays at or above (\S+)% ",
        result.summary,
    )
    assert 0 <= float(found[1]) - result.metrics.log_loss.proved < 1e-3
    assert 0 <= result.metrics.precision.proved - float(found[2]) / 100 + 1e-9 < 1e-3


@pytest.mark.parametrize(
    ("metrics", "figures"),
    [
        (None, r"accuracy is \S+%"),
        (["roc_auc", "accuracy"], r"AUC is \S+, and accuracy is \S+%"),
    ],
)
def test_labels_in_words_leave_the_sentence_its_metrics(metrics, figures):
    words = {"y": np.where(y, "cat", "dog"), "y_test": np.where(Y_TEST, "cat", "dog")}
    result = breakdown.guarantee(SPEC, **ROWS | words, rows=0, metrics=metrics)
    assert re.fullmatch(rf"With no bad rows, on the test rows {figures}\.", result.summary)


@pytest.mark.parametrize("job", ["spec", "refits"])
def test_a_curve_counts_groups(job):
    groups, threat = np.arange(120) ** 2 // 400, {"type": "label_flip", "by": "group"}
    model, own, _ = JOBS[job]
    result = breakdown.guarantee(
        model, **ROWS, rows=2, contamination=threat, groups=groups, draws=5
    )
    alone = [refitted(own, np.flatnonzero(groups == one)) for one in np.unique(groups)]
    figures = [each.score(X_TEST, Y_TEST) for each in alone]
    first = result.curve[0].metrics["accuracy"]
    assert [point.rows for point in result.curve] == [1, 2] and "groups" in result.summary
    assert min(abs(first.shown - each) for each in figures) < 1e-9
    assert (first.proved or 0) <= min(figures) + 1e-9 and (first.proved is None) == (own is TREE)


def test_guessing_is_what_a_constant_model_does():
    result = breakdown.guarantee(SPEC, **ROWS, rows=0, metrics=[*figures_of(refitted(TREE, ()))])
    guesses = DummyClassifier(strategy="prior"), DummyClassifier(strategy="constant", constant=1)
    prior, always = (figures_of(each.fit(X_TEST, Y_TEST)) for each in guesses)
    for name, figure in (prior | {name: always[name] for name in ("precision", "f1")}).items():
        assert result.guessing[name] == pytest.approx(figure)


def test_fewer_rows_keep_their_proof_where_more_could_change_a_step(tmp_path):
    rare = [
        np.column_stack([rows, np.where(np.arange(len(rows)) < 3, 1, np.nan)])
        for rows in (X, X_TEST)
    ]
    model, asked = (
        make_pipeline(SimpleImputer(strategy="constant"), LOGISTIC),
        {"X": rare[0], "X_test": rare[1]},
    )
    result = breakdown.guarantee(model, **ROWS | asked, rows=5, contamination="drop", draws=0)
    proved = [point.rows for point in result.curve if point.metrics["accuracy"].proved]
    assert proved == [1, 2] and "There is one for up to 2 rows" in result.summary
    assert result.metrics.accuracy.proved is None and "With 3 bad rows" in result.no_proof_reason
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model=model)


def test_a_sparse_models_coefficients_are_listed_for_one_witness():
    wide = [sparse.csr_array(np.pad(rows, ((0, 0), (0, 2997)))) for rows in (X, X_TEST)]
    rows = ROWS | {"X": wide[0], "X_test": wide[1]}
    result = breakdown.guarantee(SPEC, **rows, rows=2, draws=0)
    assert len(result.witness.fit.coefficients) == 3000
    assert [each.fit.coefficients for each in result.witnesses.values()] == [None] * 4
    assert flips_in(result.witnesses["accuracy"]) == flips_in(result.witness)


def raise_a_bound(result, _):
    result["curve"][0]["metrics"]["roc_auc"]["proved"] = result["metrics"]["roc_auc"]["clean"]


def lower_what_is_shown(result, _):
    result["curve"][1]["metrics"]["accuracy"]["shown"] -= 0.01


def improve_the_draws(result, _):
    result["curve"][1]["random"]["accuracy"]["median"] += 0.01


def swap_a_witness(result, _):
    result["witnesses"]["precision"]["replacements"][0]["row_indices"].pop()


def move_a_proof_to_more_rows(result, certificate):
    for each in (result, certificate, certificate["stand_in"] or {"curve": [{}]}):
        for point in each["curve"][:1]:
            point["rows"] = 29


FORGERIES = [raise_a_bound, lower_what_is_shown, improve_the_draws, swap_a_witness]


@pytest.mark.parametrize("job", JOBS)
def test_verify_confirms_a_curve(job, tmp_path):
    answered(job).save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model=JOBS[job][0])


@pytest.mark.parametrize(
    ("job", "forge"),
    [
        *(("spec", forge) for forge in (*FORGERIES, move_a_proof_to_more_rows)),
        ("pipeline", raise_a_bound),
        ("refits", lower_what_is_shown),
    ],
)
def test_verify_rejects_a_forged_point_or_witness(job, forge, tmp_path):
    answered(job).save_evidence(tmp_path)
    paths = [tmp_path / name for name in ("job.json", "certificate.json")]
    saved, certificate = (json.loads(path.read_text()) for path in paths)
    forge(saved["result"], certificate)
    for path, content in zip(paths, (saved, certificate), strict=True):
        path.write_text(json.dumps(content))
    if job != "spec":
        mended = {"job.json": digest("job.json", paths[0].read_bytes())}
        edit(tmp_path / "own_model.json", lambda own: own["sha256"].update(mended))
    with pytest.raises(breakdown.Rejected, match=r"curve|witnesses"):
        breakdown.verify(tmp_path, model=JOBS[job][0])
