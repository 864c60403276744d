"""Public tables with categories, one-hot encoded as an upload would be."""

import numpy as np
import polars as pl

from benchmarks.rig.tables import public_file


def _encoded(frame, label, positive):
    texts = [name for name, kind in frame.schema.items() if kind == pl.String and name != label]
    features = frame.drop(label).fill_null(strategy="mean")
    features = features.to_dummies(texts, drop_first=True) if texts else features
    signs = np.where(frame[label].to_numpy() == positive, 1.0, -1.0)
    return features.to_numpy().astype(float, order="C"), signs, features.columns


def birthwt():
    frame = pl.read_csv(public_file("birthwt.csv"), schema_overrides={"race": pl.String})
    return _encoded(frame.drop("bwt"), "low", 1)


def pima():
    frame = pl.read_csv(public_file("pima.csv"))
    return _encoded(frame, "diabetes", frame["diabetes"].max())


def wells():
    return _encoded(pl.read_csv(public_file("wells.csv")), "switched", 1)


def adult():
    """The training rows and then the test rows, with a mark on the latter."""
    files = [
        pl.read_csv(public_file(name), has_header=False, comment_prefix="|", infer_schema=False)
        .drop_nulls()
        .select(pl.all().str.strip_chars(" ."))
        for name in ("adult.data.gz", "adult.test.gz")
    ]
    frame = pl.concat(files)
    numeric = [frame.columns[at] for at in (0, 2, 4, 10, 11, 12)]
    frame = frame.with_columns(pl.col(numeric).cast(pl.Float64))
    features, signs, _ = _encoded(frame, frame.columns[-1], ">50K")
    return features, signs, np.arange(len(signs)) >= len(files[0])
