"""The `depth` job: the regression depth of a given linear fit."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import DatasetId, JobRequestBase, JobResultBase
from breakdown.api_schemas.kinds.overlap import RemovalBracket, refuse_high_rank
from breakdown.api_schemas.problems import refusal

Coefficient = Annotated[float, Field(ge=-1e100, le=1e100)]


class DepthRequest(JobRequestBase):
    """Bracket the fewest rows whose removal makes a linear fit a nonfit."""

    kind: Literal["depth"]
    dataset_id: DatasetId
    response: str = Field(
        max_length=1000,
        description="A numeric feature, which the other features predict, or a numeric label.",
    )
    intercept: Coefficient
    coefficients: list[Coefficient] = Field(
        max_length=100_000,
        fail_fast=True,
        description="In the table's units and the order of `feature_names`, without the response.",
    )

    def resolved(self, dataset: Dataset | None) -> Self:
        if dataset is None:
            raise refusal("dataset_required", "dataset_id", "This job needs a `dataset_id`.")
        refuse_high_rank(dataset)
        if not self._response_is_numeric(dataset):
            detail = (
                f"`response` is {self.response!r}, which is not a numeric column of this dataset. "
                "Name a numeric label, or one of its `feature_names` that is not a category."
            )
            raise refusal("invalid_response", "response", detail)
        wanted = sum(name != self.response for name in dataset.feature_names)
        if len(self.coefficients) != wanted:
            detail = (
                f"`coefficients` has {len(self.coefficients)} entries and needs {wanted}: one for "
                "each of the dataset's `feature_names`, in order, without the response."
            )
            raise refusal("invalid_coefficients", "coefficients", detail)
        return self

    def _response_is_numeric(self, dataset: Dataset) -> bool:
        if self.response in dataset.feature_names:
            return self.response not in dataset.indicator_features
        try:
            values = [float(entry.value) for entry in dataset.classes]
        except ValueError:
            return False
        return self.response == dataset.label and all(map(math.isfinite, values))


class DepthResult(JobResultBase, RemovalBracket):
    """The hyperplane splits the predictors' space; `positive` means a positive residual."""

    kind: Literal["depth"] = "depth"
    n_rows: int
    feature_names: list[str] = Field(description="The predictors, in the order of `coefficients`.")
    n_positive_residuals: int
    n_negative_residuals: int
    n_zero_residuals: int = Field(description="Rows exactly on the fit; always among the removed.")
