"""A set of bad rows, with the model that they leave."""

from typing import Annotated

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.models import Fit

Counts = Annotated[
    list[int] | None,
    Field(description="If the table has weights or counts: how many copies of each of those rows."),
]
OwnRow = Annotated[
    dict[str, Cell] | None,
    Field(
        description="If the table has categories, or a pipeline made it: `features` in your own "
        "columns. A category that is at none of its levels gives its features instead."
    ),
]
FeatureIndices = Annotated[
    list[int] | None,
    Field(
        description="If only a sparse point's entries are given: the place in `feature_names` of "
        "each of `features`. The point is 0 in every other column."
    ),
]


class Replacement(ResponseBody):
    row_indices: list[int]
    row_ids: list[str] | None = None
    counts: Counts = None
    features: list[float] | None = Field(description="In the table's units; null for a flip.")
    feature_indices: FeatureIndices = None
    row: OwnRow = None
    label: str
    outcome: float | None = Field(default=None, description="Of a number: `label`, exactly.")

    @property
    def count(self) -> int:
        return sum(self.counts) if self.counts else len(self.row_indices)


class Insertion(ResponseBody):
    features: list[float] = Field(description="In the table's units.")
    feature_indices: FeatureIndices = None
    row: OwnRow = None
    label: str
    count: int
    weight: float = Field(default=1.0, description="Of each: that of the heaviest row or copy.")


class BadRows(ResponseBody):
    replacements: list[Replacement]
    dropped_row_indices: list[int] = Field(default_factory=list)
    dropped_row_ids: list[str] | None = None
    dropped_counts: Counts = None
    inserted: list[Insertion] = Field(default_factory=list)
    groups: list[str] | None = Field(
        default=None, description="If whole groups go bad: those that these rows make up."
    )

    @property
    def n_dropped(self) -> int:
        counts = self.dropped_counts
        return len(self.dropped_row_indices) if counts is None else sum(counts)

    @property
    def size(self) -> int:
        replaced = sum(one.count for one in self.replacements)
        return self.n_dropped + replaced + sum(one.count for one in self.inserted)

    @property
    def n_units(self) -> int:
        """As results count it: in rows, or else in groups."""
        return self.size if self.groups is None else len(self.groups)


class Witness(BadRows):
    fit: Fit = Field(
        description="The refit on the contaminated rows. If their number differs, so does its "
        "`regularization`, since C stays as it was."
    )
    angle_degrees: float | None = Field(description="Null for a model that has no direction.")
    clean_error: float | None = Field(
        description="The broken model's error on the clean rows. Null for a regression."
    )
    proved: bool = Field(
        description="True if it is proved that the exact refit is broken or, in a guarantee, does "
        "as badly as is shown (convex losses). False if that rests on the solver or on the best of "
        "many starts, or the refit is β = 0 to within 1e-7 of the objective."
    )
    separated: bool = Field(
        default=False,
        description="The contaminated classes are separated, so no unpenalised fit exists. `fit` "
        "is then only where the solver stopped.",
    )
    unidentified: bool = Field(
        default=False,
        description="The rows that are left do not determine the watched coefficient. `fit` is "
        "then one of many that are equally good.",
    )

    @property
    def has_no_fit(self) -> bool:
        return self.separated or self.unidentified


class Assumption(ResponseBody):
    """Something that a proof takes for granted."""

    code: str
    message: str
