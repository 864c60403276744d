"""Has a service do the work. It gets the table that the classifier sees, and never the model."""

import csv
import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from breakdown.api_schemas.datasets import Dataset, Predictions
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.models import ScalingConstants
from breakdown.api_schemas.problems import ServiceError
from breakdown.arrays import Bools, Floats
from breakdown.data.spreadsheet import csv_field
from breakdown.data.table import Table
from breakdown.estimators.errors import InputError
from breakdown.estimators.frames import as_npz, as_upload
from breakdown.estimators.own_model import Estimator
from breakdown.library.progress import Tell
from breakdown.library.row_numbers import parts_of
from breakdown.library.tables import Tables, tested
from breakdown.results.certificates import CertificateFile
from breakdown.results.freezing import constants_of

if TYPE_CHECKING:
    from breakdown.client import Client


class Remote:
    def __init__(self, client: "Client") -> None:
        self._client, self._uploads = client, dict[str, Dataset]()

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
        replayed = tables is not None and isinstance(tables.own, Estimator)
        names = ["certificate"] if job.kind in ("breakdown", "guarantee") and replayed else []
        files = {name: self._client.download(job.id, name) for name in names}
        if not replayed:
            files["report"] = self._client.download(job.id, "report")
        if tables is not None and job.kind == "guarantee":
            lines = self._client.download(job.id, "scores.csv")
            files["scores"] = _scores(lines, tested(request, tables)).model_dump_json().encode()
        if tables is not None and replayed:
            _widen(
                job, files, _kept_columns(self._uploads[tables.training.dataset.id], tables), tables
            )
        return job, files

    def _finished(self, request: JobRequest, tables: Tables | None, tell: Tell) -> Job:
        if tables is not None:
            tell(0.0, "uploading")
            training = self._uploaded(tables.training, tables)
            _require_whole(training, tables)
            ids = {"dataset_id": training.id}
            if tables.test is not None and getattr(request, "test_dataset_id", None):
                ids["test_dataset_id"] = self._uploaded(tables.test, tables, training).id
            request = _narrowed(request.model_copy(update=ids), _kept_columns(training, tables))
        job = self._client.submit(request)
        try:
            return self._client.outcome(job, lambda now: tell(now.fraction, now.stage))
        except KeyboardInterrupt:
            with suppress(ServiceError):
                self._client.cancel(job.id)
            raise

    def _uploaded(self, table: Table, tables: Tables, like: Dataset | None = None) -> Dataset:
        dataset = table.dataset
        if dataset.id not in self._uploads:
            positive = dataset.positive if dataset.positive_named else None
            own = {"like": like} if like else {"label": dataset.label, "positive": positive}
            self._uploads[dataset.id] = self._client.upload(
                _as_uploaded(table, tables),
                id_column=dataset.id_column,
                weight_column=dataset.weight_column,
                count_column=dataset.count_column,
                **own,
            )
        return self._uploads[dataset.id]


def _as_uploaded(table: Table, tables: Tables) -> pl.DataFrame | io.BytesIO:
    """Each row once. The first stands in for those of weight 0, so that all keep their indices."""
    dataset, firsts = table.dataset, table.first_copies()
    places, weights = np.zeros((2, len(firsts) + dataset.n_dropped))
    places[table.row_indices[firsts]] = firsts
    weights[table.row_indices[firsts]] = table.row_weights()
    rows = places.astype(int)
    classes = pl.Series(dataset.label, dataset.class_values, pl.Categorical)
    columns = [classes.gather(table.class_index[rows])]
    if dataset.id_column is not None:
        columns.append(pl.Series(dataset.id_column, table.ids_of(rows)))
    if dataset.weighted_by is not None:
        columns.append(pl.Series(dataset.weighted_by, weights))
    return _file(tables, table.features[rows], columns)


def _file(tables: Tables, rows: Any, columns: list[pl.Series]) -> pl.DataFrame | io.BytesIO:
    if names := tables.encoder.encoding.sparse_columns:
        return as_npz(rows, columns, names)
    return tables.encoder.decoded(rows).with_columns(columns)


def _require_whole(uploaded: Dataset, tables: Tables) -> None:
    """An upload loses its constant columns. Only a free intercept stands in for them."""
    model, features = tables.own.model, tables.training.features
    if model is None or len(uploaded.feature_names) == features.shape[1]:
        return
    free = model.fit_intercept and model.intercept_scaling is None
    absorbed = free and getattr(model.kernel, "type", None) != "polynomial"
    if not absorbed and features[0, np.ptp(features, axis=0) == 0].any():
        detail = (
            "The service leaves constant columns out, and this model depends on one. Drop it from "
            "the model, or call the function of `breakdown` itself, which keeps it."
        )
        raise InputError("constant_column", detail)


def _kept_columns(uploaded: Dataset, tables: Tables) -> Bools:
    return np.isin(tables.training.dataset.feature_names, uploaded.feature_names)


def _narrowed(request: Any, kept: Bools) -> Any:
    """With a model's constants for only the columns that the service has."""
    given = getattr(getattr(request, "model", None), "standardize", None)
    if kept.all() or not isinstance(given, ScalingConstants):
        return request
    constants = constants_of(np.array(given.center)[kept], np.array(given.scale)[kept])
    return request.model_copy(
        update={"model": request.model.model_copy(update={"standardize": constants})}
    )


def _widen(job: Job, files: dict[str, bytes], kept: Bools, tables: Tables) -> None:
    """Gives each new point the constant columns again, since the user's model needs them."""
    if kept.all():
        return
    file = (
        CertificateFile.model_validate_json(files["certificate"])
        if "certificate" in files
        else None
    )
    for part in (*parts_of(job.result), *parts_of(file)):
        if getattr(part, "features", None) is not None:
            point = np.array(tables.training.features[0])
            point[kept] = part.features
            part.features = point.tolist()
    files |= {"certificate": file.model_dump_json().encode()} if file else {}


def _scores(lines: bytes, test: Table) -> Scores:
    """From scores.csv, which has a line for each of these rows."""
    dataset, places, frame = (
        test.dataset,
        test.first_copies(),
        pl.read_csv(lines, infer_schema=False),
    )
    fields: dict[str, Any] = {
        name: frame[name].to_list() for name in ("proved_low", "proved_high", "status")
    }
    if dataset.has_several_classes:
        written = {next(csv.reader([csv_field(value)]))[0]: value for value in dataset.class_values}
        fields |= {name: [*map(written.get, frame[name])] for name in ("predicted", "runner_up")}
    positive = (
        np.zeros(len(places), bool) if dataset.has_several_classes else test.signs()[places] > 0
    )
    return Scores(
        row_indices=test.indices_of(places),
        row_ids=test.ids_of(places),
        id_column=dataset.id_column,
        positive=positive.tolist(),
        scores=frame["score"].to_list(),
        **fields,
    )
