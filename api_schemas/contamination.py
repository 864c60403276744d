"""What a bad row may be, rows that the caller adds, and how the model's turn is measured."""

import math
from decimal import Decimal
from typing import Annotated, Literal, get_args

from pydantic import Field

from breakdown.api_schemas.base import RequestBody
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import class_named

AngleMetric = Literal["euclidean", "covariance"]


class ArbitraryContamination(RequestBody):
    """Any features and any label."""

    type: Literal["arbitrary"]


class BoundedContamination(RequestBody):
    """Any label, and features within `radius` of the mean row, where the model is fitted."""

    type: Literal["bounded"]
    radius: float | None = Field(
        default=None, gt=0, le=1e15, description="Default: that of the farthest clean row."
    )


class LabelFlipContamination(RequestBody):
    """The same row with the other label."""

    type: Literal["label_flip"]


class DropContamination(RequestBody):
    """The row is left out. scikit-learn's C stays as it was."""

    type: Literal["drop"]


class InsertContamination(RequestBody):
    """An added row, with any label, within `radius` of the mean row. C stays as it was."""

    type: Literal["insert"]
    radius: float | None = Field(
        default=None, gt=0, le=1e15, description="Default: that of the farthest clean row."
    )


Contamination = Annotated[
    ArbitraryContamination
    | BoundedContamination
    | LabelFlipContamination
    | DropContamination
    | InsertContamination,
    Field(discriminator="type"),
]
CONTAMINATIONS: dict[str, type[RequestBody]] = {
    get_args(schema.model_fields["type"].annotation)[0]: schema
    for schema in get_args(get_args(Contamination)[0])
}
WITH_RADIUS = [name for name, schema in CONTAMINATIONS.items() if "radius" in schema.model_fields]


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
    label: str | int = Field(description="One of the dataset's classes.")


AddedPoints = Annotated[list[AddedPoint], Field(fail_fast=True)]


def checked_points(
    points: list[AddedPoint], features: list[str], classes: list[str]
) -> list[AddedPoint]:
    """With each label as the dataset spells it."""
    checked = []
    for at, point in enumerate(points):
        if len(point.features) != len(features):
            detail = (
                f"Added point {at} has {len(point.features)} features. Give {len(features)}, one "
                f"for each of {', '.join(features[:5])}{', …' if len(features) > 5 else ''}."
            )
            raise refusal("invalid_point", f"added_points.{at}.features", detail)
        if (label := class_named(point.label, classes)) is None:
            detail = f"Added point {at} has the label {point.label!r}; the classes are {classes}."
            raise refusal("unknown_class", f"added_points.{at}.label", detail)
        same = label == str(point.label)
        checked.append(point if same else point.model_copy(update={"label": label}))
    return checked
