"""Rechecks a result against its data: the fit, the proof of `rows_lower`, and the witness."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from api_schemas.datasets import Dataset
from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Witness
from api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult
from api_schemas.models import Fit
from breakdown.arrays import Floats, Ints
from breakdown.attack.confirm import confirm
from breakdown.attack.corruption import Corruption, Point
from breakdown.attack.witness import referee
from breakdown.bracket import certified_gap
from breakdown.budget import Budget
from breakdown.problem import Solution, degrees_of
from breakdown.proof.certificate import Certificate
from breakdown.proof.check import check
from breakdown.proof.claim import InvalidProof
from breakdown.question import Question, direction_of
from breakdown.solvers import solve
from workers.tasks.certificates import CertificateFile, radius_of
from workers.tasks.gate import judge, rows_tolerated
from workers.tasks.models import describe_fit, pinned, spec_of


class Rejected(Exception):
    """The result does not hold."""


@dataclass(frozen=True)
class Evidence:
    request: BreakdownRequest | LossDesignRequest
    result: BreakdownResult | LossDesignResult
    certificate: CertificateFile
    dataset: Dataset
    features: Floats
    signs: Floats
    row_indices: Ints
    contaminated: tuple[Floats, Floats] | None
    """The features and signs of witness.csv, if it is at hand."""


def verify(evidence: Evidence) -> Iterator[str]:
    """Yields what it has confirmed, and raises `Rejected` at the first thing that fails."""
    _require(_same_question(evidence), "The certificate answers another question than the job's.")
    question, fit = _question(evidence)
    result = evidence.result
    if isinstance(result, BreakdownResult):
        _check_fit(result.fit, question, fit)
    if question.problem.loss.convex:
        least = solve(question.problem, fit).objective
        _require(fit.objective <= least * (1 + 1e-6) + 1e-12, "The fit is not the minimiser.")
    yield f"The fit has the objective {fit.objective:.6g} on this table."
    yield _check_proof(evidence, question, fit)
    if isinstance(result, BreakdownResult) and isinstance(evidence.request, BreakdownRequest):
        _check_arithmetic(evidence.request, result, question)
        assert result.witness is not None
        yield _check_witness(evidence, result.witness, result.rows_upper, question, fit)


def _require(holds: object, failure: str) -> None:
    if not holds:
        raise Rejected(failure)


def _same_question(evidence: Evidence) -> bool:
    request, result, file = evidence.request, evidence.result, evidence.certificate
    if isinstance(request, BreakdownRequest):
        model, asked = request.model, (request.contamination, request.reference_direction)
        same_threat = asked == (file.contamination, file.reference_direction)
    else:
        assert isinstance(result, LossDesignResult)
        model = request.base_model().model_copy(update={"rho": result.rho_star})
        same_threat = file.contamination.type == "arbitrary" and file.reference_direction is None
        same_threat = same_threat and file.model == result.model
    grid = spec_of(model, 1, evidence.dataset.positive).grid(len(evidence.signs))
    return (
        same_threat
        and file.dataset_id == request.dataset_id == evidence.dataset.id
        and file.angle_metric == request.angle_metric
        and any(file.model == pinned(model, strength) for strength in grid)
    )


def _question(evidence: Evidence) -> tuple[Question, Solution]:
    file, signs = evidence.certificate, evidence.signs
    spec = spec_of(file.model, evidence.features.shape[1], evidence.dataset.positive)
    given = None if file.reference_direction is None else np.array(file.reference_direction)
    landmarks = None if file.landmark_rows is None else np.array(file.landmark_rows)
    space = spec.space(evidence.features, given, landmarks)
    class_weights = spec.class_weights(signs)
    problem = spec.problem(space, signs, class_weights)
    _require(len(file.fit) == problem.dimension + 1, "The certificate is for another table.")
    fit = problem.at(np.array(file.fit))
    reference = fit.beta if given is None else space.direction(space.scaling.unit_direction(given))
    question = Question(
        space,
        problem,
        class_weights,
        reference,
        direction_of(problem, reference, file.angle_metric),
        file.angle_metric,
        file.contamination.type,
        radius_of(file.contamination),
    )
    return question, fit


def _check_fit(stated: Fit, question: Question, fit: Solution) -> None:
    found = describe_fit(question.space, question.problem, fit)
    # Each on its own scale, since coefficients in the table's units can all be tiny.
    for name in ("objective", "norm", "coefficients", "standardized_coefficients"):
        first, second = (np.ravel(getattr(one, name) or 0.0) for one in (stated, found))
        if name == "coefficients" and first.shape == second.shape == question.mean_input.shape:
            first, second = (one * question.space.scaling.scale for one in (first, second))
        same = first.shape == second.shape
        same = same and bool(np.linalg.norm(first - second) <= 1e-6 * np.linalg.norm(second))
        _require(same, "The reported fit does not match this table: one of them has changed.")


def _check_arithmetic(
    request: BreakdownRequest, result: BreakdownResult, question: Question
) -> None:
    n, lower, upper = question.problem.n_rows, result.rows_lower, result.rows_upper
    _require(upper is not None and result.witness is not None, "The result has no witness.")
    assert upper is not None
    tolerated = rows_tolerated(request.tolerate_fraction, n)
    verdict = None if tolerated is None else judge(request, lower, upper, tolerated)[0]
    stated = (result.n_rows, result.fraction_lower, result.fraction_upper, result.rows_tolerated)
    follows = stated == (n, lower / n, upper / n, tolerated) and result.verdict == verdict
    follows = follows and math.isclose(result.radius or math.inf, question.radius, rel_tol=1e-9)
    _require(follows and lower <= upper, "The verdict or a figure does not follow from the counts.")


def _check_proof(evidence: Evidence, question: Question, fit: Solution) -> str:
    file, result, proved, floor = evidence.certificate, evidence.result, 1, None
    if file.proof is not None:
        try:
            proved, floor = check(question, Certificate.from_json(file.proof))
        except (InvalidProof, IndexError, KeyError, TypeError, ValueError) as error:
            raise Rejected(f"The proof is malformed: {error}") from error
    claimed = max(result.rows_lower, file.rows_lower)
    _require(proved >= claimed, f"The proof supports rows_lower = {proved}, not {claimed}.")
    if isinstance(result, BreakdownResult) and result.gap.certified is not None:
        supported = certified_gap(question, fit, floor)
        holds = supported is not None and result.gap.certified <= supported + 1e-7 * fit.objective
        _require(holds, "The proof does not support `gap.certified`.")
    if claimed <= 1:
        return f"rows_lower = {claimed} needs no proof."
    return f"The proof holds: fewer than {claimed:,} rows cannot break the model."


def _check_witness(
    evidence: Evidence, witness: Witness, size: int | None, clean: Question, fit: Solution
) -> str:
    corruption = _corruption(evidence, witness, clean)
    distinct = len(np.unique(corruption.rows)) == len(corruption)
    _require(distinct and len(corruption) == size, "The witness does not have `rows_upper` rows.")
    if evidence.contaminated is not None:
        features, signs = evidence.contaminated
        inputs = clean.space.scaling.apply(features)
        same = np.array_equal(inputs, corruption.overwrite(clean.space.inputs))
        same = same and np.array_equal(signs, corruption.signs(evidence.signs))
        _require(same, "witness.csv is not the clean table with the result's replacements.")

    question, corruption = corruption.placed_in(clean)
    starts, hint = [question.padded(fit)], evidence.certificate.witness_fit or []
    if len(hint) == question.problem.dimension + 1:
        starts.insert(0, Solution(np.array(hint), np.nan))
    request = evidence.request
    refit = confirm(question, corruption, starts, referee(Budget(request.effort, request.seed)))
    angle = degrees_of(question.cosine(refit.solution.beta))
    _require(refit.broken, f"The witness does not break the model: the refit turns {angle:.1f}°.")
    _require(refit.proved or not witness.proved, "Duality does not prove the witness, as claimed.")
    ground = "by duality" if refit.proved else "in the best refit found"
    return f"The witness holds: {len(corruption):,} rows turn the model by {angle:.2f}°, {ground}."


def _corruption(evidence: Evidence, witness: Witness, question: Question) -> Corruption:
    corruption, radius = Corruption(), question.radius * (1 + 1e-9)
    for replacement in witness.replacements:
        known = np.isin(replacement.row_indices, evidence.row_indices).all()
        _require(known, "The witness names a row that the table does not have.")
        rows = np.searchsorted(evidence.row_indices, replacement.row_indices)
        sign, point = 1.0 if replacement.label == evidence.dataset.positive else -1.0, None
        if replacement.features is None:
            permitted = all((evidence.signs[rows] != sign) & (question.distances[rows] <= radius))
        else:
            inputs = question.space.scaling.apply(np.array(replacement.features))
            point, distance = Point(inputs, np.empty(0), sign), inputs - question.mean_input
            permitted = (
                question.contamination != "label_flip" and float(np.linalg.norm(distance)) <= radius
            )
        _require(permitted, f"The witness has rows that `{question.contamination}` does not allow.")
        corruption = corruption.adding(rows, point)
    return corruption
