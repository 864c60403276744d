"""Uploaded tables."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from api_schemas.base import Notice, RequestBody, ResponseBody

Cell = str | int | float | bool | None
ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]


class NumberFormat(RequestBody):
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. Needed only if the numbers leave it in doubt."
    )


class FileFormat(NumberFormat):
    """How a file is written."""

    encoding: str = Field(default="utf-8", max_length=40, description="Such as `cp1252`.")
    delimiter: str | None = Field(
        default=None,
        max_length=10,
        description="One character, `tab` or `space`. Default: whichever splits the header.",
    )
    sheet: str | None = Field(default=None, max_length=200, description="A workbook's sheet name.")


class DatasetOptions(NumberFormat):
    """Which columns to use, and how."""

    label: ColumnName = Field(description="The column that holds each row's class.")
    positive: Cell = Field(
        default=None,
        description="The positive class. Default: the greater of two; with more classes, binary "
        "jobs need it and run it against the rest.",
    )
    include: list[ColumnName] = Field(
        default_factory=list, description="Use only these columns as features. Default: all."
    )
    exclude: list[ColumnName] = Field(default_factory=list, description="Leave these columns out.")
    categorical: list[ColumnName] = Field(
        default_factory=list, description="Read these columns as categories, even if numeric."
    )
    id_column: ColumnName | None = Field(
        default=None, description="Names the rows in results; not a feature."
    )
    missing: Literal["error", "drop", "impute"] = Field(
        default="error",
        description="`drop` removes rows with a missing value; `impute` fills in the median, or a "
        "level of its own for a category.",
    )


class FileOptions(DatasetOptions, FileFormat):
    """The options of a table that comes as a file."""

    positive: str | None = Field(
        default=None, description=DatasetOptions.model_fields["positive"].description
    )


class InlineRows(RequestBody):
    columns: list[ColumnName] = Field(min_length=1)
    rows: list[list[Cell]] = Field(
        min_length=1, description="One value per column; null is missing."
    )


class InlineDataset(DatasetOptions, InlineRows):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "columns": ["dose", "site", "outcome"],
                    "rows": [[1.5, "a", "no"], [2, "b", "yes"], [3.5, "a", "yes"], [1, "b", "no"]],
                    "label": "outcome",
                }
            ]
        }
    )


class ClassCount(ResponseBody):
    value: str
    count: int


class Dataset(ResponseBody):
    id: str = Field(description="A hash of the parsed content: uploading it again is harmless.")
    n_rows: int = Field(description="The rows kept.")
    n_dropped: int
    feature_names: list[str] = Field(description="Encoded; the order of every coefficient list.")
    label: str
    classes: list[ClassCount]
    positive: str | None
    indicator_features: list[str] = Field(
        default_factory=list, description="The features that encode a category's levels."
    )
    warnings: list[Notice] = Field(default_factory=list)
    id_column: str | None = None
    credit: str | None = Field(default=None, description="Who made a bundled sample.")
    created_at: datetime | None = Field(default=None, description="When it was first uploaded.")


class DatasetList(ResponseBody):
    items: list[Dataset] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="Pass as `cursor` for the next page.")
