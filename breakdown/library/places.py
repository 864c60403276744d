"""Where a call's work is done: in this process, or on a service."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from itertools import compress
from typing import Any, Protocol

import numpy as np
import polars as pl
from joblib import cpu_count
from numba.core import event
from pydantic import BaseModel
from threadpoolctl import threadpool_info, threadpool_limits

from breakdown.api_schemas.datasets import QUANTITIES, Dataset, Predictions
from breakdown.api_schemas.jobs import Job, Progress
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import ServiceError
from breakdown.arrays import Bools, Floats
from breakdown.data.export import read_scores
from breakdown.data.spelling import spelling
from breakdown.data.table import Table
from breakdown.estimators.inputs import InputError, as_npz, as_upload, name_of
from breakdown.estimators.own_model import OwnCode
from breakdown.jobs.kinds import recipe_for
from breakdown.jobs.running import LocalContext, answer
from breakdown.library.evidence import Trail, kept_columns, laid_out_as
from breakdown.library.result import parts_of
from breakdown.library.tables import Tables
from breakdown.model.predictor import ClassPredictor, Predictor
from breakdown.results.admission import Described, admitted
from breakdown.results.certificates import CERTIFIED_KINDS, CertificateFile
from breakdown.wording import tidy

Tell = Callable[[float, str], None]
"""Takes the share of the work that is done, and the name of its stage."""
_MOST_THREADS = 4
"""Each holds its own copies of the rows, and all share the GIL."""


class Place(Protocol):
    trail: Trail

    def scores(self, request: JobRequest, tables: Tables, tell: Tell, rows: Floats) -> Floats:
        """Of these features, under a `fit` request's model."""

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        """The job that succeeded, with its attachments."""


class InProcess:
    """Runs a job with the code that the workers run."""

    def __init__(self) -> None:
        self.trail = Trail()

    def scores(self, request: JobRequest, tables: Tables, tell: Tell, rows: Floats) -> Floats:
        kind = ClassPredictor if tables.training.dataset.has_several_classes else Predictor
        return kind.from_bytes(self.run(request, tables, tell)[1]["predictor"]).scores(rows)

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        training, test = (tables.training, tables.used_by(request).test) if tables else (None, None)
        context, started = LocalContext(training, tell=tell, given_test=test), datetime.now(UTC)
        cores = _free_cores()
        with as_a_worker(request.kind, tell):
            result = answer(request, context, cores)
        job = finished_job(request, result, context, started)
        self.trail.note(job, context.attachments)
        return job, context.attachments


def _free_cores() -> int:
    """No more than BLAS may use, which joblib lowers in its workers, as a user can anywhere."""
    # One of cvxpy's solvers brings a BLAS that is built without threads, which sets no limit.
    pools = (pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled")
    allowed = (pool["num_threads"] for pool in pools if pool["user_api"] == "blas")
    return int(min(_MOST_THREADS, cpu_count(), *allowed))


@contextmanager
def as_a_worker(kind: str, tell: Tell) -> Iterator[None]:
    """BLAS gets one thread, since several would sum in another order."""
    recipe_for(kind)  # It may load a BLAS, which must be there to be limited.
    try:
        with threadpool_limits(1), event.install_listener("numba:compile", _Compilations(tell)):
            yield
    except SystemError as error:
        # Ctrl-C that arrives as a kernel hands back its result comes wrapped.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


class _Compilations(event.Listener):
    def __init__(self, tell: Tell) -> None:
        self.tell = tell

    def on_start(self, _: event.Event) -> None:
        self.tell(0.0, "compiling, on the first run only")

    def on_end(self, _: event.Event) -> None:
        return None


def finished_job(request: JobRequest, result: Any, context: LocalContext, started: datetime) -> Job:
    """With its request as a service would have admitted it."""
    tables = context.given, context.given_test
    training, test = (None if each is None else Described.of(each) for each in tables)
    return Job(
        id="in process",
        kind=request.kind,
        status="succeeded",
        done=True,
        progress=Progress(fraction=1, stage="done"),
        request=admitted(request, training, test)[0],
        result=result,
        error=None,
        batch_id=None,
        created_at=started,
        started_at=started,
        finished_at=datetime.now(UTC),
        attempts=1,
        version=metadata.version("angular-breakdown"),
    )


class Service(Protocol):
    """The part of `breakdown.Client` that `OnService` uses."""

    def upload(self, path: Any, y: Any = None, **options: Any) -> Dataset: ...
    def submit(self, request: JobRequest) -> Job: ...
    def outcome(self, job: Job, on_progress: Callable[[Progress], None]) -> Job: ...
    def cancel(self, job_id: str) -> Job: ...
    def download(self, job_id: str, name: str) -> bytes: ...
    def request(self, method: str, path: str, **options: Any) -> Any: ...


class OnService:
    """The service gets the table that the classifier sees, and never the user's model."""

    def __init__(self, client: Service) -> None:
        self._client, self._uploads = client, dict[str, Dataset]()
        self.trail = Trail(on_service=True)

    def scores(self, request: JobRequest, tables: Tables, tell: Tell, rows: Floats) -> Floats:
        job, file = self._finished(request, tables, tell), _file(tables, rows, [])
        file = file if isinstance(file, io.BytesIO) else as_upload(file)[0]
        path = f"/v1/jobs/{job.id}/predictions/file"
        answer = self._client.request("POST", path, files={"file": file})
        found = Predictions.model_validate_json(answer.content)
        if found.classes is None:
            return np.array(found.scores)
        # The service has its own order of classes.
        order = [found.classes.index(value) for value in tables.training.dataset.class_values]
        return np.array(found.class_scores)[:, order]

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        """The files are fetched now, since the client may be closed before they are wanted."""
        job = self._finished(request, tables, tell)
        replayed = tables is not None and isinstance(tables.own, OwnCode)
        names = ["certificate"] * (job.kind in CERTIFIED_KINDS and tables is not None)
        files = {name: self._client.download(job.id, name) for name in names}
        if not replayed:
            files["report"] = self._client.download(job.id, "report")
        if tables is not None and getattr(job.result, "predictions", None) is not None:
            lines = self._client.download(job.id, "scores.csv")
            test = tables.used_by(request).tested
            scores = read_scores(lines, laid_out_as(self._uploads[test.dataset.id], test))
            files["scores"] = scores.model_dump_json().encode()
        self.trail.note(job, files)
        for own_id in self._uploads.keys() - self.trail.uploads.keys() if names else ():
            uploaded = self._uploads[own_id]
            provenance = self._client.request("GET", f"/v1/datasets/{uploaded.id}/provenance")
            self.trail.uploads[own_id] = uploaded, provenance.content
        if tables is not None and replayed:
            widen(job, files, self._uploads[tables.training.dataset.id], tables)
        return job, files

    def _finished(self, request: JobRequest, tables: Tables | None, tell: Tell) -> Job:
        if tables is not None:
            tell(0.0, "uploading")
            headers = _group_headers(tables)
            training = self._uploaded(tables.training, tables, headers)
            request = as_sent(request, training, tables)
            ids = {"dataset_id": training.id}
            if test := tables.used_by(request).test:
                ids["test_dataset_id"] = self._uploaded(test, tables, headers, training).id
            request = request.model_copy(update=ids)
        job = self._client.submit(request)
        try:
            return self._client.outcome(job, lambda now: tell(now.fraction, now.stage))
        except KeyboardInterrupt:
            with suppress(ServiceError):
                self._client.cancel(job.id)
            raise

    def _uploaded(
        self, table: Table, tables: Tables, headers: dict[str, str], like: Dataset | None = None
    ) -> Dataset:
        dataset = table.dataset
        if dataset.id not in self._uploads:
            positive = dataset.positive if dataset.positive_named else None
            own: dict[str, Any] = {"label": dataset.label, "positive": positive}
            own |= {QUANTITIES[name]: each for name, each in dataset.quantity_columns.items()}
            own = {"like": like} if like else own | {"outcome": dataset.outcome}
            if groups := [headers[name] for name in dataset.group_columns]:
                beside = [name for name in groups if name not in _feature_columns(tables)]
                # A group named NA is a group like any other.
                own |= {"group_columns": groups, "exclude": beside, "categorical": beside}
                own |= {"missing_values": [""]}
            self._uploads[dataset.id] = self._client.upload(
                _as_uploaded(table, tables, headers),
                id_column=dataset.id_column,
                weight_column=dataset.weight_column,
                count_column=dataset.count_column,
                **own,
            )
        return self._uploads[dataset.id]


def as_sent(request: JobRequest, uploaded: Dataset, tables: Tables) -> Any:
    """In the terms of the table that the service has."""
    _require_whole(uploaded, tables)
    request = _with_columns_renamed(request, _group_headers(tables))
    return _narrowed(request, kept_columns(uploaded, tables.training))


def _feature_columns(tables: Tables) -> list[str]:
    return [column.name for column in tables.encoder.encoding.columns]


def _group_headers(tables: Tables) -> dict[str, str]:
    """The name of each group column in an upload: its own, unless another column has that.

    A feature that still holds the groups serves as their column. One that was scaled does not.
    """
    both, headers = [*filter(None, (tables.training, tables.test))], dict[str, str]()
    taken = [*(tables.encoder.taken if tables.encoder.encoding.sparse_columns else ())]
    taken += _feature_columns(tables)
    for dataset in (table.dataset for table in both):
        taken += filter(None, (dataset.label, dataset.id_column, dataset.weighted_by))
        taken += dataset.quantity_columns.values()
    for name in dict.fromkeys(name for table in both for name in table.dataset.group_columns):
        is_feature = name in _feature_columns(tables) and all(
            _holds_groups(table, tables, name)
            for table in both
            if name in table.dataset.group_columns
        )
        others = [*map(tidy, taken), *headers.values()]
        headers[name] = name if is_feature else name_of(None, tidy(name), others)
    return headers


def _holds_groups(table: Table, tables: Tables, column: str) -> bool:
    _, names, codes = table.groups_of(column)
    cells = tables.encoder.decoded(table.features)[column].cast(pl.String)
    return [*map(spelling, cells)] == [names[code] for code in codes.tolist()]


def _with_columns_renamed(part: Any, headers: dict[str, str]) -> Any:
    """A request, with the uploads' names wherever it names a group column."""
    changes: dict[str, Any] = {}
    for field, value in part:
        if field in ("by", "column", "cluster") and value in headers:
            changes[field] = headers[value]
        elif field in ("fixed_effects", "design_levels") and value:
            changes[field] = [headers[name] for name in value]
        elif isinstance(value, BaseModel):
            changes[field] = _with_columns_renamed(value, headers)
    return part.model_copy(update=changes)


def _as_uploaded(
    table: Table, tables: Tables, headers: dict[str, str]
) -> pl.DataFrame | io.BytesIO:
    """Each row once. The first stands in for those of weight 0, so that all keep their indices."""
    dataset, firsts = table.dataset, table.first_copies()
    places, weights = np.zeros((2, len(firsts) + dataset.n_dropped))
    places[table.row_indices[firsts]] = firsts
    weights[table.row_indices[firsts]] = table.row_weights()
    rows = places.astype(int)
    headed = dataset.quantity_columns
    columns = [pl.Series(headed[name], values) for name, values in table.quantities(rows).items()]
    if dataset.outcome == "class":
        classes = pl.Series(dataset.label, dataset.class_values, pl.Categorical)
        columns.append(classes.gather(table.class_index[rows]))
    if dataset.id_column is not None:
        columns.append(pl.Series(dataset.id_column, table.ids_of(rows)))
    if dataset.weighted_by is not None:
        columns.append(pl.Series(dataset.weighted_by, weights))
    for name, names, codes in table.groups:
        if headers[name] not in _feature_columns(tables):
            columns.append(pl.Series(headers[name], names, pl.String).gather(codes[rows]))
    return _file(tables, table.features[rows], columns)


def _file(tables: Tables, rows: Any, columns: list[pl.Series]) -> pl.DataFrame | io.BytesIO:
    if names := tables.encoder.encoding.sparse_columns:
        return as_npz(rows, columns, names)
    return tables.encoder.decoded(rows).with_columns(columns)


def _require_whole(uploaded: Dataset, tables: Tables) -> None:
    """An upload loses its constant columns. Only a free intercept stands in for them."""
    model, features = tables.own.model, tables.training.features
    if not isinstance(model, Model) or len(uploaded.feature_names) == features.shape[1]:
        return
    free = model.fixed_effects or (model.fit_intercept and model.intercept_scaling is None)
    absorbed = free and getattr(model.kernel, "type", None) != "polynomial"
    if not absorbed and features[0, np.ptp(features, axis=0) == 0].any():
        detail = (
            "The service leaves constant columns out, and this model depends on one. Drop it from "
            "the model, or call the function of `breakdown` itself, which keeps it."
        )
        raise InputError("constant_column", detail)


def _narrowed(request: Any, kept: Bools) -> Any:
    """With a model's constants and steps for only the columns that the service has."""
    if getattr(request, "steps", None) is not None and not kept.all():
        steps = request.steps.on_features(np.flatnonzero(kept).tolist())
        request = request.model_copy(update={"steps": steps})
    if kept.all() or not isinstance(model := getattr(request, "model", None), Model):
        return request
    fields = model.model_dump()
    for constants in (fields["standardize"], fields["transform"]):
        for name, each in constants.items() if isinstance(constants, dict) else ():
            constants[name] = each and [*compress(each, kept)]
    return request.model_copy(update={"model": Model.model_validate(fields)})


def widen(job: Job, files: dict[str, bytes], uploaded: Dataset, tables: Tables) -> None:
    """Gives the features the user's names again, and each new point its constant columns."""
    kept = kept_columns(uploaded, tables.training)
    own_names = compress(tables.training.dataset.feature_names, kept)
    names = dict(zip(uploaded.feature_names, own_names, strict=True))
    for each in getattr(job.result, "coefficients", ()):
        each.feature = names[each.feature]
    if kept.all():
        return
    file = (
        CertificateFile.model_validate_json(files["certificate"])
        if "certificate" in files and job.kind != "harden"
        else None
    )
    for part in (*parts_of(job.result), *parts_of(file)):
        if getattr(part, "features", None):
            point = np.array(tables.training.features[0])
            point[kept] = part.features
            part.features = point.tolist()
    files |= {"certificate": file.model_dump_json().encode()} if file else {}
