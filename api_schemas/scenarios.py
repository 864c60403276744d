"""How a PAB study contaminates its rows, and the sizes and models of the first paper's studies."""

from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, model_validator

from breakdown.api_schemas.base import RequestBody
from breakdown.api_schemas.contamination import (
    CONTAMINATIONS,
    THREATS,
    WITH_RADIUS,
    Contamination,
    SuspectRows,
    ThreatName,
    Within,
)
from breakdown.api_schemas.models import Kernel, LinearKernel, Model, PolynomialKernel
from breakdown.api_schemas.problems import refusal

Levels = Annotated[list[Annotated[float, Field(ge=0, le=1e9)]], Field(min_length=1, max_length=50)]


class _RowPerturbation(SuspectRows):
    """Its suspects are among a replication's own training rows. With `by`, levels are of groups."""

    levels: Levels
    unit: Literal["rows", "fraction"] = "rows"

    @model_validator(mode="after")
    def _levels_fit_the_unit(self) -> Self:
        if self.unit == "fraction" and max(self.levels) > 1:
            raise ValueError("With `unit` fraction, `levels` lie between 0 and 1.")
        if self.unit == "rows" and not all(level.is_integer() for level in self.levels):
            raise ValueError('`levels` count whole rows. For shares, set `"unit": "fraction"`.')
        return self

    @property
    def threat(self) -> Contamination:
        name = getattr(self, "contamination", "label_flip")
        fields = {field: getattr(self, field) for field in SuspectRows.model_fields}
        if within := getattr(self, "within", None):
            fields["within"] = within
        return cast(Contamination, CONTAMINATIONS[name].model_validate({"type": name, **fields}))

    def rows_at(self, level: float, n_train: int) -> int:
        """With `by`, both `n_train` and the answer count groups."""
        return round(level * n_train if self.unit == "fraction" else level)


class LabelFlipPerturbation(_RowPerturbation):
    """Flips the labels of random training rows."""

    type: Literal["label_flip"]


class AdversarialPerturbation(_RowPerturbation):
    """Corrupts training rows as the search for a witness would."""

    type: Literal["adversarial"]
    contamination: ThreatName = Field(
        default="label_flip",
        description="Its name. The object that other jobs take is read too, but for a `radius`.",
    )
    within: Within = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_threat(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        if "radius" in (spread := with_threat_spread(fields)):
            raise ValueError("A study takes no `radius`: each replication has its own.")
        return spread

    @model_validator(mode="after")
    def _suspects_fit_the_threat(self) -> Self:
        self.check_applies_to(THREATS[self.contamination])
        if self.within and self.contamination not in WITH_RADIUS:
            raise ValueError(f"`within` belongs to {' or '.join(WITH_RADIUS)}. Leave it out.")
        return self


def with_threat_spread(fields: dict[str, Any]) -> dict[str, Any]:
    """A perturbation whose `contamination` is an object, with that object's fields as its own."""
    threat = fields.get("contamination")
    if not isinstance(threat, dict):
        return fields
    own = {name: value for name, value in threat.items() if name != "type" and value is not None}
    if any(fields.get(name) not in (None, value) for name, value in own.items()):
        # Validation then refuses the object, and neither of the two is passed over.
        return fields
    return fields | own | {"contamination": threat.get("type")}


class OutlierPerturbation(RequestBody):
    """Replaces `count` training rows by outliers; a level is their severity."""

    type: Literal["outlier"]
    levels: Levels
    count: int = Field(default=1, ge=1, le=1_000_000)


Perturbation = Annotated[
    LabelFlipPerturbation | OutlierPerturbation | AdversarialPerturbation,
    Field(discriminator="type"),
]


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
