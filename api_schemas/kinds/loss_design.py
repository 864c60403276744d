"""The `loss_design` job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import Notice, ResponseBody
from breakdown.api_schemas.contamination import AngleMetric
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import DatasetId, JobRequestBase, JobResultBase, binary
from breakdown.api_schemas.models import BOUNDED_LOSSES, Model
from breakdown.api_schemas.refits import Method
from breakdown.api_schemas.witnesses import Assumption

DEFAULT_RHOS = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


class LossDesignRequest(JobRequestBase):
    """Find the cap on a loss that makes the model hardest to break."""

    kind: Literal["loss_design"]
    dataset_id: DatasetId
    model: Model | None = Field(default=None, description="Its loss is the base. Default: hinge.")
    rhos: list[Annotated[float, Field(ge=0, le=1)]] | None = Field(
        default=None,
        min_length=1,
        max_length=101,
        description="The values to scan. Default: 0 to 1 in tenths.",
    )
    refine: bool | None = Field(
        default=None, description="Also search around the best. Default: unless `rhos` is given."
    )
    angle_metric: AngleMetric = "euclidean"

    @model_validator(mode="after")
    def _base_can_be_capped(self) -> Self:
        if self.model is not None and self.model.loss in (*BOUNDED_LOSSES, "square"):
            raise ValueError(
                f"`loss_design` caps a decreasing unbounded loss, and `{self.model.loss}` is not "
                "one. Use hinge, squared_hinge, logistic, exponential or modified_huber."
            )
        return self

    def base_model(self) -> Model:
        return self.model or Model(loss="hinge")

    def scanned(self) -> list[float]:
        return sorted(set(self.rhos or DEFAULT_RHOS))

    def resolved(self, dataset: Dataset | None) -> Self:
        model = self.base_model().resolved(binary(dataset))
        refine = self.rhos is None if self.refine is None else self.refine
        return self.model_copy(update={"model": model, "rhos": self.scanned(), "refine": refine})

    def submission_warnings(self) -> list[Notice]:
        return self.base_model().default_warnings()

    def shard_count(self) -> int:
        return len(self.scanned())


class RhoPoint(ResponseBody):
    rho: float
    cap: float | None = Field(description="Null at ρ = 1, where the loss is unbounded.")
    gap: float
    paper_lower_bound: float
    rows_estimate: int | None
    cv_error: float
    rows_lower: int | None = Field(
        default=None,
        description="Proved, under arbitrary contamination. Null where no proof was sought.",
    )


class LossDesignResult(JobResultBase):
    kind: Literal["loss_design"] = "loss_design"
    method: Method = "proof"
    n_rows: int
    rho_star: float
    model: Model = Field(
        description="The model at ρ*, ready to submit: λ, the scaling and the class weights are "
        "constants, as the proof needs."
    )
    rows_lower: int = Field(description="Proved at ρ*, under arbitrary contamination.")
    points: list[RhoPoint]
    rho_best_proved: float | None = Field(
        default=None, description="The ρ whose `rows_lower` is largest; ρ* in a tie."
    )
    assumptions: list[Assumption] = Field(default_factory=list)
