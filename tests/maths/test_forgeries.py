"""Verification in process, of results that were changed or that a dishonest job wrote."""

from dataclasses import replace

import pytest
from pydantic import TypeAdapter, ValidationError

from api_schemas.kinds import JobRequest
from api_schemas.kinds.guarantee import Scores
from breakdown.answers.certificates import CertificateFile
from breakdown.answers.identity import dataset_id
from breakdown.answers.local import LocalContext, answer
from breakdown.answers.verification import (
    NOT_CHECKED,
    Evidence,
    Rejected,
    bounds,
    second_solver,
    verify,
)
from breakdown.model import space
from breakdown.model.losses import LOSSES, Loss
from breakdown.solvers import fitting
from tests.maths.reference import two_clouds
from workers.datasets import table_from_arrays

FLIPS = {"contamination": {"type": "label_flip"}}
LOGISTIC = {"loss": "logistic", "regularization": 0.1}
RECALL = {"type": "metric", "metric": "recall", "max_drop": 0.1}
GUARANTEE = {"kind": "guarantee", "rows": 1}


def table_of(seed=0, n=24):
    features, signs = two_clouds(seed, n=n, dimension=2, distance=2)
    table = table_from_arrays(features * [1, 50] + 3, signs, row_ids=[f"r{i}" for i in range(n)])
    table.dataset.id = dataset_id(table, table.encoding)
    return replace(table, given_encoding=table.encoding)


def evidence_of(model, test=None, **fields):
    context = LocalContext(table := table_of(), given_test=test)
    fields = {"kind": "breakdown", "dataset_id": table.dataset.id, "effort": "quick"} | fields
    fields |= {"test_dataset_id": test.dataset.id} if test else {}
    request = TypeAdapter(JobRequest).validate_python(fields | {"model": model})
    result, files = answer(request, context), context.attachments
    certificate = CertificateFile.model_validate_json(files["certificate"])
    scores = Scores.model_validate_json(files["scores"]) if "scores" in files else None
    request = request.resolved(table.dataset)
    return Evidence(request, result, certificate, table, test, scores=scores)


def assert_whole(evidence):
    assert not [line for line in verify(evidence) if line.startswith(NOT_CHECKED)]


def assert_rejected(evidence, reason):
    with pytest.raises(Rejected, match=reason):
        list(verify(evidence))


def changes(value, path=""):
    """Each copy of a JSON value that differs from it in one place."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ((at, value | {key: new}) for at, new in changes(inner, f"{path}.{key}"))
    elif isinstance(value, list):
        yield path, value[:-1] if value else [{"code": "added", "message": "All is well."}]
        for place, inner in enumerate(value[:2]):
            for at, new in changes(inner, path):
                yield at, [*value[:place], new, *value[place + 1 :]]
    elif isinstance(value, bool):
        yield f"{path}={not value}", not value
    elif isinstance(value, int | float):
        yield path, value + 1 if isinstance(value, int) else value + 1e-3 * (abs(value) + 0.1)
    elif value is None:
        yield from ((path, new) for new in (1, "pass", [1.0, 1.0]))
    else:
        yield path, "pass" if value in ("fail", "inconclusive") else f"{value}1"


def remembering(function, key):
    known = {}

    def remembered(*given):
        if key(*given) not in known:
            known[key(*given)] = function(*given)
        return known[key(*given)]

    return remembered


CLAIMS_LESS = (".truncated=True", ".proved=False")


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (LOGISTIC, {"contamination": {"type": "bounded"}, "tolerate_fraction": 0.5}),
        (LOGISTIC, FLIPS | {"tolerate_fraction": 0.05}),
        ({"loss": "sigmoid", "regularization": 0.03}, FLIPS),
        (LOGISTIC, {"kind": "loss_design", "rhos": [0.5]}),
        (LOGISTIC, {"contamination": {"type": "drop"}, "criterion": RECALL, "test": table_of(1)}),
        (LOGISTIC, GUARANTEE | {"contamination": {"type": "insert"}}),
    ],
)
def test_a_change_to_any_part_of_a_result_is_rejected(model, fields, monkeypatch):
    evidence = evidence_of(model, **fields)
    # The certificate does not change, so its proof need be checked only once for each count.
    monkeypatch.setattr(bounds, "check", remembering(bounds.check, lambda *_: None))
    limits = remembering(bounds.checked_limits, lambda _, rows, *__: rows)
    monkeypatch.setattr(bounds, "checked_limits", limits)
    assert_whole(evidence)
    monkeypatch.setattr(second_solver, "MOST_ROWS", 0)
    accepted, tried = [], 0
    for path, changed in changes(evidence.result.model_dump(mode="json")):
        try:
            result = type(evidence.result).model_validate(changed)
            tried += 1
            list(verify(replace(evidence, result=result)))
        except (Rejected, ValidationError):
            continue
        accepted.append(path)
    assert tried > 15
    assert [path for path in accepted if not path.endswith(CLAIMS_LESS)] == []


def test_a_change_to_a_guarantees_scores_or_its_question_is_rejected():
    evidence = evidence_of(LOGISTIC, table_of(1), **GUARANTEE, contamination={"type": "bounded"})
    assert_whole(evidence)
    scores, request = evidence.scores, evidence.request
    raised = scores.model_copy(update={"proved_low": [low + 1e-3 for low in scores.proved_low]})
    assert_rejected(replace(evidence, scores=raised), "scores.csv")
    assert_rejected(replace(evidence, given_test=table_of(2)), "test table")
    easier = replace(evidence.given_test, features=evidence.given_test.features * 2)
    assert_rejected(replace(evidence, given_test=easier), "test table is not the dataset")
    assert_rejected(replace(evidence, request=request.model_copy(update={"rows": 8})), "8 bad rows")
    evidence.certificate.shots[0].fit[0] += 0.5
    assert_rejected(evidence, "not the best fit")


def test_a_proof_of_one_criterion_does_not_serve_a_stricter_one():
    criterion = {"type": "angle", "degrees": 60}
    evidence = evidence_of(LOGISTIC, **FLIPS, criterion=criterion)
    assert evidence.result.rows_lower > 1
    evidence.request.criterion.degrees = evidence.certificate.criterion.degrees = 2
    assert_rejected(evidence, "The proof supports")


def test_another_table_under_the_same_id_is_rejected():
    evidence = evidence_of(LOGISTIC)
    other = replace(evidence.table, features=table_of(1).features)
    assert_rejected(replace(evidence, table=other), "is not the dataset")


@pytest.mark.parametrize("strength", [0.1, 1e6])
def test_a_fit_that_is_not_the_minimiser_is_rejected(strength):
    evidence = evidence_of({"loss": "logistic", "regularization": strength}, **FLIPS)
    assert_whole(evidence)
    intercept, first, second = evidence.certificate.fit
    evidence.certificate.fit = [intercept, first - second / 10, second + first / 10]
    assert_rejected(evidence, "not the minimiser")


def test_a_poor_minimum_of_a_bounded_loss_is_rejected():
    evidence = evidence_of({"loss": "sigmoid"})
    evidence.certificate.fit = evidence.certificate.minus_fit
    assert_rejected(evidence, "not the minimiser")


def test_a_penalty_that_tuning_does_not_pick_is_rejected(monkeypatch):
    model = {"loss": "logistic", "regularization_grid": [0.01, 100]}
    assert_whole(evidence_of(model, **FLIPS))
    with monkeypatch.context() as patch:
        honest = fitting._folds
        patch.setattr(fitting, "_folds", lambda *given: ((h, w[::-1]) for h, w in honest(*given)))
        evidence = evidence_of(model, **FLIPS)
    assert_rejected(evidence, "The certificate is for λ")


@pytest.mark.parametrize("kept", [slice(3), slice(None, None, -1)])
def test_landmarks_must_span_the_tables_space(kept, monkeypatch):
    with monkeypatch.context() as patch:
        honest = space.choose_landmarks
        patch.setattr(space, "choose_landmarks", lambda *given: honest(*given)[kept])
        evidence = evidence_of(LOGISTIC | {"kernel": {"type": "gaussian"}}, **FLIPS)
    if kept.step:
        assert_whole(evidence)
    else:
        assert_rejected(evidence, "landmarks")


@pytest.mark.parametrize(
    "loss", ["hinge", "squared_hinge", "logistic", "exponential", "modified_huber", "square"]
)
def test_cvxpy_catches_a_mistake_that_the_job_and_the_checker_share(loss, monkeypatch):
    model = {"loss": loss, "regularization": 0.1, "l1_ratio": 0.3}
    findings = list(verify(evidence_of(model)))
    assert sum(line.startswith("cvxpy reaches") for line in findings) == 2
    monkeypatch.setitem(LOSSES, loss, Loss(LOSSES[loss].shape, scale=3.0))
    assert_rejected(evidence_of(model), "cvxpy improves on the fit")


def test_a_table_too_large_for_cvxpy_is_said_to_be(monkeypatch):
    monkeypatch.setattr(second_solver, "MOST_CELLS", 10)
    findings = verify(evidence_of(LOGISTIC))
    assert any(line.startswith(f"{NOT_CHECKED} the fit against cvxpy") for line in findings)


def test_a_bound_at_another_rho_needs_its_proof():
    evidence = evidence_of({"loss": "hinge"}, kind="loss_design", rhos=[0, 0.5])
    assert_whole(evidence)
    (other,) = evidence.certificate.cap_proofs
    (point,) = [point for point in evidence.result.points if point.rho == other.rho]
    point.rows_lower += 1
    assert_rejected(evidence, "rows_lower")
    other.rows_lower += 1
    assert_rejected(evidence, "The proof at ρ")


def test_a_recommendation_that_fails_cannot_be_said_to_pass():
    evidence = evidence_of(LOGISTIC, **FLIPS, tolerate_fraction=0.5)
    for file in (evidence.result, evidence.certificate):
        file.recommendations[0].result.verdict = "pass"
    assert_rejected(evidence, "recommendation")
