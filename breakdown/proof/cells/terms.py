"""Each site's term F(u) = ω·(φ(u) − φ(û)) + φ′(u)·(μ·t − k) + τ·bought, on its interval.

A site is a linear function u of θ: a row's margin, a coefficient with its own penalty, or a cut.
t is u less its value at the cell's centre, k is its value at v, and û at the clean fit.
Where the target is a failed Wald test, ω instead multiplies minus the row's term of the variance.
`Clearance` fits a polynomial below F. `Quartic` bounds the sum of their terms past degree two.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np

from breakdown.arrays import Floats, Ints, quotients, row_blocks
from breakdown.model.losses import Loss
from breakdown.proof.region.moments import form_above
from breakdown.proof.rigour import ROUNDING, InvalidProof

_BESIDE_A_KINK = 1e-13
_NODES, _NODES_OF_A_PARABOLA, _REFINED, _PARTS = 20, 6, 4, 8
MOST_RANK = 16
_ROWS_AT_ONCE = 500


def loss_obstacle(loss: Loss) -> str | None:
    """Why no cell can take this loss, if so."""
    return loss.obstacle(
        "exact_from",
        "lowest_at",
        "slope_range",
        "kinks",
        "curvature_peak",
        "most_third_derivative",
        "regret",
    )


class Absolute:
    """|u|, in a loss's place."""

    def value(self, margins: Floats) -> Floats:
        return np.abs(margins)

    def slope(self, margins: Floats) -> Floats:
        return np.sign(margins)


class Square:
    """u², likewise. Its weight is what a scale adds to the ridge, so it may be negative."""

    def value(self, margins: Floats) -> Floats:
        return margins**2

    def slope(self, margins: Floats) -> Floats:
        return 2 * margins


@dataclass(frozen=True)
class Branch:
    """One form of some sites' terms: φ(u) = weight·ℓ(side·u)."""

    sites: slice | Ints
    loss: Loss | Absolute | Square
    weights: Floats
    side: float = 1.0
    bought: bool = False
    copies: Ints | None = None
    """Of each site. If it is bought, they each pay the price."""
    variance: Floats | None = None
    """sites × 3: its term of a variance is first + second/(φ″ − third), which is convex in u."""

    @property
    def payers(self) -> Floats:
        """A column, of how many times each site pays."""
        return np.reshape(1.0 if self.copies is None else self.copies, (-1, 1)) * self.bought

    def part(self, block: slice) -> "Branch":
        copies = None if self.copies is None else self.copies[block]
        variance = None if self.variance is None else self.variance[block]
        return replace(self, weights=self.weights[block], copies=copies, variance=variance)

    def nodes(self, low: Floats, high: Floats, count: int) -> Floats:
        """sites × nodes, in order. Between two of them φ is smooth, or they nearly coincide."""
        shares = np.linspace(0, 1, count)
        first, last = np.arcsinh(low / 2)[:, None], np.arcsinh(high / 2)[:, None]
        nodes = 2 * np.sinh(first + (last - first) * shares)
        nodes[:, 0], nodes[:, -1] = low, high
        if self.weights.any() and len(breaks := self.side * _breaks(self.loss)):
            nodes = np.hstack([nodes, np.broadcast_to(breaks, (len(low), len(breaks)))])
        return np.sort(np.clip(nodes, low[:, None], high[:, None]))

    def value(self, margins: Floats) -> Floats:
        return self.weights[:, None] * self.loss.value(self.side * margins)

    def excess(self, margins: Floats, fit: Floats) -> tuple[Floats, Floats]:
        """What ω multiplies, and the size of its terms."""
        if self.variance is None:
            there, at_fit = self.value(margins), self.value(fit)
            return there - at_fit, np.abs(there + at_fit + self.weights[:, None])
        assert isinstance(self.loss, Loss)
        first, second, third = self.variance.T[:, :, None]
        curvatures = self.weights[:, None] * self.loss.curvature(margins)
        term = first + quotients(second, curvatures - third)
        return -term, term

    def slope(self, margins: Floats) -> Floats:
        return self.side * self.weights[:, None] * self.loss.slope(self.side * margins)

    def curvatures(self, nodes: Floats) -> tuple[Floats, Floats]:
        """Bounds on |φ″| and |φ‴| between neighbouring nodes."""
        loss, margins = self.loss, self.side * nodes
        if isinstance(loss, Square):
            return 2 * np.abs(self.weights[:, None]), np.zeros(1)
        if isinstance(loss, Absolute) or loss.has_corner:
            return np.zeros(1), np.zeros(1)
        if margins.min() < loss.exact_from:
            raise InvalidProof("A margin is too large for this loss.")
        # The envelope is monotone between two nodes, and bounds both derivatives.
        sizes = loss.envelope(margins)
        second = self.weights[:, None] * np.maximum(sizes[:, 1:], sizes[:, :-1])
        return second, second * (not loss.piecewise_quadratic)


def _breaks(loss: Loss | Absolute | Square) -> Floats:
    """Both sides of each point where ℓ changes its formula, and the peak of its curvature."""
    if isinstance(loss, Square):
        return np.empty(0)
    if isinstance(loss, Absolute):
        return np.array([-_BESIDE_A_KINK, _BESIDE_A_KINK])
    places = np.array(loss.kinks, float)
    step = _BESIDE_A_KINK * (1 + np.abs(places))
    peaked = math.isfinite(loss.curvature_peak) and not loss.piecewise_quadratic
    return np.concatenate([places - step, places + step, [loss.curvature_peak] * peaked])


@dataclass(frozen=True)
class Clearance:
    """A branch's term less its site's parabola, linear·s + square·s². Each array is a column."""

    branch: Branch
    omega: float
    mu: float
    tau: float
    low: Floats
    high: Floats
    centre: Floats
    k: Floats
    fit: Floats
    linear: Floats
    square: Floats
    cubic: Floats | None = None
    fourth: Floats | None = None
    """A quartic step's polynomial goes on with cubic·r³ + fourth·r⁴, for r = t/half-width."""

    def least(self) -> Floats:
        """A floor over each interval: on a grid, and then on a finer one where that is lowest."""
        count = _NODES if self.branch.weights.any() else _NODES_OF_A_PARABOLA
        count = count if self.cubic is None else 2 * _NODES
        nodes = self.branch.nodes(self.low[:, 0], self.high[:, 0], count)
        floors, sites = self._between(nodes), np.arange(len(nodes))[:, None]
        lowest = np.argsort(floors)[:, :_REFINED]
        finer = np.linspace(nodes[sites, lowest], nodes[sites, lowest + 1], _PARTS + 1, axis=-1)
        parts = np.pad(self._between(finer.reshape(len(nodes), -1)), ((0, 0), (0, 1)))
        floors[sites, lowest] = parts.reshape(finer.shape)[:, :, :-1].min(axis=2)
        return floors.min(axis=1)

    def _between(self, nodes: Floats) -> Floats:
        """A floor from each node to the next, if φ is smooth there."""
        branch, half = self.branch, (self.high - self.low) / 2 + 1e-100
        s = (nodes - (self.low + self.high) / 2) / half
        levers = self.mu * (nodes - self.centre) - self.k
        slopes = branch.slope(nodes)
        term = slopes * levers
        size = np.abs(term) + np.abs(self.linear) + np.abs(self.square)
        size += self.tau * np.maximum(branch.payers, 1)
        if self.omega:
            excess, excess_size = branch.excess(nodes, self.fit)
            term += self.omega * excess
            size += self.omega * excess_size
        heights = term + self.tau * branch.payers - (self.linear + self.square * s) * s
        bend, steepness = self.square, np.abs(self.linear) + 2 * np.abs(self.square)
        if self.cubic is not None and self.fourth is not None:
            r = (nodes - self.centre) / half
            heights -= (self.cubic + self.fourth * r) * (r * r * r)
            size += (np.abs(self.cubic) + np.abs(self.fourth * r)) * np.abs(r * r * r)
            steepness = steepness + 4 * (np.abs(self.cubic) + np.abs(self.fourth * r)) * r * r
            # Half the second derivative is a parabola, at most this far below its chord.
            bends = self.square + (3 * self.cubic + 6 * self.fourth * r) * r
            bend = np.minimum(bends[:, 1:], bends[:, :-1])
            bend -= 1.5 * np.maximum(self.fourth, 0) * np.diff(r) ** 2
        heights -= ROUNDING * size

        second, third = branch.curvatures(nodes)
        longest = np.maximum(np.abs(levers[:, 1:]), np.abs(levers[:, :-1]))
        bending = self.omega * (branch.variance is None) + 2 * self.mu
        curvature = bending * second + third * longest - 2 * bend / half**2
        # The function is above the parabola of that curvature through both ends.
        sag = np.maximum(curvature, 0) * np.diff(nodes) ** 2 / 2
        dip = np.maximum(sag - np.abs(np.diff(heights)), 0) ** 2 / (4 * sag + 1e-300)
        # About a kink, each side is smooth up to it, and falls no faster than its own slope.
        widths, rates = np.diff(nodes), steepness / half + (self.omega + self.mu) * np.abs(slopes)
        slivers = widths * (np.abs(widths) < 3 * _BESIDE_A_KINK * (1 + np.abs(nodes[:, 1:])))
        dip += 2 * np.abs(slivers) * (np.maximum(rates[:, 1:], rates[:, :-1]) + second * longest)
        return np.minimum(heights[:, 1:], heights[:, :-1]) - dip * (1 + ROUNDING)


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
    """Each row is a quadratic, whose square is taken off. With none, an eigenvalue stands in."""
    inside: Floats
    """Each row is a linear function, whose square times 1 − ‖ξ‖² is taken off."""

    def below(self, images: Floats) -> tuple[Floats, Floats, float]:
        """ξᵀ·matrix·ξ + vector·ξ + constant ≤ Σ cubic·r³ + fourth·r⁴ wherever ‖ξ‖ ≤ 1."""
        if not len(self.squares):
            if self.fourth.max() > 0:
                raise InvalidProof("A number in the certificate is out of range.")
            return -form_above(images.T, -self.cubic, -self.fourth), np.zeros(images.shape[1]), 0.0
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
