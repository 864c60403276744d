"""What the library's functions return, and the frames in which it lists rows."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.arrays import Ints
from breakdown.data.listed_rows import as_counted, old_labels, rows_csv, rows_named
from breakdown.estimators.inputs import as_input_errors, is_pandas, label_text
from breakdown.estimators.own_model import Estimator
from breakdown.library.tables import Tables
from breakdown.reports import Subject
from breakdown.reports.rendering import render
from breakdown.results.sentences import distinct_names
from breakdown.results.study_sentences import influence_summary

_ROW_FIELDS = {"row_index", "row_indices", "dropped_row_indices"}
_LABELS = ("label", "old_label", "new_label", "predicted", "runner_up")
_CHANGES: dict[str, Any] = {
    "row_index": pl.Int64,
    "change": pl.String,
    "old_label": pl.String,
    "new_label": pl.String,
    "count": pl.Int64,
    "features": pl.List(pl.Float64),
    "feature_indices": pl.List(pl.Int64),
}


class Result:
    """Has the fields of the HTTP result, such as `summary`, `verdict` and `witness`."""

    def __init__(self, job: Job, attachments: dict[str, bytes], tables: Tables | None) -> None:
        assert job.result is not None
        self.job, self._attachments, self._tables = job, attachments, tables
        if tables is not None and (numbers := tables.own.row_numbers) is not None:
            self._tables = _renumbered(job, attachments, tables, numbers)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "job":
            raise AttributeError(name)
        return getattr(self.job.result, name)

    def __dir__(self) -> list[str]:
        own = [name for name in dir(type(self)) if not name.startswith("_")]
        return [*own, "job", *vars(self.job.result)]

    def __repr__(self) -> str:
        lines = [*filter(None, [getattr(self, "verdict_reason", None), self.summary])]
        if verdict := getattr(self, "verdict", None):
            lines[0] = f"{verdict.upper()}: {lines[0]}"
        lines += ["The time limit cut the search short."] * self.truncated
        lines += [
            each.message for each in getattr(self, "assumptions", []) if each.code == "seeded"
        ]
        lines += [f"Warning: {notice.message}" for notice in self.warnings]
        lines += [f"- {each.message}" for each in getattr(self, "recommendations", [])]
        wrapped = [textwrap.fill(line, 96, subsequent_indent="  ") for line in lines]
        return "\n".join([*wrapped, *filter(None, [getattr(self, "python", None)])])

    def _repr_html_(self) -> str:
        # In a frame, so that its styles stay out of the notebook.
        style = "width:100%;height:42em;border:0;background:white"
        page = html.escape(self.report())
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{page}"></iframe>'

    def report(self) -> str:
        """One self-contained HTML page."""
        if "report" not in self._attachments:
            tables, files = self._tables, self._attachments
            training = tables.training.dataset if tables else None
            test = tables.test.dataset if tables and tables.test else None
            own = tables is not None and isinstance(tables.own, Estimator)
            plane, scores = files.get("plane"), files.get("scores")
            subject = Subject(self.job, training, plane, scores, test, own)
            files["report"] = render(subject)
        return self._attachments["report"].decode()

    def save(self, path: str | PathLike[str]) -> None:
        """By the name's ending: the job (.json), the rows that it names (.csv), or the report."""
        ending = Path(path).suffix.lower()
        if ending == ".csv":
            content = self.rows_csv()
        else:
            content = self.job.model_dump_json(indent=2) if ending == ".json" else self.report()
        Path(path).write_bytes(content.encode())

    def rows_csv(self, of: str | None = None) -> str:
        """As the service's `rows.csv`: the rows that it names, with new points in X's columns."""
        with as_input_errors():
            rows = rows_named(self.job.result, of)
        assert self._tables is not None
        return b"".join(rows_csv(rows, self._tables.training)).decode()

    def to_frame(self) -> Any:
        """The rows that it names: a witness's, an overlap's, the influential ones; or its
        candidates, levels or values of ρ. pandas if X was, with X's index, and else polars."""
        tables = self._tables
        frame = _listed_rows(self.job.result, tables)
        return (
            frame
            if tables is None
            else _frame(frame, tables, tables.own.index, tables.own.row_numbers)
        )

    def scores(self) -> Any:
        """Of a guarantee: each test row's score, its proved limits and its status, as a frame."""
        tables, files = self._tables, self._attachments
        if tables is None or self.job.kind != "guarantee":
            raise TypeError("Only the result of `guarantee` has scores.")
        found = Scores.model_validate_json(files["scores"])
        limits = {"proved_low": found.proved_low, "proved_high": found.proved_high}
        frame = pl.DataFrame(
            {
                "row_index": found.row_indices,
                "score": found.scores,
                **limits,
                "status": found.status,
                **found.class_columns(),
            },
            schema_overrides=dict.fromkeys(limits, pl.Float64),
        )
        if tables.test is None:
            return _frame(frame, tables, tables.own.index, tables.own.row_numbers)
        return _frame(frame, tables, tables.test_index, None)

    @cached_property
    def estimator(self) -> Any:
        """Of `harden` and `loss_design`: the chosen model, fitted, or None if none will do."""
        if self._tables is None or self.job.kind not in ("harden", "loss_design"):
            raise AttributeError("estimator")
        from breakdown.library.hardening import fitted_estimator

        return self.model and fitted_estimator(self.model, self._tables, self.job.request)


def _frame(frame: pl.DataFrame, tables: Tables, index: Any, row_numbers: Ints | None) -> Any:
    """With the labels in the type of y. `index` is that of the rows with these numbers."""
    own = _own_labels(tables)
    typed = {name: [*map(own.get, frame[name])] for name in _LABELS if name in frame.columns}
    if index is None:
        return frame.with_columns(pl.Series(name, labels) for name, labels in typed.items())
    import pandas  # The user's rows came in it.

    columns: dict[str, Any] = {column.name: column.to_list() for column in frame.iter_columns()}
    for name, labels in typed.items():
        kind = tables.own.y.dtype if is_pandas(tables.own.y) and tables.own.y.ndim == 1 else None
        columns[name] = pandas.Series(labels, dtype=object if None in labels else kind).array
    if "row_index" not in columns or frame["row_index"].is_null().any():
        return pandas.DataFrame(columns)
    places = columns["row_index"]
    return pandas.DataFrame(
        columns, index[places if row_numbers is None else row_numbers.searchsorted(places)]
    )


def _listed_rows(result: Any, tables: Tables | None) -> pl.DataFrame:
    if result.kind == "pab":
        names = distinct_names([curve.model for curve in result.curves])
        points = ((name, p) for name, c in zip(names, result.curves, strict=True) for p in c.points)
        records = [{"model": name} | p.model_dump(exclude={"replications"}) for name, p in points]
    elif result.kind == "loss_design":
        records = [point.model_dump() for point in result.points]
    elif result.kind == "harden":
        records = [_candidate(each) for each in result.candidates]
    elif result.kind == "influence":
        left_out = {"row_id"} if result.fit.classes else {"row_id", "turned_pair"}
        records = [row.model_dump(exclude=left_out) for row in result.rows]
    else:
        assert tables is not None
        return _changed_rows(result, tables)
    return pl.DataFrame(records, infer_schema_length=None)


def _own_labels(tables: Tables) -> dict[str, Any]:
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


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Every pydantic model within it, each once."""
    seen = set() if seen is None else seen
    if isinstance(value, BaseModel) and id(value) not in seen:
        seen.add(id(value))
        yield value
        for _, each in value:
            yield from parts_of(each, seen)
    elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
        for each in value:
            yield from parts_of(each, seen)


def _renumbered(job: Job, files: dict[str, bytes], tables: Tables, numbers: Ints) -> Tables:
    """Numbers the rows as the user does, where their model left some out.

    It changes the job and its files, and gives the tables that go with them.
    """
    scores = Scores.model_validate_json(files["scores"]) if "scores" in files else None
    of_training_rows = scores if tables.test is None else None
    for part in (*parts_of(job.result), *parts_of(of_training_rows)):
        for name in _ROW_FIELDS & {*type(part).model_fields}:
            setattr(part, name, numbers[getattr(part, name)].tolist())
    if of_training_rows is not None:
        files["scores"] = of_training_rows.model_dump_json().encode()
    training = tables.training
    if (
        job.request.kind == "influence"
        and job.result is not None
        and job.result.kind == "influence"
    ):
        job.result.summary = influence_summary(job.request, job.result, training.dataset)
    return replace(tables, training=replace(training, row_indices=numbers[training.row_indices]))
