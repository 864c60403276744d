"""The parameters of the estimators that are offered by name, as scikit-learn has them.

Each is plain JSON and bounded. Types are strict, since scikit-learn reads 1 as a count and 1.0 as a
share.
"""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from breakdown.api_schemas.base import IN_PIECES, RequestBody
from breakdown.api_schemas.models import ClassWeight

MOST_TREES = 2000

Count = Annotated[int, Field(ge=1, le=10**7)]
Leaves = Annotated[int, Field(ge=2, le=100_000)]
Share = Annotated[float, Field(gt=0, le=1)]
PartialShare = Annotated[float, Field(gt=0, lt=1)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Trees = Annotated[int, Field(ge=1, le=MOST_TREES)]
WeightByClass = Annotated[dict[str, ClassWeight], IN_PIECES]
Directions = Annotated[
    list[Annotated[int, Field(ge=-1, le=1)]], Field(max_length=100_000, fail_fast=True)
]
Jobs = Annotated[int | None, Field(ge=1, le=1, description="A training has one thread.")]
Verbosity = Annotated[
    int, Field(ge=0, le=0, strict=False, description="A training prints nothing.")
]


class Params(RequestBody):
    model_config = ConfigDict(strict=True)

    @field_validator("n_jobs", mode="before", check_fields=False)
    @classmethod
    def _one_thread(cls, given: object) -> object:
        if given not in (None, 1):
            raise ValueError(
                "Each training has one thread, and the workers share out the trainings. The "
                "model is the same, so leave `n_jobs` out."
            )
        return given

    @field_validator("verbose", mode="before", check_fields=False)
    @classmethod
    def _silent(cls, given: object) -> object:
        if given != 0:
            raise ValueError("A training prints nothing here. Leave `verbose` out.")
        return given


class _OfTrees(Params):
    max_depth: Count | None = None
    monotonic_cst: Directions | None = Field(
        default=None, description="One for each of `feature_names`."
    )
    random_state: int | None = Field(
        default=None, ge=0, le=2**32 - 1, description="Default: the request's `seed`."
    )


class HistGradientBoostingParams(_OfTrees):
    loss: Literal["log_loss"] = "log_loss"
    learning_rate: float = Field(default=0.1, gt=0, le=1e3)
    max_iter: Trees = 100
    max_leaf_nodes: Leaves | None = 31
    min_samples_leaf: Count = 20
    l2_regularization: Amount = 0.0
    max_features: Share = 1.0
    max_bins: int = Field(default=255, ge=2, le=255)
    categorical_features: Literal["from_dtype"] | None = Field(
        default="from_dtype", description="The upload has made its categories into numbers."
    )
    interaction_cst: Literal["pairwise", "no_interactions"] | None = None
    early_stopping: Literal["auto"] | bool = "auto"
    scoring: Literal["loss", "accuracy", "balanced_accuracy", "neg_log_loss", "roc_auc"] | None = (
        "loss"
    )
    validation_fraction: Count | PartialShare | None = 0.1
    n_iter_no_change: Trees = 10
    tol: Amount = 1e-7
    class_weight: Literal["balanced"] | WeightByClass | None = None
    warm_start: bool = False
    verbose: Verbosity = 0


class _OfSplits(_OfTrees):
    criterion: Literal["gini", "entropy", "log_loss"] = "gini"
    min_samples_split: Annotated[int, Field(ge=2, le=10**7)] | Share = 2
    min_samples_leaf: Count | PartialShare = 1
    min_weight_fraction_leaf: float = Field(default=0.0, ge=0, le=0.5)
    max_leaf_nodes: Leaves | None = None
    min_impurity_decrease: Amount = 0.0
    ccp_alpha: Amount = 0.0

    @field_validator("min_samples_split", mode="before")
    @classmethod
    def _one_is_no_share(cls, given: object) -> object:
        if type(given) is int and given == 1:
            raise ValueError("A split needs at least 2 rows. For all of them, write 1.0.")
        return given


class DecisionTreeParams(_OfSplits):
    splitter: Literal["best", "random"] = "best"
    max_features: Count | Share | Literal["sqrt", "log2"] | None = None
    class_weight: Literal["balanced"] | WeightByClass | None = None


class RandomForestParams(_OfSplits):
    n_estimators: Trees = 100
    max_features: Count | Share | Literal["sqrt", "log2"] | None = "sqrt"
    bootstrap: bool = True
    max_samples: Count | Share | None = None
    oob_score: bool = False
    class_weight: Literal["balanced", "balanced_subsample"] | WeightByClass | None = None
    warm_start: bool = False
    n_jobs: Jobs = None
    verbose: Verbosity = 0

    @model_validator(mode="after")
    def _samples_are_drawn(self) -> Self:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("`oob_score` and `max_samples` need `bootstrap`. Set it to true.")
        return self


class ExtraTreesParams(RandomForestParams):
    bootstrap: bool = False


class KNeighborsParams(Params):
    n_neighbors: int = Field(default=5, ge=1, le=1000)
    weights: Literal["uniform", "distance"] | None = "uniform"
    algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto"
    leaf_size: Count = 30
    p: float = Field(default=2, ge=1, le=100)
    metric: Literal[
        "minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "cosine"
    ] = "minkowski"
    metric_params: None = None
    n_jobs: Jobs = None

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.metric == "cosine" and self.algorithm.endswith("tree"):
            raise ValueError("No tree holds the `cosine` metric. Leave `algorithm` out.")
        return self
