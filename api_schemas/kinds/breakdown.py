"""The `breakdown` job."""

from typing import Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.classes import WeakestPair, check_question
from breakdown.api_schemas.coefficients import CoefficientEstimate
from breakdown.api_schemas.contamination import (
    CLASS_THREATS,
    AngleMetric,
    ArbitraryContamination,
    Contamination,
    GroupCount,
    SuspectCount,
)
from breakdown.api_schemas.criteria import Criterion, ReferenceDirection, check_reference
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import JobResultBase, TestDatasetId, classified
from breakdown.api_schemas.kinds.fit import AnyModelRequest, Prove, ResolvedModel, Tolerance
from breakdown.api_schemas.kinds.guarantee import CurvePoint
from breakdown.api_schemas.kinds.harden import MAX_COST, Cost, HardenRequest, MaxCost
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.refits import (
    DRAWS,
    MOST_DRAWS,
    FailedTrainings,
    Method,
    RandomDraws,
    Spread,
)
from breakdown.api_schemas.steps import RetrainedSteps
from breakdown.api_schemas.witnesses import Assumption, BadRows
from breakdown.api_schemas.witnesses import Replacement as Replacement
from breakdown.api_schemas.witnesses import Witness as Witness


class BreakdownRequest(AnyModelRequest):
    """Bracket the fewest corrupted rows that break the model."""

    kind: Literal["breakdown"]
    contamination: Contamination | None = Field(
        default=None,
        description="Default: arbitrary; a regression's is drop. Needed with `tolerate_fraction`.",
    )
    criterion: Criterion | None = Field(
        default=None,
        description="Default: a turn by 90°. A gate without one also fails if the attacks find "
        "`harm` of five points, or if the model does not beat the majority class. A model "
        "that can only be refitted, or a vote, is asked about that harm alone.",
    )
    test_dataset_id: TestDatasetId = None
    angle_metric: AngleMetric = "euclidean"
    reference_direction: ReferenceDirection = None
    tolerate_fraction: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The share of rows that the model must survive. Above 0, at least one row.",
    )
    draws: int = Field(
        default=DRAWS,
        ge=0,
        le=MOST_DRAWS,
        description="For a model that can only be refitted: the random sets of bad rows behind "
        "`random`. 0 leaves it out.",
    )
    prove: Prove = True
    tol: Tolerance = None
    steps: RetrainedSteps = None
    max_cost: MaxCost = MAX_COST

    @model_validator(mode="after")
    def _gate_names_its_threat(self) -> Self:
        if self.tolerate_fraction is not None and self.contamination is None:
            *others, last = (f"`{name}`" for name in CLASS_THREATS)
            raise ValueError(
                "`tolerate_fraction` needs a `contamination`: the verdict depends on whether bad "
                f"rows are {', '.join(others)} or {last}. A number takes `drop` or `outcome`."
            )
        return self

    def resolved(self, dataset: Dataset | None) -> Self:
        dataset = classified(dataset)
        check_question(self, [self.model], dataset)
        if self.steps is not None:
            self.steps.check(self.model, dataset)
        check_reference(self.reference_direction, self.criterion, self.model, dataset)
        if self.criterion is not None:
            self.criterion.check(self.model, dataset)
        contamination = self.contamination or ArbitraryContamination(type="arbitrary")
        return super().resolved(dataset).model_copy(update={"contamination": contamination})


class Gap(ResponseBody):
    plus: float = Field(description="The least objective found within 90° of the reference.")
    minus: float = Field(description="The least objective found at 90° or more.")
    value: float = Field(description="minus − plus. An estimate: a search can miss a minimum.")
    certified: float | None = Field(default=None, description="A proved lower bound on the gap.")


class MetricHarm(ResponseBody):
    """What an attack with the tolerated rows did to one metric."""

    metric: Literal["accuracy", "recall"]
    class_value: str | None = Field(description="Whose recall.")
    clean: float
    shown: float
    bad_rows: BadRows
    converged: bool = Field(default=True, description="Whether the refit on those rows did.")


class CriterionValues(ResponseBody):
    """What the criterion watches: an angle, a coefficient, a p-value, a score or a metric."""

    clean: float
    limit: float = Field(description="The model is broken once it passes this.")
    shown: float | None = Field(description="Under the witness.")


class TriedGate(ResponseBody):
    verdict: Literal["pass", "fail", "inconclusive"]
    rows_lower: int
    rows_upper: int | None
    training_error: float


class Recommendation(ResponseBody):
    message: str
    request: BreakdownRequest
    result: TriedGate | None = Field(
        default=None, description="What the request gave when it was run. Null without a gate."
    )
    cost: Cost = None


class BreakdownResult(JobResultBase):
    kind: Literal["breakdown"] = "breakdown"
    method: Method = "proof"
    n_rows: int
    n_groups: GroupCount = None
    n_suspect_rows: SuspectCount = None
    rows_lower: int = Field(description="Proved: no fewer rows break the model.")
    rows_estimate: int | None = Field(description="Neither proved nor shown.")
    rows_upper: int | None = Field(
        description="Shown: the witness has this many rows. Null if none was found."
    )
    fraction_lower: float
    fraction_upper: float | None
    paper_lower_bound: float | None = Field(
        description="Null unless the criterion is 90° and rows go bad one by one."
    )
    paper_upper_bound: int | None
    gap: Gap | None = Field(description="Null unless the criterion is 90°.")
    fit: Fit
    model: ResolvedModel = None
    minus_fit: Fit | None = Field(description="Null unless the criterion is 90°.")
    witness: Witness | None
    relaxed_witness: Witness | None = Field(
        default=None,
        description="A smaller one, if found, whose new rows could not exist: they treat "
        "categories or two-valued columns as numbers. The proof covers such rows too.",
    )
    weakest_pair: WeakestPair = None
    radius: float | None = Field(default=None, description="The radius used, if there is one.")
    rows_tolerated: int | None = Field(
        default=None,
        description="⌊tolerate_fraction · n_rows⌋, or that share of `n_groups`: at least 1 for a "
        "share above 0, and at most all that can go bad.",
    )
    verdict: Literal["pass", "fail", "inconclusive"] | None = None
    verdict_reason: str | None = None
    recommendations: list[Recommendation] = Field(default_factory=list)
    harden_request: HardenRequest | None = Field(
        default=None, description="After a gate that did not pass: searches for a model that does."
    )
    criterion_values: CriterionValues | None = None
    coefficient: CoefficientEstimate | None = Field(
        default=None,
        description="What the criterion watches of a regression, or of an unpenalised logit or "
        "probit, on the clean rows: its `feature`, less any `minus`.",
    )
    curve: list[CurvePoint] = Field(
        default_factory=list,
        description="Of that `coefficient`, under its `feature`: at several counts, among them "
        "`rows_lower` − 1 and `rows_upper`.",
    )
    harm: list[MetricHarm] = Field(
        default_factory=list,
        description="Of a gate at 90° that no witness has failed. For a model that can only be "
        "refitted and no `criterion`: within `rows_tolerated`, or else `rows_upper`.",
    )
    no_proof_reason: str | None = Field(
        default=None, description="Why no row, or no more, is proved safe."
    )
    assumptions: list[Assumption] = Field(default_factory=list)
    random: RandomDraws | None = Field(
        default=None,
        description="Of a model that can only be refitted: at `rows_tolerated`, or else at "
        "`rows_upper`.",
    )
    seed_spread: Spread = None
    failed_trainings: FailedTrainings = Field(default_factory=list)


class Boundary(ResponseBody):
    """The line intercept + along·x + across·y = 0; both slopes are 0 for a constant model."""

    intercept: float
    along: float
    across: float


class PlanePoint(ResponseBody):
    x: float
    y: float
    positive: bool
    role: Literal["kept", "replaced", "added"]
    count: int = 1


class Plane(ResponseBody):
    """The `plane` attachment: a sample of rows in the plane of the clean and the broken model.

    x runs along the clean model's direction. A flipped row appears once, as `replaced`, with its
    clean label.
    """

    points: list[PlanePoint]
    clean: Boundary
    broken: Boundary
