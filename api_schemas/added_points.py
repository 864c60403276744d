"""Rows that the caller adds to see what they do."""

from typing import Annotated

from pydantic import Field

from breakdown.api_schemas.base import RequestBody
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import class_named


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
