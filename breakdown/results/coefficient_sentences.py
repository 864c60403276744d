"""A coefficient in plain words: its estimate, and what bad rows are shown and proved to do."""

from decimal import ROUND_CEILING, ROUND_FLOOR

from breakdown.api_schemas.coefficients import USUAL_LEVEL, CoefficientEstimate, CurveCoefficient
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.routing import wald_options
from breakdown.results.phrases import bad_rows, rounded, units
from breakdown.wording import capitalized, quoted

_MOST_IN_A_SUMMARY = 3


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def coefficient_is(request: object, feature: str, found: CoefficientEstimate) -> str:
    """As in "the coefficient of 'x' is 0.32 (95% interval 0.06 to 0.58; p = 0.016)"."""
    criterion, test = getattr(request, "criterion", None), wald_options(request)
    minus, level = getattr(criterion, "minus", None), getattr(criterion, "level", USUAL_LEVEL)
    name = quoted(feature) + ("" if minus is None else f" less that of {quoted(minus)}")
    words = f"the coefficient of {name} is {_number(found.value)}"
    if found.interval_low is None or found.interval_high is None:
        return words
    errors = "" if test.cov_type == "nonrobust" else f", with {test.cov_type} errors"
    if test.cluster is not None:
        errors = f", with errors clustered by {quoted(test.cluster)}"
    ends = f"{_number(found.interval_low)} to {_number(found.interval_high)}"
    p_value = "p < 1e-300" if found.p_value == 0 else f"p = {found.p_value:.3g}"
    return f"{words} ({100 * (1 - level):g}% interval {ends}; {p_value}{errors})"


def around_bracket(request: BreakdownRequest, result: BreakdownResult, bracket: str) -> str:
    """The coefficient comes first, and then the sentences about the bracket."""
    if result.coefficient is None:
        return bracket
    feature, values = getattr(request.criterion, "feature", ""), result.criterion_values
    text = f"{capitalized(coefficient_is(request, feature, result.coefficient))}. {bracket}"
    if not (result.rows_upper and values and values.shown is not None):
        return text
    if hasattr(request.criterion, "level"):
        return f"{text} The witness takes p to {values.shown:.4g}."
    return f"{text} The witness takes it to {_number(values.shown)}."


def _promised(point: CurveCoefficient) -> str | None:
    if point.proved_low is None or point.proved_high is None:
        return None
    ends = rounded(point.proved_low, ROUND_FLOOR), rounded(point.proved_high, ROUND_CEILING)
    words = f"it is proved to stay between {_number(ends[0])} and {_number(ends[1])}"
    if point.p_value is None or point.p_value.proved_high is None:
        return words
    return f"{words}, with p at most {rounded(point.p_value.proved_high, ROUND_CEILING, 3):.3g}"


def _keeps_its_sign(point: CurveCoefficient) -> bool:
    return (point.proved_low or 0) > 0 or (point.proved_high or 0) < 0


def coefficient_promises(request: GuaranteeRequest, result: GuaranteeResult) -> str:
    """Of the first few coefficients on the curve. Empty if it has none."""
    threat, listed = request.contamination, {each.feature: each for each in result.coefficients}
    some = bad_rows(result.rows, threat, result.n_groups, "up to " * (result.rows > 1))
    leading = result.curve[-1].coefficients if result.curve else {}
    sentences = []
    for name, last in [*leading.items()][:_MOST_IN_A_SUMMARY]:
        sentences.append(capitalized(coefficient_is(request, name, listed[name].clean_estimate())))
        if not result.rows:
            continue
        sentences.append(f"With {some}, {_promised(last) or 'no bound on it is proved'}")
        safe = [point.rows for point in result.curve if _keeps_its_sign(point.coefficients[name])]
        if safe and safe[-1] < result.rows:
            sentences.append(f"Its sign is proved to hold for up to {units(safe[-1], threat)}")
        to_p = "" if last.p_value is None else f", or p to {last.p_value.shown_high:.3g}"
        sentences.append(f"A search found sets that take it to {_number(last.shown.value)}{to_p}")
    return "".join(f"{each}. " for each in sentences)
