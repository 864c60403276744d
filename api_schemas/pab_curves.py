"""What a PAB study measures of one model, level by level."""

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.classes import WeakestPair
from breakdown.api_schemas.models import Model


class PabReplications(ResponseBody):
    broken: list[bool]
    test_error: list[float]
    norm: list[float]
    angle_degrees: list[float]
    regularization: list[float]


class PabPoint(ResponseBody):
    level: float
    pab: float = Field(description="The share of replications that are broken.")
    pab_low: float = Field(description="95% Wilson interval.")
    pab_high: float
    test_error: float
    test_error_low: float = Field(description="The mean ± 1.96 standard errors.")
    test_error_high: float
    norm: float
    angle_degrees: float
    replications: PabReplications | None = None
    weakest_pair: WeakestPair = None


class PabCurve(ResponseBody):
    model: Model
    points: list[PabPoint]

    def first_broken(self) -> PabPoint | None:
        """The lowest level at which any refit broke."""
        broken = (point for point in self.points if point.pab > 0)
        return min(broken, key=lambda point: point.level, default=None)
