"""What the library's functions return, and the frames in which it lists rows."""

import html
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from breakdown.api_schemas.estimators import trained_in
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import ServiceError
from breakdown.arrays import Ints
from breakdown.data.listed_rows import (
    ListedRow,
    as_counted,
    groups_of,
    old_labels,
    rows_csv,
    rows_named,
)
from breakdown.data.table import Table
from breakdown.estimators.inputs import InputError, is_pandas, label_text
from breakdown.estimators.own_model import OwnCode
from breakdown.library.evidence import Trail, evidence_files
from breakdown.library.tables import Tables
from breakdown.reports import Subject
from breakdown.reports.rendering import render
from breakdown.reports.witness_cells import witness_cells
from breakdown.results.sentences import distinct_names
from breakdown.results.study_sentences import influence_summary
from breakdown.verification.folder import require_checkable, write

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

    # One that an earlier release pickled has neither.
    _trail: Trail | None = None
    _by: str | None = None

    def __init__(
        self,
        job: Job,
        attachments: dict[str, bytes],
        tables: Tables | None,
        trail: Trail | None = None,
        by: str | None = None,
    ) -> None:
        """`by` is the column whose groups go bad whole. A service may know it by another name."""
        assert job.result is not None
        self.job, self._attachments, self._trail, self._by = job, attachments, trail, by
        self._tables = self._as_asked = tables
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
            own = tables is not None and isinstance(tables.own, OwnCode)
            plane, scores = files.get("plane"), files.get("scores")
            cells = witness_cells(self.job, lambda: tables.training) if tables else {}
            subject = Subject(self.job, training, plane, scores, test, own, cells)
            files["report"] = render(subject)
        return self._attachments["report"].decode()

    def save(self, path: str | PathLike[str], of: str | None = None) -> None:
        """By the name's ending: the job (.json), the rows that it names (.csv), or the report."""
        ending = Path(path).suffix.lower()
        if ending == ".csv":
            content = self.rows_csv(of)
        elif of is not None:
            raise InputError("invalid_request", "`of` chooses rows, so it goes with a .csv file.")
        else:
            content = self.job.model_dump_json(indent=2) if ending == ".json" else self.report()
        Path(path).write_bytes(content.encode())

    def save_evidence(self, folder: str | PathLike[str]) -> None:
        """Writes what `breakdown verify FOLDER` and `breakdown.verify` check. It holds your rows.

        Earlier evidence there is replaced. No other file is, and one in the way is an error.
        """
        with _as_input_error():
            require_checkable(self.job.kind)
        if self._trail is None or self._as_asked is None:
            detail = "An earlier release made this result, and kept no evidence. Call again."
            raise InputError("certificate_not_found", detail)
        write(
            Path(folder), evidence_files(self.job, self._attachments, self._as_asked, self._trail)
        )

    def rows_csv(self, of: str | None = None) -> str:
        """As the service's `rows.csv`: the rows that it names, with new points in X's columns."""
        with _as_input_error():
            rows = rows_named(self.job.result, of)
        assert self._tables is not None
        return b"".join(rows_csv(rows, self._tables.training, by=self._by)).decode()

    def to_frame(self, of: str | None = None) -> Any:
        """The rows that it names: a witness's, an overlap's, the influential ones; or its
        candidates, levels or values of ρ. pandas if X was, with X's index, and else polars.

        of: a guarantee's metric, such as "recall", or a regression's "coefficient:x" or
            "p_value:x", for its own witness; or a list as in `rows_csv`.
        """
        result, tables = self.job.result, self._tables
        assert result is not None
        if of is not None or result.kind in ("breakdown", "guarantee", "overlap"):
            found = of is not None or getattr(result, "witness", True) is not None
            with _as_input_error():
                rows = rows_named(result, of) if found else []
            assert tables is not None
            frame = _changed_rows(rows, tables.training, self._by)
        else:
            frame = _figures(result)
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


@contextmanager
def _as_input_error() -> Iterator[None]:
    """What a service does not find is a wrong argument here."""
    try:
        yield
    except ServiceError as error:
        raise InputError(error.problem.code, error.problem.detail) from None


def _frame(frame: pl.DataFrame, tables: Tables, index: Any, row_numbers: Ints | None) -> Any:
    """With the labels in the type of y. `index` is that of the rows with these numbers."""
    own = _own_labels(tables) if tables.training.dataset.classes else {}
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


def _figures(result: Any) -> pl.DataFrame:
    if result.kind == "pab":
        names = distinct_names([curve.model for curve in result.curves])
        points = ((name, p) for name, c in zip(names, result.curves, strict=True) for p in c.points)
        records = [{"model": name} | p.model_dump(exclude={"replications"}) for name, p in points]
    elif result.kind == "loss_design":
        records = [point.model_dump() for point in result.points]
    elif result.kind == "harden":
        records = [_candidate(each) for each in result.candidates]
    else:
        left_out = {"row_id"} if result.fit.classes else {"row_id", "turned_pair"}
        records = [row.model_dump(exclude=left_out) for row in result.rows]
    return pl.DataFrame(records, infer_schema_length=None)


def _own_labels(tables: Tables) -> dict[str, Any]:
    """Each class as y has it, by its text."""
    return {label_text(value): value for value in dict.fromkeys(np.ravel(tables.own.y).tolist())}


def _changed_rows(rows: list[ListedRow], table: Table, by: str | None) -> pl.DataFrame:
    """A new point's features follow in a list, as the witness gives them."""
    rows = as_counted(rows, table)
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
    of_numbers = {
        name.replace("label", "outcome"): pl.Float64 if "label" in name else kind
        for name, kind in _CHANGES.items()
    }
    frame = pl.DataFrame(records, _CHANGES if table.outcomes is None else of_numbers, orient="row")
    if by is not None:
        frame.insert_column(1, pl.Series("group", groups_of(rows, table, by), pl.String))
    for name in rows[0].figures if rows else ():
        frame = frame.with_columns(pl.Series(name, [row.figures[name] for row in rows]))
    if any(row.own_row for row in rows):
        frame = frame.with_columns(pl.Series("row", [row.own_row for row in rows], pl.Object))
    frame = frame if table.dataset.weighted_by else frame.drop("count")
    return frame.drop(n for n in ("features", "feature_indices") if frame[n].is_null().all())


def _candidate(candidate: Any) -> dict[str, Any]:
    model, metrics = trained_in(candidate.model), dict(candidate.guarantee or ())
    spec = model if isinstance(model, Model) else None
    return {
        "loss": spec and spec.loss,
        "rho": spec and spec.rho,
        "C": spec and spec.C,
        "class_weight": str(spec.class_weight) if spec and spec.class_weight else None,
        "transform": spec and spec.transform_name(),
        "parts": getattr(candidate.model, "parts", None),
        **candidate.model_dump(exclude={"model", "bracket", "guarantee"}),
        **dict(candidate.bracket or ()),
        **{f"clean_{name}": limits.clean for name, limits in metrics.items() if limits},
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
    elif isinstance(value, dict):
        yield from parts_of([*value.values()], seen)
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
