"""Models that have no one objective: an estimator by name, the caller's own, or a vote."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator
from pydantic.json_schema import SkipJsonSchema

from breakdown.api_schemas.base import Notice, RequestBody
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimator_params import (
    DecisionTreeParams,
    ExtraTreesParams,
    HistGradientBoostingParams,
    KNeighborsParams,
    Params,
    RandomForestParams,
)
from breakdown.api_schemas.models import NUMBER_LOSSES, Model, check_threshold, weights_by_class
from breakdown.api_schemas.problems import refusal

PARTS, MOST_PARTS = 101, 10_001


class RefittedModel(RequestBody):
    """It is answered by refits, and has a proof only if it is a vote."""

    name: str | None = Field(default=None, max_length=200)

    @property
    def title(self) -> str:
        return self.name or self._kind

    @property
    def _kind(self) -> str:
        return str(vars(self)["estimator"])

    def call(self) -> str:
        """With whatever is known of its parameters."""
        return self.title

    def default_warnings(self) -> list[Notice]:
        return []

    def resolved(self, dataset: Dataset | None, field: str = "model") -> Self:
        return self

    def seeded(self, seed: int) -> Self:
        return self


class OwnEstimator(RefittedModel):
    """Stands in a request for an object that only the library's caller has."""

    estimator: Literal["own"] = "own"
    threshold: float | None = None
    parts: int | None = None
    """If it is a vote."""


class NamedEstimator(RefittedModel):
    estimator: str
    params: Params
    threshold: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="A row is positive if its probability is above this. Default: the estimator's "
        "own `predict`.",
    )

    module: ClassVar[str]
    """Where scikit-learn keeps the class."""

    def resolved(self, dataset: Dataset | None, field: str = "model") -> Self:
        assert dataset is not None
        check_threshold(self.threshold, dataset, field)
        if (directions := getattr(self.params, "monotonic_cst", None)) is not None:
            _check_directions(directions, dataset, f"{field}.params.monotonic_cst")
        if not isinstance(weights := getattr(self.params, "class_weight", None), dict):
            return self
        where = f"{field}.params.class_weight"
        return self._with(class_weight=weights_by_class(weights, dataset, where))

    def seeded(self, seed: int) -> Self:
        unseeded = getattr(self.params, "random_state", 0) is None
        return self._with(random_state=seed) if unseeded else self

    def _with(self, **params: object) -> Self:
        return self.model_copy(update={"params": self.params.model_copy(update=params)})

    def call(self) -> str:
        """As Python code, with the parameters that are not scikit-learn's defaults."""
        given = self.params.model_dump(exclude_defaults=True).items()
        return f"{self.estimator}({', '.join(f'{name}={value!r}' for name, value in given)})"


def _check_directions(directions: list[int], dataset: Dataset, field: str) -> None:
    if dataset.has_several_classes:
        detail = "`monotonic_cst` needs two classes. Leave it out, or name a `positive` class."
        raise refusal("needs_two_classes", field, detail)
    if len(directions) != len(dataset.feature_names):
        detail = (
            f"`monotonic_cst` has {len(directions):,} entries, and the dataset has "
            f"{len(dataset.feature_names):,} features. Give one per name in `feature_names`."
        )
        raise refusal("invalid_request", field, detail)


class HistGradientBoosting(NamedEstimator):
    estimator: Literal["HistGradientBoostingClassifier"]
    params: HistGradientBoostingParams = Field(default_factory=HistGradientBoostingParams)

    module = "sklearn.ensemble"

    def resolved(self, dataset: Dataset | None, field: str = "model") -> Self:
        if dataset is not None and dataset.stored_entries is not None:
            detail = (
                f"This table is sparse, and {self.estimator} takes only dense ones. Choose another "
                "estimator, or give the table as a dense one."
            )
            raise refusal("sparse_not_supported", f"{field}.estimator", detail)
        return super().resolved(dataset, field)


class RandomForest(NamedEstimator):
    estimator: Literal["RandomForestClassifier"]
    params: RandomForestParams = Field(default_factory=RandomForestParams)

    module = "sklearn.ensemble"


class ExtraTrees(NamedEstimator):
    estimator: Literal["ExtraTreesClassifier"]
    params: ExtraTreesParams = Field(default_factory=ExtraTreesParams)

    module = "sklearn.ensemble"


class DecisionTree(NamedEstimator):
    estimator: Literal["DecisionTreeClassifier"]
    params: DecisionTreeParams = Field(default_factory=DecisionTreeParams)

    module = "sklearn.tree"


class KNeighbors(NamedEstimator):
    estimator: Literal["KNeighborsClassifier"]
    params: KNeighborsParams = Field(default_factory=KNeighborsParams)

    module = "sklearn.neighbors"

    def resolved(self, dataset: Dataset | None, field: str = "model") -> Self:
        assert dataset is not None
        if dataset.has_row_weights:
            detail = (
                f"{self.estimator} takes no row weights, nor counts that are fractional or too "
                "large to list. Choose another estimator, or upload the table without them."
            )
            raise refusal("weights_not_supported", f"{field}.estimator", detail)
        if self.params.n_neighbors > dataset.n_rows:
            detail = f"The table has only {dataset.n_rows:,} rows. Lower `n_neighbors`."
            raise refusal("too_few_rows", f"{field}.params.n_neighbors", detail)
        return super().resolved(dataset, field)


OfferedEstimator = Annotated[
    HistGradientBoosting | RandomForest | ExtraTrees | DecisionTree | KNeighbors,
    Field(
        discriminator="estimator",
        description="scikit-learn's class of that name, trained on the dataset's encoded features. "
        "It is only refitted, so nothing is proved.",
    ),
]
ESTIMATORS: dict[str, type[NamedEstimator]] = {
    get_args(schema.model_fields["estimator"].annotation)[0]: schema
    for schema in get_args(get_args(OfferedEstimator)[0])
}
_OFFERED: TypeAdapter[NamedEstimator] = TypeAdapter(OfferedEstimator)


def _one_model_from(given: Any) -> Any:
    """Chooses the schema first, so that a fault is reported against that one alone."""
    if isinstance(given, Model | NamedEstimator):
        return given
    names_one = isinstance(given, Mapping) and "estimator" in given
    return _OFFERED.validate_python(given) if names_one else Model.model_validate(given)


class Vote(RefittedModel):
    """Copies of a model, each trained on the rows that hash to its part, and the most votes win.

    A tie goes to the class that sorts first. It has no probabilities.
    """

    vote: Annotated[Model | OfferedEstimator, BeforeValidator(_one_model_from)] = Field(
        description="Each copy works out its own scaling, class weights and λ from C."
    )
    parts: int = Field(
        default=PARTS,
        ge=1,
        le=MOST_PARTS,
        strict=True,
        description="A bad row spoils one part, or two if it is replaced.",
    )

    @model_validator(mode="after")
    def _of_a_classifier(self) -> Self:
        model = self.vote
        if isinstance(model, Model) and (model.loss in NUMBER_LOSSES or model.fixed_effects):
            raise ValueError("A vote is of classifiers, and this model is a regression.")
        return self

    @property
    def _kind(self) -> str:
        model = self.vote
        kind = model.loss.replace("_", " ") if isinstance(model, Model) else model.estimator
        return f"vote of {self.parts:,} {kind} {'copy' if self.parts == 1 else 'copies'}"

    def default_warnings(self) -> list[Notice]:
        return self.vote.default_warnings()

    def resolved(self, dataset: Dataset | None, field: str = "model") -> Self:
        return self.model_copy(update={"vote": self.vote.resolved(dataset, f"{field}.vote")})

    def seeded(self, seed: int) -> Self:
        model = self.vote
        return (
            self
            if isinstance(model, Model)
            else self.model_copy(update={"vote": model.seeded(seed)})
        )


def trained_in(model: Any) -> Any:
    """A vote's model, or else the model itself."""
    return model.vote if isinstance(model, Vote) else model


def is_vote(model: object) -> bool:
    return getattr(model, "parts", None) is not None


def model_from(given: Any) -> Any:
    if isinstance(given, RefittedModel):
        return given
    if isinstance(given, Mapping) and "vote" in given:
        return Vote.model_validate(given)
    if isinstance(given, Mapping) and given.get("estimator") == "own":
        return OwnEstimator.model_validate(given)
    return _one_model_from(given)


def _spec_or_vote_from(given: Any) -> Any:
    is_one = isinstance(given, Vote) or (isinstance(given, Mapping) and "vote" in given)
    return (Vote if is_one else Model).model_validate(given)


if TYPE_CHECKING:
    # A job sets a `RefittedModel` aside in its first lines, so all later code gets a spec.
    SpecOrEstimator = Model
    SpecOrVote = Model
else:
    SpecOrEstimator = Annotated[
        Model | OfferedEstimator | Vote | SkipJsonSchema[OwnEstimator], BeforeValidator(model_from)
    ]
    SpecOrVote = Annotated[Model | Vote, BeforeValidator(_spec_or_vote_from)]

_NEED_A_SPEC = {
    "reference_direction": "is compared with coefficients",
    "tol": "widens a proof about a minimum",
    "steps": "is for a proof about a minimum",
}


def check_refits(request: object, model: RefittedModel) -> None:
    """Refuses the options that need coefficients or an objective."""
    lack = "a vote has no one objective" if is_vote(model) else f"{model.title} is only refitted"
    for field, need in _NEED_A_SPEC.items():
        if getattr(request, field, None) is not None:
            detail = f"`{field}` {need}, and {lack}. Leave it out."
            raise refusal("needs_model_spec", field, detail)
    if getattr(request, "angle_metric", "euclidean") != "euclidean":
        detail = f"There is no angle, since {lack}. Leave `angle_metric` out."
        raise refusal("needs_model_spec", "angle_metric", detail)
    criterion = getattr(request, "criterion", None)
    if criterion is not None and criterion.type in ("angle", "sign", "significance"):
        detail = (
            f"The `{criterion.type}` criterion is about coefficients, and {lack}. "
            "Use a `metric` or `prediction` criterion, or none for a fall of five points."
        )
        raise refusal("needs_model_spec", "criterion", detail)
