"""Bounds on a Wald test's variance, before its multiplier, as sums over the bad rows.

A refit has residuals r′ = r + u and influences k′ = k + τ, whitened as the clean fit's are. With s
the clean sum of k·r over a row's cluster, a sandwich changes by 2·s·δ + ‖δ‖², where δ is the change
in those sums. Its terms of the first order are exact sums over the bad rows, like a coefficient's
move, so the same rows must serve for both. Lengths bound the rest. w⊥ is w less its projection.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.wald import Tested
from breakdown.proof.regression.clusters import Clusters
from breakdown.proof.regression.hat import Hat
from breakdown.proof.regression.lengths import Length


@dataclass(frozen=True)
class Form:
    """constant + Σ on_r·v + on_k·k′ + on_square·v² + own, over the bad rows, whose forces are v."""

    constant: float = 0.0
    on_r: Floats | float = 0.0
    on_k: Floats | float = 0.0
    on_square: Floats | float = 0.0
    own: Floats | float = 0.0
    extras: Floats | float = 0.0
    """As in `Length`."""

    @classmethod
    def square_of(cls, length: Length) -> "Form":
        return cls(length.constant, own=length.gains, extras=length.extras)

    def __add__(self, other: "Form") -> "Form":
        return Form(
            *(getattr(self, each.name) + getattr(other, each.name) for each in fields(self))
        )

    def __mul__(self, factor: float) -> "Form":
        return Form(*(getattr(self, each.name) * factor for each in fields(self)))


class Variance(ABC):
    """Of one probe, within some limits."""

    def __init__(self, hat: Hat, clusters: Clusters, tested: Tested, probe: Floats) -> None:
        self.hat, self.clusters, self.tested = hat, clusters, tested
        self.r, self.k = hat.residuals, tested.projection.influences(probe[None])[0]
        self.k_length = float(np.linalg.norm(self.k))
        sums = clusters.sums(self.k * self.r)
        self.s, self._sandwich = sums[clusters.codes], float(sums @ sums)

    @abstractmethod
    def most(self, form: Form) -> float: ...

    @abstractmethod
    def _classical(self, side: int) -> Form: ...

    @abstractmethod
    def _along(self, side: int) -> Form:
        """At least side·s·δ."""

    @abstractmethod
    def _squares(self, side: int) -> Form:
        """At least side·‖δ‖²."""

    @property
    @abstractmethod
    def error(self) -> float:
        """At least the whitened length of the clean fit's inexactness, and of rounding."""

    def _off(self, values: Floats) -> Floats:
        return values - self.hat.projection.projected(values)

    def _after_drops(self, side: int, rest: Callable[[], Length]) -> Form:
        """`_squares`, given how long δ can be without the dropped rows' own k·r."""
        clusters, terms = self.clusters, self.k * self.r
        squares = clusters.squares(terms, terms)
        # A cluster that goes whole loses just its own sum, and has no other term.
        whole, parts = Form(own=side * squares * clusters.whole), squares * ~clusters.whole
        if side < 0:
            return whole
        return whole + with_rest(1, Form(own=parts), math.sqrt(clusters.worst(parts)), rest())

    def _majorant(self, side: int) -> Form:
        if self.tested.test.cov_type == "nonrobust":
            return self._classical(side)
        return Form(side * self._sandwich) + self._along(side) * 2 + self._squares(side)

    @cached_property
    def majorants(self) -> dict[int, Form]:
        """For each side, ±1: at least the variance times that."""
        forms = {side: self._majorant(side) for side in (1, -1)}
        most, blur = max(self.most(forms[1]), 0), 10 * self.k_length * self.error
        pad = blur * (2 * math.sqrt(most) + blur) + 100 * self.hat.projection.rounding * most
        return {side: replace(one, constant=one.constant + pad) for side, one in forms.items()}

    @cached_property
    def roots(self) -> tuple[float, float]:
        """Of the least and the most that it can be."""
        least, most = (max(side * self.most(self.majorants[side]), 0) for side in (-1, 1))
        return math.sqrt(least), math.sqrt(most)


def with_rest(side: int, own: Form, size: float, rest: Length) -> Form:
    """At least side·‖d + e‖², where side·‖d‖² ≤ `own`, ‖e‖ is `rest`, and ‖d‖ is near `size`."""
    if side < 0 and rest.size >= size:
        return Form()
    share = (rest.size + 1e-150) / (size + 1e-3 * rest.size + 1e-150)
    return own * (1 + side * share) + Form.square_of(rest) * (1 / share + side)
