"""A guarantee's limits as text. Rounding never adds to what is proved."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import chain

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.guarantee import (
    CoefficientLimits,
    GuaranteeRequest,
    GuaranteeResult,
    MetricLimits,
)
from breakdown.reports.terms import METRIC_MEANINGS, metric_title
from breakdown.reports.wording import number, share
from breakdown.wording import clipped, counted, joined

COEFFICIENT_HEADER = ("feature", "clean", "shown to reach", "proved within", "sign")
NO_PROOF = "no proof"


def metric_header(rows: str) -> list[str]:
    """`rows` says where the metrics are taken."""
    return [rows, "clean", "shown to fall to", "proved at least"]


def absent_metrics(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> list[str]:
    """Why a metric is missing, unless the request left it out."""
    lacking = [name for name in request.metric_names() if getattr(result.metrics, name) is None]
    has_no_class = bool(result.fit.classes) or (dataset is not None and not dataset.positive_named)
    sentences = []
    if has_no_class and request.class_value is None and result.metrics.recall is None:
        lacking = [name for name in lacking if name != "recall"]
        sentences.append("For the recall of one class, name it as `class_value`.")
    if lacking:
        names = " or ".join(lacking).replace("_", " ")
        sentences.append(f"The test rows lack a class, so there is no {names}.")
    return sentences


def metrics_of(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> dict[str, MetricLimits]:
    """By title, without those that the test rows cannot give."""
    return {
        metric_title(name, request.class_value, dataset): limits
        for name in METRIC_MEANINGS
        if (limits := getattr(result.metrics, name)) is not None
    }


def floor_share(fraction: float) -> str:
    """The 1e-6 keeps a sum such as 0.8999999999999999 at 90.0%."""
    return f"{int(1000 * fraction + 1e-6) / 10:.1f}%"


def metric_rows(metrics: dict[str, MetricLimits]) -> list[list[str]]:
    return [
        [
            title,
            share(limits.clean),
            share(limits.shown),
            floor_share(limits.proved) if limits.proved else NO_PROOF,
        ]
        for title, limits in metrics.items()
    ]


def _rounded(value: float, rounding: str) -> str:
    exact = Decimal(repr(value))
    return number(float(Context(prec=3, rounding=rounding).create_decimal(exact)))


def proved_range(low: float | None, high: float | None) -> str:
    if low is None:
        return NO_PROOF if high is None else f"at most {_rounded(high, ROUND_CEILING)}"
    if high is None:
        return f"at least {_rounded(low, ROUND_FLOOR)}"
    return f"{_rounded(low, ROUND_FLOOR)} to {_rounded(high, ROUND_CEILING)}"


def sign_status(limits: CoefficientLimits) -> str:
    if not limits.value:
        return "none"
    if (limits.proved_low or 0) > 0 or (limits.proved_high or 0) < 0:
        return "holds"
    return "can change" if limits.shown_low <= 0 <= limits.shown_high else "not known"


def coefficient_rows(coefficients: Sequence[CoefficientLimits]) -> list[list[str]]:
    def short(value: float) -> str:
        return number(float(f"{value:.3g}"))

    return [
        [
            each.feature,
            short(each.value),
            f"{short(each.shown_low)} to {short(each.shown_high)}",
            proved_range(each.proved_low, each.proved_high),
            sign_status(each),
        ]
        for each in coefficients
    ]


def by_weight(result: GuaranteeResult) -> list[CoefficientLimits]:
    """The coefficients that the model leans on most come first. A class's bear its name."""
    fit = result.fit
    weights = fit.standardized_coefficients or [*chain(*fit.standardized_class_coefficients or ())]
    named = (
        each.model_copy(update={"feature": f"{each.class_value}: {each.feature}"})
        if each.class_value is not None
        else each
        for each in result.coefficients
    )
    # The limits may leave out empty columns, so the two lists agree only in what is not 0.
    nonzero = filter(None, weights)
    pairs = [(next(nonzero, each.value) if each.value else 0.0, each) for each in named]
    return [each for _, each in sorted(pairs, key=lambda pair: -abs(pair[0]))]


def turn_sentence(result: GuaranteeResult) -> str:
    angle = result.angle_degrees
    what = "A boundary between two classes" if result.fit.classes else "The model's direction"
    shown = f"{what} was shown to turn by {angle.shown:.3g}°"
    if angle.proved is None or angle.proved >= 180:
        return f"{shown}. No limit on the turn is proved."
    if result.fit.classes:
        return f"{shown}, and none can turn by over {_rounded(angle.proved, ROUND_CEILING)}°."
    return f"{shown}, and is proved to turn by at most {_rounded(angle.proved, ROUND_CEILING)}°."


def predictions_sentence(result: GuaranteeResult) -> str:
    counts = result.predictions
    return (
        f"Of {counted(counts.n, 'prediction')}, each against its own worst bad rows: "
        f"{counts.proved:,} proved not to change, {counts.changed:,} shown to change, and "
        f"{counts.unknown:,} not known."
    )


def signs_sentence(coefficients: Sequence[CoefficientLimits]) -> str:
    holding = sum(sign_status(each) == "holds" for each in coefficients)
    changing = [clipped(each.feature) for each in coefficients if sign_status(each) == "can change"]
    total = counted(len(coefficients), "coefficient")
    proved = f"The sign is proved to hold for {holding:,} of {total}."
    return f"{proved} It was shown to change for {joined(changing)}." if changing else proved
