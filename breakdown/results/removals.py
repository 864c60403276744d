"""What the `overlap` and `depth` jobs share: a bracket of removed rows, as users see it."""

from decimal import Decimal

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.overlap import ExactHyperplane, RemovalBracket, ScoredRow
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table
from breakdown.separation.counts import RemovalBounds
from breakdown.wording import counted, joined, plural

_MOST_DRAWN = 500
_MOST_NAMED = 8


def removal_bracket(bracket: RemovalBounds, table: Table, signs: Floats | Ints) -> RemovalBracket:
    witness = bracket.witness
    removed = np.flatnonzero(witness.removed)
    n = len(signs)
    # Every removed row if they are few, and a fixed random sample of the others.
    priority = np.random.default_rng(0).random(n) - witness.removed * (len(removed) <= 100)
    drawn = np.sort(np.argsort(priority)[:_MOST_DRAWN])
    scores = np.nan_to_num(witness.scores) + 0.0
    intercept, *coefficients = witness.hyperplane
    indices, ids, counts = table.named(removed)
    return RemovalBracket(
        lower=bracket.lower,
        upper=bracket.upper,
        lower_method=bracket.proof,
        row_indices=indices,
        row_ids=ids,
        counts=counts,
        intercept=float(intercept),
        coefficients=[float(value) for value in coefficients],
        exact=ExactHyperplane(
            intercept=f"{intercept:f}", coefficients=[f"{value:f}" for value in coefficients]
        ),
        n_on_hyperplane=int(((witness.sides == 0) & ~witness.removed).sum()),
        sample=[
            ScoredRow(
                row_index=index, score=scores[i], positive=signs[i] > 0, removed=witness.removed[i]
            )
            for i, index in zip(drawn, table.indices_of(drawn), strict=True)
        ],
    )


def rounding_warnings(name: str, bracket: RemovalBounds) -> list[Notice]:
    if all(Decimal(repr(float(value))) == value for value in bracket.witness.hyperplane):
        return []
    message = (
        f"The hyperplane of {name} needs more digits than a float has. Check the rows against "
        "`exact`; its `intercept` and `coefficients` are rounded."
    )
    return [Notice(code="hyperplane_rounded", message=message)]


def span(bracket: RemovalBracket) -> str:
    if bracket.lower == bracket.upper:
        return f"exactly {counted(bracket.upper, 'row')}"
    return f"between {bracket.lower:,} (proved) and {bracket.upper:,} (found) rows"


def named_rows(bracket: RemovalBracket) -> str:
    """The removed rows in brackets, if they are few."""
    if not 0 < bracket.upper <= _MOST_NAMED:
        return ""
    of = "the copies of " * (bracket.upper > len(bracket.row_indices))
    if bracket.row_ids is not None:
        return f" ({of}{plural(len(bracket.row_ids), 'id')} {joined(bracket.row_ids)})"
    indices = joined([str(index) for index in bracket.row_indices])
    word = "indices" if len(bracket.row_indices) > 1 else "index"
    return f" ({of}{word} {indices}, counting from 0)"
