"""What a result says of one coefficient: its estimate, and how far bad rows can move it."""

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody

USUAL_LEVEL = 0.05
"""Of an interval, unless a `significance` criterion has its own."""


class CoefficientEstimate(ResponseBody):
    """In one fit, in the table's units. A fit with no Wald test gives only the `value`."""

    value: float
    standard_error: float | None = None
    interval_low: float | None = Field(
        default=None, description="At 95%, or at one less a `significance` criterion's `level`."
    )
    interval_high: float | None = None
    p_value: float | None = Field(default=None, description="Two-sided, against 0.")


class PValueLimits(ResponseBody):
    clean: float
    shown_high: float
    proved_high: float | None


class CurveCoefficient(ResponseBody):
    shown: CoefficientEstimate = Field(
        description="Of the refit that takes it farthest towards 0, or a `sign` criterion's "
        "`value`, and beyond. Of a `significance` criterion, the refit that does most to its test."
    )
    proved_low: float | None
    proved_high: float | None
    p_value: PValueLimits | None = Field(description="Null if the model has no Wald test.")


def coefficient_key(feature: str) -> str:
    """In a guarantee's `witnesses`."""
    return f"coefficient:{feature}"


def p_value_key(feature: str) -> str:
    return f"p_value:{feature}"
