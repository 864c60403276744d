import datetime
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

from breakdown.library.saved_values import CannotSave, SavedValues


def through_files(value):
    saved, file = SavedValues(), io.BytesIO()
    text = json.dumps(saved.described(value), allow_nan=False)
    np.savez(file, allow_pickle=False, **saved.arrays)
    file.seek(0)
    return SavedValues(np.load(file)).restored(json.loads(text))


COLUMNS = {
    "single": np.array([0.1, np.nan, -np.inf], np.float32),
    "small": np.array([1, 2, 3], np.uint8),
    "text": ["a", None, "=b\x00"],
    "string": pd.array(["a", None, ""], "string"),
    "objects": pd.Series(["a", "b", None], dtype=object).array,
    "mixed": [1, "1", Decimal("1.10")],
    "nullable": pd.array([2**62 + 1, None, 3], "Int64"),
    "flag": pd.array([True, None, False], "boolean"),
    "level": pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True),
    "band": pd.cut([1, 5, 9], [0, 4, 10]),
    "day": pd.to_datetime(["2020-01-01", None, "2020-01-03"]),
    "zoned": pd.to_datetime(["2020-01-01", None, "2020-07-03"]).tz_localize("Europe/Paris"),
    "date": [datetime.date(2020, 1, 1), None, np.nan],
    "mostly_zero": pd.arrays.SparseArray([0, 0, 2.5], fill_value=0),
    7: [True, False, True],
}


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.Index(["x", "x", "y"], name="id"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["p", None]),
    ],
)
def test_a_pandas_frame_keeps_its_types(index):
    frame = pd.DataFrame(COLUMNS).astype({"objects": object})
    frame = frame if index is None else frame.set_axis(index)
    pd.testing.assert_frame_equal(through_files(frame), frame, check_exact=True)
    pd.testing.assert_series_equal(through_files(frame["level"]), frame["level"])


def test_other_tables_keep_theirs():
    levels = pl.Series(["b", None], dtype=pl.Enum(["b", "a"]))
    frame = pl.DataFrame({"level": levels, "x": pl.Series([np.nan, None], dtype=pl.Float32)})
    assert_frame_equal(through_files(frame), frame)
    assert through_files(frame["level"]).equals(frame["level"], check_dtypes=True)
    rows = sparse.csc_matrix(np.eye(3, dtype=np.float32))
    again = through_files(rows)
    assert (type(again), again.dtype, (again != rows).nnz) == (type(rows), rows.dtype, 0)
    for array in (np.array([["a", 1.5], [None, (1, 2)]], object), np.array(["a", "bc"])):
        again = through_files(array)
        assert (again.dtype, again.tolist()) == (array.dtype, array.tolist())
    plain = [{"word": 2, 3: np.float32(0.1)}, "a text", (1.0, float("inf"))]
    assert repr(through_files(plain)) == repr(plain)


def test_a_users_own_class_is_refused():
    with pytest.raises(CannotSave, match="object"):
        through_files(pd.DataFrame({"thing": [object()]}))
