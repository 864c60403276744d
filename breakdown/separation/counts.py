"""n_complete and n_overlap, each as a proved lower bound and a checked hyperplane."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Literal

import numpy as np
from flint import fmpq_mat

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.separation.cone import Cone, cone_of
from breakdown.separation.design import Design
from breakdown.separation.enumeration import block_bounds, enumerated
from breakdown.separation.exact import Integers, approximate, exact_signs, from_flint, to_flint
from breakdown.separation.lower_bounds import branch, packing_bound
from breakdown.separation.upper_bounds import Method, Removal, approximate_counts

Proof = Literal["none_needed", "enumeration", "infeasible_subsets", "branching", "blocks"]
_MOST_DIGITS = 40


@dataclass(frozen=True)
class Separator:
    """The hyperplane to publish: clear of as many kept rows as possible, and short to write."""

    hyperplane: list[Decimal]
    """The intercept, then a coefficient for each feature."""
    sides: Ints
    """For each table row, exactly: +1 on its own side, −1 on the wrong one, 0 on the hyperplane."""
    removed: Bools
    scores: Floats


@dataclass(frozen=True)
class RemovalBounds:
    lower: int
    proof: Proof
    witness: Separator

    @property
    def upper(self) -> int:
        return int(self.witness.removed.sum())


@dataclass(frozen=True)
class Counts:
    complete: RemovalBounds
    overlap: RemovalBounds
    methods: dict[Method, tuple[int, int]]


@dataclass
class _Bounds:
    """One count while the searches narrow it."""

    design: Design
    strict: bool
    removed: Bools
    lower: int = 0
    proof: Proof = "none_needed"

    @property
    def upper(self) -> int:
        return int(self.design.weights[self.removed].sum())

    @property
    def is_open(self) -> bool:
        return self.lower < self.upper

    def show(self, removed: Bools | None) -> None:
        if removed is not None and self.design.weights[removed].sum() < self.upper:
            self.removed = removed

    def prove(self, lower: int, proof: Proof) -> None:
        if lower > self.lower:
            self.lower, self.proof = lower, proof

    def narrow_by_subsets(self, guide: Removal, budget: Budget) -> None:
        if self.is_open:
            bound = packing_bound(self.design, guide, self.upper, self.strict, budget)
            self.prove(bound, "infeasible_subsets")
        if self.is_open:
            lower, found = branch(self.design, self.lower, self.upper, self.strict, budget)
            self.prove(lower, "branching")
            self.show(found)

    def bracket(self, n_features: int) -> RemovalBounds:
        witness = witness_for(self.design, n_features, self.removed, self.strict)
        if witness.removed.sum() < self.lower:
            raise ArithmeticError("A witness contradicts the lower bound.")
        return RemovalBounds(self.lower, self.proof, witness)


def removal_counts(
    design: Design, cone: Cone, n_features: int, budget: Budget, *, prove_overlap: bool = True
) -> Counts:
    """`cone` is that of all rows, and settles whether each count is zero."""
    everything = np.ones(len(design.rows), dtype=bool)
    complete, overlap = _Bounds(design, True, everything), _Bounds(design, False, everything)
    complete.prove(int(len(cone.tied) > 0), "infeasible_subsets")
    overlap.prove(int(cone.direction is None), "infeasible_subsets")
    if cone.direction is not None:
        complete.show(Removal.along(design, cone.direction, strict=True).removed)
        overlap.show(~everything)

    methods = {}
    approximations = approximate_counts(design, budget)
    guide = min((reached.complete for reached in approximations.values()), key=lambda x: x.count)
    for method, reached in approximations.items():
        methods[method] = (reached.complete.count, reached.overlap.count)
        complete.show(reached.complete.removed)
        overlap.show(reached.overlap.removed)

    wanted = [overlap, complete] if prove_overlap else [complete]
    to_beat = (complete.upper, overlap.upper if prove_overlap else 0)
    if complete.is_open or (prove_overlap and overlap.is_open):
        if exact := enumerated(design, *to_beat, budget):
            complete.show(exact.complete)
            overlap.show(exact.overlap)
            for bounds in wanted:
                bounds.prove(bounds.upper, "enumeration")
            methods["enumeration"] = (complete.upper, overlap.upper)
        else:
            by_blocks = block_bounds(design, budget)
            complete.prove(by_blocks[0], "blocks")
            overlap.prove(by_blocks[1], "blocks")
    for bounds in wanted:
        complete.prove(overlap.lower, overlap.proof)
        bounds.narrow_by_subsets(guide, budget)

    budget.progress(0.9, "checking the hyperplanes")
    strict = complete.bracket(n_features)

    if strict.upper <= overlap.upper:
        # A hyperplane without ties can be written in few digits.
        return Counts(strict, RemovalBounds(overlap.lower, overlap.proof, strict.witness), methods)
    return Counts(strict, overlap.bracket(n_features), methods)


def witness_for(design: Design, n_features: int, removed: Bools, strict: bool) -> Separator:
    """Rows that the hyperplane turns out not to need removed are put back."""
    direction = _shortened(design, ~removed)
    sides = exact_signs(design.rows, direction).astype(np.int64)
    needed = sides < int(strict)
    if (needed & ~removed).any():
        raise ArithmeticError("A hyperplane failed its exact check.")
    exponent = Decimal(np.abs(direction).max()).adjusted()
    hyperplane = [Decimal(0)] * (1 + n_features)
    for column, value in zip(design.columns, direction, strict=True):
        hyperplane[column] = _shifted(value, exponent)
    rounded = np.array([float(hyperplane[column]) for column in design.columns])
    scores = np.abs(design.rows @ rounded) * sides * design.signs
    return Separator(hyperplane, sides[design.places], needed[design.places], scores[design.places])


def _shortened(design: Design, kept: Bools) -> Integers:
    """Round the widest hyperplane as far as the kept rows allow, without breaking their ties."""
    cone = cone_of(design, kept)
    if cone.frame is None or cone.direction is None:
        raise ArithmeticError("The kept rows are not separable.")
    if cone.frame.basis is None:
        basis, coordinates = np.eye(design.rank, dtype=np.int64).astype(object), cone.direction
    else:
        reduced = to_flint(cone.frame.basis.T).lll()
        normal = fmpq_mat(reduced * reduced.transpose()).inv() * (
            reduced * to_flint(cone.direction[:, None])
        )
        basis, coordinates = from_flint(reduced).T, from_flint(normal.numer_denom()[0])[:, 0]
    # Each coordinate keeps as many digits as its share of the score deserves.
    reach = np.abs(design.rows).max(axis=0) @ np.abs(approximate(basis))
    sizes = np.log10(np.maximum(reach, 1e-300)) + [math.log10(x) for x in np.abs(basis).max(axis=0)]
    top = max(size + math.log10(abs(c)) for size, c in zip(sizes, coordinates, strict=True) if c)
    loose = design.rows[cone.separated]
    for digits in range(_MOST_DIGITS):
        places = [math.ceil(size - top) + digits for size in sizes]
        rounded = [round(Fraction(c), k) for c, k in zip(coordinates, places, strict=True)]
        direction = basis @ np.array([int(value) for value in rounded], dtype=object)
        if direction.any() and (exact_signs(loose, direction) > 0).all():
            return direction // math.gcd(*direction)
    return cone.direction


def _shifted(value: int, places: int) -> Decimal:
    """value/10^places, with no trailing zeros and none of the decimal context's rounding."""
    while value and value % 10 == 0:
        value, places = value // 10, places - 1
    sign, digits, _ = Decimal(value).as_tuple()
    return Decimal((sign, digits, -places if value else 0))
