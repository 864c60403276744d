"""The sizes, levels and models of the first paper's studies."""

from typing import Literal

from breakdown.api_schemas.base import RequestBody
from breakdown.api_schemas.models import Kernel, LinearKernel, Model, PolynomialKernel
from breakdown.api_schemas.perturbations import (
    LabelFlipPerturbation,
    OutlierPerturbation,
    Perturbation,
)
from breakdown.api_schemas.problems import refusal

ScenarioName = Literal["toy", "example1", "example2", "example3", "example4", "wdbc"]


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
DESIGNS = {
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
USUAL_MODELS = [
    Model(loss="exponential"),
    Model(loss="logistic"),
    Model(loss="hinge"),
    Model(loss="sigmoid"),
]
TOY_MODELS = [
    Model(loss="exponential", regularization=0),
    Model(loss="logistic", regularization=0),
    Model(loss="hinge", regularization=1 / 200),
]


def in_scenario(model: Model, design: _Design) -> Model:
    filled = model.model_dump()
    filled |= {"kernel": model.kernel or design.kernel, "standardize": model.standardize or False}
    if not model.states_regularization():
        filled["regularization_grid"] = _GRID
    try:
        return Model.model_validate(filled)
    except ValueError:
        detail = "This scenario's kernel is polynomial, which needs λ > 0 and `l1_ratio` 0."
        raise refusal("invalid_model", "models", detail) from None
