"""LIBSVM and NumPy files, each through the reader that its field uses."""

import io
import math
import re
import zipfile
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.lib import format as npy
from scipy import sparse

from breakdown.api_schemas.problems import refusal
from breakdown.service.tables.cells import Cells, Matrix
from breakdown.service.tables.formats.typed import reading, typed_cells
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.sparse import as_dense
from breakdown.sparse_rows import NPZ_PARTS, canonical, compressed, stays_sparse
from breakdown.wording import clipped, named

_NUMBERED = re.compile(r"x(\d{1,9})")


def read_libsvm(text: str, expected: Collection[str], limits: TableLimits) -> Cells:
    """A feature is named after its index in the file, so that two files agree."""
    from sklearn.datasets import load_svmlight_file

    limits.check_cells(text.count(":"))
    with reading("LIBSVM", "Write each row as `label index:value …`, with rising indices."):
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
    with reading("npz", cure), np.load(io.BytesIO(content), allow_pickle=False) as archive:
        shapes = _declared_shapes(archive.zip)
        if {"data", "shape"} <= {*shapes} and {"format", "indptr"} & {*shapes}:
            return _sparse_npz(content, archive, shapes, decimal, limits)
        heights = {shape[0] if len(shape) in (1, 2) else None for shape in shapes.values()}
        if len(heights) > 1 or (height := heights.pop()) is None:
            found = named([f"{name} {shape}" for name, shape in shapes.items()])
            detail = f"The arrays must be equally long, in one or two dimensions: {found}. {cure}"
            raise refusal("ragged_rows", "file", detail)
        limits.check_shape(height, sum(math.prod(shape[1:]) for shape in shapes.values()))
        arrays = dict(archive)
        columns = [column for name, array in arrays.items() for column in _columns(name, array)]
    return typed_cells(columns, decimal)


def _declared_shapes(archive: zipfile.ZipFile) -> dict[str, tuple[int, ...]]:
    """From the arrays' headers, since a few bytes can declare any number of values."""
    shapes = {}
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        with archive.open(member) as stream:
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shapes[name], _, dtype = read_header(stream)
        if dtype.kind not in "biufSUM":
            held = "records" if dtype.names else dtype.name
            raise ValueError(f"{clipped(name)} holds {held}")
        if not dtype.itemsize or 0 in shapes[name][1:]:
            raise ValueError(f"the rows of {clipped(name)} hold nothing")
        if math.prod(shapes[name]) * dtype.itemsize > member.file_size:
            raise ValueError(f"{clipped(name)} has fewer values than its shape, {shapes[name]}")
    return shapes


def _sparse_npz(
    content: bytes,
    archive: Any,
    shapes: dict[str, tuple[int, ...]],
    decimal: str | None,
    limits: TableLimits,
) -> Cells:
    """As `scipy.sparse.save_npz` writes it, or a CSR matrix's arrays, with other columns beside."""
    height, width = map(int, archive["shape"])
    limits.check_sparse(height, width, math.prod(shapes["data"]))
    others = [name for name in shapes if name not in NPZ_PARTS]
    if wrong := [name for name in others if shapes[name] not in ((height,), (height, 1))]:
        detail = f"Beside a matrix of {height:,} rows, {named(wrong)} must have one value for each."
        raise refusal("ragged_rows", "file", detail)
    entries = archive["data"]
    if entries.dtype.kind not in "biuf":
        raise ValueError(f"the matrix holds {entries.dtype.name}")
    if entries.dtype.kind == "f":
        entries = _in_double_range(entries).astype(np.float64, copy=False)
    if "format" in archive:
        rows = sparse.load_npz(io.BytesIO(content))
    else:
        rows = sparse.csr_array((entries, archive["indices"], archive["indptr"]), (height, width))
    if hasattr(rows, "check_format"):
        rows.check_format(full_check=True)  # Everything after this trusts the indices.
    arrays = {name: archive[name] for name in others}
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
    if values.dtype.kind == "f":
        values = _in_double_range(values)
    return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))


def _in_double_range(values: Any) -> Any:
    """A long double is rounded. One that overflows is refused later, with its place."""
    with np.errstate(over="ignore"):
        return values.astype(np.float64) if values.dtype.itemsize > 8 else values
