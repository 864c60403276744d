"""A default never decides an answer that the user did not ask for."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

import breakdown
from tests.library.own_training import EXACT, NUMBERS, people

TABLE = people(200, 1)
X, Y = (TABLE[NUMBERS] - TABLE[NUMBERS].mean()) / TABLE[NUMBERS].std(), TABLE["y"]
SPEC = {"loss": "logistic", "C": 0.1, "standardize": False}
QUICK = {"effort": "quick"}
RECALL = {"type": "metric", "metric": "recall", "at_least": 0.1}


def code_of(call, *arguments, **fields):
    with pytest.raises(breakdown.InputError) as error:
        call(*arguments, **fields)
    return error.value.problem.code


def test_a_gate_with_no_criterion_fails_on_harm_that_the_angle_lets_through():
    gate = breakdown.audit(SPEC, X, Y, tolerate=0.03, **QUICK)
    worst = max(gate.harm, key=lambda each: each.clean - each.shown)
    assert gate.verdict == "fail" and gate.rows_lower > gate.rows_tolerated
    assert f"recall of '{worst.class_value}'" in gate.verdict_reason
    assert "training rows" in gate.verdict_reason
    bad = Y.to_numpy().copy()
    bad[[row for one in worst.bad_rows.replacements for row in one.row_indices]] ^= 1
    predicted = LogisticRegression(C=0.1, **EXACT).fit(X, bad).predict(X)
    assert recall_score(Y, predicted, pos_label=int(worst.class_value)) == pytest.approx(
        worst.shown
    )
    assert worst.clean - worst.shown >= 0.05 and gate.harden_request.criterion.metric == "recall"
    assert breakdown.audit(SPEC, X, Y, criterion="angle", tolerate=0.03, **QUICK).verdict == "pass"


def test_a_gate_with_no_criterion_passes_only_a_useful_model():
    apart = X.assign(score=X["score"] + 6 * Y)
    assert breakdown.audit(SPEC, apart, Y, tolerate=0.005, **QUICK).verdict == "pass"
    rare = (X["score"] > 1) * 1
    useless = breakdown.audit(SPEC | {"C": 1e-4}, X, rare, tolerate=0.005, **QUICK)
    assert useless.verdict == "fail" and "majority class" in useless.verdict_reason


def test_a_gate_or_a_guarantee_needs_a_convex_losss_penalty():
    bare = {"loss": "logistic"}
    assert code_of(breakdown.audit, bare, X, Y, tolerate=0.01) == "missing_penalty"
    assert code_of(breakdown.guarantee, bare, X, Y, rows=1) == "missing_penalty"
    assert breakdown.audit(bare, X, Y, "arbitrary", **QUICK).rows_upper == 1
    assert breakdown.guarantee({"loss": "sigmoid"}, X, Y, rows=0, **QUICK).rows == 0


def test_a_recall_needs_its_class_named():
    words = Y.map({0: "legit", 1: "fraud"})
    assert code_of(breakdown.audit, SPEC, X, words, criterion=RECALL) == "class_required"
    assert (
        code_of(breakdown.guarantee, SPEC, X, words, rows=1, metrics=["recall"]) == "class_required"
    )
    assert breakdown.guarantee(SPEC, X, words, rows=0, **QUICK).metrics.recall is None
    right = recall_score(Y, LogisticRegression(C=0.1, **EXACT).fit(X, Y).predict(X))
    for labels, criterion, more, name in (
        (words, RECALL, {"positive": "fraud"}, "fraud"),
        (words, RECALL | {"class_value": "fraud"}, {}, "fraud"),
        (Y, RECALL, {}, "1"),
        (Y == 1, RECALL, {}, "True"),
    ):
        gate = breakdown.audit(
            SPEC, X, labels, criterion=criterion, tolerate=0.005, **more, **QUICK
        )
        assert gate.criterion_values.clean == pytest.approx(right)
        assert f"recall of '{name}' on the training rows" in gate.verdict_reason


def test_a_sentence_says_which_rows_its_metric_is_of():
    test = {"X_test": X[:50], "y_test": Y[:50]}
    assert "on the training rows" in breakdown.guarantee(SPEC, X, Y, rows=1, **QUICK).summary
    assert "on the test rows" in breakdown.guarantee(SPEC, X, Y, rows=1, **test, **QUICK).summary


@pytest.mark.parametrize("threat", ["bounded", "insert", "arbitrary"])
def test_only_rows_that_could_exist_fail_a_gate(threat):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(["a", "b", "c"], 150) for name in ("site", "kind")})
    labels = (rng.random(150) < np.where(rows["site"] == "a", 0.9, 0.15)) * 1
    contamination = {"type": threat} | ({} if threat == "arbitrary" else {"radius": 60})
    spec = {"loss": "logistic", "C": 1, "standardize": "fixed"}
    gate = breakdown.audit(spec, rows, labels, contamination, "angle", 0.02, **QUICK)
    assert gate.verdict == "inconclusive" and "no such rows could exist" in gate.verdict_reason
    assert gate.relaxed_witness.size <= gate.rows_tolerated < gate.rows_upper
    for point in (*gate.witness.replacements, *gate.witness.inserted):
        assert point.features is None or {*point.row.values()} <= {"a", "b", "c"}


def test_hardens_verdict_is_the_gates_on_the_test_rows():
    gate = {"type": "metric", "metric": "accuracy", "at_least": 0.6}
    asked = {"criterion": gate, "tolerate": 0.005, "X_test": X[:60], "y_test": 1 - Y[:60], **QUICK}
    result = breakdown.harden(SPEC, X, Y, losses=["square"], **asked)
    assert result.verdict == breakdown.audit(result.model, X, Y, **asked).verdict == "fail"
    assert result.own_test.verdict == breakdown.audit(SPEC, X, Y, **asked).verdict == "fail"
    assert "proved to pass" not in result.summary and repr(result).startswith("FAIL: ")


def test_a_first_level_that_drops_can_empty_limits_the_proof():
    rows = X.assign(site=np.where(np.arange(200) < 3, "a", np.where(X["age"] > 0, "b", "c")))
    asked = {"contamination": "drop", **QUICK}
    assert breakdown.guarantee(SPEC, rows, Y, rows=2, **asked).metrics.accuracy.proved
    assert (
        "first level of 'site'"
        in breakdown.guarantee(SPEC, rows, Y, rows=3, **asked).no_proof_reason
    )
    assert breakdown.audit(SPEC, rows, Y, **asked).rows_lower == 3


def test_a_designed_loss_freezes_the_levels_that_its_proof_needs():
    rows = X.assign(region=TABLE["region"], score=X["score"] + 3 * Y)
    design = breakdown.loss_design(SPEC | {"loss": "hinge"}, rows, Y, rhos=[0], **QUICK)
    gate = breakdown.audit(design.model, rows, Y, "arbitrary", "angle", 0.005, **QUICK)
    assert design.rows_lower > 1 and gate.verdict == "pass"
