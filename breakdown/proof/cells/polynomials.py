"""Polynomials of degree four in a cell's ξ, and a quadratic that lies below one on the ball."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.proof.rigour import ROUNDING, InvalidProof

MOST_RANK = 16
_ROWS_AT_ONCE = 500


@dataclass(frozen=True)
class Monomials:
    """Products of four of (1, ξ₁, ξ₂, …), in order of degree. A polynomial is their weights."""

    rank: int
    factors: Ints
    products: Ints
    """Where the product of any two monomials up to degree 2 stands."""

    def up_to(self, degree: int) -> int:
        return math.comb(self.rank + degree, degree) if degree >= 0 else 0

    def of_degree(self, degree: int) -> slice:
        return slice(self.up_to(degree - 1), self.up_to(degree))

    def powers(self, images: Floats, degree: int) -> Floats:
        """Each (image·ξ)^degree, in the monomials of that degree."""
        at = self.of_degree(degree)
        weights = np.tile(self.orderings[at], (len(images), 1))
        for factor in self.factors[at, 4 - degree :].T:
            weights *= images[:, factor - 1]
        return weights

    @cached_property
    def exponents(self) -> Ints:
        return (self.factors[:, :, None] == np.arange(1, self.rank + 1)).sum(axis=1)

    @cached_property
    def orderings(self) -> Floats:
        factorials = np.array([1.0, 1, 2, 6, 24])
        return factorials[self.exponents.sum(axis=1)] / factorials[self.exponents].prod(axis=1)

    def from_gram(self, gram: Floats) -> Floats:
        """mᵀ·gram·m, where m holds the first monomials."""
        places = self.products[: len(gram), : len(gram)]
        return np.bincount(places.ravel(), gram.ravel(), len(self.factors)).astype(float)

    @cached_property
    def _times_squares(self) -> Ints:
        """Where each monomial up to degree 2 stands once it is multiplied by each ξⱼ²."""
        return self.products[self.products.diagonal()[1 : self.rank + 1]]

    def times_room(self, quadratic: Floats) -> Floats:
        """quadratic·(1 − ‖ξ‖²)"""
        weights = np.tile(quadratic[: self.up_to(2)], self.rank)
        return quadratic - np.bincount(self._times_squares.ravel(), weights, len(quadratic))

    def quadratic_part(self, polynomial: Floats) -> tuple[Floats, Floats]:
        """Its matrix and its vector."""
        linear = self.of_degree(1)
        matrix = polynomial[self.products[linear, linear]]
        return (matrix + np.diag(matrix.diagonal())) / 2, polynomial[linear]


@lru_cache(maxsize=4)
def monomials(rank: int) -> Monomials:
    if rank > MOST_RANK:
        raise InvalidProof("A quartic step has too many dimensions.")
    factors = sorted(
        combinations_with_replacement(range(rank + 1), 4), key=lambda each: -each.count(0)
    )
    places: dict[tuple[int, ...], int] = {each: at for at, each in enumerate(factors)}
    halves = [each[2:] for each in factors if not each[1]]
    products = [[places[tuple(sorted(one + other))] for other in halves] for one in halves]
    return Monomials(rank, np.array(factors), np.array(products))


@dataclass(frozen=True)
class Quartic:
    """A step's terms past the second degree. Any values are valid."""

    cubic: Floats
    fourth: Floats
    """Each site's weights on r³ and r⁴, where r = image·ξ is its s less that at the centre."""
    squares: Floats
    """Each row is a quadratic, whose square is taken off."""
    inside: Floats
    """Each row is a linear function, whose square times 1 − ‖ξ‖² is taken off."""

    def below(self, images: Floats) -> tuple[Floats, Floats, float]:
        """ξᵀ·matrix·ξ + vector·ξ + constant ≤ Σ cubic·r³ + fourth·r⁴ wherever ‖ξ‖ ≤ 1."""
        basis = monomials(images.shape[1])
        if (self.squares.shape[1], self.inside.shape[1]) != (basis.up_to(2), basis.up_to(1)):
            raise InvalidProof("A quartic step's squares do not fit its cell.")
        left = -basis.from_gram(self.squares.T @ self.squares)
        left -= basis.times_room(basis.from_gram(self.inside.T @ self.inside))
        size = (np.abs(self.squares).sum(axis=1) ** 2).sum()
        size += (1 + basis.rank) * (np.abs(self.inside).sum(axis=1) ** 2).sum()
        for degree, weights in ((3, self.cubic), (4, self.fourth)):
            for block in row_blocks(len(images), _ROWS_AT_ONCE):
                left[basis.of_degree(degree)] += weights[block] @ basis.powers(
                    images[block], degree
                )
            size += np.abs(weights) @ np.abs(images).sum(axis=1) ** degree
        # No monomial is larger than 1 on the ball.
        lost = np.abs(left[basis.up_to(2) :]).sum() + ROUNDING * size
        return *basis.quadratic_part(left), float(left[0] - lost)
