"""The `pab` job: the proportion of angular breakdown over replications."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import Notice, ResponseBody
from breakdown.api_schemas.classes import WeakestPair, check_question, class_sizes
from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.criteria import AngleCriterion, Criterion, MetricCriterion
from breakdown.api_schemas.datasets import ClassCount, Dataset
from breakdown.api_schemas.estimators import RefittedModel, SpecOrEstimator
from breakdown.api_schemas.kinds.base import (
    DatasetId,
    DatasetOrScenarioRequest,
    JobResultBase,
    classified,
    replication_shards,
)
from breakdown.api_schemas.models import GaussianKernel, Model
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.refits import FailedTrainings, Method
from breakdown.api_schemas.scenarios import (
    DESIGNS,
    TOY_MODELS,
    USUAL_MODELS,
    LabelFlipPerturbation,
    OutlierPerturbation,
    Perturbation,
    ScenarioName,
    in_scenario,
)

REPLICATIONS_PER_SHARD = 10
_WORK_PER_SHARD = 600_000
"""In rows fitted, each on a few columns: about three seconds."""
_WORK_ON_A_TABLE, _WORK_TO_ATTACK, _WORK_OF_AN_ESTIMATOR = 3, 20, 30
_WDBC_SMALLER_CLASS = 212
_DEFAULT_TRAIN_CAP = 500
USUAL_FLIPS = LabelFlipPerturbation(
    type="label_flip", unit="fraction", levels=[step / 20 for step in range(11)]
)
_HARM = MetricCriterion(type="metric", metric="accuracy", max_drop=0.05)
SCENARIO_CLASSES = Dataset(
    id="scenario",
    n_rows=0,
    n_dropped=0,
    feature_names=[],
    label="y",
    classes=[ClassCount(value=value, count=0) for value in ("-1", "1")],
    positive="1",
)


class PabRequest(DatasetOrScenarioRequest):
    """How often a refit is broken as contamination grows."""

    kind: Literal["pab"]
    scenario: ScenarioName | None = None
    models: list[SpecOrEstimator] | None = Field(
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
    whole_table: bool = Field(
        default=False,
        description="Perturb and refit the whole table, instead of a sample of each class. An "
        "`adversarial` perturbation then draws nothing, so it gets one replication.",
    )
    shards: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="The parts that the replications are split into, to run on several workers. "
        "Default: by their size. The result does not depend on it.",
    )
    per_replication: bool = Field(default=False, description="Also return each replication.")
    criterion: Criterion | None = Field(
        default=None,
        description="Default: a turn by 90°, or a fall of five points in accuracy if any model can "
        "only be refitted. Each replication is held to its own clean fit, and takes metrics on its "
        "own test rows.",
    )
    test_dataset_id: DatasetId | None = Field(
        default=None,
        description="Test every replication on this upload, made with `like`. Default: on the rows "
        "that it was not trained or tuned on, or with `whole_table` on the clean training rows.",
    )

    @model_validator(mode="after")
    def _whole_table_leaves_no_rows(self) -> Self:
        if not self.whole_table:
            return self
        if self.scenario or self.train_per_class or self.tune_per_class:
            raise ValueError(
                "`whole_table` trains on every row of a dataset. Leave `scenario`, "
                "`train_per_class` and `tune_per_class` out."
            )
        if _tunes(self.models or []):
            raise ValueError(
                "`whole_table` leaves no rows to tune a grid on. Give `regularization` or `C`; a "
                "`fit` job tunes one."
            )
        return self

    def submission_warnings(self) -> list[Notice]:
        if self.scenario is not None:
            return []
        models = self.models or USUAL_MODELS
        return [notice for model in models for notice in model.default_warnings()][:1]

    def shard_count(self) -> int:
        if self.shards is not None:
            return min(self.shards, self.replications)
        return self._shards_for(2 * (self.train_per_class or 0))

    def _shards_for(self, rows: int) -> int:
        affordable = _WORK_PER_SHARD / self._work_per_replication(rows)
        return replication_shards(self.replications, REPLICATIONS_PER_SHARD, affordable)

    def _work_per_replication(self, rows: int) -> float:
        assert self.models and self.perturbation
        fits = 0.0
        for model in self.models:
            attack = _WORK_TO_ATTACK * (self.perturbation.type == "adversarial")
            if isinstance(model, RefittedModel):
                fits += _WORK_OF_AN_ESTIMATOR * (1 + attack)
                continue
            # A Gaussian kernel's space has about as many columns as there are rows.
            width = max(1, rows / 20) if isinstance(model.kernel, GaussianKernel) else 1
            fits += width * (len(model.regularization_grid or [0]) + attack)
        on_table = 1 if self.scenario else _WORK_ON_A_TABLE
        return rows * fits * len(self.perturbation.levels) * on_table

    def resolved(self, dataset: Dataset | None) -> Self:
        if self.scenario is None:
            return self._with_criterion()._for_dataset(classified(dataset))
        self._check_scenario()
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

    def _with_criterion(self) -> Self:
        """One that every model has, so that their curves can be compared."""
        refitted = any(isinstance(model, RefittedModel) for model in self.models or ())
        return self.model_copy(update={"criterion": self.criterion or _HARM}) if refitted else self

    def _check_scenario(self) -> None:
        if any(isinstance(model, RefittedModel) for model in self.models or ()):
            detail = "A scenario takes model specs, and no estimators. Give a `dataset_id`."
            raise refusal("dataset_required", "models", detail)
        if self.test_dataset_id is not None:
            detail = "A scenario draws its own test rows. Leave `test_dataset_id` out."
            raise refusal("dataset_required", "test_dataset_id", detail)
        if isinstance(self.perturbation, SuspectRows) and self.perturbation.is_restricted:
            detail = "A scenario takes no `only`, `from_class` or `by`. Give a `dataset_id`."
            raise refusal("dataset_required", "perturbation", detail)
        if isinstance(self.criterion, MetricCriterion):
            self.criterion.watched_class(SCENARIO_CLASSES)
            if self.criterion.by is not None:
                detail = "A scenario has no groups to compare. Give a `dataset_id`."
                raise refusal("dataset_required", "criterion.by", detail)
        elif not isinstance(self.criterion, AngleCriterion | None):
            detail = (
                f"A `{self.criterion.type}` criterion names columns, and a scenario has none. Give "
                "a `dataset_id`, or use an `angle` or `metric` criterion."
            )
            raise refusal("dataset_required", "criterion", detail)

    def _for_dataset(self, dataset: Dataset) -> Self:
        sizes = class_sizes(dataset)
        positives, smaller, models = sizes[0], min(sizes), self.models or USUAL_MODELS
        check_question(self, [*models], dataset)
        if self.criterion is not None:
            for model in models:
                self.criterion.check(model, dataset)
        if self.whole_table:
            return self._for_whole_table(models, dataset, positives)
        train = self.train_per_class or max(1, min(smaller // 2, _DEFAULT_TRAIN_CAP))
        tune = self.tune_per_class
        if tune is None:
            tune = max(1, min((smaller - train) // 2, train)) if _tunes(models) else 0
        filled = self._filled(models, dataset, USUAL_FLIPS, train, tune, smaller)
        if not dataset.has_several_classes:
            return filled
        shards = self.shards or filled._shards_for(train * len(sizes) ** 2)
        return filled.model_copy(update={"shards": shards})

    def _for_whole_table(self, models: list[Model], dataset: Dataset, positives: int) -> Self:
        perturbation = self.perturbation or USUAL_FLIPS
        _check_fits_in_training_rows(perturbation, positives, dataset.n_rows, dataset, "Lower it.")
        filled = self.model_copy(
            update={
                "models": _resolved(models, dataset, self.seed),
                "perturbation": perturbation,
                "replications": 1 if perturbation.type == "adversarial" else self.replications,
            }
        )
        shards = self.shards or filled._shards_for(dataset.n_rows)
        return filled.model_copy(update={"shards": shards})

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
        if tune == 0 and _tunes(models):
            detail = "A grid is tuned on the tuning rows: raise `tune_per_class` above 0."
            raise refusal("too_few_rows", "tune_per_class", detail)
        perturbation = self.perturbation or default_perturbation
        cure = "Lower it, or raise `train_per_class`."
        classes = 2 if dataset is None else len(class_sizes(dataset))
        _check_fits_in_training_rows(perturbation, train, classes * train, dataset, cure)
        return self.model_copy(
            update={
                "models": _resolved(models, dataset, self.seed),
                "perturbation": perturbation,
                "train_per_class": train,
                "tune_per_class": tune,
            }
        )


def _tunes(models: list[Model]) -> bool:
    return any(isinstance(model, Model) and model.regularization_grid for model in models)


def _resolved(models: list[Model], dataset: Dataset | None, seed: int) -> list[Model]:
    each = [model.resolved(dataset, f"models.{at}") for at, model in enumerate(models)]
    return [model.seeded(seed) if isinstance(model, RefittedModel) else model for model in each]


def _check_fits_in_training_rows(
    perturbation: Perturbation, positives: int, rows: int, dataset: Dataset | None, cure: str
) -> None:
    unit, among = "rows", "training rows"
    if isinstance(perturbation, OutlierPerturbation):
        field, wanted, most = "count", perturbation.count, positives
    else:
        if perturbation.by is not None and dataset is not None:
            rows, cure = perturbation.units_in(dataset), "Lower it."
            unit = among = "groups"
        field, wanted = "levels", perturbation.rows_at(max(perturbation.levels), rows)
        # Something must be left to fit.
        most = rows - (perturbation.threat.traits.removes_rows and not perturbation.trusts_rows)
    if wanted > most:
        raise refusal(
            "level_too_high",
            f"perturbation.{field}",
            f"`{field}` asks for {wanted} {unit}, and there are {most} {among} to take them "
            f"from. {cure}",
        )


class PabReplications(ResponseBody):
    """The last three are empty for a model that can only be refitted."""

    broken: list[bool]
    test_error: list[float]
    norm: list[float]
    angle_degrees: list[float]
    regularization: list[float]


class PabPoint(ResponseBody):
    level: float
    pab: float = Field(description="The share of replications that are broken.")
    pab_low: float = Field(description="95% Wilson interval.")
    pab_high: float
    test_error: float = Field(
        description="With `whole_table` and no test table, it is on the clean training rows."
    )
    test_error_low: float = Field(description="The mean ± 1.96 standard errors.")
    test_error_high: float
    norm: float | None = Field(description="Null for a model that can only be refitted.")
    angle_degrees: float | None = Field(description="Null for a model that can only be refitted.")
    replications: PabReplications | None = None
    weakest_pair: WeakestPair = None


class PabCurve(ResponseBody):
    model: SpecOrEstimator
    points: list[PabPoint]

    def first_broken(self) -> PabPoint | None:
        """The lowest level at which any refit broke."""
        broken = (point for point in self.points if point.pab > 0)
        return min(broken, key=lambda point: point.level, default=None)


class PabResult(JobResultBase):
    kind: Literal["pab"] = "pab"
    method: Method = "refits"
    curves: list[PabCurve]
    failed_trainings: FailedTrainings = Field(default_factory=list)
