"""A sparse table's features in one CSV column, as `place:value` pairs with spaces between."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from breakdown.sparse_rows import canonical, compressed

COLUMN = "features"


def written_entries(rows: Any) -> pl.Series:
    rows = canonical(rows)
    pairs = pl.Series(rows.indices).cast(pl.String) + ":" + pl.Series(rows.data).cast(pl.String)
    ends, texts = rows.indptr.tolist(), pairs.to_list()
    return pl.Series([" ".join(texts[start:end]) for start, end in pairwise(ends)], dtype=pl.String)


def read_entries(cells: pl.Series, width: int) -> Any:
    """Raises a ValueError, or an error of polars, unless they are such pairs."""
    pairs = cells.fill_null("").str.extract_all(r"\S+")
    parts = pairs.explode().drop_nulls().str.splitn(":", 2).struct
    columns, entries = parts[0].cast(pl.Int64).to_numpy(), parts[1].cast(pl.Float64).to_numpy()
    if not np.all((columns >= 0) & (columns < width) & np.isfinite(entries)):
        raise ValueError("an entry is out of range")
    starts = np.append(0, np.cumsum(pairs.list.len().to_numpy(), dtype=np.int64))
    return canonical(compressed(entries, columns, starts, width))
