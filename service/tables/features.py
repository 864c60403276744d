"""The matrix of features, from columns that have been read and an encoding."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.problems import Fault
from breakdown.data.encoding import CategoryColumn, Encoding, NumericColumn
from breakdown.service.tables.cells import BLOCK_CELLS, Indices
from breakdown.service.tables.findings import Findings, Flaw
from breakdown.wording import quoted

_SAME_NAME = Flaw(
    "duplicate_columns", "Two features would be named {}. Rename one of their columns."
)
_DUPLICATE = Flaw(
    "duplicate_feature",
    "Some features are copies: {}. All were kept, and share their weight in a penalised fit.",
)
_ROW_NUMBERS = Flaw(
    "row_number_feature",
    "A feature only counts the rows: {}. Give it as `id_column` or in `exclude`.",
)
_FEWEST_COUNTED_ROWS = 20


def feature_matrix(
    encoding: Encoding,
    positions: Sequence[int],
    values: NDArray[np.float64],
    rows: Indices,
    codes: Mapping[int, NDArray[np.int32]],
) -> NDArray[np.float64]:
    """Each encoded column comes from its position in `values`, or in `codes` if it is a category.

    `rows` picks from `values`, which may be overwritten; the codes are those of the picked rows.
    """
    shape = len(rows), len(encoding.feature_names())
    matrix = values if shape == values.shape and not codes else np.zeros(shape)
    sources, targets, fills = [], [], []
    target = 0
    for position, column in zip(positions, encoding.columns, strict=True):
        if isinstance(column, CategoryColumn):
            ones = np.flatnonzero(codes[position] > 0)
            matrix[ones, target + codes[position][ones] - 1] = 1
            target += len(column.levels) - 1
        else:
            sources.append(position)
            targets.append(target)
            fills.append(np.nan if column.fill is None else column.fill)
            target += 1
    places = targets if codes else slice(None)
    step = max(1, BLOCK_CELLS // values.shape[1])
    for first in range(0, len(rows), step):
        block = values[rows[first : first + step]].take(sources, axis=1)
        # Adding zero turns −0.0 into 0.0, so that equal tables have equal bytes.
        matrix[first : first + step, places] = np.where(np.isnan(block), fills, block) + 0.0
    return matrix


def review_features(encoding: Encoding, matrix: NDArray[np.float64], findings: Findings) -> None:
    names = encoding.feature_names()
    for name, count in Counter(names).items():
        if count > 1:
            findings.refuse(_SAME_NAME, Fault(column=name, message=quoted(name)))

    # Equal columns have equal sums of bits; only those are compared in full.
    alike: dict[int, list[int]] = defaultdict(list)
    weights = np.random.default_rng(0).integers(2**63, size=len(matrix), dtype=np.uint64)
    digests = np.zeros(len(names), np.uint64)
    step = max(1, BLOCK_CELLS // len(names))
    for first in range(0, len(matrix), step):
        bits = matrix[first : first + step].view(np.uint64)
        digests += ((bits ^ (bits >> 32)) * weights[first : first + step, None]).sum(axis=0)
    for feature, digest in enumerate(digests.tolist()):
        alike[digest].append(feature)
    for original, *others in alike.values():
        for other in others:
            if np.array_equal(matrix[:, original], matrix[:, other]):
                entry = f"{quoted(names[other])} of {quoted(names[original])}"
                findings.warn(_DUPLICATE, names[other], entry)

    if len(matrix) >= _FEWEST_COUNTED_ROWS:
        numeric = {c.name for c in encoding.columns if isinstance(c, NumericColumn)}
        rising = (np.diff(matrix[:_FEWEST_COUNTED_ROWS], axis=0) >= 1).all(axis=0)
        for feature in np.flatnonzero(rising).tolist():
            steps = np.diff(matrix[:, feature])
            if names[feature] in numeric and steps.min() == np.median(steps) == 1:
                findings.warn(_ROW_NUMBERS, names[feature], quoted(names[feature]))
