"""Rows that the caller adds to see what they do."""

from typing import Annotated

from pydantic import Field

from api_schemas.base import RequestBody
from api_schemas.problems import refusal


class AddedPoint(RequestBody):
    features: list[Annotated[float, Field(ge=-1e15, le=1e15)]] = Field(
        min_length=1, max_length=100_000, description="Encoded, in the table's units."
    )
    label: str | int = Field(description="One of the dataset's classes.")


def check_added_points(points: list[AddedPoint], features: list[str], classes: list[str]) -> None:
    for at, point in enumerate(points):
        if len(point.features) != len(features):
            detail = (
                f"Added point {at} has {len(point.features)} features. Give {len(features)}, one "
                f"for each of {', '.join(features[:5])}{', …' if len(features) > 5 else ''}."
            )
            raise refusal("invalid_point", f"added_points.{at}.features", detail)
        if str(point.label) not in classes:
            detail = f"Added point {at} has the label {point.label!r}; the classes are {classes}."
            raise refusal("unknown_class", f"added_points.{at}.label", detail)
