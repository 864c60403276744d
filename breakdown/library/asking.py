"""From a call's arguments to a request, and from its answer to a result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel, TypeAdapter

from api_schemas.base import Notice
from api_schemas.jobs import Job
from api_schemas.kinds import JobRequest
from api_schemas.models import Model
from breakdown.answers.admission import Described, admitted
from breakdown.arrays import Floats
from breakdown.estimators.errors import InputError, as_input_errors
from breakdown.estimators.labels import label_text, parsed_model
from breakdown.estimators.weights import weights_or_counts
from breakdown.library.matching import compare_fits
from breakdown.library.progress import Tell, progress_bar
from breakdown.library.result import Result
from breakdown.library.tables import Tables, own_model, tables_of
from breakdown.sparse_rows import differing_rows

_REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)


class Place(Protocol):
    """Where one call's work is done."""

    def scores(self, request: JobRequest, tables: Tables, tell: Tell, rows: Floats) -> Floats:
        """Of some of the training table's rows, under a `fit` request's model."""

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        """The job that succeeded, with its attachments."""


@dataclass(frozen=True)
class _Rows:
    X: Any = None
    y: Any = None
    sample_weight: Any = None
    X_test: Any = None
    y_test: Any = None
    positive: Any = None
    sample_weight_test: Any = None
    counts: Any = None
    counts_test: Any = None

    def tables(self, model: Any, criterion: Mapping[str, Any]) -> Tables:
        weights, are_counts = weights_or_counts(self.sample_weight, self.counts)
        own = own_model(model, self.X, self.y, weights, criterion.get("type"))
        own.weights_are_counts |= are_counts
        test_weights = weights_or_counts(self.sample_weight_test, self.counts_test, "_test")
        return tables_of(own, self.X_test, self.y_test, self.positive, *test_weights)


def ask(
    place: Place, kind: str, model: Any = None, progress: bool | None = None, **arguments: Any
) -> Result:
    rows = _Rows(**{name: arguments.pop(name, None) for name in _Rows.__annotations__})
    body = {name: _plain(value) for name, value in arguments.items() if value is not None}
    body["kind"] = kind
    if "tolerate" in body:
        body["tolerate_fraction"] = body.pop("tolerate")
    for name in ("contamination", "criterion"):
        if isinstance(body.get(name), str):
            body[name] = {"type": body[name]}
    models = body.pop("models", model) if kind == "pab" else model
    models = models if kind == "pab" and isinstance(models, list | tuple) else [models]

    if "scenario" in body:
        each, tables = [], None
        specs = [_scenario_model(one) for one in models if one is not None]
    else:
        criterion = body["criterion"] if isinstance(body.get("criterion"), dict) else {}
        each = [rows.tables(one, criterion) for one in models or [None]]
        tables, specs = _shared(each), [one.own.model for one in each if one.own.model]
        body |= _about(tables, criterion)
    if specs:
        body |= {"models": specs} if kind == "pab" else {"model": specs[0]}
    request = _parsed(body)

    with progress_bar(progress) as tell, as_input_errors():
        if tables is not None:
            _admit(request, tables)
        notices = [notice for one in each for notice in _compared(place, request, one, tell)]
        job, attachments = place.run(request, tables, tell)
    assert job.result is not None
    job.result.warnings += notices
    return Result(job, attachments, tables)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return _plain(value.to_dict()) if getattr(value, "ndim", 0) == 1 else value


def _parsed(body: dict[str, Any]) -> JobRequest:
    with as_input_errors(body):
        return _REQUESTS.validate_python(body)


def _scenario_model(model: Any) -> Model:
    if not isinstance(model, Mapping | Model):
        raise InputError("invalid_request", "A `scenario` takes model specs, and no estimators.")
    return parsed_model(model)


def _shared(each: list[Tables]) -> Tables:
    first, *others = (one.training.features for one in each)
    if any(rows.shape != first.shape or differing_rows(rows, first).any() for rows in others):
        detail = "These models see different columns. Give them the same steps, or a call each."
        raise InputError("invalid_request", detail)
    return each[0]


def _about(tables: Tables, criterion: dict[str, Any]) -> dict[str, Any]:
    """The request's tables, and its criterion in their terms."""
    fields: dict[str, Any] = {"dataset_id": tables.training.dataset.id}
    if tables.test is not None:
        fields["test_dataset_id"] = tables.test.dataset.id
    names, criterion = tables.training.dataset.feature_names, dict(criterion)
    if isinstance(row := criterion.get("row"), dict):
        seen = tables.own.seen_row(row)
        cells = (row if seen is None else _entries(tables.encoder(seen), names)).items()
        flag = {name for name in names if isinstance(row.get(name), bool)}
        criterion["row"] = {str(name): float(v) if name in flag else v for name, v in cells}
    if isinstance(criterion.get("feature"), int):
        criterion["feature"] = str(criterion["feature"])
    if "feature" in criterion and criterion["feature"] not in names:
        # A ColumnTransformer writes its step's name before the column's.
        prefixed = [name for name in names if name.endswith(f"__{criterion['feature']}")]
        criterion["feature"] = prefixed[0] if len(prefixed) == 1 else criterion["feature"]
    if criterion.get("class_value") is not None:
        criterion["class_value"] = label_text(criterion["class_value"])
    return fields | ({"criterion": criterion} if criterion else {})


def _entries(row: Any, names: list[str]) -> dict[str, float]:
    """A sparse row leaves out its zeros, but for one, so that it is never empty."""
    if isinstance(row, np.ndarray):
        return dict(zip(names, row[0].tolist(), strict=True))
    return {names[0]: 0.0} | {
        names[at]: v for at, v in zip(row.indices, row.data.tolist(), strict=True)
    }


def _admit(request: JobRequest, tables: Tables) -> None:
    """Refuses a bad request before anything is fitted or uploaded."""
    test = None if tables.test is None else Described(tables.test.dataset, tables.test.encoding)
    admitted(request, Described(tables.training.dataset, tables.training.encoding), test)


def _compared(place: Place, request: JobRequest, tables: Tables, tell: Tell) -> list[Notice]:
    if tables.own.scores is None:
        return []
    # A RobustClassifier's search has an effort and a seed of its own.
    last = getattr(tables.own, "last", None)
    search = {name: getattr(last, name, getattr(request, name)) for name in ("effort", "seed")}
    fit = {"kind": "fit", "dataset_id": tables.training.dataset.id, "model": tables.own.model}

    def stage(_: float, doing: str) -> None:
        tell(0.0, doing)

    return compare_fits(tables, partial(place.scores, _parsed(fit | search), tables, stage))
