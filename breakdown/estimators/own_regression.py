"""What the library needs to know of a user's regression, and of one fit of it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.steps import Steps
from breakdown.arrays import Bools, Floats, Ints
from breakdown.estimators.own_model import OwnCode
from breakdown.model.wald import Estimate
from breakdown.results.obstacles import Obstacle


@dataclass(frozen=True)
class Sample:
    """The rows that a regression is fitted on again."""

    rows: Ints
    """Their places among the model's own, in order. Some copies of a row may list it again."""
    weights: Floats | None
    outcomes: Floats | None = None
    """None if each has its own. Of a binomial they are successes."""


@dataclass(frozen=True)
class OwnEstimates:
    """One fit by the user's code."""

    parameters: Floats
    design: Floats = field(repr=False)
    """A column for each parameter."""
    places: Ints
    """Of each of the table's features among the parameters, or −1 if this fit lacks it."""
    intercept: float
    converged: bool
    may_lack_rank: bool
    covariance: Floats | None = field(default=None, repr=False)
    df: float = math.inf

    def estimate(self, vector: Floats) -> Estimate:
        """Of vector·β. Its value is NaN if the fit lacks one of those coefficients."""
        used = np.flatnonzero(vector)
        places, weights = self.places[used], vector[used]
        if (places < 0).any():
            return Estimate(math.nan, math.nan)
        variance = math.nan
        if self.covariance is not None:
            variance = float(weights @ self.covariance[np.ix_(places, places)] @ weights)
        error = math.sqrt(variance) if variance > 0 else math.nan
        return Estimate(float(weights @ self.parameters[places]), error, self.df)

    def identifies(self, vectors: Floats) -> Bools:
        """Else a vector·β is only the value that a pseudo-inverse happens to choose."""
        present = self.places >= 0
        known: Bools = np.count_nonzero(vectors[:, ~present], axis=1) == 0
        if not self.may_lack_rank:
            return known
        probes = np.zeros((len(vectors), len(self.parameters)))
        probes[:, self.places[present]] = vectors[:, present]
        sizes, open_axes = self._null_space
        open_parts = np.linalg.norm(probes / sizes @ open_axes, axis=1)
        return known & (open_parts <= 1e-5 * np.linalg.norm(probes / sizes, axis=1))

    @cached_property
    def _null_space(self) -> tuple[Floats, Floats]:
        """The columns' lengths, and the directions that the rows leave open once each is 1."""
        sizes = np.linalg.norm(self.design, axis=0)
        sizes[sizes == 0] = 1
        triangle = np.linalg.qr(self.design / sizes, "r")
        _, values, axes = np.linalg.svd(triangle)
        return sizes, axes[np.count_nonzero(values > 1e-11 * values[0]) :].T


@dataclass
class Obstacles:
    """To a proof about one coefficient."""

    to_all: list[Obstacle] = field(default_factory=list)
    to_size: list[Obstacle] = field(default_factory=list)
    """Its unit is worked out again, which leaves its sign and its test as they are."""
    to_test: list[Obstacle] = field(default_factory=list)

    @property
    def parts(self) -> tuple[list[Obstacle], ...]:
        return self.to_all, self.to_size, self.to_test


@dataclass(kw_only=True)
class OwnRegression(OwnCode, ABC):
    model: Model
    clean: OwnEstimates = field(init=False, repr=False)
    test: dict[str, Any] = field(default_factory=dict)
    """The request's `WaldOptions` that give its own standard errors."""
    borrows_test: bool = False
    """It gives no standard errors, so those of the same fit by the stand-in serve."""
    steps: Steps | None = None
    work: float = 0.0
    """About the seconds that a refit takes. It is worked out from sizes, so that results repeat."""

    @abstractmethod
    def refit(self, sample: Sample) -> OwnEstimates: ...

    @abstractmethod
    def obstacles(self, threat: Contamination, feature: str) -> Obstacles: ...

    def fit_clean(self, clusters: Ints | None, needs_test: bool) -> None:
        """Sets `clean`, if that has had to wait for each row's cluster."""

    def whole(self) -> Sample:
        return Sample(np.arange(len(self.rows)), self.sample_weight)


def seconds_to_fit(shape: tuple[int, ...], is_iterative: bool) -> float:
    return 0.01 + shape[0] * shape[1] * (shape[1] + 200) / 1e9 * (5 if is_iterative else 1)


def informative_columns(design: Floats, has_intercept: bool) -> Ints:
    """Beside an intercept a constant column is idle, and a service would leave it out."""
    return np.flatnonzero(np.ptp(design, axis=0) if has_intercept else design.any(axis=0))
