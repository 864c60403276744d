"""Uploaded tables."""

from pydantic import Field

from api_schemas.base import Notice, ResponseBody


class ClassCount(ResponseBody):
    value: str
    count: int


class Dataset(ResponseBody):
    id: str
    n_rows: int
    n_dropped: int
    feature_names: list[str]
    label: str
    classes: list[ClassCount]
    positive: str | None
    indicator_features: list[str] = Field(
        default_factory=list, description="The features that encode a category's levels."
    )
    warnings: list[Notice] = Field(default_factory=list)
