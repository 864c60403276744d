"""The `pab` job: the proportion of angular breakdown over replications."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from api_schemas.base import Notice, RequestBody, ResponseBody
from api_schemas.datasets import Dataset
from api_schemas.kinds.base import DatasetId, JobRequestBase, JobResultBase, binary
from api_schemas.models import Kernel, LinearKernel, Model, PolynomialKernel
from api_schemas.problems import refusal

ScenarioName = Literal["toy", "example1", "example2", "example3", "example4", "wdbc"]
Levels = Annotated[list[Annotated[float, Field(ge=0, le=1e9)]], Field(min_length=1, max_length=50)]

REPLICATIONS_PER_SHARD = 10
MOST_SHARDS = 100


class _RowPerturbation(RequestBody):
    levels: Levels
    unit: Literal["rows", "fraction"] = "rows"

    @model_validator(mode="after")
    def _levels_fit_the_unit(self) -> Self:
        if self.unit == "fraction" and max(self.levels) > 1:
            raise ValueError("With `unit` fraction, `levels` lie between 0 and 1.")
        if self.unit == "rows" and not all(level.is_integer() for level in self.levels):
            raise ValueError('`levels` count whole rows. For shares, set `"unit": "fraction"`.')
        return self

    def rows_at(self, level: float, n_train: int) -> int:
        return round(level * n_train if self.unit == "fraction" else level)


class LabelFlipPerturbation(_RowPerturbation):
    """Flips the labels of random training rows."""

    type: Literal["label_flip"]


class AdversarialPerturbation(_RowPerturbation):
    """Replaces training rows as the search for a witness would."""

    type: Literal["adversarial"]
    contamination: Literal["arbitrary", "bounded", "label_flip"] = "label_flip"


class OutlierPerturbation(RequestBody):
    """Replaces `count` training rows by outliers; a level is their severity."""

    type: Literal["outlier"]
    levels: Levels
    count: int = Field(default=1, ge=1, le=1_000_000)


Perturbation = Annotated[
    LabelFlipPerturbation | OutlierPerturbation | AdversarialPerturbation,
    Field(discriminator="type"),
]


class _Design(RequestBody):
    """What a scenario supplies."""

    per_class: int
    perturbation: Perturbation
    kernel: Kernel = LinearKernel(type="linear")


def _outliers(levels: list[float]) -> OutlierPerturbation:
    return OutlierPerturbation(type="outlier", levels=levels)


_GRID = [10 ** (-step / 2) for step in range(9)]
_SEVERITIES = _outliers([25.0 * step for step in range(11)])
_RADII = _outliers([0.0, *(10 ** (2 + step / 3) for step in range(10))])
_QUADRATIC = PolynomialKernel(type="polynomial")
_DESIGNS = {
    "toy": _Design(per_class=100, perturbation=_outliers([0, 90, 180, 240])),
    "example1": _Design(per_class=50, perturbation=_SEVERITIES),
    "example2": _Design(per_class=80, perturbation=_SEVERITIES),
    "example3": _Design(per_class=50, perturbation=_RADII, kernel=_QUADRATIC),
    "example4": _Design(per_class=100, perturbation=_RADII, kernel=_QUADRATIC),
    "wdbc": _Design(
        per_class=50,
        perturbation=LabelFlipPerturbation(type="label_flip", levels=list(range(0, 55, 5))),
    ),
}
_USUAL_MODELS = [
    Model(loss="exponential"),
    Model(loss="logistic"),
    Model(loss="hinge"),
    Model(loss="sigmoid"),
]
_TOY_MODELS = [
    Model(loss="exponential", regularization=0),
    Model(loss="logistic", regularization=0),
    Model(loss="hinge", regularization=1 / 200),
]
_WDBC_SMALLER_CLASS = 212
_DEFAULT_TRAIN_CAP = 500


class PabRequest(JobRequestBase):
    """How often a refit turns by 90° as contamination grows."""

    kind: Literal["pab"]
    dataset_id: DatasetId | None = None
    scenario: ScenarioName | None = None
    models: list[Model] | None = Field(
        default=None,
        min_length=1,
        max_length=20,
        description="Default: the exponential, logistic, hinge and sigmoid losses.",
    )
    perturbation: Perturbation | None = Field(
        default=None, description="Default: the scenario's, or 0% to 50% of labels flipped."
    )
    replications: int = Field(default=100, ge=1, le=10_000)
    train_per_class: int | None = Field(
        default=None,
        ge=1,
        le=100_000,
        description="Default: the scenario's, or half the smaller class, up to 500.",
    )
    tune_per_class: int | None = Field(
        default=None,
        ge=0,
        le=100_000,
        description="Default: the scenario's, or half of what training leaves if a model has a "
        "grid, up to `train_per_class`.",
    )
    per_replication: bool = Field(default=False, description="Also return each replication.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.dataset_id is None) == (self.scenario is None):
            raise ValueError("Give exactly one of `dataset_id` and `scenario`.")
        return self

    def submission_warnings(self) -> list[Notice]:
        if self.scenario is not None:
            return []
        models = self.models or _USUAL_MODELS
        return [notice for model in models for notice in model.default_warnings()][:1]

    def shard_count(self) -> int:
        return min(math.ceil(self.replications / REPLICATIONS_PER_SHARD), MOST_SHARDS)

    def resolved(self, dataset: Dataset | None) -> Self:
        if self.scenario is None:
            return self._for_dataset(binary(dataset))
        design = _DESIGNS[self.scenario]
        given = self.models or (_TOY_MODELS if self.scenario == "toy" else _USUAL_MODELS)
        return self._filled(
            [_in_scenario(model, design) for model in given],
            None,
            design.perturbation,
            self.train_per_class or design.per_class,
            design.per_class if self.tune_per_class is None else self.tune_per_class,
            _WDBC_SMALLER_CLASS if self.scenario == "wdbc" else math.inf,
        )

    def _for_dataset(self, dataset: Dataset) -> Self:
        positives = next(c.count for c in dataset.classes if c.value == dataset.positive)
        smaller = min(positives, dataset.n_rows - positives)
        models = self.models or _USUAL_MODELS
        train = self.train_per_class or max(1, min(smaller // 2, _DEFAULT_TRAIN_CAP))
        tune = self.tune_per_class
        if tune is None:
            tuned = any(model.regularization_grid for model in models)
            tune = max(1, min((smaller - train) // 2, train)) if tuned else 0
        flips = LabelFlipPerturbation(
            type="label_flip", unit="fraction", levels=[step / 20 for step in range(11)]
        )
        return self._filled(models, dataset, flips, train, tune, smaller)

    def _filled(
        self,
        models: list[Model],
        dataset: Dataset | None,
        default_perturbation: Perturbation,
        train: int,
        tune: int,
        smaller_class: float,
    ) -> Self:
        if train + tune >= smaller_class:
            raise refusal(
                "too_few_rows",
                "train_per_class",
                f"The smaller class has {smaller_class} rows, which leaves none to test on after "
                f"{train} for training and {tune} for tuning. Lower `train_per_class` or "
                "`tune_per_class`.",
            )
        if tune == 0 and any(model.regularization_grid for model in models):
            detail = "A grid is tuned on the tuning rows: raise `tune_per_class` above 0."
            raise refusal("too_few_rows", "tune_per_class", detail)
        perturbation = self.perturbation or default_perturbation
        _check_fits_in_training_rows(perturbation, train)
        resolved = [model.resolved(dataset, f"models.{at}") for at, model in enumerate(models)]
        return self.model_copy(
            update={
                "models": resolved,
                "perturbation": perturbation,
                "train_per_class": train,
                "tune_per_class": tune,
            }
        )


def _in_scenario(model: Model, design: _Design) -> Model:
    filled = model.model_dump()
    filled |= {"kernel": model.kernel or design.kernel, "standardize": bool(model.standardize)}
    if not model.states_regularization():
        filled["regularization_grid"] = _GRID
    try:
        return Model.model_validate(filled)
    except ValueError:
        detail = "This scenario's kernel is polynomial, which needs λ > 0 and `l1_ratio` 0."
        raise refusal("invalid_model", "models", detail) from None


def _check_fits_in_training_rows(perturbation: Perturbation, train: int) -> None:
    if isinstance(perturbation, OutlierPerturbation):
        field, wanted, most = "count", perturbation.count, train
    else:
        field, most = "levels", 2 * train
        wanted = perturbation.rows_at(max(perturbation.levels), most)
    if wanted > most:
        raise refusal(
            "level_too_high",
            f"perturbation.{field}",
            f"`{field}` asks for {wanted} rows, and there are {most} training rows to take them "
            "from. Lower it, or raise `train_per_class`.",
        )


class PabReplications(ResponseBody):
    broken: list[bool]
    test_error: list[float]
    norm: list[float]
    angle_degrees: list[float]
    regularization: list[float]


class PabPoint(ResponseBody):
    level: float
    pab: float = Field(description="The share of replications turned by 90° or more.")
    pab_low: float = Field(description="95% Wilson interval.")
    pab_high: float
    test_error: float
    test_error_low: float = Field(description="The mean ± 1.96 standard errors.")
    test_error_high: float
    norm: float
    angle_degrees: float
    replications: PabReplications | None = None


class PabCurve(ResponseBody):
    model: Model
    points: list[PabPoint]


class PabResult(JobResultBase):
    kind: Literal["pab"] = "pab"
    curves: list[PabCurve]
