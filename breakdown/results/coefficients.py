"""The coefficients that an answer leads with: their estimates, their limits and their curve.

The figures are read from witnesses' fits, so they are written alike for our refits and the user's.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from breakdown.api_schemas.coefficients import (
    USUAL_LEVEL,
    CoefficientEstimate,
    CurveCoefficient,
    PValueLimits,
    coefficient_key,
    p_value_key,
)
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import (
    CoefficientLimits,
    CurvePoint,
    GuaranteeRequest,
    GuaranteeResult,
)
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.routing import has_wald_test, is_regression
from breakdown.api_schemas.witnesses import Witness
from breakdown.data.table import Table
from breakdown.findings.coefficients import Coefficient, ProvedRange, Ranges
from breakdown.findings.refits import Refit
from breakdown.model.regression import RegressionFit
from breakdown.model.wald import Estimate
from breakdown.proof.question import Trained
from breakdown.results.witnesses import fit_of

Result = TypeVar("Result", BreakdownResult, GuaranteeResult)
RangesAlong = Mapping[int, Ranges]
"""What is proved at each count of a curve."""

_LEADING = 3
_OF_A_TEST = ("estimate", "p_value")
_SOLVER_ERROR = 1e-4
"""Beside a coefficient or its standard error. Within it a limit gives way, which keeps it true."""


class Shot(NamedTuple):
    """One refit's count of bad rows, and one coefficient there."""

    rows: int
    estimate: CoefficientEstimate


def _named(request: Any, dataset: Dataset, feature: str) -> Coefficient:
    criterion, place = getattr(request, "criterion", None), dataset.feature_names.index
    minus, model = getattr(criterion, "minus", None), request.model
    bounded = model.loss == "logistic" or is_regression(request, dataset)
    return Coefficient(
        feature,
        place(feature),
        getattr(criterion, "level", USUAL_LEVEL),
        None if minus is None else place(minus),
        bounded and has_wald_test(model, dataset),
    )


def leads_with_coefficients(request: Any, dataset: Dataset) -> bool:
    return is_regression(request, dataset) or has_wald_test(request.model, dataset)


def watched_coefficient(request: BreakdownRequest, dataset: Dataset) -> Coefficient | None:
    feature = getattr(request.criterion, "feature", None)
    if feature is None or not leads_with_coefficients(request, dataset):
        return None
    return _named(request, dataset, feature)


def listed_coefficients(request: Any, dataset: Dataset, fit: Fit) -> list[Coefficient]:
    """Those that the clean rows identify, and that are not a fixed effect's own."""
    if not leads_with_coefficients(request, dataset):
        return []
    asked = getattr(request, "features", None) if is_regression(request, dataset) else None
    effects = request.model.fixed_effects
    levels = tuple(f"{name}=" for name in effects)
    absorbed = {*effects, *(name for name in dataset.indicator_features if name.startswith(levels))}
    names = (name for name in dict.fromkeys(asked or dataset.feature_names) if name not in absorbed)
    every = [_named(request, dataset, name) for name in names]
    return [each for each in every if estimate_in(fit, each)]


def leading_coefficients(
    request: object, dataset: Dataset, listed: Sequence[Coefficient]
) -> list[Coefficient]:
    """Each has a curve and witnesses of its own."""
    by_name, levels = {each.name: each for each in listed}, {*dataset.indicator_features}
    if asked := getattr(request, "features", None):
        return [by_name[name] for name in dict.fromkeys(asked) if name in by_name]
    return sorted(listed, key=lambda each: each.name in levels)[:_LEADING]


def _written(found: Estimate, level: float) -> CoefficientEstimate:
    low, high = found.interval(level)
    if not math.isfinite(high - low):
        return CoefficientEstimate(value=found.value)
    return CoefficientEstimate(
        value=found.value,
        standard_error=found.error,
        interval_low=low,
        interval_high=high,
        p_value=found.p_value,
    )


def estimate_in(fit: Fit, watched: Coefficient) -> CoefficientEstimate | None:
    """None if the fit's rows leave it open. A fit does not hold the error of a difference."""
    values, errors = fit.coefficients, fit.standard_errors
    if values is None:
        return None
    if watched.minus is not None:
        return CoefficientEstimate(value=values[watched.column] - values[watched.minus])
    if errors is None:
        has_value = fit.regularization != 0
        return CoefficientEstimate(value=values[watched.column]) if has_value else None
    if (error := errors[watched.column]) is None:
        return None
    found = Estimate(values[watched.column], error, fit.degrees_of_freedom or math.inf)
    return _written(found, watched.level)


def estimate_after(refit: Refit, watched: Coefficient, table: Table) -> CoefficientEstimate | None:
    question, fit = refit.question, refit.solution
    probe, unit = watched.probe(question)
    if refit.undefined:
        return None
    if isinstance(fit, RegressionFit):
        if not fit.projection.identifies(probe.vectors)[0]:
            return None
    elif watched.minus is None:
        return estimate_in(fit_of(refit, table), watched)
    model = Trained(refit.corruption.as_trained(question), fit.theta, fit=fit)
    found, value = question.estimate(probe.vectors[0], model), float(probe.at(fit.theta)[0])
    return _written(Estimate(value / unit, found.error / unit, found.df), watched.level)


class Contradicted(AssertionError):
    """A refit lies beyond what is proved for its count."""


def _harm(request: Any, clean: CoefficientEstimate, found: CoefficientEstimate) -> float:
    """It rises as a refit nears the criterion's limit, or 0 in a guarantee, and passes it."""
    criterion = getattr(request, "criterion", None)
    if (level := getattr(criterion, "level", None)) is not None and clean.p_value is not None:
        side = 1 if clean.p_value < level else -1
        return -math.inf if found.p_value is None else side * found.p_value
    return found.value if clean.value < getattr(criterion, "value", 0.0) else -found.value


def _point(request: Any, shots: Sequence[Shot], proved: Sequence[ProvedRange]) -> CurveCoefficient:
    """The first shot is the clean fit. All the `proved` ranges hold."""
    estimates = [each.estimate for each in shots]
    clean, values = estimates[0], [each.value for each in estimates]
    low, high = max(each.low for each in proved), min(each.high for each in proved)
    slack = _SOLVER_ERROR * (max(map(abs, values)) + (clean.standard_error or 0)) + 1e-12
    if min(values) + slack < low or max(values) - slack > high:
        raise Contradicted("A witness takes a coefficient past its proved limit.")
    p_value = None
    if clean.p_value is not None:
        shown, most = max(e.p_value or 0 for e in estimates), min(each.p_high for each in proved)
        # A small p-value magnifies an error in its statistic by about that statistic's square.
        if shown > max(most, 1e-300) ** (1 - 10 * _SOLVER_ERROR) + _SOLVER_ERROR * most:
            raise Contradicted("A witness takes a p-value past its proved limit.")
        proved_high = max(most, shown) if most < 1 else None
        p_value = PValueLimits(clean=clean.p_value, shown_high=shown, proved_high=proved_high)
    return CurveCoefficient(
        shown=max(estimates, key=lambda each: _harm(request, clean, each)),
        proved_low=min(low, *values) if math.isfinite(low) else None,
        proved_high=max(high, *values) if math.isfinite(high) else None,
        p_value=p_value,
    )


def _at(
    request: Any, rows: int, name: str, shots: Sequence[Shot], ranges: RangesAlong
) -> CurveCoefficient:
    """A witness with fewer rows counts at more, and a proof for more rows holds for fewer."""
    proved = [each[name] for count, each in ranges.items() if count >= rows and name in each]
    return _point(request, [each for each in shots if each.rows <= rows], [ProvedRange(), *proved])


def bracket_curve(
    request: BreakdownRequest, name: str, shots: Sequence[Shot], ranges: RangesAlong
) -> list[CurvePoint]:
    """The first shot is the clean fit."""
    return [
        CurvePoint(rows=m, metrics={}, coefficients={name: _at(request, m, name, shots, ranges)})
        for m in sorted(ranges)
    ]


def _shots(witnesses: Sequence[Witness], watched: Coefficient) -> list[tuple[Shot, Witness]]:
    found = ((each, estimate_in(each.fit, watched)) for each in witnesses if not each.separated)
    return [(Shot(each.n_units, estimate), each) for each, estimate in found if estimate]


def with_coefficients(
    request: GuaranteeRequest,
    result: GuaranteeResult,
    dataset: Dataset,
    witnesses: Sequence[Witness],
    ranges: RangesAlong,
) -> GuaranteeResult:
    """The first witness has no bad rows. A classifier keeps the ends that it lists already."""
    listed = listed_coefficients(request, dataset, witnesses[0].fit)
    shots = {each.name: _shots(witnesses, each) for each in listed}

    def at(rows: int, name: str) -> CurveCoefficient:
        return _at(request, rows, name, [shot for shot, _ in shots[name]], ranges)

    limits = {}
    for name, own in shots.items():
        last, clean = at(result.rows, name), own[0][0].estimate
        values = [shot.estimate.value for shot, _ in own]
        limits[name] = CoefficientLimits(
            feature=name,
            value=clean.value,
            shown_low=min(values),
            shown_high=max(values),
            proved_low=last.proved_low,
            proved_high=last.proved_high,
            estimate=clean if last.p_value else None,
            p_value=last.p_value,
        )
    leading = [each.name for each in leading_coefficients(request, dataset, listed)]
    worst = dict(result.witnesses)
    for name in leading:
        own, clean = shots[name], shots[name][0][0].estimate
        _, farthest = max(own, key=lambda each: _harm(request, clean, each[0].estimate))
        worst[coefficient_key(name)] = farthest
        if clean.p_value is not None:
            worst[p_value_key(name)] = max(own, key=lambda e: e[0].estimate.p_value or 0)[1]
    curve = [
        point.model_copy(update={"coefficients": {name: at(point.rows, name) for name in leading}})
        for point in result.curve
    ]
    changes: dict[str, object] = {"witnesses": worst, "curve": curve}
    if result.metrics is None:
        first = worst[coefficient_key(leading[0])] if leading else witnesses[0]
        return result.model_copy(
            update=changes | {"coefficients": [*limits.values()], "witness": first}
        )
    changes["coefficients"] = [
        each.model_copy(update={n: getattr(limits.get(each.feature), n, None) for n in _OF_A_TEST})
        for each in result.coefficients
    ]
    return result.model_copy(update=changes)


def stated_ranges(result: BreakdownResult | GuaranteeResult) -> dict[int, Ranges]:
    def proved(each: CurveCoefficient | CoefficientLimits) -> ProvedRange:
        p_high = None if each.p_value is None else each.p_value.proved_high
        known = {"low": each.proved_low, "high": each.proved_high, "p_high": p_high}
        return ProvedRange(**{name: end for name, end in known.items() if end is not None})

    ranges = {
        point.rows: {name: proved(each) for name, each in point.coefficients.items()}
        for point in result.curve
    }
    if isinstance(result, GuaranteeResult):
        ranges[result.rows] = {each.feature: proved(each) for each in result.coefficients}
    return ranges


def restated_coefficients(
    request: Any,
    result: Result,
    dataset: Dataset,
    witnesses: Sequence[Witness],
    ranges: RangesAlong | None = None,
) -> Result:
    """From the procedure's own fits, the clean one first. One that passes a limit voids them all.

    By default the `ranges` are those that the result gives.
    """
    ranges = stated_ranges(result) if ranges is None else ranges

    def written(proved: RangesAlong) -> Result:
        if isinstance(result, GuaranteeResult):
            return with_coefficients(request, result, dataset, witnesses, proved)
        watched = watched_coefficient(request, dataset)
        if watched is None or not (clean := estimate_in(witnesses[0].fit, watched)):
            return result.model_copy(update={"coefficient": None, "curve": []})
        shots = [shot for shot, _ in _shots(witnesses, watched)]
        curve = bracket_curve(request, watched.name, shots, proved)
        return result.model_copy(update={"coefficient": clean, "curve": curve})

    try:
        return written(ranges)
    except Contradicted:
        return written({rows: {} for rows in ranges})
