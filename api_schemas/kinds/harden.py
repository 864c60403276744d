"""The `harden` job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.classes import WeakestPair, check_question
from breakdown.api_schemas.contamination import (
    AngleMetric,
    Contamination,
    GroupCount,
    SuspectCount,
    rows_in_share,
)
from breakdown.api_schemas.criteria import Criterion, ReferenceDirection, check_reference
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import DatasetId, JobResultBase, classified
from breakdown.api_schemas.kinds.fit import ModelRequest
from breakdown.api_schemas.metrics import needing_probabilities
from breakdown.api_schemas.models import UNCAPPABLE_LOSSES, ClassLossName, LossName, Model
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.refits import Method
from breakdown.api_schemas.witnesses import Assumption

CONVEX_LOSSES: tuple[LossName, ...] = ("logistic", "hinge", "square")
USUAL_LOSSES: tuple[LossName, ...] = (*CONVEX_LOSSES, "sigmoid")
USUAL_RHOS = (0.0, 0.5, 1.0)
MAX_COST = 0.03

MaxCost = Annotated[
    float | None,
    Field(
        ge=0,
        le=1,
        description="No model is named that gives up more cross-validated balanced accuracy than "
        "this against yours, or more of a metric whose criterion is a `max_drop` or a `max_rise`. "
        "Null lifts the limit.",
    ),
]
Cost = Annotated[
    float | None,
    Field(description="What `max_cost` limits. Below 0 it is a gain. Null if yours has no figure."),
]


class HardenRequest(ModelRequest):
    """Which model should be trained instead? Searches λ, class weights, the loss and ρ."""

    kind: Literal["harden"]
    contamination: Contamination
    tolerate_fraction: float = Field(
        ge=0, le=1, description="The share of rows that are bad. Above 0, at least one row."
    )
    criterion: Criterion | None = Field(
        default=None,
        description="With one, the choice is the best cross-validated model that passes. Without, "
        "it has the highest proved balanced accuracy.",
    )
    max_cost: MaxCost = MAX_COST
    losses: list[ClassLossName] | None = Field(
        default=None,
        min_length=1,
        max_length=20,
        description=f"Default: the model's own, {', '.join(USUAL_LOSSES)}; with several "
        "classes, not the last.",
    )
    rhos: list[Annotated[float, Field(ge=0, le=1)]] | None = Field(
        default=None,
        min_length=1,
        max_length=11,
        description="The caps to try on each loss that takes one; 1 is no cap. Default: 0, 0.5, 1 "
        "and the model's own on the first such loss, and 1 on the others; with several "
        "classes, 1.",
    )
    test_dataset_id: DatasetId | None = Field(
        default=None, description="Rows to report the choice on. They are never used to choose."
    )
    angle_metric: AngleMetric = "euclidean"
    reference_direction: ReferenceDirection = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reference_direction is not None and self.criterion is None:
            raise ValueError("`reference_direction` needs the `angle` criterion. Name it.")
        return self

    def bad_rows(self, dataset: Dataset) -> int:
        return rows_in_share(self.tolerate_fraction, self.contamination.units_in(dataset))

    def resolved(self, dataset: Dataset | None) -> Self:
        dataset = classified(dataset)
        check_question(self, [self.model], dataset)
        check_reference(self.reference_direction, self.criterion, self.model, dataset)
        if self.criterion is not None:
            self.criterion.check(self.model, dataset)
        request = super().resolved(dataset)
        if needing := needing_probabilities(self, dataset.has_several_classes):
            if {*(self.losses or ()), *(self.rhos or ())} - {"logistic", 1.0}:
                detail = (
                    f"`{needing[0]}` needs probabilities, which only the logistic loss with no cap "
                    "gives. Leave `losses` and `rhos` out."
                )
                raise refusal("metric_needs_probabilities", "losses", detail)
            return request.model_copy(update={"losses": ["logistic"], "rhos": [1.0]})
        if not dataset.has_several_classes:
            return request
        # Each model is then many fits, and a bounded loss's proofs are too slow to screen.
        usual = [*dict.fromkeys((self.model.loss, *CONVEX_LOSSES))]
        losses = self.losses or usual
        rhos = self.rhos or [1.0]
        return request.model_copy(update={"losses": losses, "rhos": rhos})

    def quality(self) -> Literal["cv_accuracy", "cv_balanced_accuracy"]:
        """What "best cross-validated" means."""
        plain = getattr(self.criterion, "metric", None) == "accuracy"
        return "cv_accuracy" if plain else "cv_balanced_accuracy"

    def families(self) -> list[tuple[LossName, float | None]]:
        """Each loss with each of its ρ. No other model has the Wald test of the user's own."""
        if self.criterion is not None and self.criterion.type == "significance":
            return []
        losses = [*dict.fromkeys(self.losses or (self.model.loss, *USUAL_LOSSES))]
        cappable = [loss for loss in losses if loss not in UNCAPPABLE_LOSSES]
        usual = [*USUAL_RHOS, *filter(None, [self.model.rho])]
        rhos = {loss: self.rhos or [1.0] for loss in cappable}
        rhos |= dict.fromkeys(cappable[:1], self.rhos or usual)
        return [
            (loss, None if rho == 1 else rho)
            for loss in losses
            for rho in sorted({*rhos.get(loss, [1.0])})
        ]

    def shard_count(self) -> int:
        return 1 + len(self.families())


class CandidateBracket(ResponseBody):
    """As a gate finds it: the search stops once the verdict is known."""

    rows_lower: int = Field(description="Proved: no fewer rows break the model.")
    rows_upper: int | None = Field(description="Shown by a refitted witness.")


class Floor(ResponseBody):
    clean: float
    proved: float | None = Field(description="No bad rows can take it lower. Null without a proof.")
    shown: float | None = Field(
        default=None, description="The worst that a refitted witness did, if it was attacked."
    )


class Floors(ResponseBody):
    accuracy: Floor
    balanced_accuracy: Floor | None = Field(
        default=None, description="Null if the test rows lack a class."
    )


class Judged(ResponseBody):
    """The certificate covers the choice and your own model. Submit any other as a job."""

    effort: Literal["quick", "standard", "thorough"]
    bracket: CandidateBracket | None = Field(default=None, description="With a criterion.")
    guarantee: Floors | None = Field(default=None, description="Without one.")
    verdict: Literal["pass", "fail", "inconclusive"] | None = Field(
        default=None, description="Null without a criterion."
    )
    weakest_pair: WeakestPair = None


class Candidate(Judged):
    """Judged on the training rows."""

    model: Model
    regularization: float = Field(description="λ, also where the model gives C.")
    cv_accuracy: float
    cv_balanced_accuracy: float
    cv_metric: float | None = Field(default=None, description="The criterion's, if it has one.")
    cost: Cost = None
    usable_probabilities: bool | None = Field(
        default=None,
        description="It has probabilities, and held-out rows bear them out.",
    )
    better_than_majority: bool = Field(description="If not, it is never chosen.")
    own: bool = Field(default=False, description="The request's own model.")
    chosen: bool = False
    on_frontier: bool = Field(
        default=False, description="No other is both better cross-validated and better proved."
    )

    def will_do(self) -> bool:
        return self.verdict == "pass" if self.bracket else self.proved() > 0

    def proved(self) -> float:
        """The rows proved safe, or else the proved balanced accuracy."""
        if self.bracket is not None:
            return max(self.bracket.rows_lower - 1, 0)
        floor = self.guarantee and self.guarantee.balanced_accuracy
        return (floor and floor.proved) or 0.0


class Compromise(ResponseBody):
    """What could be had by asking for less. Submit its model as a job for a certificate."""

    model: Model
    cost: Cost
    rows: int = Field(description="So many bad rows, or groups, are proved safe.")
    fraction: float = Field(description="Those as a `tolerate_fraction`.")


class HardenResult(JobResultBase):
    kind: Literal["harden"] = "harden"
    method: Method = "proof"
    n_rows: int
    n_groups: GroupCount = None
    n_suspect_rows: SuspectCount = None
    rows_tolerated: int
    model: Model | None = Field(
        description="The choice, ready to submit, with constants for every step that bad rows "
        "would change. Null if none will do."
    )
    python: str | None = Field(description="A line that constructs it, after `import breakdown`.")
    candidates: list[Candidate] = Field(description="The best first.")
    beyond_cost: Compromise | None = Field(
        default=None, description="If no model will do: the cheapest that would, at a higher cost."
    )
    within_cost: Compromise | None = Field(
        default=None, description="If no model will do: the one within the cost that proves most."
    )
    weakest_pair: WeakestPair = None
    test: Judged | None = Field(description="The choice on `test_dataset_id`, with its guarantee.")
    own_test: Judged | None = Field(
        default=None, description="Your own model there, if the criterion is a metric."
    )
    verdict: Literal["pass", "fail", "inconclusive"] | None = Field(
        default=None,
        description="The gate's on the choice, taken on the test rows if there are any; `fail` if "
        "no model will do. Null without a criterion.",
    )
    assumptions: list[Assumption]
