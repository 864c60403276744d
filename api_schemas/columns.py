"""A file's columns, before any of them has a role."""

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.datasets import ColumnName, FileFormat


class ColumnsOptions(FileFormat):
    label: ColumnName | None = Field(
        default=None, description="If known, it tells the header from a title above it."
    )


class Column(ResponseBody):
    name: str = Field(description="As the options of an upload name it.")
    examples: list[str] = Field(description="A few of its first values; none after column 1,000.")
    names_rows: bool = Field(
        description="It has no name, or is a stored index, so only `include` makes it a feature."
    )
    role: str | None = Field(
        default=None,
        description="`weight_column` or `count_column`, if the file says that it weighs the rows.",
    )


class ColumnList(ResponseBody):
    n_rows: int
    columns: list[Column]
    sparse_features: list[str] = Field(
        description="Those of a sparse matrix beside the columns, which can only be left out."
    )
