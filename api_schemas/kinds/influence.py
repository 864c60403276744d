"""The `influence` job."""

from typing import Literal, Self

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.classes import check_question
from breakdown.api_schemas.contamination import (
    AddedPoints,
    BoundedContamination,
    Contamination,
    GroupCount,
    SuspectCount,
    checked_points,
)
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import JobResultBase, classified
from breakdown.api_schemas.kinds.fit import ModelRequest
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.refits import Method
from breakdown.api_schemas.witnesses import BadRows, Counts, FeatureIndices

MOST_RATES = 200


class InfluenceRequest(ModelRequest):
    """Which rows turn the model most, and what added rows would do."""

    kind: Literal["influence"]
    added_points: AddedPoints | None = Field(
        default=None,
        max_length=200,
        description="Each is added alone. Default: the most influential row, moved ever farther "
        "from the mean row (in a sparse table, from 0), under the label that the fit finds least "
        "likely out there.",
    )
    top: int = Field(default=10, ge=1, le=200, description="How many rows to list.")
    contamination: Contamination | None = Field(
        default=None, description="For the maxbias curve. Default: bounded."
    )

    def resolved(self, dataset: Dataset | None) -> Self:
        dataset = classified(dataset)
        points = self.added_points and checked_points(
            self.added_points,
            dataset.feature_names,
            dataset.class_values,
            dataset.stored_entries is not None,
        )
        contamination = self.contamination or BoundedContamination(type="bounded")
        changes = {"contamination": contamination, "added_points": points}
        request = super().resolved(dataset).model_copy(update=changes)
        check_question(request, [self.model], dataset)
        return request


class InfluentialRow(ResponseBody):
    row_index: int
    row_id: str | None
    label: str
    angle_degrees: float = Field(description="How far the model turns when refitted without it.")
    turned_pair: list[str] | None = Field(
        default=None, description="Of several classes, the two whose boundary turns that far."
    )
    angular_influence: float | None = Field(
        description="The part of its influence function across the fit, over the fit's norm."
    )


class InfluentialGroup(ResponseBody):
    """Like rows that matter only together."""

    row_indices: list[int]
    row_ids: list[str] | None
    counts: Counts = None
    label: str
    angle_degrees: float = Field(description="The turn on refitting without them all.")
    alone_degrees: float = Field(description="Without just the one of most first-order influence.")

    @property
    def size(self) -> int:
        return sum(self.counts) if self.counts else len(self.row_indices)


class Change(ResponseBody):
    """A rate of change of the fit. Of several classes, the single figures are the point's own
    class's, but for `norm`, which is over all, and `angular`, which is the most for any pair."""

    intercept: float = Field(description="In the table's units.")
    coefficients: list[float] | None = Field(description="In the table's units; linear kernel.")
    feature_indices: list[int] | None = Field(
        default=None,
        description=f"Of a sparse table, `coefficients` has only the {MOST_RATES} largest, and "
        "these are their places in `feature_names`.",
    )
    intercepts: list[float] | None = Field(default=None, description="Of several classes, each.")
    class_coefficients: list[list[float]] | None = Field(default=None, description="Likewise.")
    score: float = Field(description="Of the score at the point itself.")
    norm: float = Field(description="In the space where the model is fitted.")
    angular: float = Field(description="The part across the fit, over the fit's norm.")


class PointInfluence(ResponseBody):
    features: list[float]
    feature_indices: FeatureIndices = None
    label: str
    distance: float = Field(description="From the mean row, where the model is fitted.")
    influence_function: Change | None = Field(
        description="Null unless the loss is convex and twice differentiable, with no ℓ1 penalty."
    )
    sensitivity_curve: Change = Field(description="n times the change on adding the point.")
    angle_degrees: float = Field(description="How far adding the point turns the model.")


class MaxbiasPoint(ResponseBody):
    rows: int
    fraction: float
    angle_degrees: float = Field(description="The largest found: the true maximum may be larger.")
    clean_error: float = Field(description="That model's error on the clean rows.")
    bad_rows: BadRows | None = Field(default=None, description="Those that turn it so far.")


class InfluenceResult(JobResultBase):
    kind: Literal["influence"] = "influence"
    method: Method = "refits"
    n_rows: int
    n_groups: GroupCount = None
    n_suspect_rows: SuspectCount = None
    fit: Fit
    row_indices: list[int] = Field(description="The most influential first.")
    row_ids: list[str] | None
    rows: list[InfluentialRow]
    groups: list[InfluentialGroup] = Field(default_factory=list, description="Largest turn first.")
    points: list[PointInfluence]
    influence_bounded: bool = Field(description="Over all points that could be added.")
    maxbias: list[MaxbiasPoint]
