"""Jobs side by side: each as one line of figures, and the lines as a table or as CSV."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, fields
from typing import Any

from breakdown.api_schemas import criteria
from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.coefficients import CoefficientEstimate
from breakdown.api_schemas.contamination import CONTAMINATIONS, ThreatTraits
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import RefittedModel
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.api_schemas.kinds.fit import FitResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeResult
from breakdown.api_schemas.kinds.harden import HardenResult
from breakdown.api_schemas.kinds.influence import InfluenceResult
from breakdown.api_schemas.kinds.loss_design import LossDesignResult
from breakdown.api_schemas.kinds.overlap import OverlapResult, RemovalBracket
from breakdown.api_schemas.kinds.pab import PabResult
from breakdown.api_schemas.models import Fit, Model
from breakdown.api_schemas.routing import wald_options
from breakdown.api_schemas.witnesses import Assumption
from breakdown.data.listed_rows import csv_field
from breakdown.reports.tables import proved_range
from breakdown.reports.wording import (
    NO_HARM,
    asks_about_harm_alone,
    asks_for_no_harm,
    floor_share,
    number,
    p_cell,
    share,
    span,
)
from breakdown.results.phrases import criterion_name, on_rows, past_limit, suspects, threshold_of
from breakdown.results.sentences import coefficient_name, weighted_name
from breakdown.wording import clipped, counted, listed, quoted

NO_CRITERION = "turn by 90° or harm"
_TRAINING, _FOLDS, _TEST = "training rows", "cross-validation", "test rows"
_ANY_ROW = "any row"
_BRACKETS = (
    "A bracket “A to B” counts bad rows: it is proved that fewer than A cannot break the model, "
    "and B were found that do."
)
_GATES = (
    "“Pass at N” is the verdict of a gate on N bad rows. A gate stops searching at its verdict, so "
    "its bracket may be wide."
)


@dataclass(frozen=True)
class Line:
    """The fields are the columns of the CSV. What a kind of job does not give is None."""

    job_id: str
    name: str
    kind: str
    status: str
    model: str
    contamination: str | None = None
    criterion: str | None = None
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    measured_on: str | None = None
    rows_lower: int | None = None
    rows_upper: int | None = None
    rows_tolerated: int | None = None
    accuracy_proved: float | None = None
    accuracy_shown: float | None = None
    first_broken_level: float | None = None
    verdict: str | None = None
    summary: str | None = None
    dataset_id: str | None = None
    warnings: Sequence[Notice] = ()
    assumptions: Sequence[Assumption] = ()
    verdict_reason: str | None = None
    no_proof_reason: str | None = None
    suspects: str | None = None
    """Which rows can be bad, unless any can."""
    by: str | None = None
    """The column whose groups the counts are of."""
    threshold: float | None = None
    feature: str | None = None
    """Whose coefficient the next four are about: a bracket's, or a guarantee's first."""
    coefficient: float | None = None
    p_value: float | None = None
    coefficient_proved_low: float | None = None
    coefficient_proved_high: float | None = None
    within: str | None = None

    @property
    def threat(self) -> ThreatTraits | None:
        if self.contamination is None:
            return None
        fields: dict[str, Any] = {"within": self.within}
        return CONTAMINATIONS[self.contamination].model_construct(**fields).traits

    test_dataset_id: str | None = None

    def can_be_bad(self) -> str | None:
        if self.contamination is None:
            return None
        rows = f"rows {self.suspects}" if self.suspects else _ANY_ROW
        if self.by is None:
            return rows
        return f"whole groups of {quoted(self.by)}" + f": {rows}" * bool(self.suspects)

    def question(self) -> str:
        threat = self.threat.name if self.threat else None
        asked = ", ".join(filter(None, [threat, self.criterion]))
        if self.kind == "breakdown":
            return asked
        return f"{self.kind}: {asked}" if asked else self.kind

    def bracket(self) -> str:
        if self.rows_lower is not None:
            return span(self.rows_lower, self.rows_upper) + " (groups)" * bool(self.by)
        if self.first_broken_level is not None:
            return f"first break at level {self.first_broken_level:g}"
        if self.rows_tolerated is None:
            return "–"
        rows = counted(self.rows_tolerated, "bad group" if self.by else "bad row")
        if self.feature is not None:
            ends = self.coefficient_proved_low, self.coefficient_proved_high
            return f"coefficient: {proved_range(*ends)} with {rows}"
        if self.accuracy_proved is None:
            return f"no floor with {rows}"
        # No floor is proved of a cross-validated figure.
        where = "test" if self.measured_on == _TEST else "training"
        return f"{where} accuracy ≥ {floor_share(self.accuracy_proved)} with {rows}"

    def estimate(self) -> str:
        return f"{clipped(self.feature)}: {number(self.coefficient)}" if self.feature else "–"

    def outcome(self) -> str:
        if self.status != "succeeded":
            return "error" if self.status == "failed" else self.status
        return f"{self.verdict} at {self.rows_tolerated:,}" if self.verdict else "–"


@dataclass(frozen=True)
class Comparison:
    lines: Sequence[Line]
    about: str
    datasets: Sequence[Dataset]
    """Those that the jobs trained on, unless they have since been deleted."""


def lines_of(jobs: Iterable[Job], dataset_of: Callable[[str | None], Dataset | None]) -> list[Line]:
    return [
        line_of(job, f"job {place}", dataset_of(job.request.dataset_id))
        for place, job in enumerate(jobs, 1)
    ]


def line_of(job: Job, unnamed: str, dataset: Dataset | None) -> Line:
    """The dataset names the class of a recall, where the request leaves that to it."""
    request: Any = job.request
    chosen = isinstance(job.result, HardenResult | LossDesignResult) and job.result.model
    models = getattr(request, "models", None) or [chosen or getattr(request, "model", None)]
    threat = getattr(request, "contamination", None)
    if isinstance(job.result, HardenResult) and not _is_judged_on_test(job.result):
        request = request.model_copy(update={"test_dataset_id": None})
    asked: dict[str, Any] = {
        "contamination": threat and threat.type,
        "within": getattr(threat, "within", None),
        "criterion": _criterion(request, dataset),
        "suspects": (threat and suspects(threat).strip()) or None,
        "by": threat and threat.by,
        "threshold": threshold_of(models[0]) if len(models) == 1 else None,
    }
    return Line(
        job_id=job.id,
        name=request.name or unnamed,
        kind=job.kind,
        status=job.status,
        model="; ".join(_model(model) for model in models if model) + _errors(request),
        summary=job.result.summary if job.result else getattr(job.error, "detail", None),
        dataset_id=request.dataset_id,
        test_dataset_id=getattr(request, "test_dataset_id", None),
        warnings=job.result.warnings if job.result else (),
        assumptions=getattr(job.result, "assumptions", ()),
        no_proof_reason=getattr(job.result, "no_proof_reason", None),
        **asked | _figures(request, job.result),
    )


def _model(model: Model) -> str:
    """With whatever may tell one variant from another."""
    if isinstance(model, RefittedModel):
        return f"{model.name}: " * bool(model.name) + weighted_name(model)
    kernel = model.kernel.model_dump(exclude={"type"}, exclude_none=True) if model.kernel else {}
    parts = [
        f"{model.name}: " * bool(model.name) + weighted_name(model),
        *(f"{name} {value:.3g}" for name, value in kernel.items()),
        f"ℓ1 ratio {model.l1_ratio:g}" * bool(model.l1_ratio),
        f"fixed effects of {listed(model.fixed_effects)}" * bool(model.fixed_effects),
        "penalised intercept" * bool(model.intercept_scaling),
        "unscaled" * (model.standardize is False),
        "robust scaling" * (model.standardize is True and model.has_bounded_loss()),
    ]
    return ", ".join(filter(None, parts))


def _errors(request: object) -> str:
    test = wald_options(request)
    if test.cluster is not None:
        return f", clustered by {test.cluster}"
    return "" if test.cov_type == "nonrobust" else f", {test.cov_type} errors"


def _criterion(request: Any, dataset: Dataset | None) -> str | None:
    match criterion := getattr(request, "criterion", None):
        case criteria.SignCriterion(value=value):
            name = coefficient_name(criterion, dataset)
            return f"{name} crosses {value:g}" if value else f"sign of {name}"
        case criteria.SignificanceCriterion(feature=feature, level=level):
            return f"significance of {quoted(feature)} at {level:g}"
        case criteria.PredictionCriterion():
            return "one row's prediction"
        case criteria.MetricCriterion():
            name = criterion_name(criterion, dataset)
            if criterion.traits.of_one_class and name == criterion.traits.title:
                name += " of the positive class"
            held_out = request.kind == "pab" and not request.whole_table
            name += " on the test rows" if held_out else f" {on_rows(request)}"
            return f"{name} {past_limit(criterion, briefly=True)}"
    if request.kind == "breakdown" and asks_about_harm_alone(request):
        return "accuracy or a recall down 5 points"
    if request.kind == "breakdown" and asks_for_no_harm(request):
        return NO_CRITERION
    if criterion is None and request.kind not in ("breakdown", "loss_design", "pab"):
        return None
    return f"turn by {getattr(criterion, 'degrees', 90):g}°"


def _figures(request: Any, result: object) -> dict[str, Any]:
    match result:
        case FitResult() | InfluenceResult():
            return _quality(result.fit)
        case BreakdownResult():
            names = {"rows_lower", "rows_upper", "rows_tolerated", "verdict", "verdict_reason"}
            terms = [getattr(request.criterion, field, "") for field in ("feature", "minus")]
            watched = _estimate(" less ".join(filter(None, terms)), result.coefficient)
            return _quality(result.fit) | result.model_dump(include=names) | watched
        case GuaranteeResult(metrics=None, curve=[*_, last]) if last.coefficients:
            name = next(iter(last.coefficients))
            own = next(each for each in result.coefficients if each.feature == name)
            return _estimate(name, own.clean_estimate()) | {
                "rows_tolerated": result.rows,
                "coefficient_proved_low": own.proved_low,
                "coefficient_proved_high": own.proved_high,
            }
        case GuaranteeResult(metrics=metrics) if metrics is not None:
            return {
                "accuracy": metrics.accuracy.clean,
                "balanced_accuracy": metrics.balanced_accuracy and metrics.balanced_accuracy.clean,
                "measured_on": _TEST if request.test_dataset_id else _TRAINING,
                "rows_tolerated": result.rows,
                "accuracy_proved": metrics.accuracy.proved or None,
                "accuracy_shown": metrics.accuracy.shown,
            }
        case HardenResult():
            return _choice(result)
        case LossDesignResult():
            best = next(point for point in result.points if point.rho == result.rho_star)
            return {
                "contamination": "arbitrary",
                "accuracy": 1 - best.cv_error,
                "measured_on": _FOLDS,
                "rows_lower": result.rows_lower,
            }
        case PabResult(curves=[curve]):
            first = curve.first_broken()
            return {"first_broken_level": first and first.level}
        case OverlapResult(n_overlap=removal) | (RemovalBracket() as removal):
            end = "separation" if isinstance(result, OverlapResult) else "a nonfit"
            bracket = {"rows_lower": removal.lower, "rows_upper": removal.upper}
            return {"contamination": "drop", "criterion": end, **bracket}
    return {}


def _estimate(feature: str, found: CoefficientEstimate | None) -> dict[str, Any]:
    if found is None:
        return {}
    return {"feature": feature, "coefficient": found.value, "p_value": found.p_value}


def _quality(fit: Fit) -> dict[str, Any]:
    if fit.training_error is None or fit.balanced_error is None:
        return {}
    return {
        "accuracy": 1 - fit.training_error,
        "balanced_accuracy": 1 - fit.balanced_error,
        "measured_on": _TRAINING,
    }


def _is_judged_on_test(result: HardenResult) -> bool:
    return bool(result.verdict and result.test and result.test.verdict)


def _choice(result: HardenResult) -> dict[str, Any]:
    """If none will do, the line stays that of the user's own model."""
    shown = (one for one in result.candidates if (one.chosen if result.model else one.own))
    if (candidate := next(shown, None)) is None:
        return {"rows_tolerated": result.rows_tolerated, "verdict": result.verdict}
    gate = result.test if result.test and _is_judged_on_test(result) else candidate
    floor = candidate.guarantee and candidate.guarantee.accuracy
    return {
        "accuracy": candidate.cv_accuracy,
        "balanced_accuracy": candidate.cv_balanced_accuracy,
        "measured_on": _FOLDS,
        "rows_tolerated": result.rows_tolerated,
        # An earlier release stored only its candidates' verdicts.
        "verdict": result.verdict or candidate.verdict,
        **(gate.bracket.model_dump() if gate.bracket else {}),
        **(
            {"accuracy_proved": floor.proved or None, "accuracy_shown": floor.shown}
            if floor
            else {}
        ),
    }


def are_regressions(lines: Sequence[Line]) -> bool:
    """Whether they have coefficients to compare, and no accuracy."""
    return any(line.feature for line in lines) and all(line.accuracy is None for line in lines)


def table_of(lines: Sequence[Line]) -> tuple[list[list[str]], list[str]]:
    """The header and the rows, and notes. What all lines share is said once, in a note."""
    columns = {
        "name": [line.name for line in lines],
        "verdict": [line.outcome() for line in lines],
        "bracket": [line.bracket() for line in lines],
        "coefficient": [line.estimate() for line in lines],
        "p-value": [p_cell(line.p_value) for line in lines],
        "accuracy": [_share(line.accuracy) + "*" * _is_trivial(line) for line in lines],
        "balanced": [_share(line.balanced_accuracy) for line in lines],
        "model": [line.model or "–" for line in lines],
    }
    if are_regressions(lines):
        del columns["accuracy"], columns["balanced"]
    if not any(line.feature for line in lines):
        del columns["coefficient"], columns["p-value"]
    notes = [_BRACKETS] if any(line.rows_lower is not None for line in lines) else []
    notes += [_GATES] * any(line.verdict for line in lines)
    notes += [f"{NO_HARM} Its bracket is of the turn alone."] * any(
        line.criterion == NO_CRITERION for line in lines
    )
    varying: dict[str, tuple[str, list[str | None]]] = {
        "question": ("Each job asks about: {}.", [line.question() for line in lines]),
        "can be bad": ("What can be bad: {}.", [line.can_be_bad() for line in lines]),
        "measured on": ("Accuracy is measured on: {}.", [line.measured_on for line in lines]),
    }
    for title, (note, cells) in varying.items():
        if len(kinds := {*filter(None, cells)}) > 1:
            columns[title] = [cell or "–" for cell in cells]
        elif kinds - {_ANY_ROW}:
            notes.append(note.format(*kinds))
    if any(_is_trivial(line) for line in lines):
        notes.append("* No better than always giving one class, so its robustness is worth little.")
    return [[*columns], *map(list, zip(*columns.values(), strict=True))], notes


def unlike(lines: Sequence[Line]) -> list[str]:
    """Warnings of what keeps the lines' figures from being compared."""
    differing: dict[str, Sized] = {
        "which rows can be bad": {line.can_be_bad() for line in lines} - {None},
        "their thresholds": {line.threshold for line in lines if line.model},
    }
    return [
        f"These jobs differ in {what}, so their figures are not like for like."
        for what, kinds in differing.items()
        if len(kinds) > 1
    ]


def by_reason(lines: Sequence[Line]) -> list[str]:
    """Each gate's own reason for its verdict."""
    return [
        f"{line.name}: {line.verdict}. {line.verdict_reason}"
        for line in lines
        if line.verdict_reason
    ]


def _is_trivial(line: Line) -> bool:
    return any(warning.code == "no_better_than_majority" for warning in line.warnings)


def _share(fraction: float | None) -> str:
    return "–" if fraction is None else share(fraction)


def csv_lines(lines: Sequence[Line]) -> Iterator[bytes]:
    names = [field.name for field in fields(Line)]
    for cells in (names, *([getattr(line, name) for name in names] for line in lines)):
        yield (",".join(map(_cell, cells)) + "\n").encode()


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(dict.fromkeys(notice.code for notice in value))
    return csv_field(value) if isinstance(value, str) else "" if value is None else repr(value)
