"""The `harden` job."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.classes import WeakestPair, check_question, class_sizes
from breakdown.api_schemas.contamination import (
    AngleMetric,
    Contamination,
    GroupCount,
    SuspectCount,
    rows_in_share,
)
from breakdown.api_schemas.criteria import (
    Criterion,
    MetricCriterion,
    ReferenceDirection,
    check_reference,
)
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import MOST_PARTS, SpecOrEstimator
from breakdown.api_schemas.kinds.base import DatasetId, JobResultBase, classified
from breakdown.api_schemas.kinds.fit import AnyModelRequest
from breakdown.api_schemas.metrics import needing_probabilities
from breakdown.api_schemas.models import (
    BOUNDED_LOSSES,
    UNCAPPABLE_LOSSES,
    ClassLossName,
    LossName,
    TransformName,
)
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.refits import Method
from breakdown.api_schemas.witnesses import Assumption

CONVEX_LOSSES: tuple[LossName, ...] = ("logistic", "hinge", "square")
USUAL_LOSSES: tuple[LossName, ...] = (*CONVEX_LOSSES, "sigmoid")
USUAL_RHOS = (0.0, 0.5, 1.0)
MAX_COST = 0.03
_WORTH_TRANSFORMING = ("square", "logistic")
_PARTS_PER_SPOILED = (3, 6, 12, 24)
_FEWEST_ROWS_OF_A_CLASS, _MOST_BALLOTS = 2, 50_000_000

Family = tuple[LossName, float | None, TransformName | None]
"""A loss, its ρ, and a transform that takes the place of the user's."""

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


class HardenRequest(AnyModelRequest):
    """Which model should be trained instead? Searches λ, weights, losses, transforms and votes.

    The candidates of a model that can only be refitted are its votes.
    """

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
    transforms: list[TransformName] | None = Field(
        default=None,
        max_length=2,
        description="Those to try on the square and logistic losses, or else on the first "
        "one. Default: both, unless the question is in the columns' own units, as a radius is.",
    )
    vote_parts: list[Annotated[int, Field(ge=1, le=MOST_PARTS)]] | None = Field(
        default=None,
        max_length=10,
        description="The numbers of parts to try in votes. Default: a few that suit the bad rows; "
        "none with `losses`, or with a criterion that a vote cannot be proved to meet.",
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
        filled = {"transforms": self._transforms(), "vote_parts": self._vote_parts(dataset)}
        request = request.model_copy(update=filled)
        if self.refitted:
            for name in (name for name in ("losses", "rhos", "transforms") if getattr(self, name)):
                detail = (
                    f"The candidates of {self.refitted.title} are its votes. Leave `{name}` out."
                )
                raise refusal("needs_model_spec", name, detail)
            return request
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

    def _transforms(self) -> list[TransformName]:
        """A transform changes the units of a radius and of a coefficient, and so the question."""
        threat, criterion = self.contamination, self.criterion
        has_radius = hasattr(threat, "radius") and (
            vars(threat)["radius"] or not vars(threat)["within"]
        )
        in_units = {
            "a radius": has_radius,
            "`reference_direction`": self.reference_direction,
            "the criterion": getattr(criterion, "value", 0) or getattr(criterion, "minus", None),
        }
        for name in (name for name, is_given in in_units.items() if is_given):
            if self.transforms:
                detail = f"A transform would change the units of {name}. Leave `transforms` out."
                raise refusal("invalid_transform", "transforms", detail)
            return []
        usual: list[TransformName] = [] if self.refitted else ["rank", "clip"]
        return [*dict.fromkeys(usual if self.transforms is None else self.transforms)]

    def _vote_parts(self, dataset: Dataset) -> list[int]:
        threat = self.contamination
        if not holds_of_votes(self.criterion):
            if self.vote_parts or self.refitted:
                detail = (
                    "A vote is proved only to keep its predictions, and this criterion needs more. "
                    "Use a metric such as accuracy or recall, or a spec without `vote_parts`."
                )
                raise refusal("needs_model_spec", "criterion", detail)
            return []
        if self.vote_parts is not None or self.losses is not None:
            return sorted({*(self.vote_parts or ())})
        rows = max(self.bad_rows(dataset), 1) * math.ceil(dataset.n_rows / threat.units_in(dataset))
        # A row that is replaced leaves one part and joins another.
        spoiled = rows * (1 + (threat.traits.moves_features and not threat.traits.adds_rows))
        classes = len(class_sizes(dataset))
        most = min(
            dataset.n_rows // (_FEWEST_ROWS_OF_A_CLASS * classes),
            MOST_PARTS,
            _MOST_BALLOTS // dataset.n_rows,
        )
        sizes = {min(spoiled * each, most - 1) | 1 for each in _PARTS_PER_SPOILED}
        # A model that has nothing else to offer still says how many rows its votes can take.
        return sorted(each for each in sizes if each > (2 if self.refitted else 2 * spoiled))

    def quality(self) -> Literal["cv_accuracy", "cv_balanced_accuracy"]:
        """What "best cross-validated" means."""
        plain = getattr(self.criterion, "metric", None) == "accuracy"
        return "cv_accuracy" if plain else "cv_balanced_accuracy"

    def families(self) -> list[Family]:
        """Each loss with each of its ρ, then the transforms. None has a Wald test like yours."""
        if self.refitted or (self.criterion is not None and self.criterion.type == "significance"):
            return []
        losses = [*dict.fromkeys(self.losses or (self.model.loss, *USUAL_LOSSES))]
        cappable = [loss for loss in losses if loss not in UNCAPPABLE_LOSSES]
        usual = [*USUAL_RHOS, *filter(None, [self.model.rho])]
        rhos = {loss: self.rhos or [1.0] for loss in cappable}
        rhos |= dict.fromkeys(cappable[:1], self.rhos or usual)
        plain: list[Family] = [
            (loss, None if rho == 1 else rho, None)
            for loss in losses
            for rho in sorted({*rhos.get(loss, [1.0])})
        ]
        convex = [each for each in plain if each[1] is None and each[0] not in BOUNDED_LOSSES]
        hosts = [each for each in convex if each[0] in _WORTH_TRANSFORMING] or (convex or plain)[:1]
        names = [name for name in self.transforms or () if name != self.model.transform_name()]
        return plain + [(loss, rho, name) for loss, rho, _ in hosts for name in names]

    def passes_over(self, family: Family) -> bool:
        """Whether it is a bounded loss that would take most of the search, and is not asked for.

        A cap limits what a far row can do. If every row stays where it is, a convex loss keeps
        more of a metric, and its proof is many times quicker.
        """
        loss, rho, _ = family
        is_asked = self.losses or self.rhos or self.model.has_bounded_loss()
        if is_asked or self.effort == "thorough" or self.contamination.traits.moves_features:
            return False
        of_a_metric = self.criterion is None or isinstance(self.criterion, MetricCriterion)
        return of_a_metric and (loss in BOUNDED_LOSSES or rho is not None)

    def shard_count(self) -> int:
        return 1 + len(self.families()) + bool(self.vote_parts)


def holds_of_votes(criterion: Criterion | None) -> bool:
    """Whether a vote's proof, which is about its predictions, can meet it."""
    if isinstance(criterion, MetricCriterion):
        return criterion.traits.is_share
    return criterion is None or criterion.type == "prediction"


def share_for(rows: int, total: int) -> float:
    """A short `tolerate_fraction` that stands for so many."""
    shares = (math.ceil(rows / total * 10**places) / 10**places for places in range(3, 16))
    return next(
        (each for each in shares if rows_in_share(each, total) == rows), (rows + 0.5) / total
    )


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

    model: SpecOrEstimator
    regularization: float = Field(description="λ, also where the model gives C; 0 for a vote.")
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

    def is_within(self, max_cost: float | None) -> bool:
        return max_cost is None or self.cost is None or self.cost <= max_cost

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

    model: SpecOrEstimator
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
    model: SpecOrEstimator | None = Field(
        description="The choice, ready to submit, with constants for every step that bad rows "
        "would change. Null if none will do."
    )
    python: str | None = Field(
        description="A line that constructs it, after `import breakdown, sklearn`."
    )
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
