"""What a result lists, as a frame."""

from typing import Any

import numpy as np
import polars as pl

from breakdown.data.listed_rows import as_counted, old_labels, rows_named
from breakdown.estimators.labels import label_text
from breakdown.library.tables import Tables
from breakdown.results.model_names import distinct_names

_CHANGES: dict[str, Any] = {
    "row_index": pl.Int64,
    "change": pl.String,
    "old_label": pl.String,
    "new_label": pl.String,
    "count": pl.Int64,
    "features": pl.List(pl.Float64),
    "feature_indices": pl.List(pl.Int64),
}


def listed_rows(result: Any, tables: Tables | None) -> pl.DataFrame:
    if result.kind == "pab":
        names = distinct_names([curve.model for curve in result.curves])
        points = ((name, p) for name, c in zip(names, result.curves, strict=True) for p in c.points)
        records = [{"model": name} | p.model_dump(exclude={"replications"}) for name, p in points]
    elif result.kind == "loss_design":
        records = [point.model_dump() for point in result.points]
    elif result.kind == "harden":
        records = [_candidate(each) for each in result.candidates]
    elif result.kind == "influence":
        records = [row.model_dump(exclude={"row_id"}) for row in result.rows]
    else:
        assert tables is not None
        return _changed_rows(result, tables)
    return pl.DataFrame(records, infer_schema_length=None)


def own_labels(tables: Tables) -> dict[str, Any]:
    """Each class as y has it, by its text."""
    return {label_text(value): value for value in dict.fromkeys(np.ravel(tables.own.y).tolist())}


def _changed_rows(result: Any, tables: Tables) -> pl.DataFrame:
    """A new point's features follow in a list, as the witness gives them."""
    table, found = tables.training, result.kind == "overlap" or result.witness is not None
    rows = as_counted(rows_named(result), table) if found else []
    records = [
        (
            row.row_index,
            row.change,
            label,
            row.new_label,
            row.count,
            row.features,
            row.feature_indices,
        )
        for row, label in zip(rows, old_labels(rows, table), strict=True)
    ]
    frame = pl.DataFrame(records, _CHANGES, orient="row")
    if any(row.own_row for row in rows):
        frame = frame.with_columns(pl.Series("row", [row.own_row for row in rows], pl.Object))
    frame = frame if table.dataset.weighted_by else frame.drop("count")
    return frame.drop(n for n in ("features", "feature_indices") if frame[n].is_null().all())


def _candidate(candidate: Any) -> dict[str, Any]:
    model, metrics = candidate.model, dict(candidate.guarantee or ())
    weights = model.class_weight and str(model.class_weight)
    return {
        "loss": model.loss,
        "rho": model.rho,
        "C": model.C,
        "class_weight": weights,
        **candidate.model_dump(exclude={"model", "bracket", "guarantee"}),
        **dict(candidate.bracket or ()),
        **{f"proved_{name}": limits.proved for name, limits in metrics.items() if limits},
    }
