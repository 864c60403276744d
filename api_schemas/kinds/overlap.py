"""The `overlap` job: whether the logistic fit exists, and how few rows it hangs on."""

from typing import Literal, Self

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import DatasetId, JobRequestBase, JobResultBase, binary
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.witnesses import Counts

MOST_DIMENSIONS = 300


def refuse_high_rank(dataset: Dataset) -> None:
    """Exact arithmetic grows with the fourth power of the design's rank."""
    if min(dataset.n_rows, len(dataset.feature_names)) > MOST_DIMENSIONS:
        detail = (
            f"The dataset has {dataset.n_rows:,} rows and {len(dataset.feature_names):,} encoded "
            f"features, and this job needs one of the two to be at most {MOST_DIMENSIONS}. Upload "
            "the table again with `include` or `exclude`."
        )
        raise refusal("too_many_features", "dataset_id", detail)


class OverlapRequest(JobRequestBase):
    """Test for separation, and bracket the fewest rows whose removal would cause it."""

    kind: Literal["overlap"]
    dataset_id: DatasetId

    def resolved(self, dataset: Dataset | None) -> Self:
        refuse_high_rank(binary(dataset))
        return self


class ExactHyperplane(ResponseBody):
    """Decimal numerals of any length: evaluate them with a decimal or rational type."""

    intercept: str
    coefficients: list[str]


class ScoredRow(ResponseBody):
    row_index: int
    score: float = Field(description="intercept + coefficients · row; 0 exactly on the hyperplane.")
    positive: bool
    removed: bool


class RemovalBracket(ResponseBody):
    """The fewest rows to remove so that a hyperplane splits the rest."""

    lower: int = Field(description="Proved: no fewer rows will do.")
    upper: int = Field(description="Shown: removing `row_indices` will do.")
    lower_method: Literal["none_needed", "enumeration", "infeasible_subsets", "branching", "blocks"]
    row_indices: list[int]
    row_ids: list[str] | None = None
    counts: Counts = None
    intercept: float
    coefficients: list[float] = Field(
        description="In the table's units. The score is positive on the positive side."
    )
    exact: ExactHyperplane = Field(description="The hyperplane that was checked, before rounding.")
    n_on_hyperplane: int = Field(description="Kept rows whose score is exactly 0.")
    sample: list[ScoredRow] = Field(description="At most 500 rows, for drawing.")


class InfiniteCoefficient(ResponseBody):
    feature: str
    sign: Literal[-1, 0, 1] = Field(description="+1 for +∞, −1 for −∞, 0 if either can occur.")


class MethodCounts(ResponseBody):
    """The upper bounds that one method reaches alone."""

    method: Literal["minority", "feature", "B", "b", "h", "svm", "lda", "sigmoid", "enumeration"]
    description: str
    n_complete: int
    n_overlap: int


class HiddenLogisticFit(ResponseBody):
    """In the table's units. A null standard error marks a column that others determine."""

    intercept: float
    coefficients: list[float]
    intercept_standard_error: float | None
    standard_errors: list[float | None] = Field(description="One for each coefficient.")
    odds_ratios: list[float | None] = Field(description="Per unit; null beyond a float's range.")
    odds_ratios_low: list[float | None] = Field(description="95% Wald interval.")
    odds_ratios_high: list[float | None]
    converged: bool
    n_downweighted: int = Field(description="Rows whose weight is below 1.")


class HiddenLogistic(ResponseBody):
    mel: HiddenLogisticFit = Field(description="Maximum estimated likelihood: always finite.")
    wemel: HiddenLogisticFit = Field(description="MEL with leverage points weighted down.")
    leverage_features: list[str] = Field(
        default_factory=list, description="The continuous features behind WEMEL's weights."
    )


class OverlapResult(JobResultBase):
    kind: Literal["overlap"] = "overlap"
    n_rows: int
    feature_names: list[str]
    separation: Literal["complete", "quasi_complete", "none"]
    mle_exists: bool = Field(description="False under either kind of separation.")
    infinite_coefficients: list[InfiniteCoefficient]
    infinite_intercept: Literal[-1, 0, 1] | None = Field(
        description="As `sign` for a coefficient; null if the intercept is finite."
    )
    n_separated: int = Field(description="Rows whose fitted probability runs to 0 or 1.")
    separating_features: list[str] = Field(description="Features that separate on their own.")
    rank: int = Field(description="Of the design, with its column of ones.")
    aliased_features: list[str] = Field(
        description="Features that are exact combinations of the intercept and earlier features."
    )
    n_complete: RemovalBracket = Field(description="Every kept row strictly on its own side.")
    n_overlap: RemovalBracket = Field(description="Kept rows may also lie on the hyperplane.")
    methods: list[MethodCounts]
    hidden_logistic: HiddenLogistic
