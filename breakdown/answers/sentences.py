"""A bracket in plain words."""

from api_schemas import criteria
from api_schemas.contamination import Contamination
from api_schemas.kinds.breakdown import BreakdownRequest, CriterionValues
from breakdown.answers.model_names import model_name
from breakdown.wording import counted, quoted

STOPPED_EARLY = (
    "The search stopped as soon as the verdict was known, so a full one may prove more or find "
    "fewer rows."
)
_NOUNS = {
    "arbitrary": "arbitrary row",
    "bounded": "in-radius row",
    "label_flip": "flipped label",
    "drop": "dropped row",
    "insert": "inserted row",
}


def bad_rows(count: int, contamination: Contamination | None) -> str:
    assert contamination is not None
    return counted(count, _NOUNS[contamination.type])


def percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def metric_name(criterion: criteria.MetricCriterion) -> str:
    name = criterion.metric.replace("_", " ")
    return (
        name if criterion.class_value is None else f"{name} of {quoted(str(criterion.class_value))}"
    )


def breaking(request: BreakdownRequest, values: CriterionValues, model: str) -> str:
    """What bad rows do to the model when they break it, as a verb phrase."""
    criterion = request.criterion
    if criterion is None or isinstance(criterion, criteria.AngleCriterion):
        return f"turn {model} by {values.limit:g}°"
    if isinstance(criterion, criteria.SignCriterion):
        return f"change the sign of {quoted(criterion.feature)} in {model}"
    if isinstance(criterion, criteria.SignificanceCriterion):
        outcome = "not significant" if values.clean < values.limit else "significant"
        return f"make {quoted(criterion.feature)} {outcome} at {criterion.level:g} in {model}"
    if isinstance(criterion, criteria.PredictionCriterion):
        return f"change {model}'s prediction for the given row"
    return f"take {model}'s {metric_name(criterion)} below {percent(max(values.limit, 0))}"


def already(request: BreakdownRequest, values: CriterionValues, model: str) -> str:
    criterion = request.criterion
    if isinstance(criterion, criteria.MetricCriterion):
        figures = f"{percent(values.clean)}, already below {percent(values.limit)}"
        state = f"{model}'s {metric_name(criterion)} is {figures}"
    elif isinstance(criterion, criteria.SignCriterion):
        state = f"the coefficient of {quoted(criterion.feature)} in {model} is already zero"
    elif request.reference_direction is not None:
        state = f"{model} is already {values.limit:g}° or more from the reference direction"
    else:
        state = f"{model} already fails the criterion"
    return f"On the clean rows, {state}."


def if_relaxed(size: int | None) -> str:
    if size is None:
        return ""
    return (
        " The witness keeps categories and two-valued columns to their levels; with any numbers "
        f"there, {counted(size, 'row')} would do."
    )


def summarise(
    request: BreakdownRequest,
    values: CriterionValues,
    lower: int,
    upper: int | None,
    n_rows: int,
    separated: bool,
) -> str:
    assert request.contamination is not None
    model = f"the {model_name(request.model)} model"
    if upper == 0:
        return already(request, values, model)
    breaks, share = breaking(request, values, model), f"{lower:,} ({lower / n_rows:.1%})"
    if upper is None:
        none = f"No set of {_NOUNS[request.contamination.type]}s was found that can {breaks}."
        proved = f"It is proved that fewer than {share} cannot."
        return f"{none} {proved if lower > 1 else 'No number is proved safe.'}"
    if separated:
        breaks = f"separate the classes and leave {model} with no fit"
    rows = bad_rows(upper, request.contamination)
    shown = f"{rows} of {n_rows:,} ({upper / n_rows:.1%}) can {breaks}"
    neither = f" do that or {breaking(request, values, 'the model')}" * separated
    if upper == 1:
        return f"Just {shown}."
    if lower == upper:
        return f"Exactly {shown}: it is proved that fewer cannot{neither}."
    if lower == 1:
        return f"{shown}. No smaller number is proved safe."
    return f"{shown}. It is proved that fewer than {share} cannot{neither}."


def stopped_early(verdict: str | None, lower: int, upper: int | None) -> bool:
    """An inconclusive gate has tried everything, and a closed bracket has nothing left to find."""
    return verdict in ("pass", "fail") and lower != upper
