"""What each step estimates, and from which features. All numbers are in standardised inputs."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from breakdown.arrays import Floats, Ints


class Part(Enum):
    """Of the objective, which a step can change. Each value names it in a sentence."""

    WEIGHTS = "the weights of the classes"
    SCALES = "the scales of the columns"
    CENTRES = "the centres of the columns"
    FILLS = "the imputed values"
    LEVELS = "the levels of a category"
    BASELINES = "the level that an encoder leaves out"
    PENALTY = "the tuned penalty"


@dataclass(frozen=True)
class Scaler:
    """The inputs are its output on the clean rows."""

    by: Literal["standard", "robust", "min_max", "max_abs", "median_deviation"]
    columns: Ints
    units: Floats
    """How far each input moves when its unscaled column moves by 1. A spread of 0 becomes that."""
    centres: bool = True
    scales: bool = True
    quantiles: tuple[float, float] = (25, 75)
    weighted: bool = False


@dataclass(frozen=True)
class Imputer:
    by: Literal["mean", "median", "most_frequent"]
    column: int
    fill: float
    """Any cell with this value may be a missing one."""
    missing: int | None = None
    """How many of the training rows' cells are, copies included. None if that is unknown."""


@dataclass(frozen=True)
class Category:
    columns: Ints
    drops_one: bool = False


@dataclass(frozen=True)
class Steps:
    scalers: tuple[Scaler, ...] = ()
    imputers: tuple[Imputer, ...] = ()
    categories: tuple[Category, ...] = ()
    balanced: Literal["weights", "rows"] | None = None
    penalty_per_row: bool = False
    penalties: tuple[tuple[float, float], ...] = ()
    """Each λ and ℓ1 ratio that a search may choose, for the clean number of rows."""
    against_the_rest: bool = False
    """A class's weight may then be balanced while the other's stays as it is, as in liblinear."""
