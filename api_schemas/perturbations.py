"""How a PAB study contaminates its training rows."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import RequestBody

Levels = Annotated[list[Annotated[float, Field(ge=0, le=1e9)]], Field(min_length=1, max_length=50)]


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
    """Corrupts training rows as the search for a witness would."""

    type: Literal["adversarial"]
    contamination: Literal["arbitrary", "bounded", "label_flip", "drop", "insert"] = "label_flip"


class OutlierPerturbation(RequestBody):
    """Replaces `count` training rows by outliers; a level is their severity."""

    type: Literal["outlier"]
    levels: Levels
    count: int = Field(default=1, ge=1, le=1_000_000)


Perturbation = Annotated[
    LabelFlipPerturbation | OutlierPerturbation | AdversarialPerturbation,
    Field(discriminator="type"),
]
