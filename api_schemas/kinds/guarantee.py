"""The `guarantee` job."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.classes import WeakestPair, check_question
from breakdown.api_schemas.coefficients import CoefficientEstimate, CurveCoefficient, PValueLimits
from breakdown.api_schemas.contamination import (
    AngleMetric,
    Contamination,
    GroupCount,
    SuspectCount,
    rows_in_share,
)
from breakdown.api_schemas.criteria import (
    GroupsCompared,
    WaldOptions,
    check_groups_compared,
    watched_class,
)
from breakdown.api_schemas.datasets import Cell, ColumnName, Dataset
from breakdown.api_schemas.kinds.base import JobResultBase, TestDatasetId, classified
from breakdown.api_schemas.kinds.fit import AnyModelRequest, Prove, ResolvedModel, Tolerance
from breakdown.api_schemas.metrics import (
    ALWAYS_GIVEN,
    BY_DEFAULT_WITHOUT_A_CLASS,
    GIVEN_BY_DEFAULT,
    METRICS,
    OF_ONE_CLASS,
    GuaranteedMetrics,
    MetricName,
    any_of,
)
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.refits import (
    DRAWS,
    MOST_DRAWS,
    FailedTrainings,
    Method,
    RandomDraws,
    RandomMetric,
    Spread,
)
from breakdown.api_schemas.routing import is_regression
from breakdown.api_schemas.steps import RetrainedSteps
from breakdown.api_schemas.witnesses import Assumption, Witness

_CELLS_WORTH_SHARDING, _SHARDS = 2_000_000, 4
_DRAWS_PER_SHARD, _MOST_SHARDS = 15, 64


class GuaranteeRequest(AnyModelRequest, WaldOptions):
    """What can so many bad rows do to the angle, the coefficients, the scores and the metrics?"""

    kind: Literal["guarantee"]
    contamination: Contamination
    rows: int | None = Field(default=None, ge=0, le=10**9, description="The bad rows.")
    fraction: float | None = Field(
        default=None, ge=0, le=1, description="Their share instead. Above 0, at least one row."
    )
    test_dataset_id: TestDatasetId = None
    class_value: Cell = Field(
        default=None,
        description=f"Whose {any_of(OF_ONE_CLASS)}. Default: the positive class, if it is named.",
    )
    metrics: list[MetricName] | None = Field(
        default=None,
        max_length=20,
        description=f"Default: {', '.join(GIVEN_BY_DEFAULT)}, but a metric of one class only if "
        f"that is named. Always given: {' and '.join(ALWAYS_GIVEN)}.",
    )
    by: GroupsCompared = None
    features: list[ColumnName] | None = Field(
        default=None,
        min_length=1,
        max_length=20,
        description="Of a regression, logit or probit: the coefficients that matter. Each gets a "
        "curve and its own witnesses, and a regression lists no others. Default: the first few.",
    )
    angle_metric: AngleMetric = "euclidean"
    shards: int | None = Field(
        default=None,
        ge=1,
        le=_MOST_SHARDS,
        description="The parts that the test rows are split into, to run on several workers. "
        "Default: 1, or 4 for a dense table of over two million cells. An estimator's draws are "
        "split instead, 15 to a part by default, and its result does not depend on it.",
    )
    draws: int = Field(
        default=DRAWS,
        ge=0,
        le=MOST_DRAWS,
        description="The random sets of bad rows behind `random`, each a refit. 0 leaves it out.",
    )
    curve: bool = Field(
        default=True,
        description="False leaves `curve` with only its last point, and saves up to half the time.",
    )
    prove: Prove = True
    prove_up_to: int | None = Field(
        default=None,
        ge=1,
        description="No proof is tried for more bad rows than this. The library sets it where "
        "more could change a step of your pipeline in a way that no proof covers.",
    )
    tol: Tolerance = None
    steps: RetrainedSteps = None

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.rows is None) == (self.fraction is None):
            raise ValueError("Give exactly one of `rows` and `fraction`.")
        return self

    @model_validator(mode="after")
    def _groups_for_a_gap(self) -> Self:
        check_groups_compared(self.metrics or (), self.by)
        return self

    def bad_rows(self, dataset: Dataset) -> int:
        """Or bad groups, if they go bad whole."""
        if self.rows is not None:
            return self.rows
        return rows_in_share(self.fraction or 0, self.contamination.units_in(dataset))

    def provable_rows(self, dataset: Dataset) -> int:
        rows = self.bad_rows(dataset)
        return min(rows, self.prove_up_to or rows)

    def chosen_metrics(self) -> list[MetricName]:
        """In the user's order. Admission spells out the default where no class is named."""
        is_default = self.metrics is None or self.metrics == BY_DEFAULT_WITHOUT_A_CLASS
        return [] if is_default else [*dict.fromkeys(self.metrics or ())]

    def metric_names(self) -> list[MetricName]:
        asked = {*ALWAYS_GIVEN, *(GIVEN_BY_DEFAULT if self.metrics is None else self.metrics)}
        return [name for name in METRICS if name in asked]

    def resolved(self, dataset: Dataset | None) -> Self:
        dataset = classified(dataset)
        check_question(self, [self.model], dataset)
        if self.steps is not None:
            self.steps.check(self.model, dataset)
        if self.bad_rows(dataset) > dataset.n_rows:
            detail = (
                f"`rows` is {self.rows:,}, and the table has only {dataset.n_rows:,}. Lower it, "
                "or give a `fraction`."
            )
            raise refusal("too_many_rows", "rows", detail)
        watched_class(self.class_value, dataset, "class_value")
        large = dataset.n_rows * len(dataset.feature_names) > _CELLS_WORTH_SHARDING
        usual = _SHARDS if large and dataset.stored_entries is None else 1
        if self.refitted:
            usual = min(math.ceil(self.draws / _DRAWS_PER_SHARD) or 1, _MOST_SHARDS)
        shards = 1 if is_regression(self, dataset) else self.shards or usual
        return super().resolved(dataset).model_copy(update={"shards": shards})

    def shard_count(self) -> int:
        return self.shards if self.shards and self.shards > 1 else 0


class AngleLimits(ResponseBody):
    shown: float | None = Field(description="Null for a model that has no direction.")
    proved: float | None


class CoefficientLimits(ResponseBody):
    """In the table's units."""

    feature: str
    value: float
    shown_low: float
    shown_high: float
    proved_low: float | None
    proved_high: float | None
    class_value: str | None = Field(default=None, description="Whose it is, of several classes.")
    estimate: CoefficientEstimate | None = Field(
        default=None, description="On the clean rows. Null unless the model has a Wald test."
    )
    p_value: PValueLimits | None = Field(default=None, description="Likewise.")

    def clean_estimate(self) -> CoefficientEstimate:
        return self.estimate or CoefficientEstimate(value=self.value)


class PredictionCounts(ResponseBody):
    """Each test row, against its own worst contamination."""

    n: int
    proved: int = Field(description="No bad rows can change these predictions.")
    changed: int = Field(description="A refitted witness changed these.")
    unknown: int

    @classmethod
    def of(cls, statuses: Sequence[str], copies: Sequence[int]) -> Self:
        counts = Counter[str]()
        for status, count in zip(statuses, copies, strict=True):
            counts[status] += count
        each = {name: counts[name] for name in ("proved", "changed", "unknown")}
        return cls(n=sum(copies), **each)


class CurveMetric(ResponseBody):
    shown: float
    proved: float | None
    beats_guessing: bool = Field(
        default=False, description="Whether `proved` is better than the result's `guessing`."
    )


class CurvePoint(ResponseBody):
    """After up to so many bad rows."""

    rows: int
    metrics: dict[str, CurveMetric] = Field(description="Empty for a regression.")
    coefficients: dict[str, CurveCoefficient] = Field(
        default_factory=dict, description="By feature, for those that the result leads with."
    )
    random: dict[str, RandomMetric] | None = Field(
        default=None, description="Over a few random sets of that many rows, if any were drawn."
    )
    draws: int = Field(default=0, description="The sets behind `random`.")


class GuaranteeResult(JobResultBase):
    kind: Literal["guarantee"] = "guarantee"
    method: Method = "proof"
    n_rows: int
    n_groups: GroupCount = None
    n_suspect_rows: SuspectCount = None
    rows: int
    fit: Fit
    model: ResolvedModel = None
    angle_degrees: AngleLimits
    coefficients: list[CoefficientLimits] = Field(
        description="Empty unless the kernel is linear. Of a sparse table that is mostly empty "
        "columns, it lists those in use and the first empty one, whose limits hold for the rest."
    )
    metrics: GuaranteedMetrics | None = Field(description="Null for a regression.")
    predictions: PredictionCounts | None = Field(description="Null for a regression.")
    witness: Witness = Field(
        description="The one behind `metrics.accuracy.shown`. Of a regression, the one that takes "
        "the first coefficient of the `curve` farthest towards 0 and beyond."
    )
    witnesses: dict[str, Witness] = Field(
        default_factory=dict,
        description="The one behind each metric's `shown`, and `coefficient:<feature>` and "
        "`p_value:<feature>` for each coefficient of the `curve`. Of a sparse table, or past 2,000 "
        "coefficients, their `fit` lists none; that of `witness` does.",
    )
    curve: list[CurvePoint] = Field(
        default_factory=list,
        description="At several counts up to `rows`, among them the most that has a proof.",
    )
    guessing: dict[str, float] = Field(
        default_factory=dict,
        description="Each metric of a guess that knows only how common the classes are. The "
        "summary treats a bound that is no better as no proof.",
    )
    weakest_pair: WeakestPair = None
    radius: float | None = Field(description="The radius used, if there is one.")
    no_proof_reason: str | None = Field(description="Why nothing of use is proved, if so.")
    assumptions: list[Assumption]
    random: RandomDraws | None = Field(default=None, description="Null if nothing was drawn.")
    seed_spread: Spread = None
    failed_trainings: FailedTrainings = Field(default_factory=list)

    def most_proved(self, metric: str) -> CurvePoint | None:
        """The last point of the curve at which the metric is proved better than guessing."""
        own = (point for point in reversed(self.curve) if metric in point.metrics)
        return next((point for point in own if point.metrics[metric].beats_guessing), None)


class Scores(ResponseBody):
    """The `scores` attachment, behind scores.csv. Each list has one entry for each test row."""

    row_indices: list[int]
    row_ids: list[str] | None
    id_column: str | None
    positive: list[bool] = Field(description="Whether the row's label is the positive class.")
    scores: list[float]
    proved_low: list[float | None]
    proved_high: list[float | None]
    status: list[Literal["proved", "changed", "unknown"]]
    predicted: list[str] | None = Field(
        default=None,
        description="With a threshold, or with several classes, where a score is this one's lead "
        "over the best other.",
    )
    runner_up: list[str] | None = None
    score_threshold: float = Field(default=0.0, description="The model's threshold, as a score.")

    def class_columns(self) -> dict[str, Sequence[Any]]:
        """Those that a table of the scores ends with."""
        if self.predicted is None:
            return {}
        if self.runner_up is not None:
            return {"predicted": self.predicted, "runner_up": self.runner_up}
        cuts = [self.score_threshold] * len(self.predicted)
        return {"predicted": self.predicted, "score_threshold": cuts}
