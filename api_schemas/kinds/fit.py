"""The `fit` job."""

from typing import Annotated, Literal, Self

from pydantic import Field

from breakdown.api_schemas.base import Notice, ResponseBody
from breakdown.api_schemas.criteria import WaldOptions
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import RefittedModel, SpecOrEstimator, SpecOrVote, is_vote
from breakdown.api_schemas.kinds.base import DatasetId, JobRequestBase, JobResultBase, classified
from breakdown.api_schemas.models import Fit, Model

Prove = Annotated[
    bool, Field(description="False only attacks the model. That is quicker, and proves nothing.")
]
Tolerance = Annotated[
    float | None,
    Field(
        gt=0,
        le=1,
        description="The `tol` of your LogisticRegression's lbfgs or Newton solver. A guarantee or "
        "a metric's bracket then holds for every fit that meets it, if the `assumptions` say so. "
        "Default: the exact minimum.",
    ),
]
ResolvedModel = Annotated[
    SpecOrVote | None,
    Field(
        description="The spec that the figures are about. It has constants for a `fixed` scaling, "
        "and C for λ where a proof holds C as rows are dropped or inserted."
    ),
]


class ModelRequest(JobRequestBase):
    """A job about one model on one dataset."""

    dataset_id: DatasetId
    model: Model

    def resolved(self, dataset: Dataset | None) -> Self:
        return self.model_copy(update={"model": self.model.resolved(classified(dataset))})

    def submission_warnings(self) -> list[Notice]:
        return self.model.default_warnings()


class AnyModelRequest(ModelRequest):
    """A job that also takes a model which can only be refitted."""

    model: SpecOrEstimator

    @property
    def refitted(self) -> RefittedModel | None:
        """`model`, unless that is a spec. Ask this before you read `model` as one."""
        return self.model if isinstance(self.model, RefittedModel) else None

    @property
    def is_only_refitted(self) -> bool:
        """A vote is refitted too, but has a proof."""
        return self.refitted is not None and not is_vote(self.model)

    def resolved(self, dataset: Dataset | None) -> Self:
        request = super().resolved(dataset)
        if request.refitted is None:
            return request
        return request.model_copy(update={"model": request.refitted.seeded(self.seed)})


class FitRequest(AnyModelRequest, WaldOptions):
    """Fit a model. The finished job scores new rows at `/v1/jobs/{id}/predictions`."""

    kind: Literal["fit"]
    model: SpecOrVote


class TuningPoint(ResponseBody):
    regularization: float
    cv_error: float


class FitResult(JobResultBase):
    kind: Literal["fit"] = "fit"
    fit: Fit
    model: ResolvedModel = None
    center: list[float] = Field(description="Empty for a vote, as is `scale`.")
    scale: list[float]
    tuning: list[TuningPoint] | None = Field(
        default=None, description="Five-fold error over `regularization_grid`."
    )
