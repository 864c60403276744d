"""What the library's functions return."""

import html
import textwrap
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.arrays import Ints
from breakdown.data.listed_rows import rows_csv, rows_named
from breakdown.estimators.errors import as_input_errors
from breakdown.estimators.frames import is_pandas
from breakdown.estimators.own_model import Estimator
from breakdown.library.listing import listed_rows, own_labels
from breakdown.library.row_numbers import renumbered
from breakdown.library.tables import Tables
from breakdown.reports import Subject
from breakdown.reports.rendering import render

_LABELS = ("label", "old_label", "new_label", "predicted", "runner_up")


class Result:
    """Has the fields of the HTTP result, such as `summary`, `verdict` and `witness`."""

    def __init__(self, job: Job, attachments: dict[str, bytes], tables: Tables | None) -> None:
        assert job.result is not None
        self.job, self._attachments, self._tables = job, attachments, tables
        if tables is not None and (numbers := tables.own.row_numbers) is not None:
            self._tables = renumbered(job, attachments, tables, numbers)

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
        frame = listed_rows(self.job.result, tables)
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
        names = ("predicted", "runner_up") * tables.training.dataset.has_several_classes
        found = Scores.model_validate_json(files["scores"])
        limits = {"proved_low": found.proved_low, "proved_high": found.proved_high}
        frame = pl.DataFrame(
            {
                "row_index": found.row_indices,
                "score": found.scores,
                **limits,
                "status": found.status,
                **{name: getattr(found, name) for name in names},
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
        from breakdown.library.deploying import fitted_estimator

        return self.model and fitted_estimator(self.model, self._tables, self.job.request)


def _frame(frame: pl.DataFrame, tables: Tables, index: Any, row_numbers: Ints | None) -> Any:
    """With the labels in the type of y. `index` is that of the rows with these numbers."""
    own = own_labels(tables)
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
