"""Verification accepts honest results, and rejects changed ones."""

import copy
from dataclasses import replace
from functools import cache

import pytest

from breakdown.proof.hints import packed, unpacked
from breakdown.prover.drivers import searching_only
from breakdown.verification import NOT_CHECKED, Rejected, verify
from tests.classes.jobs import FLIPS, LOGISTIC, evidence_of


@cache
def _honest(kind, loss):
    fields = {"rows": 2} if kind == "guarantee" else {}
    return evidence_of(kind, LOGISTIC | {"loss": loss}, **FLIPS, **fields)


def honest(kind, loss="logistic"):
    return copy.deepcopy(_honest(kind, loss))


@pytest.mark.parametrize("kind", ["breakdown", "guarantee"])
@pytest.mark.parametrize("loss", ["logistic", "square"])
def test_an_honest_result_is_verified_and_names_the_closest_classes(kind, loss):
    evidence = honest(kind, loss)
    lines = [*verify(evidence)]
    assert any(line.startswith("The proof holds") for line in lines)
    assert not any(line.startswith(NOT_CHECKED) for line in lines)
    assert sorted(evidence.result.weakest_pair) == ["b", "c"]


@pytest.mark.parametrize("threat", ["drop", "insert", "bounded", "arbitrary"])
@pytest.mark.parametrize("standardize", [True, "fixed"])
def test_a_gate_under_each_contamination_is_verified(threat, standardize):
    fields = {"contamination": {"type": threat}, "tolerate_fraction": 0.02}
    fields["criterion"] = {"type": "angle"}
    model = LOGISTIC | {"regularization": 1, "standardize": standardize}
    evidence = evidence_of("breakdown", model, **fields)
    assert (evidence.result.verdict == "pass") == (threat != "arbitrary")
    assert [*verify(evidence)][-1].startswith("Every number")


@pytest.mark.parametrize("loss", ["logistic", "square"])
def test_a_bound_past_the_proof_is_rejected(loss):
    evidence = honest("breakdown", loss)
    evidence.result.rows_lower = evidence.certificate.rows_lower = evidence.result.rows_upper + 1
    with pytest.raises(Rejected, match="The proof does not"):
        [*verify(evidence)]


def test_a_box_that_does_not_prove_itself_is_rejected():
    with searching_only("softmax_region"):
        evidence = evidence_of("guarantee", LOGISTIC, **FLIPS, rows=2)
    (grounds,) = evidence.certificate.grounds
    evidence.certificate.grounds = [
        replace(grounds, hints={"box": packed(unpacked(grounds.hints["box"]) / 3)})
    ]
    with pytest.raises(Rejected, match="prove themselves"):
        [*verify(evidence)]


def test_an_intercept_may_differ_by_rounding_under_a_heavy_ridge_and_no_more():
    model = LOGISTIC | {"regularization": 1e12, "class_weight": "balanced"}
    evidence = evidence_of("breakdown", model, **FLIPS)
    evidence.certificate.fit[0] += 1e-16
    assert [*verify(evidence)][-1].startswith("Every number")
    evidence.certificate.fit[0] += 1e-12
    with pytest.raises(Rejected, match="not the minimiser"):
        [*verify(evidence)]


def _relabel(evidence):
    evidence.result.witness.replacements[0].label = "no such class"


def _unflip(evidence):
    del evidence.result.witness.replacements[1:]
    del evidence.result.witness.replacements[0].row_indices[1:]


def _move_the_fit(evidence):
    evidence.certificate.fit[1] *= 1.001


def _move_a_refit(evidence):
    evidence.certificate.shots[0].fit[1] += 0.01


def _rename_the_pair(evidence):
    evidence.result.weakest_pair = ["a", "b"]


def _raise_the_floor(evidence):
    evidence.result.metrics.accuracy.proved += 0.02


def _change_a_coefficient(evidence):
    evidence.result.fit.class_coefficients[2][1] *= 1.001


def _change_a_prediction(evidence):
    evidence.scores.predicted[0] = "c"


@pytest.mark.parametrize(
    ("kind", "forge", "failure"),
    [
        ("breakdown", _relabel, "a class that the table does not have"),
        ("breakdown", _unflip, "does not break"),
        ("breakdown", _move_the_fit, "not the minimiser"),
        ("breakdown", _rename_the_pair, "weakest_pair"),
        ("breakdown", _change_a_coefficient, "class_coefficients"),
        ("guarantee", _move_a_refit, "not the best fit"),
        ("guarantee", _raise_the_floor, "accuracy.proved"),
        ("guarantee", _change_a_prediction, "predicted"),
    ],
)
def test_a_forgery_is_rejected(kind, forge, failure):
    forge(evidence := honest(kind))
    with pytest.raises(Rejected, match=failure):
        [*verify(evidence)]


def _under_a_lasso(strength, rows, **fields):
    model = {"loss": "squared_hinge", "regularization": strength, "l1_ratio": 1}
    return evidence_of("guarantee", model, rows=rows, **FLIPS, **fields)


def test_no_bad_rows_turn_no_boundary_even_if_one_has_no_direction():
    result = _under_a_lasso(1.8, rows=0).result
    assert [any(row) for row in result.fit.class_coefficients] == [True, False, False]
    assert result.witness.angle_degrees == 0


def test_the_last_releases_turn_of_a_constant_model_is_verified():
    evidence = _under_a_lasso(10, rows=2, curve=False)
    evidence.certificate.edition, evidence.result.model, evidence.result.random = 2, None, None
    # That release had none of these.
    evidence.request.curve, evidence.certificate.curve = True, []
    evidence.result.curve, evidence.result.witnesses, evidence.result.guessing = [], {}, {}
    evidence.result.angle_degrees.shown = 90.0
    assert [*verify(evidence)][-1].startswith("Every number")


def test_a_turn_that_is_all_rounding_is_compared_as_an_angle():
    evidence = evidence_of("guarantee", rows=0, **FLIPS)
    evidence.result.angle_degrees.proved += 1e-7
    assert [*verify(evidence)][-1].startswith("Every number")
    evidence.result.angle_degrees.proved += 1e-3
    with pytest.raises(Rejected, match="angle_degrees"):
        [*verify(evidence)]
