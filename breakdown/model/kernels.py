"""Kernels, and the maps from rows to coordinates in their Hilbert spaces."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist

from breakdown.arrays import Floats


@dataclass(frozen=True)
class Kernel:
    type: Literal["linear", "polynomial", "gaussian"] = "linear"
    degree: int = 2
    coef0: float = 1.0
    gamma: float = 1.0

    def between(self, first: Floats, second: Floats) -> Floats:
        if self.type == "gaussian":
            exponent = self._squared_distances(first, second)
            exponent *= -self.gamma
            return np.exp(exponent, out=exponent)
        return self._of_products(first @ second.T)

    def _squared_distances(self, first: Floats, second: Floats) -> Floats:
        """The expanded square is quick, but cancels for rows far from the centre."""
        centre = np.median(second, axis=0)
        left, right = first - centre, second - centre
        left_squares, right_squares = squared_lengths(left), squared_lengths(right)
        if self.gamma * max(left_squares.max(initial=0), right_squares.max()) > 100:
            return cdist(first, second, "sqeuclidean")
        squares = left @ (-2 * right.T)
        squares += left_squares[:, None]
        squares += right_squares
        return np.maximum(squares, 0, out=squares)

    def diagonal(self, rows: Floats) -> Floats:
        if self.type == "gaussian":
            return np.ones(len(rows))
        return self._of_products(squared_lengths(rows))

    def _of_products(self, products: Floats) -> Floats:
        return products if self.type == "linear" else (products + self.coef0) ** self.degree

    def dimension(self, columns: int) -> float:
        """Of the Hilbert space, its constant functions included."""
        if self.type == "polynomial":
            lower_degrees = 1 if self.coef0 > 0 else 0
            return math.comb(columns + self.degree - 1 + lower_degrees, self.degree)
        return columns if self.type == "linear" else math.inf


def squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


@dataclass(frozen=True)
class Monomials:
    """Exact coordinates for a polynomial kernel. The intercept stands in for the constant one."""

    kernel: Kernel
    columns: int

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """The columns that each coordinate multiplies."""
        lowest = 1 if self.kernel.coef0 > 0 else self.kernel.degree
        return [
            term
            for degree in range(lowest, self.kernel.degree + 1)
            for term in itertools.combinations_with_replacement(range(self.columns), degree)
        ]

    @cached_property
    def factors(self) -> Floats:
        """The roots of the multinomial expansion's coefficients."""
        degree = self.kernel.degree
        squares = [
            math.perm(degree, len(term))
            / math.prod(math.factorial(power) for power in Counter(term).values())
            * self.kernel.coef0 ** (degree - len(term))
            for term in self.terms
        ]
        return np.sqrt(squares)

    def __call__(self, rows: Floats) -> Floats:
        padded = np.column_stack([rows, np.ones(len(rows))])
        out = np.tile(self.factors, (len(rows), 1))
        for position in range(self.kernel.degree):
            out *= padded[:, [t[position] if position < len(t) else -1 for t in self.terms]]
        return out
