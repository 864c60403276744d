"""The model spec, and a fitted model."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from api_schemas.base import Notice, RequestBody, ResponseBody
from api_schemas.datasets import Dataset
from api_schemas.problems import refusal

LossName = Literal[
    "hinge",
    "squared_hinge",
    "logistic",
    "exponential",
    "modified_huber",
    "square",
    "sigmoid",
    "truncated_hinge",
    "psi",
]
BOUNDED_LOSSES = ("sigmoid", "truncated_hinge", "psi")
DEFAULT_REGULARIZATION = 0.01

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


class Model(RequestBody):
    """Minimises mean(weight · loss(y · score)) + λ · penalty. The intercept is not penalised."""

    loss: LossName
    rho: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Caps a decreasing unbounded loss at loss(0)/(1 − ρ). Null is 1: no cap.",
    )
    regularization: Regularization | None = Field(default=None, description="λ. Default: 0.01.")
    C: float | None = Field(default=None, ge=1e-12, le=1e12, description="scikit-learn's C.")
    regularization_grid: list[Regularization] | None = Field(
        default=None, min_length=1, max_length=100, description="Values of λ to tune over."
    )
    l1_ratio: float = Field(default=0.0, ge=0, le=1)
    class_weight: Literal["balanced"] | dict[str, ClassWeight] | None = None
    kernel: Kernel | None = Field(default=None, description="Default: linear.")
    standardize: bool | None = Field(default=None, description="Default: true.")
    name: str | None = Field(default=None, max_length=200)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self._strengths()) > 1:
            raise ValueError("Give only one of `regularization`, `C` and `regularization_grid`.")
        if self.rho is not None and self.loss in (*BOUNDED_LOSSES, "square"):
            raise ValueError(
                f"`rho` caps a decreasing unbounded loss, and `{self.loss}` is not one. "
                "Leave `rho` out."
            )
        if self.kernel is not None and self.kernel.type != "linear":
            self._check_kernel_penalty()
        return self

    def _strengths(self) -> list[object]:
        given = (self.regularization, self.C, self.regularization_grid)
        return [value for value in given if value is not None]

    def _check_kernel_penalty(self) -> None:
        if self.l1_ratio > 0:
            raise ValueError("`l1_ratio` needs the linear kernel. Set it to 0.")
        if self.regularization == 0 or 0 in (self.regularization_grid or ()):
            raise ValueError("A polynomial or Gaussian kernel needs a `regularization` above 0.")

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
        kernel = self.kernel or LinearKernel(type="linear")
        if isinstance(kernel, GaussianKernel) and kernel.gamma is None and dataset is not None:
            kernel = GaussianKernel(type="gaussian", gamma=1 / len(dataset.feature_names))
        if isinstance(self.class_weight, dict):
            _check_class_weight(self.class_weight, dataset, f"{field}.class_weight")
        update: dict[str, object] = {"kernel": kernel, "standardize": self.standardize is not False}
        if not self.states_regularization():
            update["regularization"] = DEFAULT_REGULARIZATION
        return self.model_copy(update=update)


def _check_class_weight(weights: dict[str, float], dataset: Dataset | None, field: str) -> None:
    classes = ["-1", "1"] if dataset is None else [entry.value for entry in dataset.classes]
    positive = "1" if dataset is None else dataset.positive
    for name in weights:
        if name not in classes:
            detail = f"`class_weight` names {name!r}, but the classes are {classes}."
            raise refusal("unknown_class", field, detail)
    if len({weights.get(name, 1.0) for name in classes if name != positive}) > 1:
        detail = f"The classes other than {positive!r} count as one: give them the same weight."
        raise refusal("uneven_class_weight", field, detail)


class Fit(ResponseBody):
    intercept: float = Field(description="In the table's units.")
    coefficients: list[float] | None = Field(description="In the table's units; linear kernel.")
    standardized_intercept: float
    standardized_coefficients: list[float] | None
    objective: float
    training_error: float
    balanced_error: float
    norm: float = Field(description="‖β‖ or ‖f‖, in the space where the model is fitted.")
    regularization: float
    converged: bool
    kernel_rank: int | None = Field(default=None, description="Rank of the kernel's factor.")
