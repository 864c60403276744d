"""The hyperplane to publish: clear of as many kept rows as possible, and short to write."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from flint import fmpq_mat

from breakdown.arrays import Bools, Floats, Ints
from breakdown.separation.cone import cone_of
from breakdown.separation.design import Design
from breakdown.separation.exact import Integers, approximate, exact_signs, from_flint, to_flint

_MOST_DIGITS = 40


@dataclass(frozen=True)
class Separator:
    hyperplane: list[Decimal]
    """The intercept, then a coefficient for each feature."""
    sides: Ints
    """For each table row, exactly: +1 on its own side, −1 on the wrong one, 0 on the hyperplane."""
    removed: Bools
    scores: Floats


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
