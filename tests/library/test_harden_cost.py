"""What `harden` and a failed gate may suggest: within a cost, on ranks, or as a vote."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.api_schemas.contamination import rows_in_share
from breakdown.api_schemas.kinds.harden import share_for
from breakdown.estimators.inputs import InputError
from breakdown.solvers.fitting import held_out_rows
from breakdown.workers import records
from tests.evidence.folders import edit

QUICK = {"effort": "quick"}
SQUARE = {"losses": ["square"], "transforms": [], **QUICK}
OWN = {"loss": "logistic", "C": 1000}


def clouds(seed, n=200):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, 3)) + np.outer(y, [2.5, 1.5, 0]), y


def slanted(n=200):
    """One column is bluntly right in most rows. The rest need a difference, which a ridge loses."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    shared, blunt = 9 * rng.normal(size=n), y ^ (rng.random(n) < 0.15)
    return np.column_stack([shared + y + 0.3 * rng.normal(size=n), shared, blunt]), y


X, Y = clouds(0)
TESTED = dict(zip(("X_test", "y_test"), clouds(1, 60), strict=True))


def metric(name="accuracy", **limit):
    return {"type": "metric", "metric": name, **limit}


def folds(y):
    return [(np.setdiff1d(range(len(y)), held), held) for held in held_out_rows(y, 0)]


def held_out(model, rows, y):
    return balanced_accuracy_score(y, cross_val_predict(model, rows, y, cv=folds(y)))


def marked(result, mark):
    (found,) = (each for each in result.candidates if getattr(each, mark))
    return found


def test_nothing_dearer_than_the_cost_is_named_and_the_first_sentence_says_what_would_do():
    rows, y = slanted()
    gate = {"tolerate": 0.04, "criterion": metric("agreement", at_least=0.95), **SQUARE}
    lifted = breakdown.harden(OWN, rows, y, max_cost=None, **gate)
    loss = held_out(breakdown.RobustClassifier(**OWN), rows, y) - held_out(
        lifted.estimator, rows, y
    )
    assert loss > 0.03 and marked(lifted, "chosen").cost == pytest.approx(loss, abs=0.02)
    result = breakdown.harden(OWN, rows, y, **gate)
    assert (result.model, result.estimator, result.verdict) == (None, None, "fail")
    first, within = result.summary.split(". ")[0], result.within_cost
    assert f"would cost {100 * result.beyond_cost.cost:.3g} points" in first
    assert f"the most that is proved is {within.rows} row" in first and within.cost <= 0.03
    asked = {"criterion": gate["criterion"], "tolerate": within.fraction, **QUICK}
    again = breakdown.audit(within.model, rows, y, **asked, contamination="label_flip")
    assert (again.verdict, again.rows_tolerated) == ("pass", within.rows)
    assert "What could be had instead" in result.report()


def test_without_a_criterion_the_best_floor_within_the_cost_is_chosen(tmp_path):
    rows, y = slanted()
    result = breakdown.harden(OWN, rows, y, tolerate=0.03, max_cost=0.01, **SQUARE)
    own, choice = marked(result, "own"), marked(result, "chosen")
    assert choice.cv_balanced_accuracy >= own.cv_balanced_accuracy - 0.01 - 1e-9
    assert f"(clean {100 * choice.guarantee.balanced_accuracy.clean:.3g}%)" in result.summary
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path)
    edit(tmp_path / "job.json", lambda job: job["result"]["candidates"][0].update(cost=0.5))
    with pytest.raises(breakdown.Rejected, match="max_cost"):
        breakdown.verify(tmp_path)


def test_a_failed_gate_recommends_nothing_dearer_than_the_cost():
    rows, y = slanted()
    spec = {"loss": "logistic", "regularization": 1e-4}
    gate = {"contamination": "label_flip", "tolerate": 0.05, "criterion": metric(max_drop=0.01)}
    ideas = breakdown.audit(spec, rows, y, max_cost=None, **gate, **QUICK).recommendations
    cheap = breakdown.audit(spec, rows, y, max_cost=0.01, **gate, **QUICK)
    assert max(each.cost for each in ideas) > 0.01 == cheap.harden_request.max_cost
    assert [each.message for each in cheap.recommendations] == [
        each.message for each in ideas if each.cost <= 0.01
    ]


@pytest.mark.parametrize(("name", "scoring"), [("recall", "recall"), ("roc_auc", "roc_auc")])
def test_the_criterion_s_metric_is_cross_validated(name, scoring):
    spec = {"loss": "logistic", "regularization": 0.1, "standardize": False}
    result = breakdown.harden(spec, X, Y, criterion=metric(name, max_drop=0.2), **SQUARE)
    peer = LogisticRegression(C=1 / (2 * 160 * 0.1), tol=1e-10)
    own = marked(result, "own")
    assert own.cv_metric == pytest.approx(
        cross_val_score(peer, X, Y, cv=folds(Y), scoring=scoring).mean()
    )
    assert all(each.cost >= own.cv_metric - each.cv_metric - 1e-9 for each in result.candidates)


def test_flat_probabilities_are_not_usable_and_the_summary_says_so():
    asked = {"losses": ["logistic"], "rhos": [1], "transforms": [], **QUICK}
    result = breakdown.harden(OWN, X, Y, tolerate=0.05, **asked)
    assert np.ptp(result.estimator.predict_proba(X)[:, 1]) < 0.6
    assert marked(result, "own").usable_probabilities
    assert "no usable probabilities" in result.summary
    assert "no_usable_probabilities" in [each.code for each in result.warnings]
    result = breakdown.harden(OWN, X, Y, tolerate=0.005, criterion=metric(at_least=0.8), **asked)
    assert np.ptp(result.estimator.predict_proba(X)[:, 1]) > 0.9
    assert "usable" not in result.summary


@pytest.mark.parametrize("threat", ["label_flip", "drop"])
def test_heavy_tails_get_a_transform_that_is_frozen_if_rows_go(threat, tmp_path):
    rows, asked = np.exp(2 * X), {"contamination": threat, **QUICK}
    result = breakdown.harden(OWN, rows, Y, tolerate=0.02, losses=["square"], **asked)
    assert result.model.transform and result.model.estimates_transform() == (threat != "drop")
    again = breakdown.guarantee(result.estimator, rows, Y, rows=4, draws=0, **asked)
    assert again.metrics.balanced_accuracy.proved >= marked(result, "chosen").proved() > 0.8
    assert eval(result.python).fit(rows, Y).score(rows, Y) == result.estimator.score(rows, Y)
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path)


TREE = {"estimator": "DecisionTreeClassifier", "params": {"max_depth": 2}}
SELECTING = make_pipeline(StandardScaler(), SelectKBest(k=2), LogisticRegression())


@pytest.mark.parametrize(
    ("model", "threat"),
    [
        (GaussianNB(), "arbitrary"),
        (SELECTING, "label_flip"),
        (breakdown.VoteClassifier(GaussianNB(), 1), "drop"),
        (TREE, "label_flip"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "arbitrary"),
    ],
)
def test_a_vote_is_chosen_passes_its_gate_and_verifies(model, threat, tmp_path):
    gate = {"tolerate": 0.005, "contamination": threat, "criterion": metric(at_least=0.75)}
    gate |= TESTED | QUICK
    has_spec = threat == "arbitrary" and not isinstance(model, GaussianNB)
    narrowed = {"losses": ["square"], "transforms": []} if has_spec else {}
    narrowed |= {"vote_parts": [11]} if has_spec or model is SELECTING else {}
    result = breakdown.harden(model, X, Y, max_cost=0.05, **gate, **narrowed)
    choice, fitted = marked(result, "chosen"), result.estimator
    assert result.verdict == "pass" and choice.model.parts >= 3
    assert breakdown.audit(fitted, X, Y, draws=0, **gate).verdict == "pass"
    assert fitted.score(*TESTED.values()) == pytest.approx(result.test.guarantee.accuracy.clean)
    assert choice.cv_balanced_accuracy == pytest.approx(held_out(clone(fitted), X, Y))
    line = eval(result.python, {"breakdown": breakdown, "sklearn": sklearn, "model": GaussianNB()})
    assert line.parts == choice.model.parts and "vote of" in result.summary
    assert choice.model.parts in result.to_frame()["parts"]
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model)


def test_a_forged_vote_is_rejected(tmp_path):
    result = breakdown.harden(TREE, X, Y, tolerate=0.01, vote_parts=[13], max_cost=None, **QUICK)
    floor = marked(result, "chosen").guarantee.accuracy
    assert 0.5 < floor.proved <= floor.shown <= floor.clean and "vote of" in result.report()
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path)

    def flatter(job):
        job["result"]["candidates"][0]["guarantee"]["accuracy"]["proved"] += 0.01

    edit(tmp_path / "job.json", flatter)
    with pytest.raises(breakdown.Rejected, match="proved"):
        breakdown.verify(tmp_path)


def test_a_gate_that_only_refits_offers_a_search_and_votes_say_how_far_they_get():
    gate = breakdown.audit(TREE, X, Y, "label_flip", tolerate=0.2, draws=0, **QUICK)
    asked = gate.harden_request
    assert asked.criterion.type == "metric" and asked.model == gate.job.request.model
    result = breakdown.harden(TREE, X, Y, 0.2, criterion=metric(at_least=0.8), **QUICK)
    assert result.model is None and 0 < result.within_cost.rows < 40


@pytest.mark.parametrize(
    ("model", "fields", "words"),
    [
        (TREE, {"losses": ["square"]}, "are its votes"),
        (GaussianNB(), {"criterion": metric("roc_auc", at_least=0.8)}, "keep its predictions"),
        (OWN, {"criterion": {"type": "angle"}, "vote_parts": [5]}, "keep its predictions"),
        (OWN, {"contamination": "bounded", "transforms": ["rank"]}, "units of a radius"),
        (OWN, {"max_cost": -0.1}, "max_cost"),
    ],
)
def test_what_cannot_be_searched_is_refused(model, fields, words):
    with pytest.raises(InputError, match=words):
        breakdown.harden(model, X, Y, **fields)


def test_a_share_stands_for_its_rows():
    for rows, total in [(1, 3), (29, 100), (7, 3681), (99_999, 10**8 + 7), (5, 5)]:
        assert rows_in_share(share_for(rows, total), total) == rows


def test_a_stored_request_has_no_limit():
    stored = b'{"kind":"harden","dataset_id":"d","model":{"loss":"hinge","standardize":true}}'
    line = bytes(records._from_format(2, memoryview(stored)))
    assert b'"max_cost":null' in line and b'"vote_parts":[]' in line and b":true" in line
