"""How a table's columns became features. Stored with the dataset, so new rows are encoded alike."""

from typing import Literal, Self

from pydantic import BaseModel


class NumericColumn(BaseModel):
    type: Literal["numeric"] = "numeric"
    name: str
    fill: float | None = None
    """What stands in for a missing value; None unless the dataset imputes."""
    unit: str | None = None
    """The currency or percent sign that the table's numbers had. New rows may have no other."""

    def feature_names(self) -> list[str]:
        return [self.name]


class CategoryColumn(BaseModel):
    type: Literal["category"] = "category"
    name: str
    levels: list[str]
    """Sorted, with that of missing values last. The first has no feature."""
    fill: str | None = None
    """The level of missing values, if the table had any."""

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]]


class Encoding(BaseModel):
    columns: list[NumericColumn | CategoryColumn]
    missing_values: list[str] | None = None
    """The upload's own texts for missing, if it gave any."""
    sparse_columns: list[str] | None = None
    """Of a sparse table, which has no other `columns`. A row that leaves one out has 0 there."""
    value_labels: dict[str, dict[str, str]] | None = None
    """For each category, and the label, that the file gave as codes: the level of each code."""

    @classmethod
    def of_numbers(cls, names: list[str]) -> Self:
        return cls(columns=[NumericColumn(name=name) for name in names])

    def labels_of(self, name: str) -> dict[str, str]:
        return (self.value_labels or {}).get(name, {})

    def column_names(self) -> list[str]:
        return self.sparse_columns or [column.name for column in self.columns]

    def feature_names(self) -> list[str]:
        return self.sparse_columns or [
            name for column in self.columns for name in column.feature_names()
        ]

    def indicator_names(self) -> list[str]:
        categories = (column for column in self.columns if isinstance(column, CategoryColumn))
        return [name for column in categories for name in column.feature_names()]
