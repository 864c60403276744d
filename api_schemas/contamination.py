"""What a bad row may be, rows that the caller adds, and how the model's turn is measured.

A threat has a schema here, which `Contamination` lists, and a class of the same name in
`breakdown.proof.contamination`. Sentences, reports, flags, the page and the search for steps that
retraining would change all read the schema's `traits`.
"""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from breakdown.api_schemas.base import RequestBody
from breakdown.api_schemas.datasets import Cell, ColumnName, Dataset
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import class_named

AngleMetric = Literal["euclidean", "covariance"]


@dataclass(frozen=True, kw_only=True)
class ThreatTraits:
    """A threat's words, and what it does to a table. Each default is the worst case."""

    noun: str
    """One bad row, as in "3 flipped labels can turn the model"."""
    fate: str
    """As in "whichever 3 rows are left out"."""
    name: str
    """Its heading in a report."""
    meaning: str
    choice: str
    """On the page, after "a bad row has"."""
    moves_features: bool = True
    """A bad row may have features that no clean row has."""
    adds_rows: bool = True
    removes_rows: bool = True
    takes_any_row: bool = False
    """Any suspect row within the radius may go bad, to any class, so a witness may get more."""

    @property
    def changes_row_count(self) -> bool:
        return self.adds_rows or self.removes_rows

    @property
    def only_relabels(self) -> bool:
        """Training then sees the clean features, so no step that reads only those can change."""
        return not (self.moves_features or self.changes_row_count)

    @property
    def verb(self) -> str:
        """What an attack has done to the rows."""
        if self.adds_rows != self.removes_rows:
            return "inserted" if self.adds_rows else "dropped"
        return "flipped" if self.only_relabels else "replaced"

    def definition(self) -> str:
        return f"{self.name.capitalize()}: {self.meaning}"


MASK_COLUMN = "(suspect)"
"""The group column in which the library sends its `suspect=` mask."""


class Only(RequestBody):
    """The rows that have one of these values. The others are trusted."""

    column: ColumnName = Field(description="One of the dataset's `group_columns`.")
    values: list[Cell] = Field(min_length=1, max_length=100_000, fail_fast=True)

    @property
    def is_mask(self) -> bool:
        return self.column == MASK_COLUMN


class SuspectRows(RequestBody):
    """Which rows can go bad. By default any can, each on its own."""

    only: Only | None = None
    from_class: Cell = Field(default=None, description="Only rows of this class go bad.")
    by: ColumnName | None = Field(
        default=None,
        description="One of the dataset's `group_columns`. A group's suspect rows then all go bad "
        "together, and counts and shares are of groups.",
    )

    @property
    def trusts_rows(self) -> bool:
        return self.only is not None or self.from_class is not None

    @property
    def is_restricted(self) -> bool:
        return self.trusts_rows or self.by is not None

    def check_applies_to(self, traits: ThreatTraits) -> None:
        if traits.adds_rows and self.is_restricted:
            raise ValueError(
                "An inserted row takes the place of none of the table's, so `only`, `from_class` "
                "and `by` do not apply. Leave them out, or use `bounded`."
            )

    def units_in(self, dataset: Dataset) -> int:
        """What a share is taken of: every row or every group, trusted or not."""
        return dataset.n_rows if self.by is None else dataset.group_counts[self.by]


GroupCount = Annotated[
    int | None,
    Field(description="If whole groups go bad: how many there are. `rows` then count groups."),
]
SuspectCount = Annotated[
    int | None, Field(description="If some rows are trusted: how many can go bad.")
]


class Threat(SuspectRows):
    traits: ClassVar[ThreatTraits]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "traits" not in vars(cls):
            # It must not pass for harmless because it resembles a threat that is.
            raise TypeError(f"{cls.__name__} does not state its own `traits`.")

    @model_validator(mode="after")
    def _takes_a_row(self) -> Self:
        self.check_applies_to(self.traits)
        return self

    @property
    def reaches_anywhere(self) -> bool:
        return self.traits.moves_features and "radius" not in type(self).model_fields


Radius = Annotated[
    float | None,
    Field(
        gt=0,
        le=1e15,
        description="From the mean row. Default: that of the farthest clean row, or none with "
        "`within`.",
    ),
]
Within = Annotated[
    Literal["range"] | None,
    Field(description="Keeps each column between its least and greatest value in the table."),
]
_IN_RADIUS = (
    "any label and any features within a radius of the mean row, by default that of the farthest "
    "clean row"
)
_IN_RANGE = "any label, and in each column any value within its observed range"


@dataclass(frozen=True, kw_only=True)
class LimitedTraits(ThreatTraits):
    """Of a threat that takes `within`. A request that sets it reads the words for a range."""

    in_range: dict[str, str]

    def __get__(self, threat: object, owner: type) -> ThreatTraits:
        words: dict[str, Any] = self.in_range if getattr(threat, "within", None) else {}
        return replace(self, **words) if words else self


class LabelFlipContamination(Threat):
    """The same row with the other label."""

    type: Literal["label_flip"]

    traits = ThreatTraits(
        noun="flipped label",
        fate="wrong",
        name="flipped labels",
        meaning="Rows keep their features and get another label.",
        choice="the wrong label",
        moves_features=False,
        adds_rows=False,
        removes_rows=False,
        takes_any_row=True,
    )


class BoundedContamination(Threat):
    """Any label, and features within `radius` of the mean row or within the columns' ranges."""

    type: Literal["bounded"]
    radius: Radius = None
    within: Within = None

    traits = LimitedTraits(
        noun="in-radius row",
        fate="replaced within the radius",
        name="in-radius bad rows",
        meaning=f"Rows get {_IN_RADIUS}.",
        choice="any values within limits",
        adds_rows=False,
        removes_rows=False,
        takes_any_row=True,
        in_range={
            "noun": "in-range row",
            "fate": "replaced within the columns' ranges",
            "name": "in-range bad rows",
            "meaning": f"Rows get {_IN_RANGE}.",
        },
    )


class ArbitraryContamination(Threat):
    """Any features and any label."""

    type: Literal["arbitrary"]

    traits = ThreatTraits(
        noun="arbitrary row",
        fate="replaced by anything",
        name="arbitrary bad rows",
        meaning="Rows get any label and any features, however extreme.",
        choice="any values at all",
        adds_rows=False,
        removes_rows=False,
        takes_any_row=True,
    )


class DropContamination(Threat):
    """The row is left out. scikit-learn's C stays as it was."""

    type: Literal["drop"]

    traits = ThreatTraits(
        noun="dropped row",
        fate="left out",
        name="dropped rows",
        meaning="Rows are left out.",
        choice="been left out",
        moves_features=False,
        adds_rows=False,
        takes_any_row=True,
    )


class InsertContamination(Threat):
    """An added row, limited as a `bounded` one is. C stays as it was."""

    type: Literal["insert"]
    radius: Radius = None
    within: Within = None

    traits = LimitedTraits(
        noun="inserted row",
        fate="added within the radius",
        name="inserted rows",
        meaning=f"Rows are added, with {_IN_RADIUS}.",
        choice="been added, within limits",
        removes_rows=False,
        takes_any_row=True,
        in_range={
            "fate": "added within the columns' ranges",
            "meaning": f"Rows are added, with {_IN_RANGE}.",
        },
    )


Outcome = Annotated[float, Field(ge=-1e100, le=1e100)]


class OutcomeContamination(Threat):
    """The row keeps its features, and has any outcome in a range."""

    type: Literal["outcome"]
    low: Outcome | None = Field(default=None, description="Default: the least observed.")
    high: Outcome | None = Field(default=None, description="Default: the greatest observed.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"`low` is {self.low:g}, above `high`, {self.high:g}. Swap them.")
        return self

    traits = ThreatTraits(
        noun="wrong outcome",
        fate="wrong",
        name="wrong outcomes",
        meaning="Rows keep their features and get any outcome in a range.",
        choice="a wrong outcome, in range",
        moves_features=False,
        adds_rows=False,
        removes_rows=False,
    )


Contamination = Annotated[
    LabelFlipContamination
    | BoundedContamination
    | ArbitraryContamination
    | DropContamination
    | InsertContamination
    | OutcomeContamination,
    Field(discriminator="type"),
]
CONTAMINATIONS: dict[str, type[Threat]] = {
    get_args(schema.model_fields["type"].annotation)[0]: schema
    for schema in get_args(get_args(Contamination)[0])
}
THREATS = {name: schema.traits for name, schema in CONTAMINATIONS.items()}
CLASS_THREATS = tuple(name for name in THREATS if name != "outcome")
"""Those that a classifier takes."""
WITH_RADIUS = [name for name, schema in CONTAMINATIONS.items() if "radius" in schema.model_fields]

if TYPE_CHECKING:
    ThreatName = str
else:
    ThreatName = Literal[CLASS_THREATS]


def whole_rows_in_share(fraction: float, n_rows: int) -> int:
    """In decimal arithmetic, so that 0.29 of 100 rows is 29."""
    return math.floor(Decimal(repr(fraction)) * n_rows)


def rows_in_share(fraction: float, n_rows: int) -> int:
    """A share above 0 is at least one row, or nothing would be tested."""
    return max(whole_rows_in_share(fraction, n_rows), int(fraction > 0))


class AddedPoint(RequestBody):
    features: list[Annotated[float, Field(ge=-1e15, le=1e15)]] = Field(
        min_length=1,
        max_length=100_000,
        fail_fast=True,
        description="Encoded, in the table's units.",
    )
    feature_indices: list[Annotated[int, Field(ge=0)]] | None = Field(
        default=None,
        max_length=100_000,
        fail_fast=True,
        description="To give only a point's entries: the place in `feature_names` of each of "
        "`features`, rising. The point is 0 in every other column.",
    )
    label: str | int = Field(description="One of the dataset's classes.")


AddedPoints = Annotated[list[AddedPoint], Field(fail_fast=True)]


def checked_points(
    points: list[AddedPoint], features: list[str], classes: list[str], is_sparse: bool = False
) -> list[AddedPoint]:
    """With each label as the dataset spells it, and with `feature_indices` if it is sparse."""
    checked = []
    for at, point in enumerate(points):
        entries = _entries(point, features, at)
        if (label := class_named(point.label, classes)) is None:
            detail = f"Added point {at} has the label {point.label!r}; the classes are {classes}."
            raise refusal("unknown_class", f"added_points.{at}.label", detail)
        places = [place for place, value in entries.items() if value] or [0]
        changes = {
            "features": [
                entries.get(j, 0.0) for j in (places if is_sparse else range(len(features)))
            ],
            "feature_indices": places if is_sparse else None,
            "label": point.label if label == str(point.label) else label,
        }
        checked.append(point.model_copy(update=changes))
    return checked


def _entries(point: AddedPoint, features: list[str], at: int) -> dict[int, float]:
    places = point.feature_indices
    if places is None:
        if len(point.features) != len(features):
            detail = (
                f"Added point {at} has {len(point.features)} features. Give {len(features)}, one "
                f"for each of {', '.join(features[:5])}{', …' if len(features) > 5 else ''}."
            )
            raise refusal("invalid_point", f"added_points.{at}.features", detail)
        return dict(enumerate(point.features))
    rising = len(places) == len(point.features) and places == sorted({*places})
    if not rising or places[-1] >= len(features):
        detail = (
            f"Added point {at} needs one of `feature_indices` for each of its `features`. They "
            f"must rise, and be below {len(features)}."
        )
        raise refusal("invalid_point", f"added_points.{at}.feature_indices", detail)
    return dict(zip(places, point.features, strict=True))
