"""The steps of a caller's training code that each training works out again from its rows."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import RequestBody
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import refusal

Features = Annotated[
    list[Annotated[int, Field(ge=0)]],
    Field(min_length=1, fail_fast=True, description="Places among `feature_names`, from 0."),
]
Number = Annotated[float, Field(ge=-1e300, le=1e300)]
MOST_CANDIDATES = 100
_OF_STANDARDIZE = ("standard", "median_deviation")


class ScalerStep(RequestBody):
    """The features are this scaler's output on the clean rows. It comes after the other steps.

    If the model's `standardize` has constants, it is the scaler that gave them.
    """

    by: Literal["standard", "robust", "min_max", "max_abs", "median_deviation"] = Field(
        description="scikit-learn's four scalers, or what `standardize` takes for a bounded loss."
    )
    features: Features
    units: list[Annotated[float, Field(gt=0, le=1e300)]] = Field(
        fail_fast=True,
        description="How far each feature moves when its unscaled column moves by 1.",
    )
    centres: bool = True
    scales: bool = True
    quantiles: tuple[float, float] = Field(default=(25, 75), description="Of `robust`, in percent.")
    weighted: bool = Field(default=False, description="Whether it is given the rows' weights.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.units) != len(self.features):
            raise ValueError("`units` needs one entry for each of `features`.")
        if not 0 <= self.quantiles[0] <= self.quantiles[1] <= 100:
            raise ValueError("`quantiles` must rise, from 0 to 100 at most.")
        return self


class ImputerStep(RequestBody):
    """It fills the missing cells of one feature, in the training rows and in any others."""

    by: Literal["mean", "median", "most_frequent"]
    feature: int = Field(ge=0)
    fill: Number = Field(description="What such a cell holds in the table.")
    missing: int | None = Field(
        default=None, ge=0, description="The training rows that lack it. Null if that is unknown."
    )


class CategoryStep(RequestBody):
    """An encoder with a feature for each level that it sees. A new row may bring another level."""

    features: Features
    drops_one: bool = Field(
        default=False, description="Whether one level has no feature. A new level may give it one."
    )


class Penalty(RequestBody):
    """In the terms of a model spec."""

    C: float = Field(ge=1e-12, le=1e12)
    l1_ratio: float = Field(default=0.0, ge=0, le=1)


class Steps(RequestBody):
    """The model's spec and the table say how each step came out on the clean rows.

    A proof then holds however they come out on the bad rows. The witnesses leave them as they are.
    """

    scalers: list[ScalerStep] = Field(default_factory=list, fail_fast=True)
    imputers: list[ImputerStep] = Field(default_factory=list, fail_fast=True)
    categories: list[CategoryStep] = Field(default_factory=list, fail_fast=True)
    balanced: Literal["weights", "rows"] | None = Field(
        default=None, description="`class_weight` evens out the classes' total weights, or rows."
    )
    penalty_per_row: bool = Field(
        default=False, description="λ stays as it is when rows come or go, and so C does not."
    )
    penalties: list[Penalty] = Field(
        default_factory=list,
        max_length=MOST_CANDIDATES,
        description="Those that a search chooses among.",
    )

    def features(self) -> list[int]:
        """Those that some step works on."""
        groups = [step.features for step in self.scalers]
        groups += [step.features for step in self.categories]
        return sorted({step.feature for step in self.imputers}.union(*groups))

    def on_features(self, kept: list[int]) -> Self:
        """For a table that has only these features, with no part of a category left out."""
        places, steps = {old: new for new, old in enumerate(kept)}, self.model_copy(deep=True)
        for scaler in steps.scalers:
            pairs = zip(scaler.features, scaler.units, strict=True)
            scaler.units = [unit for at, unit in pairs if at in places]
            scaler.features = [places[at] for at in scaler.features if at in places]
        steps.scalers = [step for step in steps.scalers if step.features]
        steps.imputers = [step for step in steps.imputers if step.feature in places]
        for imputer in steps.imputers:
            imputer.feature = places[imputer.feature]
        for category in steps.categories:
            category.features = [places[at] for at in category.features]
        return steps

    def check(self, model: object, dataset: Dataset) -> None:
        """Raises a 422 unless they fit the table, and repeat nothing that the spec does."""
        n_features = len(dataset.feature_names)
        scaled = [at for step in self.scalers for at in step.features]
        filled = [step.feature for step in self.imputers]
        filled += [at for step in self.categories for at in step.features]
        if max([*scaled, *filled], default=0) >= n_features:
            detail = f"`steps` names a feature past the table's {n_features:,}, counted from 0."
            raise refusal("invalid_steps", "steps", detail)
        if any(len({*places}) < len(places) for places in (scaled, filled)):
            detail = "A feature takes at most one scaler, and one imputer or encoder before it."
            raise refusal("invalid_steps", "steps", detail)
        if isinstance(model, Model) and (detail := self._clash(model, dataset, filled)):
            raise refusal("invalid_steps", "steps", detail)

    def _clash(self, model: Model, dataset: Dataset, filled: list[int]) -> str:
        # Constants move a scaler's 0, which only a free intercept makes up for.
        held = not model.fit_intercept or model.intercept_scaling is not None
        theirs = any(not (one.centres and one.by in _OF_STANDARDIZE) for one in self.scalers)
        moves_zero = held and theirs and model.has_frozen_scaling()
        if moves_zero or (self.scalers and model.standardize in (None, True)):
            return (
                "`steps` has a scaler, and the model standardises too. Set `standardize` to false."
            )
        if model.transform and (filled or (self.scalers and not model.has_frozen_scaling())):
            return (
                "No proof follows a step of the columns through a `transform`. Freeze those steps, "
                "or leave `transform` out."
            )
        if self.balanced == "rows" and model.class_weight == "balanced":
            return (
                'The model\'s "balanced" evens out weights, and `steps` says rows. Give '
                "`class_weight` as the numbers that your training finds on the clean rows."
            )
        if self.penalties and model.regularization_grid:
            return (
                "Give the candidates of a search in `penalties` or `regularization_grid`, not both."
            )
        needs_ridge = not model.is_linear() or dataset.stored_entries is not None
        if needs_ridge and any(each.l1_ratio for each in self.penalties):
            return "With a kernel or a sparse table, each of `penalties` needs an `l1_ratio` of 0."
        uploaded = {*dataset.indicator_features, *dataset.imputed_columns}
        twice = [name for at in filled if (name := dataset.feature_names[at]) in uploaded]
        if twice and not model.has_frozen_scaling():
            return f"The upload already encodes or imputes {twice[0]!r}. Leave it out of `steps`."
        return ""


RetrainedSteps = Annotated[
    Steps | None,
    Field(
        description="What your own training code works out again from the rows, before or around "
        "this model. The library fills it in from a pipeline. Default: only what the spec does."
    ),
]
