"""What broken means."""

import difflib
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import IN_PIECES, RequestBody
from breakdown.api_schemas.datasets import Cell, ColumnName, Dataset
from breakdown.api_schemas.metrics import METRICS, OF_ONE_CLASS, MetricName, MetricTraits, any_of
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import class_named


class _Criterion(RequestBody):
    def check(self, model: Model, dataset: Dataset) -> None:
        """Raises a 422 if it cannot be asked of this model and table."""


class AngleCriterion(_Criterion):
    """The model has turned that far."""

    type: Literal["angle"]
    degrees: float = Field(default=90.0, gt=0, le=90)


class WaldOptions(RequestBody):
    """How a regression's standard errors and p-values are worked out, as statsmodels names it."""

    cov_type: Literal["nonrobust", "HC0", "HC1", "cluster"] = "nonrobust"
    cluster: ColumnName | None = Field(
        default=None, description="For `cluster`: one of the dataset's `group_columns`."
    )
    use_t: bool | None = Field(
        default=None,
        description="Student's t, or else the normal distribution. Default: t only for least "
        "squares with `nonrobust` errors.",
    )
    use_correction: bool = Field(
        default=True, description="For `cluster`: whether the variance is corrected for size."
    )
    df_correction: bool = Field(
        default=True, description="For `cluster`: whether t counts clusters, and not rows."
    )
    expected_information: bool = Field(
        default=False,
        description="Of a probit: true as in `GLM`, and false for the observed one of `Probit`.",
    )
    design_columns: int | None = Field(
        default=None,
        ge=1,
        le=10**9,
        description="For `use_correction`: the columns of your own design, with every dummy. "
        "Default: those of the model. The library fills it in.",
    )
    design_levels: list[ColumnName] | None = Field(
        default=None,
        max_length=100,
        description="For `use_correction`: group columns, each of whose groups takes one of those "
        "columns with it if it loses its rows. Default: the fixed effects and the categories.",
    )

    @model_validator(mode="after")
    def _clusters_go_together(self) -> Self:
        if self.cov_type == "cluster" and self.cluster is None:
            raise ValueError("The `cov_type` cluster needs `cluster`: name a group column.")
        if self.cov_type != "cluster" and self.cluster is not None:
            raise ValueError("`cluster` is for clustered errors. Set `cov_type` to `cluster`.")
        return self

    def is_robust_or_t(self) -> bool:
        """Only a regression has such a test."""
        return self.cov_type != "nonrobust" or bool(self.use_t)


class _OfCoefficient(_Criterion, WaldOptions):
    feature: ColumnName = Field(description="One of the dataset's `feature_names`.")

    def check(self, model: Model, dataset: Dataset) -> None:
        if model.kernel is not None and model.kernel.type != "linear":
            detail = (
                f"A {model.kernel.type} kernel has no coefficient for a feature. Use the linear "
                "kernel, or a `prediction` or `metric` criterion."
            )
            raise refusal("criterion_needs_linear_kernel", "criterion", detail)
        require_feature(self.feature, dataset, "criterion.feature")


def require_feature(name: str, dataset: Dataset, field: str) -> None:
    if name not in dataset.feature_names:
        near = _near(name, dataset.feature_names)
        cure = f"Did you mean {near}?" if near else "The dataset lists its `feature_names`."
        raise refusal("unknown_feature", field, f"No feature is named {name[:60]!r}. {cure}")


def _near(name: str, names: list[str]) -> str:
    """A category's features are named `column=level`, so a prefix is near too."""
    typed, folded = name.casefold()[:100], {each.casefold()[:100]: each for each in names}
    near = [each for each in folded if each.startswith(typed)]
    near += difflib.get_close_matches(typed, list(folded)[:5000])
    return " or ".join(repr(folded[each][:60]) for each in list(dict.fromkeys(near))[:5])


class SignCriterion(_OfCoefficient):
    """That coefficient, less any other, has reached the value or passed it."""

    type: Literal["sign"]
    minus: ColumnName | None = Field(
        default=None, description="Another feature. The sign is then that of their difference."
    )
    value: float = Field(default=0.0, description="What it must not reach, in the table's units.")
    class_value: Cell = Field(default=None, description="Whose coefficient, of several classes.")

    def check(self, model: Model, dataset: Dataset) -> None:
        super().check(model, dataset)
        self.place_of_class(dataset)
        if self.minus == self.feature:
            detail = "`minus` is the `feature` itself, so their difference is 0. Name another."
            raise refusal("same_feature", "criterion.minus", detail)
        if self.minus is not None:
            require_feature(self.minus, dataset, "criterion.minus")

    @property
    def features(self) -> list[str]:
        return [self.feature] if self.minus is None else [self.feature, self.minus]

    def whose(self, dataset: Dataset | None) -> str | None:
        """As the dataset spells it, if that is at hand. None of two classes."""
        if self.class_value is None:
            return None
        return (
            dataset.class_values[self.place_of_class(dataset)] if dataset else str(self.class_value)
        )

    def place_of_class(self, dataset: Dataset) -> int:
        """The row of the fit that holds the coefficient."""
        field = "criterion.class_value"
        if not dataset.has_several_classes:
            if self.class_value is not None:
                has = "Two classes share" if dataset.classes else "A regression has"
                detail = f"{has} one coefficient for a feature. Leave `class_value` out."
                raise refusal("class_not_needed", field, detail)
            return 0
        if (whose := watched_class(self.class_value, dataset, field)) is None:
            detail = "Each class has its own coefficient, so `sign` needs `class_value`: say whose."
            raise refusal("class_required", field, detail)
        return dataset.class_values.index(whose)


class SignificanceCriterion(_OfCoefficient):
    """That coefficient's two-sided Wald test comes out the other way."""

    type: Literal["significance"]
    level: float = Field(default=0.05, ge=1e-100, lt=1)

    def check(self, model: Model, dataset: Dataset) -> None:
        super().check(model, dataset)
        if not model.has_wald_test():
            detail = (
                "A Wald test needs an unpenalised least_squares, poisson, probit or logistic "
                "regression. Set `loss` to one of them and `regularization` to 0 (in scikit-learn, "
                "fit without a penalty), or use the `sign` criterion."
            )
            raise refusal("significance_needs_unpenalised_logistic", "model", detail)


class PredictionCriterion(_Criterion):
    """That row gets another class."""

    type: Literal["prediction"]
    row: Annotated[dict[ColumnName, Cell], Field(min_length=1, max_length=100_000), IN_PIECES] = (
        Field(description="By column, as the table was uploaded.")
    )


_LIMITS = ("at_least", "max_drop"), ("at_most", "max_rise")
_MOST_LOSS = 1000

GroupsCompared = Annotated[
    ColumnName | None,
    Field(description="For `selection_gap`: one of the test rows' `group_columns`."),
]


def check_groups_compared(metrics: Sequence[str], by: str | None) -> None:
    comparing = [name for name in metrics if METRICS[name].needs_groups]
    if comparing and by is None:
        raise ValueError(f"`{comparing[0]}` needs `by`: name the column whose groups it compares.")
    if by is not None and not comparing:
        raise ValueError(
            "`by` names the groups that `selection_gap` compares, and that metric is not asked "
            "for. For groups that go bad whole, put `by` in `contamination`."
        )


class MetricCriterion(_Criterion):
    """The metric is worse than a limit, or worse than the clean fit's by more than some amount."""

    type: Literal["metric"]
    metric: MetricName = Field(
        description="On `test_dataset_id`, else on the clean training rows. `agreement` is the "
        "share of predictions that stay as they are."
    )
    at_least: float | None = Field(default=None, ge=0, le=1)
    max_drop: float | None = Field(default=None, ge=0, le=1, description="0.05 is five points.")
    at_most: float | None = Field(
        default=None, ge=0, le=_MOST_LOSS, description="If lower is better."
    )
    max_rise: float | None = Field(default=None, ge=0, le=_MOST_LOSS, description="Likewise.")
    by: GroupsCompared = None
    class_value: Cell = Field(
        default=None, description=f"Whose {any_of(OF_ONE_CLASS)}. Default: a named positive class."
    )

    @property
    def traits(self) -> MetricTraits:
        return METRICS[self.metric]

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        own, lower = _LIMITS[self.traits.lower_is_better], self.traits.lower_is_better
        given = [name for pair in _LIMITS for name in pair if getattr(self, name) is not None]
        if len(given) != 1 or given[0] not in own:
            raise ValueError(
                f"Give exactly one of `{own[0]}` and `{own[1]}`, since a "
                f"{'lower' if lower else 'higher'} {self.traits.title} is better."
            )
        if self.class_value is not None and not self.traits.of_one_class:
            takers = " and ".join(f"`{name}`" for name in OF_ONE_CLASS)
            raise ValueError(f"`class_value` is for {takers} only. Leave it out.")
        check_groups_compared([self.metric], self.by)
        return self

    def check(self, model: Model, dataset: Dataset) -> None:
        if self.watched_class(dataset) is None and self.traits.of_one_class:
            detail = f"With several classes, `{self.metric}` needs `class_value`: say whose it is."
            raise refusal("class_required", "criterion.class_value", detail)

    @property
    def change(self) -> float | None:
        """`max_drop` or `max_rise`. None if the limit does not depend on the clean fit."""
        return self.max_rise if self.traits.lower_is_better else self.max_drop

    def limit(self, clean: float) -> float:
        if self.change is None:
            return self.at_least or self.at_most or 0.0
        return clean - self.traits.sign * self.change

    def with_limit(self, limit: float) -> Self:
        return self._with_only("at_most" if self.traits.lower_is_better else "at_least", limit)

    def with_change(self, change: float) -> Self:
        return self._with_only("max_rise" if self.traits.lower_is_better else "max_drop", change)

    def _with_only(self, field: str, value: float) -> Self:
        """The value is kept within what the field takes."""
        value = min(max(value, 0.0), _MOST_LOSS if self.traits.lower_is_better else 1.0)
        return self.model_copy(update=dict.fromkeys(sum(_LIMITS, ())) | {field: value})

    def watched_class(self, dataset: Dataset) -> str | None:
        return watched_class(self.class_value, dataset, "criterion.class_value")


def watched_class(value: Cell, dataset: Dataset, field: str) -> str | None:
    """The class that a `class_value` names, or else the positive one, as the dataset spells it."""
    if value is None:
        return dataset.positive
    classes = [entry.value for entry in dataset.classes]
    if (found := class_named(value, classes)) is None:
        detail = f"`class_value` is {str(value)[:60]!r}, but the classes are {classes[:20]}."
        raise refusal("unknown_class", field, detail)
    return found


Criterion = Annotated[
    AngleCriterion | SignCriterion | SignificanceCriterion | PredictionCriterion | MetricCriterion,
    Field(discriminator="type"),
]


def is_right_angle(criterion: Criterion | None) -> bool:
    return criterion is None or (isinstance(criterion, AngleCriterion) and criterion.degrees == 90)


ReferenceDirection = Annotated[
    Annotated[list[Annotated[float, Field(ge=-1e100, le=1e100)]], Field(fail_fast=True)] | None,
    Field(
        max_length=100_000,
        description="Coefficients, in the table's units, to measure the angle from instead of "
        "the fit's own. Linear kernel only.",
    ),
]


def check_reference(
    direction: list[float] | None, criterion: Criterion | None, model: Model, dataset: Dataset
) -> None:
    if direction is None:
        return
    if criterion is not None and criterion.type != "angle":
        detail = "`reference_direction` is for the `angle` criterion only. Leave it out."
    elif model.kernel is not None and model.kernel.type != "linear":
        detail = "`reference_direction` needs the linear kernel. Leave it out."
    elif len(direction) != len(dataset.feature_names):
        detail = (
            f"`reference_direction` has {len(direction)} entries, and the dataset has "
            f"{len(dataset.feature_names)} features. Give one per name in `feature_names`."
        )
    elif not any(direction):
        detail = "`reference_direction` is zero, so it has no direction."
    else:
        return
    raise refusal("invalid_reference_direction", "reference_direction", detail)
