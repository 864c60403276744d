"""Verification in process, of results that were changed or that a dishonest job wrote."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.data.identity import dataset_id
from breakdown.data.table import table_from_arrays
from breakdown.jobs import bracketing
from breakdown.jobs.kinds.breakdown import run_gate
from breakdown.jobs.running import LocalContext, answer
from breakdown.model import space
from breakdown.model.losses import LOSSES, Loss
from breakdown.overtime import OutOfTime
from breakdown.results import steps
from breakdown.results.certificates import CertificateFile
from breakdown.results.recommendations import outcome_in, outcome_of
from breakdown.results.retraining.specs import SpecProcedure
from breakdown.solvers import fitting
from breakdown.verification import NOT_CHECKED, Evidence, Rejected, claims, fits, verify
from tests.maths.reference import two_clouds

FLIPS = {"contamination": {"type": "label_flip"}}
LOGISTIC = {"loss": "logistic", "regularization": 0.1}
FIXED = LOGISTIC | {"standardize": "fixed"}
BOUNDED = {"contamination": {"type": "bounded"}}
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
    assert not [line for line in verify(evidence, run_gate) if line.startswith(NOT_CHECKED)]


def assert_rejected(evidence, reason):
    with pytest.raises(Rejected, match=reason):
        list(verify(evidence, run_gate))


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


def gate_of(question):
    """Tells a job's own question from those of its recommendations."""
    return question.problem.loss, question.problem.regularization, question.contamination.name


CLAIMS_LESS = (".truncated=True", ".proved=False")


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (FIXED, BOUNDED | {"tolerate_fraction": 0.5}),
        (LOGISTIC, BOUNDED | {"tolerate_fraction": 0.05}),
        (LOGISTIC, FLIPS | {"tolerate_fraction": 0.05}),
        ({"loss": "sigmoid", "regularization": 0.03}, FLIPS),
        (LOGISTIC, {"kind": "loss_design", "rhos": [0.5]}),
        (FIXED, {"contamination": {"type": "drop"}, "criterion": RECALL, "test": table_of(1)}),
        (FIXED, GUARANTEE | {"contamination": {"type": "insert"}}),
        (LOGISTIC, GUARANTEE | {"contamination": {"type": "insert"}}),
    ],
)
def test_a_change_to_any_part_of_a_result_is_rejected(model, fields, monkeypatch):
    evidence = evidence_of(model, **fields)
    # The certificate does not change, so its proof need be checked only once for each count.
    limits = remembering(claims.checked_limits, lambda asked, rows, *_: (gate_of(asked), rows))
    monkeypatch.setattr(claims, "checked_limits", limits)
    assert_whole(evidence)
    monkeypatch.setattr(fits, "MOST_ROWS", 0)
    accepted, tried = [], 0
    for path, changed in changes(evidence.result.model_dump(mode="json")):
        try:
            result = type(evidence.result).model_validate(changed)
            tried += 1
            list(verify(replace(evidence, result=result), run_gate))
        except (Rejected, ValidationError):
            continue
        accepted.append(path)
    assert tried > 15
    assert [path for path in accepted if not path.endswith(CLAIMS_LESS)] == []


def test_a_change_to_a_guarantees_scores_or_its_question_is_rejected():
    evidence = evidence_of(FIXED, table_of(1), **GUARANTEE, **BOUNDED)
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
    evidence = evidence_of({"loss": "sigmoid", "standardize": "fixed"})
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
    model = {"loss": loss, "regularization": 0.1, "l1_ratio": 0.3, "standardize": "fixed"}
    findings = list(verify(evidence_of(model)))
    assert sum(line.startswith("cvxpy reaches") for line in findings) == 2
    monkeypatch.setitem(LOSSES, loss, Loss(LOSSES[loss].shape, scale=3.0))
    assert_rejected(evidence_of(model), "cvxpy improves on the fit")


def test_a_table_too_large_for_cvxpy_is_said_to_be(monkeypatch):
    monkeypatch.setattr(fits, "MOST_CELLS", 10)
    evidence = evidence_of(LOGISTIC)
    assert any("not compared with cvxpy" in line for line in verify(evidence))
    assert_whole(evidence)


def test_a_bound_at_another_rho_needs_its_proof():
    evidence = evidence_of({"loss": "hinge"}, kind="loss_design", rhos=[0, 0.5])
    assert_whole(evidence)
    (other,) = evidence.certificate.cap_proofs
    (point,) = [point for point in evidence.result.points if point.rho == other.rho]
    point.rows_lower += 1
    assert_rejected(evidence, "rows_lower")
    other.rows_lower += 1
    assert_rejected(evidence, "The proof at ρ")


def test_a_warning_that_cannot_be_rebuilt_leaves_a_result_whole():
    evidence = evidence_of(LOGISTIC, **FLIPS)
    warning = Notice(code="of_the_file", message="The file ended early.")
    evidence.table.dataset.warnings.append(warning)
    evidence.result.warnings.insert(0, warning)
    assert any("of_the_file" in line for line in verify(evidence))
    assert_whole(evidence)


@pytest.fixture(scope="module")
def advised():
    evidence = evidence_of(LOGISTIC, **FLIPS, tolerate_fraction=0.5, max_cost=None)
    assert_whole(evidence)
    assert evidence.result.recommendations[-1].result.verdict == "fail"
    return evidence


def with_advice(evidence, gate=(), stored=True, **changes):
    """In the result and the certificate alike, with a message that fits its figures."""
    idea = evidence.result.recommendations[-1]
    forged = idea.result.model_copy(update=dict(gate))
    message = idea.message.replace(outcome_of(idea.result), outcome_of(forged))
    idea = idea.model_copy(update={"result": forged, "message": message} | changes)
    ideas = {"recommendations": [idea]}
    result, file = (one.model_copy(update=ideas) for one in (evidence.result, evidence.certificate))
    file.tried_gates = [file.tried_gates[-1].model_copy(deep=True)] if stored else []
    return replace(evidence, result=result, certificate=file)


PASSES = {"verdict": "pass", "rows_lower": 13, "rows_upper": 14}


@pytest.mark.parametrize(
    ("gate", "changes", "reason"),
    [
        ({"verdict": "pass"}, {}, "does not follow"),
        (PASSES, {}, "does not pass"),
        ({"verdict": "inconclusive", "rows_lower": 20, "rows_upper": 20}, {}, "witness refutes"),
        ({"rows_upper": 1}, {}, "proof refutes"),
        ({"training_error": 0.5}, {}, "training_error"),
        ({}, {"message": "It was run, and passes."}, "not one that this result gets"),
        ({}, {"result": None}, "not one that this result gets"),
    ],
)
def test_a_forged_recommendation_is_rejected(advised, gate, changes, reason):
    assert_rejected(with_advice(advised, gate, stored=False, **changes), reason)
    assert_rejected(with_advice(advised, gate, **changes), "not that of its evidence|not one that")


def test_a_recommendation_is_checked_by_its_own_evidence_with_no_search(advised):
    findings = list(verify(advised))
    assert sum("of `recommendations." in line for line in findings) == 2
    assert findings[-1].startswith("Every number")


def test_a_recommendation_whose_evidence_is_forged_to_match_is_rejected(advised):
    forged = with_advice(advised, {"verdict": "inconclusive", "rows_lower": 13})
    (tried,) = forged.certificate.tried_gates
    tried.result.verdict = "inconclusive"
    tried.result.rows_lower = tried.certificate.rows_lower = 13
    assert_rejected(forged, "In `recommendations.0`: The proof")


def test_a_recommendation_cannot_borrow_the_evidence_of_another(advised):
    first, second = advised.certificate.tried_gates
    forged = with_advice(advised, outcome_in(first.result))
    forged.certificate.tried_gates = [first]
    assert_rejected(forged, "In `recommendations.0`: The certificate is for")
    forged.certificate.tried_gates = [first, second]
    assert_rejected(forged, "not one for each")


def test_a_recommendation_with_no_evidence_needs_a_search_whose_findings_hold(advised):
    def flattering(*given, frozen):
        found = run_gate(*given, frozen=frozen)
        found.certificate.rows_lower = PASSES["rows_lower"]
        return found.model_copy(update={"result": found.result.model_copy(update=PASSES)})

    honest, forged = (with_advice(advised, gate, stored=False) for gate in ((), PASSES))
    assert_whole(honest)
    for findings in (verify(honest), verify(forged, flattering)):
        assert any(line.startswith(f"{NOT_CHECKED} `recommendations.0`") for line in findings)


def numbers_in(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(inner)
    elif isinstance(value, float):
        yield value


@pytest.mark.parametrize("fields", [{}, {"criterion": {"type": "angle", "degrees": 40}}])
def test_the_evidence_of_a_recommendation_holds_no_row_of_the_table(fields):
    """A certificate outlives its dataset, and an attack on a kernel uses clean rows as points."""
    model = LOGISTIC | {"kernel": {"type": "gaussian"}, "regularization": 0.01}
    evidence = evidence_of(model, **BOUNDED, **fields, tolerate_fraction=0.3, max_cost=None)
    gates, cells = evidence.certificate.tried_gates, evidence.table.features.ravel()
    stored = np.array([*numbers_in([gate.model_dump(mode="json") for gate in gates])])
    assert not np.isclose(stored[:, None], cells, rtol=1e-11, atol=0).any()
    assert_whole(evidence)
    naming = max(gates, key=lambda gate: len(gate.table_rows))
    for rows, reason in [([24], "`table_rows`"), ([(naming.table_rows[0] + 1) % 24], "In `recom")]:
        honest, naming.table_rows = naming.table_rows, rows + naming.table_rows[1:]
        assert_rejected(evidence, reason)
        naming.table_rows = honest


def test_a_default_pass_needs_a_search_whose_harm_must_hold():
    def alarmed(*given, frozen):
        found = run_gate(*given, frozen=frozen)
        found.result.verdict = "fail"
        return found

    evidence = evidence_of(LOGISTIC, **FLIPS, tolerate_fraction=0.0)
    assert evidence.result.verdict == "pass"
    assert_whole(evidence)
    for findings in (verify(evidence), verify(evidence, alarmed)):
        assert any(line.startswith(f"{NOT_CHECKED} that the attacks") for line in findings)


def test_a_gate_cannot_pass_by_leaving_out_the_attacks_that_do_harm(monkeypatch):
    asked = FLIPS | {"tolerate_fraction": 0.13}
    assert "no fall of five points" in evidence_of(LOGISTIC, **asked).result.verdict_reason
    with monkeypatch.context() as patch:
        patch.setattr(bracketing, "harm_to", lambda *_: [])
        evidence = evidence_of(LOGISTIC, **asked)
    assert evidence.result.verdict == "pass"
    assert_rejected(evidence, "fails when run again")


@pytest.mark.parametrize("fields", [{}, GUARANTEE])
@pytest.mark.parametrize(
    "model",
    [
        LOGISTIC,
        FIXED | {"class_weight": "balanced"},
        FIXED | {"regularization": None, "regularization_grid": [0.1, 1]},
    ],
)
def test_a_proof_about_a_step_that_retraining_changes_is_rejected(model, fields, monkeypatch):
    honest = evidence_of(model, **BOUNDED, **fields)
    assert_whole(honest)
    with monkeypatch.context() as patch:
        patch.setattr(steps, "own_steps", lambda *_: steps.OwnSteps())
        frozen = evidence_of(model, **BOUNDED, **fields)
    assert frozen.certificate.rows_lower > 1 and frozen.certificate.stand_in is None
    assert_rejected(frozen, "Retraining works out")
    frozen.certificate.stand_in = frozen.result.model_copy(update={"warnings": []})
    assert_rejected(frozen, "The proof does not hold|The proof supports less|the evidence gives")


@pytest.fixture
def grown():
    """Balancing again weakens the new rows, so the stand-in's witness is too small."""
    model = LOGISTIC | {"class_weight": "balanced"}
    evidence = evidence_of(model, contamination={"type": "insert"}, criterion=RECALL)
    assert evidence.result.witness.size > evidence.certificate.stand_in.witness.size
    return evidence


def test_a_grown_witness_is_replayed_and_not_sought_again(grown, monkeypatch):
    monkeypatch.setattr(bracketing, "_with_more_rows", None)
    assert_whole(grown)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"features": [1e3, 1e3]}, "does not allow"),
        ({"weight": 50.0}, "weight"),
        ({"label": "other"}, "a class"),
        ({"count": 1}, "and the evidence gives"),
    ],
)
def test_a_changed_grown_witness_is_rejected(grown, change, reason):
    points = grown.result.witness.inserted
    points[:] = [point.model_copy(update=change) for point in points]
    assert_rejected(grown, reason)


@pytest.mark.parametrize("fields", [{}, GUARANTEE | {"rows": 3}])
@pytest.mark.parametrize("most", [0, 1, 2])
def test_replays_that_a_time_limit_ended_are_verified(fields, most, monkeypatch):
    honest, done = SpecProcedure.train, count()

    def train(*given):
        if next(done) >= most:
            raise OutOfTime(None)
        return honest(*given)

    with monkeypatch.context() as patch:
        patch.setattr(SpecProcedure, "train", train)
        evidence = evidence_of(
            LOGISTIC, contamination={"type": "insert"}, time_limit_s=600, **fields
        )
    # The clock has not run out, as it would have.
    evidence.result.truncated = True
    assert_whole(evidence)


def test_no_proof_is_given_where_none_is_asked_for():
    evidence = evidence_of(LOGISTIC, **FLIPS, prove=False)
    assert evidence.result.rows_lower == 1 < evidence.result.rows_upper
    assert_whole(evidence)
