"""The `breakdown` job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from api_schemas.base import ResponseBody
from api_schemas.contamination import AngleMetric, ArbitraryContamination, Contamination
from api_schemas.datasets import Dataset
from api_schemas.kinds.base import JobResultBase, binary
from api_schemas.kinds.fit import ModelRequest
from api_schemas.models import Fit
from api_schemas.problems import refusal


class BreakdownRequest(ModelRequest):
    """Bracket the fewest corrupted rows that turn the model by 90°."""

    kind: Literal["breakdown"]
    contamination: Contamination | None = Field(
        default=None, description="Default: arbitrary. Required with `tolerate_fraction`."
    )
    angle_metric: AngleMetric = "euclidean"
    reference_direction: list[Annotated[float, Field(ge=-1e100, le=1e100)]] | None = Field(
        default=None,
        max_length=100_000,
        description="Coefficients, in the table's units, to measure the angle from instead of "
        "the fit's own. Linear kernel only.",
    )
    tolerate_fraction: float | None = Field(
        default=None, ge=0, le=1, description="The share of rows that the model must survive."
    )

    @model_validator(mode="after")
    def _gate_names_its_threat(self) -> Self:
        if self.tolerate_fraction is not None and self.contamination is None:
            raise ValueError(
                "`tolerate_fraction` needs a `contamination`: the verdict depends on whether bad "
                "rows are `label_flip`, `bounded` or `arbitrary`."
            )
        return self

    def resolved(self, dataset: Dataset | None) -> Self:
        self._check_reference(len(binary(dataset).feature_names))
        contamination = self.contamination or ArbitraryContamination(type="arbitrary")
        return super().resolved(dataset).model_copy(update={"contamination": contamination})

    def _check_reference(self, n_features: int) -> None:
        direction = self.reference_direction
        if direction is None:
            return
        if self.model.kernel is not None and self.model.kernel.type != "linear":
            detail = "`reference_direction` needs the linear kernel. Leave it out."
        elif len(direction) != n_features:
            detail = (
                f"`reference_direction` has {len(direction)} entries, and the dataset has "
                f"{n_features} features. Give one per name in `feature_names`."
            )
        elif not any(direction):
            detail = "`reference_direction` is zero, so it has no direction."
        else:
            return
        raise refusal("invalid_reference_direction", "reference_direction", detail)


class Gap(ResponseBody):
    plus: float = Field(description="The least objective found within 90° of the reference.")
    minus: float = Field(description="The least objective found at 90° or more.")
    value: float = Field(description="minus − plus. An estimate: a search can miss a minimum.")
    certified: float | None = Field(default=None, description="A proved lower bound on the gap.")


class Replacement(ResponseBody):
    row_indices: list[int]
    row_ids: list[str] | None = None
    features: list[float] | None = Field(description="In the table's units; null for a flip.")
    label: str


class Witness(ResponseBody):
    replacements: list[Replacement]
    fit: Fit = Field(description="The refit on the contaminated rows.")
    angle_degrees: float
    clean_error: float = Field(description="The broken model's error on the clean rows.")
    proved: bool = Field(
        description="True if duality proves that the refit is broken (convex losses). False if it "
        "is the best of many starts, has no penalty, or is β = 0 to within 1e-7 of the objective."
    )


class Recommendation(ResponseBody):
    message: str
    request: BreakdownRequest


class BreakdownResult(JobResultBase):
    kind: Literal["breakdown"] = "breakdown"
    n_rows: int
    rows_lower: int = Field(description="Proved: no fewer rows break the model.")
    rows_estimate: int | None = Field(description="Neither proved nor shown.")
    rows_upper: int | None = Field(description="Shown: the witness has this many rows.")
    fraction_lower: float
    fraction_upper: float | None
    paper_lower_bound: float
    paper_upper_bound: int | None
    gap: Gap
    fit: Fit
    minus_fit: Fit
    witness: Witness | None
    radius: float | None = Field(default=None, description="The radius used, if `bounded`.")
    rows_tolerated: int | None = Field(default=None, description="⌊tolerate_fraction · n_rows⌋")
    verdict: Literal["pass", "fail", "inconclusive"] | None = None
    verdict_reason: str | None = None
    recommendations: list[Recommendation] = Field(default_factory=list)


class Boundary(ResponseBody):
    """The line intercept + along·x + across·y = 0; both slopes are 0 for a constant model."""

    intercept: float
    along: float
    across: float


class PlanePoint(ResponseBody):
    x: float
    y: float
    positive: bool
    role: Literal["kept", "replaced", "added"]
    count: int = 1


class Plane(ResponseBody):
    """The `plane` attachment: a sample of rows in the plane of the clean and the broken model.

    x runs along the clean model's direction. A flipped row appears once, as `replaced`, with its
    clean label.
    """

    points: list[PlanePoint]
    clean: Boundary
    broken: Boundary
