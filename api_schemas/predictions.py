"""Scoring new rows with a finished `fit` job."""

from typing import Literal

from pydantic import ConfigDict, Field

from breakdown.api_schemas.base import Notice, ResponseBody
from breakdown.api_schemas.datasets import FileFormat, InlineRows, NumberFormat


class PredictionOptions(NumberFormat):
    unseen: Literal["error", "baseline"] = Field(
        default="error",
        description="What to do with a level that the dataset did not have: refuse it, or score "
        "it as the category's first level.",
    )


class PredictionRows(PredictionOptions, InlineRows):
    """New rows, with the dataset's columns as they were uploaded, in any order."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"columns": ["dose", "site"], "rows": [[2.5, "a"], [1, "b"]]}]
        }
    )


class PredictionFile(PredictionOptions, FileFormat):
    """New rows in a file."""


class Predictions(ResponseBody):
    """Each list has one entry per row, in the order given."""

    positive: str | None = Field(description="Null with several classes.")
    scores: list[float] = Field(
        description="The decision function: above 0 means `positive`. With several classes, the "
        "lead of the row's label over the best other."
    )
    labels: list[str] = Field(description="`not <positive>` stands for the rest of many classes.")
    probabilities: list[float] | None = Field(description="Of `positive`; logistic loss only.")
    row_ids: list[str] | None = Field(description="If the rows have the dataset's `id_column`.")
    warnings: list[Notice]
    classes: list[str] | None = Field(default=None, description="With several classes.")
    class_scores: list[list[float]] | None = Field(
        default=None, description="For each row, the decision function of each of `classes`."
    )
    class_probabilities: list[list[float]] | None = Field(
        default=None, description="Likewise; logistic loss only."
    )
