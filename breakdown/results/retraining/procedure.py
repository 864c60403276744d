"""How a model is trained from rows, and what one training gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import Assumption, BadRows
from breakdown.arrays import Floats, Ints
from breakdown.model.predictor import Predictor

Rows = Literal["training", "test", "criterion"]
"""The clean rows of either table, each once, or the one row of a `prediction` criterion."""


@dataclass(frozen=True)
class Obstacle:
    """Why a proof about the stand-in would not be one about the procedure."""

    reason: str
    """It names the cause and the cure."""
    harmless_rows: int = 0
    """So many bad rows surely leave the step as it is."""

    @classmethod
    def of_step(cls, step: str, cure: str, harmless_rows: int = 0) -> "Obstacle":
        reason = f"Retraining works out {step} again from the bad rows, and no proof covers that."
        return cls(f"{reason} {cure}", harmless_rows)


def reasons(obstacles: Sequence[Obstacle]) -> str:
    return " ".join(dict.fromkeys(each.reason for each in obstacles))


class Retrained(ABC):
    """A model, as the procedure trained it on some rows."""

    converged: bool

    @abstractmethod
    def scores(self, rows: Rows) -> Floats:
        """Above 0 is the positive class. With several classes, there is a column for each."""

    def predicted(self, rows: Rows) -> Ints:
        """In the terms of `sides_of`."""
        scores = self.scores(rows)
        return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)

    @property
    @abstractmethod
    def coefficients(self) -> Floats | None:
        """Of a linear model, in the clean table's units. A row for each class, or one for two."""

    @property
    def other_coefficients(self) -> Floats | None:
        """Likewise, of features that the clean table lacks, if training has made any."""
        return None

    @property
    @abstractmethod
    def predictor(self) -> Predictor | None:
        """Of two classes, as a function of the clean table's features, if it is one."""

    @property
    @abstractmethod
    def scale(self) -> Floats:
        """What the model divides each feature by. Angles are taken in the clean model's."""

    @abstractmethod
    def described(self) -> Fit: ...

    def p_value(self, column: int) -> float:
        """Not a number where the coefficient has no test."""
        value = (self.described().p_values or [None] * (column + 1))[column]
        return np.nan if value is None else value


class Procedure(ABC):
    obstacles: Sequence[Obstacle] = ()
    assumptions: Sequence[Assumption] = ()
    """Those that the stand-in's result does not have."""
    caveat: str = ""
    """A sentence that must follow whatever is proved."""
    failures: Sequence[str] = ()
    """What went wrong in each training so far that gave no model."""
    counts_no_fit_as_broken: bool = False
    """Whether separating the classes, or leaving only one, breaks the model by definition."""

    @property
    @abstractmethod
    def clean(self) -> Retrained: ...

    @property
    @abstractmethod
    def seconds(self) -> float:
        """About what one training takes. It is worked out from sizes, so that results repeat."""

    @abstractmethod
    def train(self, bad_rows: BadRows) -> Retrained | None:
        """None if no model comes of these rows."""

    def possible(self, bad_rows: BadRows, radius: float | None) -> BadRows | None:
        """With the nearest new points that can be given to training, if there are any."""
        return bad_rows
