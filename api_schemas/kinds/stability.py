"""The `stability` job: how a multi-class SVM and QDA vary from one random split to the next."""

from typing import Literal, Self

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import (
    DatasetOrScenarioRequest,
    JobResultBase,
    replication_shards,
)
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.refits import Method

StabilityScenario = Literal["table1", "ball_ring", "ball_triangle", "ball_ring_triangle"]

REPLICATIONS_PER_SHARD = 25
_WORK_PER_SHARD = 1e8
"""In pairs of rows, which an SVM's time grows with: a second or two."""
MOST_CLASSES = 100
_SCENARIO_ROWS = 1000
_SCENARIO_REPLICATIONS = 250
_REPLICATIONS_BY_EFFORT = {"quick": 25, "standard": 100, "thorough": 250}
_ROWS_BY_EFFORT = {"quick": 1000, "standard": 2000, "thorough": 5000}


class StabilityRequest(DatasetOrScenarioRequest):
    """Training and test errors of a Gaussian SVM and of QDA over random splits."""

    kind: Literal["stability"]
    scenario: StabilityScenario | None = Field(
        default=None,
        description="Shapes in a square, each with their complement as one more class; `table1` "
        "runs all three.",
    )
    replications: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="Default: 250 for a scenario; for a dataset 25, 100 or 250 by `effort`.",
    )
    rows: int | None = Field(
        default=None,
        ge=10,
        le=20_000,
        description="Rows drawn for each replication. Default: 1,000 for a scenario, or the whole "
        "table up to 1,000, 2,000 or 5,000 rows by `effort`.",
    )
    test_fraction: float = Field(default=0.3, ge=0.05, le=0.9)
    C: float = Field(default=1e4, ge=1e-6, le=1e8, description="The SVM's cost.")
    gamma: float | None = Field(
        default=None, ge=1e-9, le=1e9, description="On standardised features. Default: 1/features."
    )

    def shard_count(self) -> int:
        work = (self.rows or _SCENARIO_ROWS) ** 2 * (3 if self.scenario == "table1" else 1)
        return replication_shards(
            self.replications or 1, REPLICATIONS_PER_SHARD, _WORK_PER_SHARD / work
        )

    def resolved(self, dataset: Dataset | None) -> Self:
        if dataset is None:
            filled = {
                "rows": self.rows or _SCENARIO_ROWS,
                "gamma": self.gamma or 1 / 2,
                "replications": self.replications or _SCENARIO_REPLICATIONS,
            }
            return self.model_copy(update=filled)
        if len(dataset.classes) > MOST_CLASSES:
            detail = (
                f"The label has {len(dataset.classes)} classes, and this job takes up to "
                f"{MOST_CLASSES}. Upload the table again with a column of classes as its `label`."
            )
            raise refusal("too_many_classes", "dataset_id", detail)
        if dataset.n_rows < 10:
            detail = f"Splitting needs at least 10 rows, and the dataset has {dataset.n_rows}."
            raise refusal("too_few_rows", "dataset_id", detail)
        rows = min(self.rows or _ROWS_BY_EFFORT[self.effort], dataset.n_rows)
        gamma = self.gamma or 1 / len(dataset.feature_names)
        replications = self.replications or _REPLICATIONS_BY_EFFORT[self.effort]
        return self.model_copy(update={"rows": rows, "gamma": gamma, "replications": replications})


class ErrorSpread(ResponseBody):
    mean: float
    sd: float = Field(description="The sample standard deviation; 0 for one replication.")
    values: list[float] = Field(description="One for each replication.")


class MissedClass(ResponseBody):
    label: str
    replications: int = Field(description="How often it was among the test rows, never predicted.")


class ClassifierStability(ResponseBody):
    classifier: Literal["svm", "qda"]
    training_error: ErrorSpread
    test_error: ErrorSpread
    never_predicted: list[MissedClass]
    paper_training_error: float | None = Field(default=None, description="Table 1's mean.")
    paper_test_error: float | None = None


class PatternPoint(ResponseBody):
    x: float
    y: float
    label: str


class StabilityExperiment(ResponseBody):
    name: str = Field(description="The scenario, or `dataset`.")
    classes: list[str]
    n_train: int
    n_test: int
    classifiers: list[ClassifierStability] = Field(description="The SVM, then QDA.")
    sample: list[PatternPoint] = Field(description="A scenario's points; empty for a dataset.")


class StabilityResult(JobResultBase):
    kind: Literal["stability"] = "stability"
    method: Method = "refits"
    replications: int = Field(description="Fewer than were asked for if `truncated`.")
    experiments: list[StabilityExperiment]
