"""A measure on a cell's ball, known by its moments up to the fourth, and what is linear in them."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from breakdown.arrays import Floats
from breakdown.proof.cells.polynomials import Monomials, monomials


def of_the_ball(basis: Monomials) -> Floats:
    """The moments of the uniform measure."""
    rank, of_a_normal = basis.rank, np.array([1.0, 0, 1, 0, 3])[basis.exponents].prod(axis=1)
    spreads = np.array([1, 1, rank + 2, 1, (rank + 2) * (rank + 4)])
    return of_a_normal / spreads[basis.exponents.sum(axis=1)]


class Cone:
    """The means of the products of two monomials up to a degree, which are a positive matrix.

    `inside` multiplies each by 1 − ‖ξ‖². The dual is the Gram matrix of a sum of squares.
    """

    def __init__(self, basis: Monomials, degree: int, inside: bool) -> None:
        side, count = basis.up_to(degree), basis.up_to(2 * degree)
        self._basis, self._places = basis, basis.products[:side, :side]
        entries = np.ones(side**2), (self._places.ravel(), np.arange(side**2))
        self._gather = gather = csr_array(entries, (count, side**2))
        # The pairs that multiply to each monomial, padded to one length.
        at = gather.indptr[:-1, None] + np.arange(np.diff(gather.indptr).max())
        self._real = (at < gather.indptr[1:, None])[:, :, None]
        self._first, self._second = np.divmod(gather.indices.take(at, mode="clip"), side)
        self._room = None
        if inside:
            self._room = csr_array([*map(basis.times_room, np.eye(count, len(basis.factors)))])

    def matrix(self, moments: Floats) -> Floats:
        return (moments if self._room is None else self._room @ moments)[self._places]

    def polynomial(self, gram: Floats) -> Floats:
        squares = self._basis.from_gram(gram)
        return squares if self._room is None else self._basis.times_room(squares)

    def add_hessian(self, inverse: Floats, gram: Floats, hessian: Floats) -> None:
        """That of the map from moments to the polynomial of inverse·matrix(moments)·gram."""
        count = len(self._first)
        for first in range(0, count, 32):
            at = slice(first, min(first + 32, count))
            pairs = (inverse[self._first[at]] * self._real[at]).transpose(0, 2, 1)
            pairs = pairs @ gram[self._second[at]]
            own = (self._gather @ pairs.reshape(len(pairs), -1).T).T
            if self._room is None:
                hessian[at, :count] += own
            else:
                hessian += self._room[at].T @ (own @ self._room)


@lru_cache(maxsize=2)
def cones(rank: int) -> tuple[Cone, Cone, Cone]:
    """Of a step's `squares`, its `inside`, and the quadratic that is left."""
    basis = monomials(rank)
    return Cone(basis, 2, False), Cone(basis, 1, True), Cone(basis, 1, False)


class SitePowers:
    """Each site's s, s², r³ and r⁴ as polynomials. Each has weights in one stretch of the basis."""

    def __init__(self, basis: Monomials, offsets: Floats, images: Floats) -> None:
        second, third, fourth = (basis.powers(images, degree) for degree in (2, 3, 4))
        line = np.column_stack([offsets, images])
        square = np.column_stack([offsets**2, 2 * offsets[:, None] * images, second])
        self._count = len(basis.factors)
        self._blocks = [
            (slice(0, basis.up_to(1)), line),
            (slice(0, basis.up_to(2)), square),
            (basis.of_degree(3), third),
            (basis.of_degree(4), fourth),
        ]

    def means(self, moments: Floats) -> Floats:
        return np.column_stack([block @ moments[at] for at, block in self._blocks])

    def total(self, weights: Floats) -> Floats:
        """The sum over the sites, given each power's weights: powers × sites × anything."""
        total = np.zeros((self._count, *weights.shape[2:]))
        for (at, block), own in zip(self._blocks, weights, strict=True):
            total[at] += block.T @ own
        return total

    def hessian(self, weights: Floats) -> Floats:
        """That of the map from moments to `total` of weights·means: sites × powers × powers."""
        hessian = np.zeros((self._count, self._count))
        for power, (at, block) in enumerate(self._blocks):
            root = block * np.sqrt(np.abs(weights[:, power, power, None]))
            hessian[at, at] += root.T @ root
            for lower, (across, other) in enumerate(self._blocks[:power]):
                mixed = block.T @ (other * weights[:, power, lower, None])
                hessian[at, across] += mixed
                hessian[across, at] += mixed.T
        return hessian
