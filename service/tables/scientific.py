"""ARFF, LIBSVM, NumPy, Stata and SPSS files, each through the reader that its field uses."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from api_schemas.problems import ServiceError, refusal
from breakdown.sparse_rows import NPZ_PARTS, canonical, compressed, stays_sparse
from breakdown.wording import clipped, named
from service.tables.cells import Cells, Matrix
from service.tables.limits import TableLimits
from service.tables.sparse import as_dense
from service.tables.typed import typed_cells

_NUMBERED = re.compile(r"x(\d{1,9})")


@contextmanager
def _reading(kind: str, cure: str) -> Iterator[None]:
    """These readers raise whatever their parsing runs into."""
    try:
        yield
    except ServiceError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        detail = f"The {kind} file cannot be read: {cause.removesuffix('.')!r}. {cure}"
        raise refusal("unreadable_file", "file", detail) from None


def read_arff(text: str, decimal: str | None, limits: TableLimits) -> Cells:
    from scipy.io.arff import loadarff

    limits.check_unread_cells(text.count("\n") + text.count(","))
    cure = "Sparse rows, string attributes and levels beyond ASCII are not read: save those as CSV."
    with _reading("ARFF", cure):
        rows, meta = loadarff(io.StringIO(text))
        limits.check_shape(len(rows), len(meta.names()))
        columns = [_series(name, rows[name]) for name in meta.names()]
    nominal = {i for i, kind in enumerate(meta.types()) if kind == "nominal"}
    # A question mark is the format's own null, whatever `missing_values` says.
    columns = [c.replace("?", None) if i in nominal else c for i, c in enumerate(columns)]
    return replace(typed_cells(columns, decimal), categorical=nominal)


def read_libsvm(text: str, expected: Collection[str], limits: TableLimits) -> Cells:
    """A feature is named after its index in the file, so that two files agree."""
    from sklearn.datasets import load_svmlight_file

    limits.check_cells(text.count(":"))
    with _reading("LIBSVM", "Write each row as `label index:value …`, with rising indices."):
        matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    # New rows may lack the first or the last features, which are then 0.
    wanted = [int(found[1]) for found in map(_NUMBERED.fullmatch, expected) if found]
    first = int(0 not in wanted and 0 not in matrix.indices)
    width = max([matrix.shape[1], *(index + 1 for index in wanted)])
    limits.check_sparse(len(labels), width - first, matrix.nnz)
    rows = compressed(matrix.data, matrix.indices - first, matrix.indptr, max(width - first, 0))
    names = [f"x{index}" for index in range(first, width)]
    return _with_matrix(rows, names, [pl.Series("y", labels)], None, limits)


def _with_matrix(
    rows: Any, names: list[str], beside: list[pl.Series], decimal: str | None, limits: TableLimits
) -> Cells:
    """No row is blank, since an entry that is left out is 0."""
    rows, height = canonical(rows), rows.shape[0]
    cells = typed_cells([*beside, pl.Series("", np.zeros(height, np.int8))], decimal)
    typed = {at: column for at, column in cells.typed.items() if at < len(beside)}
    cells = replace(cells, names=cells.names[:-1], typed=typed, matrix=Matrix(rows, names))
    return cells if stays_sparse(rows) else as_dense(cells, names, limits)


def read_npz(content: bytes, decimal: str | None, limits: TableLimits) -> Cells:
    cure = "Save arrays of numbers or text, as in np.savez(file, X=X, y=y). Pickles are never read."
    with _reading("npz", cure), np.load(io.BytesIO(content), allow_pickle=False) as archive:
        if {"data", "shape"} <= {*archive} and {"format", "indptr"} & {*archive}:
            return _sparse_npz(content, archive, decimal, limits)
        arrays = dict(archive)
        if {array.ndim for array in arrays.values()} - {1, 2} or (
            len({len(array) for array in arrays.values()}) > 1
        ):
            shapes = named([f"{name} {array.shape}" for name, array in arrays.items()])
            detail = f"The arrays must be equally long, in one or two dimensions: {shapes}. {cure}"
            raise refusal("ragged_rows", "file", detail)
        height = len(next(iter(arrays.values())))
        limits.check_shape(height, sum(np.prod(a.shape[1:], dtype=int) for a in arrays.values()))
        columns = [column for name, array in arrays.items() for column in _columns(name, array)]
    return typed_cells(columns, decimal)


def _sparse_npz(content: bytes, archive: Any, decimal: str | None, limits: TableLimits) -> Cells:
    """As `scipy.sparse.save_npz` writes it, or a CSR matrix's arrays, with other columns beside."""
    height, width = map(int, archive["shape"])
    entries = archive["data"]
    limits.check_sparse(height, width, entries.size)
    if entries.dtype.kind not in "biuf":
        raise ValueError(f"the matrix holds {entries.dtype.name}")
    if "format" in archive:
        rows = sparse.load_npz(io.BytesIO(content))
    else:
        rows = sparse.csr_array((entries, archive["indices"], archive["indptr"]), (height, width))
    if hasattr(rows, "check_format"):
        rows.check_format(full_check=True)  # Everything after this trusts the indices.
    arrays = {name: archive[name] for name in archive if name not in NPZ_PARTS}
    if wrong := [name for name, a in arrays.items() if a.shape not in ((height,), (height, 1))]:
        detail = f"Beside a matrix of {height:,} rows, {named(wrong)} must have one value for each."
        raise refusal("ragged_rows", "file", detail)
    names = [f"x{index}" for index in range(width)]
    if "feature_names" in archive:
        names = _series("", archive["feature_names"]).cast(pl.String).to_list()
    if len({*names, *arrays} - {""}) != width + len(arrays) or len(names) != width:
        detail = f"`feature_names` must give each of the {width:,} columns a name of its own."
        raise refusal("duplicate_columns", "file", detail)
    beside = [_series(name, array.ravel()) for name, array in arrays.items()]
    return _with_matrix(rows, names, beside, decimal, limits)


def _columns(name: str, array: Any) -> list[pl.Series]:
    """The columns of X are x0, x1, …, as scikit-learn names them."""
    is_matrix = name in ("X", "x")
    if array.ndim == 1 or (array.shape[1] == 1 and not is_matrix):
        return [_series(name, array.ravel())]
    prefix = "x" if is_matrix else f"{clipped(name)}_"
    return [_series(f"{prefix}{at}", array[:, at]) for at in range(array.shape[1])]


def _series(name: str, values: Any) -> pl.Series:
    if values.dtype.kind == "S":
        return pl.Series(name, np.char.decode(values, "utf-8"))
    if values.dtype.kind == "M":
        return pl.Series(name, values.astype("datetime64[us]"))
    if values.dtype.kind not in "biufU":
        raise ValueError(f"{clipped(name)} holds {values.dtype.name}")
    return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))


def read_statistical(content: bytes, kind: str, decimal: str | None, limits: TableLimits) -> Cells:
    """`kind` is Stata or SPSS. Values are read as they are stored, without their labels."""
    import pyreadstat

    read: Any = pyreadstat.read_dta if kind == "Stata" else pyreadstat.read_sav
    with _reading(kind, "Save it again, or export it as CSV."):
        meta = read(io.BytesIO(content), metadataonly=True, output_format="polars")[1]
        width = max(meta.number_columns, 1)
        limits.check_shape(meta.number_rows or 0, width)
        most = limits.max_cells // width + 1
        frame = read(io.BytesIO(content), row_limit=most, output_format="polars")[0]
    limits.check_shape(*frame.shape)
    return typed_cells(frame.get_columns(), decimal)
