"""The `guarantee` job and the honest gate, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.kinds.guarantee import Scores
from tests.maths.jobs import contaminated, context_of, run, standardized
from tests.maths.reference import two_clouds

FEATURES, SIGNS = two_clouds(1, 300, 3, 0.7)
TRAIN, TEST = slice(200), slice(200, None)
MODEL, FLIPS = {"loss": "logistic", "C": 0.1}, {"type": "label_flip"}


def ask(kind, effort="quick", model=MODEL, contamination=FLIPS, **fields):
    context = context_of(FEATURES[TRAIN], SIGNS[TRAIN])
    context.given_test = context_of(FEATURES[TEST], SIGNS[TEST]).table
    asked = {"model": model, "contamination": contamination, "test_dataset_id": "test"}
    return run(kind, context, effort=effort, **asked, **fields), context


def held_out_scores(signs):
    model = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10)
    model.fit(standardized(FEATURES[TRAIN], FEATURES[TRAIN]), signs)
    return model.decision_function(standardized(FEATURES[TEST], FEATURES[TRAIN]))


def accuracy_under(bad_rows):
    signs = contaminated(FEATURES[TRAIN], SIGNS[TRAIN], bad_rows)[1]
    return np.mean(held_out_scores(signs) * SIGNS[TEST] > 0)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_guarantee_holds_for_its_witness_and_for_flips_of_the_outermost_rows(shards):
    result, context = ask("guarantee", rows=6, shards=shards)
    accuracy, counts = result.metrics.accuracy, result.predictions
    assert accuracy.shown - 0.1 < accuracy.proved <= accuracy.shown < accuracy.clean
    assert accuracy_under(result.witness) == pytest.approx(accuracy.shown)
    assert result.summary.startswith(
        "If up to 6 of the 200 training labels (3%) are wrong, then on the test rows accuracy stays"
    )
    assert (
        counts.unknown < counts.changed and counts.proved + counts.changed + counts.unknown == 100
    )

    scores = Scores.model_validate_json(context.attachments["scores"])
    for direction in np.random.default_rng(0).normal(size=(20, 3)):
        signs = SIGNS[TRAIN].copy()
        signs[np.argsort(signs * (FEATURES[TRAIN] @ direction))[-6:]] *= -1
        found = held_out_scores(signs)
        assert np.all((scores.proved_low < found) & (found < scores.proved_high))


def test_no_bad_rows_guarantee_the_clean_fit():
    result, _ = ask("guarantee", rows=0)
    assert result.predictions.proved == 100
    assert result.metrics.recall.proved == result.metrics.recall.clean


def test_where_nothing_is_proved_the_result_says_why():
    result, _ = ask("guarantee", rows=1, contamination={"type": "arbitrary"})
    assert result.metrics.accuracy.proved is None and "`bounded`" in result.no_proof_reason
    assert result.coefficients[0].proved_low is None
    assert result.metrics.accuracy.shown < result.metrics.accuracy.clean


def test_a_held_intercept_is_named_where_it_stops_the_proof():
    model = {"loss": "logistic", "C": 0.1, "l1_ratio": 0.5}
    result, _ = ask("guarantee", model=model | {"fit_intercept": False}, rows=3)
    assert not result.most_proved("accuracy") or result.most_proved("accuracy").rows < 3
    assert "free intercept" in result.no_proof_reason and result.angle_degrees.proved is None
    assert ask("guarantee", model=model, rows=3)[0].most_proved("accuracy").rows == 3


def test_a_gate_never_proves_more_than_no_gate():
    criterion = {"type": "sign", "feature": "x1"}
    free = ask("breakdown", criterion=criterion)[0].rows_lower
    for share in (0.01, 0.04, (free - 0.5) / 200):
        gated, _ = ask("breakdown", criterion=criterion, tolerate_fraction=share)
        assert gated.verdict == "pass" and gated.rows_lower <= free


def test_a_gate_at_90_degrees_reports_the_harm_that_it_lets_through():
    result, _ = ask("breakdown", criterion={"type": "angle"}, tolerate_fraction=0.1)
    accuracy, *recalls = result.harm
    assert result.verdict == "pass"
    assert accuracy_under(accuracy.bad_rows) == pytest.approx(accuracy.shown)
    assert [recall.class_value for recall in recalls] == ["yes", "no"]
    assert recalls[0].shown < recalls[0].clean - 0.05
    assert "pass_allows_harm" in [warning.code for warning in result.warnings]


def test_a_share_under_one_row_is_tested_as_one():
    result, _ = ask("breakdown", contamination={"type": "arbitrary"}, tolerate_fraction=0.002)
    assert (result.rows_tolerated, result.verdict) == (1, "fail")
    assert "share_under_one_row" in [warning.code for warning in result.warnings]


def test_a_pass_under_arbitrary_rows_names_the_frozen_scaler():
    model, threat = {"loss": "sigmoid", "regularization": 0.01}, {"type": "arbitrary"}
    result, _ = ask("breakdown", model=model, contamination=threat, tolerate_fraction=0.005)
    assert result.verdict == "pass" and len(result.model.standardize.scale) == 3
    assert "frozen_scaler" in [assumption.code for assumption in result.assumptions]


def test_a_model_of_one_class_fails_a_gate_on_recall_with_no_bad_rows():
    criterion = {"type": "metric", "metric": "recall", "at_least": 0.5}
    model = {"loss": "logistic", "regularization": 100}
    result, _ = ask("breakdown", model=model, criterion=criterion, tolerate_fraction=0.01)
    assert (result.rows_lower, result.rows_upper, result.verdict) == (0, 0, "fail")
    assert "recall of 'yes' on the test rows is 0%, already below 50%" in result.summary
    assert "no_better_than_majority" in [warning.code for warning in result.warnings]


def test_a_model_of_one_feature_that_keeps_its_sign_has_not_turned():
    context = context_of(FEATURES[:, :1], SIGNS)
    result = run("guarantee", context, model=MODEL, contamination=FLIPS, rows=3, effort="quick")
    assert result.angle_degrees.shown == 0 <= result.angle_degrees.proved < 0.1
