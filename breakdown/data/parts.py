"""Which part of a vote each row is in: a hash of its own values, and of nothing else.

The hash reads values, not types. So 1, 1.0 and True are alike, as are 0 and −0, every spelling of a
missing value, and a sparse row and its dense form. Deployed models and stored evidence depend on
it, so it must never change.
"""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.sparse_rows import canonical

Hashes = NDArray[np.uint64]
"""Two along the last axis. The first picks the part, and reads 24 significant bits of a number,
since a CSV file or a matrix product may change its last ones. The second reads them all."""

_MISSING = 0x7FF8 << 48
_DROPPED_BITS = 29
_CELLS_AT_ONCE = 200_000


def row_hashes(rows: Any) -> Hashes:
    """Of an array, a sparse matrix, a frame, or a list of texts or of dictionaries."""
    if issparse(rows):
        rows = canonical(rows)
        terms = _terms(_of_numbers(rows.data), rows.indices)
        sums = np.cumsum(np.vstack([np.zeros((1, 2), np.uint64), terms]), axis=0)
        return _mixed(np.diff(sums[rows.indptr], axis=0))
    if hasattr(rows, "columns"):
        each = (
            rows.iloc[:, at] if hasattr(rows, "iloc") else rows[:, at]
            for at in range(rows.shape[1])
        )
        columns = (_terms(_of_column(column), np.array([at])) for at, column in enumerate(each))
        return _mixed(sum(columns, np.zeros((len(rows), 2), np.uint64)))
    if not isinstance(rows, np.ndarray) or rows.ndim == 1:
        return _mixed(_terms(_of_column(rows), np.array([0])))
    rows = rows.reshape(len(rows), -1)
    sums, width = np.zeros((len(rows), 2), np.uint64), rows.shape[1]
    for block in row_blocks(len(rows), _CELLS_AT_ONCE // max(width, 1) + 1):
        cells = _of_column(rows[block].ravel()).reshape(-1, width, 2)
        sums[block] = _terms(cells, np.arange(width)).sum(axis=1)
    return _mixed(sums)


def parts_of(hashes: Hashes, n_parts: int) -> Ints:
    return (hashes[:, 0] % np.uint64(n_parts)).astype(np.int64)


def divided(hashes: Hashes, labels: Ints, weights: Floats | None, n_parts: int) -> list[Ints]:
    """Each part's rows, in an order that is their own. A row of weight 0 is in none."""
    weights = np.ones(len(labels)) if weights is None else weights
    parts = np.where(weights > 0, parts_of(hashes, n_parts), n_parts)
    order = np.lexsort((weights, labels, hashes[:, 1], hashes[:, 0], parts))
    return np.split(order, np.searchsorted(parts[order], np.arange(1, n_parts + 1)))[:-1]


def _mixed(bits: Hashes) -> Hashes:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _terms(cells: Hashes, columns: Any) -> Hashes:
    """What each cell adds to its row's sum. A 0 adds nothing, as in a sparse row."""
    salts = _mixed(columns.astype(np.uint64) + np.uint64(1))[:, None]
    return np.where(cells == 0, np.uint64(0), _mixed(_mixed(cells) + salts))


def _of_numbers(values: Any) -> Hashes:
    values = np.asarray(values, float)
    bits = np.where(np.isnan(values), np.uint64(_MISSING), values.view(np.uint64))
    bits[values == 0] = 0
    # To the nearest, and a tie to the even one, as a cast to single precision rounds.
    half, shift = np.uint64(2 ** (_DROPPED_BITS - 1) - 1), np.uint64(_DROPPED_BITS)
    return np.stack([(bits + half + ((bits >> shift) & np.uint64(1))) >> shift, bits], axis=-1)


def _of_column(column: Any) -> Hashes:
    kind = getattr(column, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return _of_numbers(column)
    cells = [*column]
    numbers = [*map(_as_number, cells)]
    found = _of_numbers([0.0 if each is None else each for each in numbers])
    others = [at for at, each in enumerate(numbers) if each is None]
    found[others] = np.array([_digest(cells[at]) for at in others], np.uint64)[:, None]
    return found


def _as_number(cell: Any) -> float | None:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return np.nan if np.isnat(cell) else None
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell)
    return np.nan if cell is None or type(cell).__name__ in ("NAType", "NaTType") else None


def _digest(cell: Any) -> int:
    content = _spelled(cell).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(content, digest_size=8).digest(), "little")


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        return str(cell)
    if (number := _as_number(cell)) is not None:
        return repr(number + 0.0)
    if isinstance(cell, Mapping):
        return ",".join(sorted(f"{_spelled(key)}:{_spelled(each)}" for key, each in cell.items()))
    if isinstance(cell, set | frozenset):
        return ",".join(sorted(map(_spelled, cell)))
    if isinstance(cell, list | tuple | np.ndarray):
        return ",".join(map(_spelled, cell))
    if isinstance(cell, date | np.datetime64) and not getattr(cell, "tzinfo", None):
        return str(np.array(cell, "datetime64[us]"))
    if " at 0x" in (text := str(cell)):
        raise TypeError(
            f"A row's part follows from its values, and a {type(cell).__name__} shows only its "
            "address. Turn that column into numbers or text."
        )
    return text
