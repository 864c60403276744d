"""The model spec, and a fitted model."""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import IN_PIECES, Notice, RequestBody, ResponseBody
from breakdown.api_schemas.datasets import ColumnName, Dataset
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import class_named

ClassLossName = Literal[
    "hinge",
    "squared_hinge",
    "logistic",
    "exponential",
    "modified_huber",
    "square",
    "sigmoid",
    "truncated_hinge",
    "psi",
    "probit",
]
LossName = Literal[ClassLossName, "least_squares", "poisson"]
TransformName = Literal["rank", "clip"]
NUMBER_LOSSES = ("least_squares", "poisson")
"""They are for a label that is a quantity."""
BINOMIAL_LOSSES = ("logistic", "probit")
UNPENALISED_LOSSES = (*NUMBER_LOSSES, "probit")
"""Their λ is 0 unless it is given."""
BOUNDED_LOSSES = ("sigmoid", "truncated_hinge", "psi")
UNCAPPABLE_LOSSES = (*BOUNDED_LOSSES, "square")
DEFAULT_REGULARIZATION = 0.01
_OF_LOG_ODDS = {"logistic": 1.0, "sigmoid": 1.0, "exponential": 0.5}
"""The share of the log-odds that these losses' scores stand for. The probit's stands for Φ⁻¹(p),
and any other's for 2p − 1."""
_MOST_LOG_ODDS, _SUREST = 30.0, 0.98

Regularization = Annotated[float, Field(ge=0, le=1e12)]
ClassWeight = Annotated[float, Field(ge=1e-6, le=1e6)]


class LinearKernel(RequestBody):
    type: Literal["linear"]


class PolynomialKernel(RequestBody):
    """(s·t + coef0)^degree"""

    type: Literal["polynomial"]
    degree: int = Field(default=2, ge=1, le=10)
    coef0: float = Field(default=1.0, ge=0, le=1e6)


class GaussianKernel(RequestBody):
    """exp(−γ‖s − t‖²)"""

    type: Literal["gaussian"]
    gamma: float | None = Field(default=None, gt=0, le=1e12, description="Default: 1/features.")


Kernel = Annotated[LinearKernel | PolynomialKernel | GaussianKernel, Field(discriminator="type")]


class ScalingConstants(RequestBody):
    """Each feature becomes (x − center) / scale, whatever rows the model is trained on."""

    center: list[Annotated[float, Field(ge=-1e300, le=1e300)]] = Field(min_length=1, fail_fast=True)
    scale: list[Annotated[float, Field(gt=0, le=1e300)]] = Field(min_length=1, fail_fast=True)

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if len(self.center) != len(self.scale):
            raise ValueError("`center` and `scale` need one entry each for every feature.")
        return self


Knots = Annotated[
    list[Annotated[float, Field(ge=-1e300, le=1e300)]], Field(min_length=1, fail_fast=True)
]


class TransformConstants(RequestBody):
    """A `transform` that is the same whatever rows the model is trained on."""

    knots: list[Knots] = Field(
        min_length=1,
        fail_fast=True,
        description="Rising values of each feature, which is clipped to the first and the last.",
    )
    ranks: list[Knots] | None = Field(
        default=None,
        fail_fast=True,
        description="What each knot becomes; values between two are interpolated. Null only clips.",
    )

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.ranks is not None and [*map(len, self.ranks)] != [*map(len, self.knots)]:
            raise ValueError("`ranks` needs one entry for each of `knots`.")
        if any(a >= b for each in (*self.knots, *(self.ranks or ())) for a, b in pairwise(each)):
            raise ValueError("Each feature's `knots` and `ranks` must rise, with no repeats.")
        return self


class Model(RequestBody):
    """Minimises mean(weight · loss(y · score)) + λ · penalty."""

    loss: LossName
    rho: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Caps a decreasing unbounded loss at loss(0)/(1 − ρ). Null is 1: no cap.",
    )
    regularization: Regularization | None = Field(
        default=None, description="λ. Default: 0.01, but 0 for a regression or a probit."
    )
    C: float | None = Field(default=None, ge=1e-12, le=1e12, description="scikit-learn's C.")
    regularization_grid: list[Regularization] | None = Field(
        default=None, min_length=1, max_length=100, description="Values of λ to tune over."
    )
    l1_ratio: float = Field(default=0.0, ge=0, le=1)
    class_weight: Literal["balanced"] | Annotated[dict[str, ClassWeight], IN_PIECES] | None = None
    kernel: Kernel | None = Field(default=None, description="Default: linear.")
    standardize: bool | Literal["fixed"] | ScalingConstants | None = Field(
        default=None,
        description="True, the default, is estimated again whenever the model is trained: the mean "
        "and standard deviation, or for a bounded loss the median and a robust spread. `fixed` "
        "stands for this table's means and standard deviations as constants, which the result's "
        "`model` gives. A regression's default is false. So is that of a probit, or of a `sign` "
        "with `minus`, if there is no intercept.",
    )
    transform: TransformName | TransformConstants | None = Field(
        default=None,
        description="Comes before `standardize`. `rank` replaces each value by its rank among the "
        "training rows, from 0 to 1, and `clip` holds it between their 5th and 95th percentiles. "
        "Coefficients, angles and a `radius` are then of the new values. It is estimated again "
        "whenever the model is trained, unless it has constants or `standardize` is `fixed`.",
    )
    fit_intercept: bool = Field(
        default=True, description="False holds the intercept at 0, after any standardising."
    )
    intercept_scaling: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e6,
        description="Penalises the intercept as liblinear does: as the coefficient of a constant "
        "feature with this value. Null leaves it unpenalised.",
    )
    fixed_effects: list[ColumnName] = Field(
        default_factory=list,
        max_length=10,
        description="Some of the dataset's `group_columns`. Each group gets an unpenalised effect, "
        "and those take the intercept's place.",
    )
    threshold: float | None = Field(
        default=None,
        ge=-1e6,
        le=1e6,
        description="A row is positive if its probability is above this or, for a loss that gives "
        "none, its score. Default: a score of 0, which is a probability of a half.",
    )
    name: str | None = Field(default=None, max_length=200)

    @model_validator(mode="before")
    @classmethod
    def _is_no_estimator(cls, given: object) -> object:
        if isinstance(given, dict) and "estimator" in given:
            raise ValueError(
                "Only `breakdown`, `guarantee`, `pab` and `harden` take an `estimator`. This needs "
                "a spec, which has a `loss`."
            )
        if isinstance(given, dict) and "vote" in given:
            raise ValueError(
                "Only `fit`, `breakdown`, `guarantee`, `pab` and `harden` take a `vote`, and no "
                "vote holds another. This needs a spec, which has a `loss`."
            )
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self._strengths()) > 1:
            raise ValueError("Give only one of `regularization`, `C` and `regularization_grid`.")
        if self.loss in UNPENALISED_LOSSES and not self._strengths():
            self.regularization = 0.0
        if len({*self.fixed_effects}) < len(self.fixed_effects):
            raise ValueError("`fixed_effects` names a column twice. Name each once.")
        if self.rho is not None and self.loss in UNCAPPABLE_LOSSES:
            raise ValueError(
                f"`rho` caps a decreasing unbounded loss, and `{self.loss}` is not one. "
                "Leave `rho` out."
            )
        if self.intercept_scaling is not None and not self.fit_intercept:
            raise ValueError("`intercept_scaling` needs an intercept. Leave it out.")
        if self.threshold is not None and self.gives_probabilities():
            check_probability(self.threshold, f"The uncapped {self.loss} loss")
        if self.kernel is not None and self.kernel.type != "linear":
            self._check_kernel_penalty()
        return self

    def _strengths(self) -> list[object]:
        given = (self.regularization, self.C, self.regularization_grid)
        return [value for value in given if value is not None]

    def _check_kernel_penalty(self) -> None:
        if self.l1_ratio > 0:
            raise ValueError("`l1_ratio` needs the linear kernel. Set it to 0.")
        held = not self.fit_intercept or self.intercept_scaling is not None
        if held and isinstance(self.kernel, PolynomialKernel):
            raise ValueError(
                "A polynomial kernel leaves its constant term to a free intercept. Leave "
                "`fit_intercept` and `intercept_scaling` out."
            )
        unpenalised = self.regularization == 0 or 0 in (self.regularization_grid or ())
        # Admission tells a regression that no λ would give it a kernel.
        if unpenalised and self.loss not in NUMBER_LOSSES:
            raise ValueError("A polynomial or Gaussian kernel needs a `regularization` above 0.")

    def is_multinomial(self) -> bool:
        """On several classes. Any other model is then fitted one against the rest."""
        return self.loss == "logistic" and self.rho in (None, 1)

    def gives_probabilities(self) -> bool:
        """Of two classes."""
        return self.loss in BINOMIAL_LOSSES and self.rho in (None, 1)

    def cut(self) -> float:
        """The threshold as a score."""
        if self.threshold is None or not self.gives_probabilities():
            return self.threshold or 0.0
        if self.loss == "probit":
            return NormalDist().inv_cdf(self.threshold)
        return math.log(self.threshold / (1 - self.threshold))

    def capped(self, rho: float | None) -> Self:
        return self.with_loss(self.loss, rho)

    def with_loss(self, loss: LossName, rho: float | None) -> Self:
        """Its threshold stands for the same probability, on the other loss's scale."""
        other = self.model_copy(update={"loss": loss, "rho": rho})
        if self.threshold is None or other._scale() == self._scale():
            return other
        if own := _OF_LOG_ODDS.get(self.loss):
            odds = self.cut() / own
        elif self.loss == "probit":
            above, below = (math.erfc(side * self.cut() / math.sqrt(2)) for side in (-1, 1))
            odds = math.log(max(above, 1e-300) / max(below, 1e-300))
        else:
            odds = 2 * math.atanh(min(max(self.cut(), -_SUREST), _SUREST))
        odds = min(max(odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)
        if other.gives_probabilities():
            threshold = 1 / (1 + math.exp(-odds))
        elif loss == "probit":
            threshold = NormalDist().inv_cdf(1 / (1 + math.exp(-odds)))
        else:
            threshold = _OF_LOG_ODDS[loss] * odds if loss in _OF_LOG_ODDS else math.tanh(odds / 2)
        return other.model_copy(update={"threshold": float(f"{threshold:.15g}")})

    def _scale(self) -> object:
        """Two models that share it take the same threshold."""
        if self.gives_probabilities():
            return "probability"
        return self.loss if self.loss == "probit" else _OF_LOG_ODDS.get(self.loss)

    def for_other_class(self) -> Self:
        """With the threshold that gives the same predictions if the other class is positive."""
        if self.threshold is None:
            return self
        mirrored = 1 - self.threshold if self.gives_probabilities() else 0.0 - self.threshold
        return self.model_copy(update={"threshold": float(f"{mirrored:.15g}")})

    def has_bounded_loss(self) -> bool:
        return self.loss in BOUNDED_LOSSES or self.rho not in (None, 1)

    def is_linear(self) -> bool:
        return self.kernel is None or self.kernel.type == "linear"

    def has_wald_test(self) -> bool:
        """It has one if it is a likelihood's own maximum, or plain least squares."""
        is_plain = self.regularization == 0 and self.rho in (None, 1)
        return is_plain and self.loss in (*UNPENALISED_LOSSES, "logistic")

    def has_frozen_scaling(self) -> bool:
        return self.standardize == "fixed" or isinstance(self.standardize, ScalingConstants)

    def has_frozen_encoding(self) -> bool:
        """Constants belong to the encoded features, so they hold levels and imputed values too."""
        return self.has_frozen_scaling() or isinstance(self.transform, TransformConstants)

    def transform_name(self) -> TransformName | None:
        if isinstance(self.transform, TransformConstants):
            return "clip" if self.transform.ranks is None else "rank"
        return self.transform

    def estimates_transform(self) -> bool:
        """Whether each training works it out again from its rows."""
        return isinstance(self.transform, str) and self.standardize != "fixed"

    def check_width(self, n_features: int | None, field: str = "model") -> None:
        """None for a scenario, which has no features to name."""
        constants = {
            "standardize": ("invalid_scaling", getattr(self.standardize, "scale", None)),
            "transform": ("invalid_transform", getattr(self.transform, "knots", None)),
        }
        for name, (code, given) in constants.items():
            if given is None or len(given) == n_features:
                continue
            detail = 'A scenario draws its own rows, so it takes no constants. Use "fixed".'
            if n_features is not None:
                detail = (
                    f"`{name}` has constants for {len(given):,} features, and the model gets "
                    f"{n_features:,}. Give one for each, in the order of `feature_names`."
                )
            raise refusal(code, f"{field}.{name}", detail)

    def states_regularization(self) -> bool:
        return bool(self._strengths())

    def default_warnings(self) -> list[Notice]:
        if self.states_regularization():
            return []
        message = (
            f"No `regularization`, `C` or grid was given, so λ = {DEFAULT_REGULARIZATION}. "
            "The answer depends on λ: set it to that of the model you run."
        )
        return [Notice(code="default_regularization", message=message)]

    def resolved(self, dataset: Dataset | None, field: str = "model") -> Self:
        """Defaults filled in. A simulated scenario has no dataset; its classes are -1 and 1."""
        check_threshold(self.threshold, dataset, field)
        kernel = self.kernel or LinearKernel(type="linear")
        if isinstance(kernel, GaussianKernel) and kernel.gamma is None and dataset is not None:
            kernel = GaussianKernel(type="gaussian", gamma=1 / len(dataset.feature_names))
        scaling = True if self.standardize is None else self.standardize
        update: dict[str, object] = {"kernel": kernel, "standardize": scaling}
        if isinstance(weights := self.class_weight, dict):
            update["class_weight"] = weights_by_class(weights, dataset, f"{field}.class_weight")
        if not self.states_regularization():
            update["regularization"] = DEFAULT_REGULARIZATION
        return self.model_copy(update=update)


def check_probability(threshold: float, whose: str) -> None:
    if not 0 < threshold < 1:
        raise ValueError(
            f"{whose} gives probabilities, so `threshold` must lie between 0 and 1, and it is "
            f"{threshold:g}."
        )


def check_threshold(threshold: float | None, dataset: Dataset | None, field: str) -> None:
    if threshold is not None and dataset is not None and dataset.has_several_classes:
        detail = (
            f"A `threshold` divides two classes, and the table has {len(dataset.classes)}. Leave "
            "it out, or set `positive` to the class to run against the rest."
        )
        raise refusal("needs_two_classes", f"{field}.threshold", detail)


def weights_by_class(
    given: dict[str, float], dataset: Dataset | None, field: str
) -> dict[str, float]:
    """Keyed as the dataset spells its classes."""
    classes = ["-1", "1"] if dataset is None else [entry.value for entry in dataset.classes]
    positive = "1" if dataset is None else dataset.positive
    weights: dict[str, float] = {}
    for name, weight in given.items():
        if (found := class_named(name, classes)) is None:
            detail = f"`class_weight` names {name!r}, but the classes are {classes}."
            raise refusal("unknown_class", field, detail)
        if weights.setdefault(found, weight) != weight:
            detail = f"`class_weight` gives the class {found!r} two weights. Give it one."
            raise refusal("invalid_request", field, detail)
    if positive and len({weights.get(name, 1.0) for name in classes if name != positive}) > 1:
        detail = f"The classes other than {positive!r} count as one: give them the same weight."
        raise refusal("uneven_class_weight", field, detail)
    return weights


class Fit(ResponseBody):
    """Of several classes, it has `classes` and a list for each; the binary fields are then null."""

    intercept: float | None = Field(description="In the table's units. Fixed effects leave none.")
    coefficients: list[float] | None = Field(
        description="In the table's units, or those of its `transform`; linear kernel."
    )
    standardized_intercept: float | None
    standardized_coefficients: list[float] | None
    objective: float | None = Field(description="Null for a model that can only be refitted.")
    training_error: float | None = Field(description="Null for a regression.")
    balanced_error: float | None
    norm: float | None = Field(
        description="‖β‖ or ‖f‖, in the space where the model is fitted, if it has one."
    )
    regularization: float | None = Field(description="λ, if the model has one.")
    converged: bool
    kernel_rank: int | None = Field(default=None, description="Rank of the kernel's factor.")
    standard_errors: list[float | None] | None = Field(
        default=None,
        description="Wald's, of `coefficients`; only for a regression, logit or probit at λ = 0. "
        "Class weights count as frequencies. Null for a coefficient that collinearity leaves open.",
    )
    p_values: list[float | None] | None = Field(
        default=None, description="Two-sided, against 0, from `standard_errors`."
    )
    intercept_standard_error: float | None = None
    intercept_p_value: float | None = None
    degrees_of_freedom: float | None = Field(
        default=None, description="Of the t behind `p_values`. Null for the normal distribution."
    )
    classes: list[str] | None = None
    intercepts: list[float] | None = Field(default=None, description="In the table's units.")
    class_coefficients: list[list[float]] | None = Field(
        default=None, description="In the table's units; linear kernel."
    )
    standardized_class_coefficients: list[list[float]] | None = None


def pinned(model: Model, regularization: float) -> Model:
    """The model with one λ."""
    strength = {"regularization": regularization, "C": None, "regularization_grid": None}
    return Model.model_validate(model.model_dump() | strength)
