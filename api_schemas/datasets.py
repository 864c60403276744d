"""Tables: how they are uploaded and described, a file's columns, and new rows to score."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from breakdown.api_schemas.base import Notice, RequestBody, ResponseBody

FORMATS = "CSV, TSV, xlsx, xls, Parquet, JSON Lines, ARFF, LIBSVM, npz, Stata, SPSS or SAS"
MOST_WARNED_COLUMNS = 1000
UNEXPANDED_GROUPS = "groups_not_expanded"
"""The code of the warning that names group columns with too many levels to be features."""
SAME_AS_TRAINING = "same_as_training"
"""The code of the warning that a test table holds just the training table's rows."""
UNNAMED_FILE = "-"
"""What a form calls a file that has no name, as curl does standard input."""
QUANTITIES = {
    "outcomes": "label",
    "offsets": "offset_column",
    "exposures": "exposure_column",
    "trials": "trials_column",
}
"""A regression's numbers beside its features, each with the field that names its column."""

Cell = str | int | float | bool | None
ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]
ColumnNames = Annotated[list[ColumnName], Field(fail_fast=True)]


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
    header: bool | None = Field(
        default=None,
        description="False names the columns column_1, column_2, …; true takes the first row "
        "whatever it holds. Default: the row that names the label, unless it looks like data.",
    )


class DatasetOptions(NumberFormat):
    """Which columns to use, and how."""

    label: ColumnName | None = Field(
        default=None, description="The column of classes or outcomes. Needed without `like`."
    )
    outcome: Literal["class", "number"] = Field(
        default="class", description="`number` reads the label as a quantity, for a regression."
    )
    offset_column: ColumnName | None = Field(
        default=None, description="Added to a regression's score. Not a feature."
    )
    exposure_column: ColumnName | None = Field(
        default=None, description="Its logarithm is added to a Poisson score. Not a feature."
    )
    trials_column: ColumnName | None = Field(
        default=None, description="The label then counts successes among these. Not a feature."
    )
    positive: Cell = Field(
        default=None,
        description="The positive class. Default: the greater of two. With more classes, it is "
        "run against the rest; without it, they are all fitted.",
    )
    include: ColumnNames = Field(
        default_factory=list, description="Use only these columns as features. Default: all."
    )
    exclude: ColumnNames = Field(default_factory=list, description="Leave these columns out.")
    categorical: ColumnNames = Field(
        default_factory=list, description="Read these columns as categories, even if numeric."
    )
    id_column: ColumnName | None = Field(
        default=None, description="Names the rows in results; not a feature."
    )
    group_columns: ColumnNames = Field(
        default_factory=list,
        max_length=20,
        description="Kept as text beside the table, to say which rows can be bad or which groups "
        "are compared. They are features too, unless excluded.",
    )
    weight_column: ColumnName | None = Field(
        default=None,
        description="Sample weights: a row of any weight is one row, and goes bad whole. Not a "
        "feature.",
    )
    count_column: ColumnName | None = Field(
        default=None,
        description="Frequencies: a row with the count 3 is three rows, each of which can go bad "
        "alone, and one with 2.4 is three of weight 0.8. Not a feature.",
    )
    missing: Literal["error", "drop", "impute"] = Field(
        default="error",
        description="`drop` removes rows with a missing value; `impute` fills in the median, or a "
        "level of its own for a category.",
    )
    missing_values: list[Annotated[str, Field(max_length=200)]] | None = Field(
        default=None,
        max_length=1000,
        fail_fast=True,
        description="The texts that mean missing, instead of NA, null, ? and the like. An empty "
        "cell always does, so give one empty text for no others.",
    )
    like: str | None = Field(
        default=None,
        min_length=1,
        max_length=100,
        description="A training dataset's id, to make this a test table: it gets that one's "
        "columns, encoding, imputation and classes, and its label unless one is named.",
    )
    unseen: Literal["error", "baseline"] = Field(
        default="error",
        description="In a test table, a level that the training table lacks is an error, or "
        "counts as the category's first level.",
    )

    @property
    def reads_a_number(self) -> bool:
        return self.outcome == "number" or self.trials_column is not None


class FileOptions(DatasetOptions, FileFormat):
    """The options of a table that comes as a file."""

    positive: str | None = Field(
        default=None, description=DatasetOptions.model_fields["positive"].description
    )


class InlineRows(RequestBody):
    columns: ColumnNames = Field(min_length=1)
    rows: list[Annotated[list[Cell], Field(fail_fast=True)]] = Field(
        min_length=1, fail_fast=True, description="One value per column; null is missing."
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
    n_rows: int = Field(description="The rows kept. With counts, each counts as its copies.")
    n_dropped: int
    feature_names: list[str] = Field(description="Encoded; the order of every coefficient list.")
    label: str
    classes: list[ClassCount]
    positive: str | None
    positive_named: bool = Field(
        default=True,
        description="False if the latest upload left `positive` out, and the labels are not 0/1, "
        "±1 or false/true. A metric of one class then needs `class_value`.",
    )
    indicator_features: list[str] = Field(
        default_factory=list, description="The features that encode a category's levels."
    )
    warnings: list[Notice] = Field(default_factory=list)
    id_column: str | None = None
    file_name: str | None = Field(
        default=None, description="Of the latest upload that named its file. No part of the id."
    )
    credit: str | None = Field(default=None, description="Who made a bundled sample.")
    created_at: datetime | None = Field(default=None, description="When it was first uploaded.")
    like: str | None = Field(default=None, description="Of a test table: its training dataset.")
    weight_column: str | None = Field(default=None, description="Its rows go bad whole.")
    count_column: str | None = Field(default=None, description="Its rows' copies go bad alone.")
    heaviest_weight: float | None = Field(
        default=None, description="With a `weight_column`: the largest, which an inserted row has."
    )
    n_weighted_rows: int | None = Field(
        default=None, description="With weights or counts: the rows kept, each counted once."
    )
    total_weight: float | None = Field(
        default=None, description="The sum of the weights or counts."
    )
    fractional_weights: bool = Field(
        default=False, description="Some weight or count is no whole number."
    )
    folded: bool = Field(
        default=False,
        description="The counts are large, so `table.csv` has each row once, with its count.",
    )
    stored_entries: int | None = Field(
        default=None, description="Of a sparse table: its entries that are not 0. Else null."
    )
    outcome: Literal["class", "number"] = Field(
        default="class", description="A `number` has no `classes`."
    )
    offset_column: str | None = None
    exposure_column: str | None = None
    trials_column: str | None = None
    group_columns: list[str] = Field(default_factory=list)
    group_counts: dict[str, int] = Field(
        default_factory=dict, description="How many groups each of `group_columns` has."
    )

    @model_validator(mode="before")
    @classmethod
    def _name_stored_counts(cls, fields: Any) -> Any:
        """Earlier releases stored counts as `weight_column`, and gave no `heaviest_weight`."""
        if not isinstance(fields, dict) or fields.get("heaviest_weight") is not None:
            return fields
        column = fields.get("weight_column")
        return fields | {"weight_column": None, "count_column": column} if column else fields

    @property
    def quantity_columns(self) -> dict[str, str]:
        """The names of those `QUANTITIES` that it has."""
        names = {quantity: getattr(self, field) for quantity, field in QUANTITIES.items()}
        if self.outcome == "class":
            del names["outcomes"]
        return {quantity: name for quantity, name in names.items() if name is not None}

    @property
    def is_for_regression(self) -> bool:
        """Its label is a number, or its classes have offsets, which no classifier takes."""
        return bool(self.quantity_columns)

    @property
    def weighted_by(self) -> str | None:
        """The column of weights or of counts. A dataset never has both."""
        return self.weight_column or self.count_column

    @property
    def has_row_weights(self) -> bool:
        """Whether the rows, as they are stored, have weights."""
        return self.weight_column is not None or self.fractional_weights or self.folded

    @property
    def imputed_columns(self) -> set[str]:
        """Those whose missing values the upload filled in. Only its warning records them."""
        filled = (warning for warning in self.warnings if warning.code == "values_imputed")
        return {column for warning in filled for column in warning.columns}

    def may_have_imputed(self, columns: list[str]) -> set[str]:
        """Which of these. A warning that is as long as it can be may have left any out."""
        known = self.imputed_columns
        return {*columns} if len(known) >= MOST_WARNED_COLUMNS else known & {*columns}

    @property
    def n_stored_rows(self) -> int:
        return (self.n_weighted_rows or 0) if self.folded else self.n_rows

    @property
    def class_values(self) -> list[str]:
        return [entry.value for entry in self.classes]

    @property
    def has_several_classes(self) -> bool:
        """Three or more, with no positive one to run against the rest."""
        return self.positive is None and len(self.classes) > 2


class DatasetList(ResponseBody):
    items: list[Dataset] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="Pass as `cursor` for the next page.")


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

    positive: str | None = Field(description="Null with several classes, or for a number.")
    scores: list[float] = Field(
        description="The decision function. Unless the model has a `threshold`, above 0 means "
        "`positive`. With several classes, the lead of the row's label over the best other."
    )
    labels: list[str] = Field(
        description="`not <positive>` stands for the rest of many classes. Empty for a number."
    )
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
    outcomes: list[float] | None = Field(
        default=None,
        description="Of a number: its expected value, with the row's offset and exposure. Of "
        "successes, their expected share.",
    )
