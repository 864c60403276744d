"""Everything that differs in the evidence that earlier releases stored.

Editions 1 and 2 froze every step of training, and judged a gate by its bracket alone. `upgraded`
restates such evidence in today's terms. `check_earlier` then puts it through the ordinary checks,
and compares the figures that its edition wrote. Its sentences are neither rebuilt nor printed.

Anyone can write an earlier edition on a certificate. So such evidence must hold nothing that its
edition lacked, and what is printed of it names every step that the edition took as frozen.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from breakdown.api_schemas.contamination import CONTAMINATIONS, whole_rows_in_share
from breakdown.api_schemas.criteria import AngleCriterion, WaldOptions
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeResult
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import ServiceError
from breakdown.results.admission import Described, fitting_its_tables
from breakdown.results.brackets import concluded, verdict_of
from breakdown.results.models import spec_on
from breakdown.verification.claims import check_loss_design
from breakdown.verification.evidence import (
    NOT_CHECKED,
    NOTE,
    Evidence,
    Rebuilt,
    Rejected,
    require,
    returned_by,
)
from breakdown.verification.gates import Search, check_by_new_runs, of_gate
from breakdown.verification.results import check_claims, compared, conclusion, with_conclusions
from breakdown.wording import joined

_OF_A_TEST = " ".join(WaldOptions.model_fields)
_ADDED_IN = {
    2: {
        "CertificateFile": "criterion relaxed_fit minus_fit shots recommendations cap_proofs",
        "Dataset": "like count_column stored_entries",
        "Model": "fit_intercept intercept_scaling",
        "BreakdownRequest": "test_dataset_id",
        "BreakdownResult": "relaxed_witness weakest_pair harden_request criterion_values harm "
        "no_proof_reason assumptions",
        "LossDesignResult": "rho_best_proved assumptions",
        "RhoPoint": "rows_lower",
        "Recommendation": "result",
        "Witness": "dropped_row_indices dropped_row_ids dropped_counts inserted separated",
        "Replacement": "counts row",
        "Fit": "standard_errors p_values intercept_standard_error intercept_p_value classes "
        "intercepts class_coefficients standardized_class_coefficients",
    },
    3: {
        "CertificateFile": "columns stand_in refitted tried_gates curve judgings",
        "Dataset": "weight_column heaviest_weight folded group_columns group_counts outcome "
        "offset_column exposure_column trials_column",
        "BreakdownRequest": "draws prove tol steps",
        "GuaranteeRequest": "draws curve prove prove_up_to metrics by tol steps features "
        + _OF_A_TEST,
        "BreakdownResult": "model method random seed_spread failed_trainings n_groups "
        "n_suspect_rows coefficient curve",
        "GuaranteeResult": "model method random seed_spread failed_trainings n_groups "
        "n_suspect_rows witnesses curve guessing",
        "GuaranteedMetrics": "precision f1 roc_auc log_loss brier selection_gap",
        "MetricCriterion": "at_most max_rise by",
        "Model": "threshold fixed_effects transform",
        **{schema.__name__: "only from_class by within" for schema in CONTAMINATIONS.values()},
        "BadRows": "groups",
        "Recommendation": "cost",
        "Witness": "groups unidentified",
        "Fit": "degrees_of_freedom",
        "CoefficientLimits": "estimate p_value",
        "SignificanceCriterion": _OF_A_TEST,
        "MetricHarm": "converged",
        "SignCriterion": f"class_value minus value {_OF_A_TEST}",
        "Replacement": "feature_indices outcome",
        "Insertion": "feature_indices",
    },
}
_FIRST_THREATS = ("arbitrary", "bounded", "label_flip")
_SENTENCES = [
    "summary",
    "verdict_reason",
    "no_proof_reason",
    "warnings",
    "assumptions",
    "harden_request",
]
_FROM_MINUS = ("gap", "minus_fit", "paper_lower_bound", "rows_estimate")
_RIGHT_ANGLE = AngleCriterion(type="angle")


def upgraded(evidence: Evidence) -> Evidence:
    """With today's spelling of what it meant. A service may have respelled the request already."""
    _require_own_fields(evidence)
    request, file, result = (
        _request_as_meant(evidence.request),
        evidence.certificate,
        evidence.result,
    )
    criterion = file.criterion or (_RIGHT_ANGLE if _is_gate(request) else None)
    advice = [idea.model_copy() for idea in file.recommendations]
    changes = {"model": _as_fixed(file.model), "criterion": criterion, "recommendations": advice}
    file, result = file.model_copy(update=changes), result.model_copy(deep=True)
    for idea in (*advice, *getattr(result, "recommendations", ())):
        idea.request = _request_as_meant(idea.request)
    if result.kind == "loss_design":
        result.model = _as_fixed(result.model)
    for _, limits in getattr(result, "metrics", None) or ():
        if limits is not None:
            limits.proved = limits.proved or None
    return replace(evidence, request=request, certificate=file, result=result)


def _request_as_meant(request: Any) -> Any:
    changes: dict[str, object] = {"model": request.model and _as_fixed(request.model)}
    if request.kind == "breakdown":
        changes["max_cost"] = None
    if _is_gate(request):
        changes["criterion"] = request.criterion or _RIGHT_ANGLE
    return request.model_copy(update=changes)


def _is_gate(request: Any) -> bool:
    return getattr(request, "tolerate_fraction", None) is not None


def _as_fixed(model: Model) -> Model:
    return model.model_copy(update={"standardize": "fixed"}) if model.standardize is True else model


def _require_own_fields(evidence: Evidence) -> None:
    request, file = evidence.request, evidence.certificate
    opening = f"The certificate is of edition {file.edition}, which"
    tables = (evidence.table.dataset, evidence.test_table.dataset)
    for body in (file, request, evidence.result, *tables):
        for owner, name, default in _later_fields(body, file.edition):
            if getattr(owner, name) != default:
                raise Rejected(f"{opening} never wrote `{name}` in a {type(owner).__name__}.")
    require(isinstance(file.model.standardize, bool), f"{opening} had no such `standardize`.")
    if file.edition == 1:
        asked_then = (
            request.kind != "guarantee"
            and file.contamination.type in _FIRST_THREATS
            and getattr(request, "criterion", None) in (None, _RIGHT_ANGLE)
            and not evidence.table.dataset.has_several_classes
        )
        require(asked_then, f"{opening} had no such request.")


def _later_fields(body: object, edition: int) -> Iterator[tuple[BaseModel, str, Any]]:
    """Each field at any depth that the edition lacked, with the value that stands for its lack."""
    if isinstance(body, list) and body and isinstance(body[0], BaseModel):
        for each in body:
            yield from _later_fields(each, edition)
    if not isinstance(body, BaseModel):
        return
    schema = type(body)
    later = [added for since, added in _ADDED_IN.items() if since > edition]
    names = " ".join(added.get(schema.__name__, "") for added in later).split()
    for name, field in schema.model_fields.items():
        if name in names:
            yield body, name, field.get_default(call_default_factory=True)
        else:
            yield from _later_fields(getattr(body, name), edition)


def check_earlier(evidence: Evidence, search: Search | None) -> Iterator[str]:
    figures = yield from _check_claims(evidence)
    written = replace(figures, result=_as_written(evidence, figures.result))
    findings = compared(evidence, written, shared_warnings=False)
    supported = with_conclusions(evidence, figures).result
    if supported.kind == "breakdown":
        findings += _check_recommendations(evidence, search)
        findings += _verdict_findings(evidence.result, supported)
    yield from findings
    edition = evidence.certificate.edition
    yield f"{NOTE} the stored sentences are of edition {edition}. Rely only on those below."
    harm = [each for each in supported.warnings if each.code == "pass_allows_harm"]
    yield from (f"{NOTE} {each.message}" for each in harm)
    yield from conclusion(supported, findings, "number", _scope(evidence))


def _check_claims(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    file, table = evidence.certificate, evidence.table
    if file.edition == 1:
        require(
            spec_on(evidence.request.model, table).collinearity(table.features) is None,
            "The columns are collinear and there is no penalty, so the first release's answer "
            "depended on their order. Run the job again.",
        )
    if evidence.request.kind == "loss_design":
        # Balanced class weights were frozen as they were, and not to four digits.
        figures = yield from check_loss_design(evidence, lambda request, _: request.base_model())
        figures.result.model = file.model
        return figures
    figures = yield from check_claims(evidence)
    if file.edition == 1 and figures.fitted and figures.fitted.space.lift is not None:
        # A kernel's `minus_fit` was saved only as a description.
        return replace(figures, unsaved=_FROM_MINUS)
    return figures


def _as_written(evidence: Evidence, figures: BaseModel) -> BaseModel:
    """As its edition would have concluded them. Its sentences are taken as they stand."""
    written = figures.model_copy(deep=True)
    if isinstance(written, BreakdownResult):
        written = _judged_by_bracket(evidence, written)
    if isinstance(written, GuaranteeResult) and evidence.table.dataset.has_several_classes:
        # It did not pool its proofs' rows into a metric's floor, so it may state a lower one.
        for name, limits in written.metrics or ():
            if limits and (stated := getattr(evidence.result.metrics, name)):
                limits.proved = min(limits.proved or 0, stated.proved or 0) or None
        if evidence.certificate.shots and not written.fit.norm:
            # It counted every refit of a constant model as turned.
            written.angle_degrees.shown = 90.0
    for name in {*_SENTENCES} & {*type(written).model_fields}:
        setattr(written, name, getattr(evidence.result, name))
    for owner, name, default in _later_fields(written, evidence.certificate.edition):
        setattr(owner, name, default)
    return written


def _judged_by_bracket(evidence: Evidence, figures: BreakdownResult) -> BreakdownResult:
    request, tolerated = evidence.request, figures.rows_tolerated
    result = concluded(request, figures.model_copy(update={"rows_tolerated": None}), evidence.table)
    if tolerated is None:
        return result
    if evidence.certificate.edition == 1:
        tolerated = whole_rows_in_share(request.tolerate_fraction, result.n_rows)
    result.rows_tolerated = tolerated
    result.verdict = verdict_of(result.rows_lower, result.rows_upper, tolerated)
    result.harm = [] if result.verdict == "fail" else result.harm
    return result


def _check_recommendations(evidence: Evidence, search: Search | None) -> Iterator[str]:
    stated, copied = evidence.result.recommendations, evidence.certificate.recommendations
    # They were not always copied to the certificate.
    require(copied in (stated, []), "The result's `recommendations` are not the certificate's.")
    run = partial(_checked_run, evidence, search)
    for place, idea in enumerate(stated):
        if idea.result is not None:
            request = _admitted(evidence, idea.request)
            yield check_by_new_runs(
                evidence, request, idea.result, f"`recommendations.{place}`", run
            )


def _admitted(evidence: Evidence, request: BreakdownRequest) -> BreakdownRequest:
    """A recommendation's request, which may change only the model, the threat and the effort."""
    table, changed = evidence.table, {"model", "contamination", "effort"}
    same = request.model_dump(exclude=changed) == evidence.request.model_dump(exclude=changed)
    is_gate = _is_gate(request) and not table.dataset.has_several_classes
    require(same and is_gate, "A recommendation was tried on another question than the job's.")
    try:
        resolved = fitting_its_tables(request, Described.of(table), None)[0]
    except ServiceError as error:
        raise Rejected(f"A recommendation cannot run on this table. {error}") from error
    assert isinstance(resolved, BreakdownRequest)
    return resolved


def _checked_run(
    evidence: Evidence, search: Search | None, request: BreakdownRequest
) -> BreakdownResult | None:
    """Of the stand-in, with the verdict of its bracket."""
    if search is None:
        return None
    found = search(request, evidence.table, evidence.test_table, frozen=True)
    try:
        held: BreakdownResult = returned_by(check_claims(of_gate(evidence, request, found))).result
    except Rejected:
        return None
    held.verdict = verdict_of(held.rows_lower, held.rows_upper, held.rows_tolerated or 0)
    return held


def _verdict_findings(stated: BreakdownResult, today: BreakdownResult) -> Iterator[str]:
    if stated.verdict == today.verdict:
        return
    if stated.rows_tolerated != today.rows_tolerated:
        yield (
            f"{NOT_CHECKED} the verdict `{stated.verdict}`. Edition 1 rounded the share down to no "
            "rows, so it tested nothing. The verdict below is for one row."
        )
    else:
        yield (
            f"{NOTE} the stored verdict `{stated.verdict}` follows from the bracket alone, which "
            "was the rule of its edition. The verdict below is by today's rules."
        )


def _scope(evidence: Evidence) -> str:
    """What every sentence about such evidence must go on to say."""
    model, dataset = evidence.request.model, evidence.table.dataset
    moves_features = not evidence.certificate.contamination.traits.only_relabels
    steps = {
        "the scaling of the columns": model.has_frozen_scaling()
        and (moves_features or model.has_bounded_loss()),
        "the levels of categories": moves_features and dataset.indicator_features,
        "the imputed values": moves_features and dataset.imputed_columns,
        "the balanced class weights": model.class_weight == "balanced",
        "the tuned λ": model.regularization_grid,
    }
    if not (frozen := [step for step, is_frozen in steps.items() if is_frozen]):
        return ""
    return (
        f" This is with {joined(frozen)} frozen as on the clean rows, and says nothing of "
        "retraining that works such a step out again."
    )
