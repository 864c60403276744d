"""The `pab` job: the proportion of angular breakdown over replications."""

import math
from typing import Literal, Self

from pydantic import Field

from api_schemas.base import Notice, ResponseBody
from api_schemas.datasets import Dataset
from api_schemas.kinds.base import DatasetOrScenarioRequest, JobResultBase, binary
from api_schemas.models import Model
from api_schemas.perturbations import LabelFlipPerturbation, OutlierPerturbation, Perturbation
from api_schemas.problems import refusal
from api_schemas.scenarios import DESIGNS, TOY_MODELS, USUAL_MODELS, ScenarioName, in_scenario

REPLICATIONS_PER_SHARD = 10
MOST_SHARDS = 100
_WDBC_SMALLER_CLASS = 212
_DEFAULT_TRAIN_CAP = 500


class PabRequest(DatasetOrScenarioRequest):
    """How often a refit turns by 90° as contamination grows."""

    kind: Literal["pab"]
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

    def submission_warnings(self) -> list[Notice]:
        if self.scenario is not None:
            return []
        models = self.models or USUAL_MODELS
        return [notice for model in models for notice in model.default_warnings()][:1]

    def shard_count(self) -> int:
        return min(math.ceil(self.replications / REPLICATIONS_PER_SHARD), MOST_SHARDS)

    def resolved(self, dataset: Dataset | None) -> Self:
        if self.scenario is None:
            return self._for_dataset(binary(dataset))
        design = DESIGNS[self.scenario]
        given = self.models or (TOY_MODELS if self.scenario == "toy" else USUAL_MODELS)
        return self._filled(
            [in_scenario(model, design) for model in given],
            None,
            design.perturbation,
            self.train_per_class or design.per_class,
            design.per_class if self.tune_per_class is None else self.tune_per_class,
            _WDBC_SMALLER_CLASS if self.scenario == "wdbc" else math.inf,
        )

    def _for_dataset(self, dataset: Dataset) -> Self:
        positives = next(c.count for c in dataset.classes if c.value == dataset.positive)
        smaller = min(positives, dataset.n_rows - positives)
        models = self.models or USUAL_MODELS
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
