"""Has a service do the work. It gets the table that the classifier sees, and never the model."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from api_schemas.datasets import Dataset
from api_schemas.jobs import Job
from api_schemas.kinds import JobRequest
from api_schemas.predictions import Predictions
from api_schemas.problems import ServiceError
from breakdown.answers.table import Table
from breakdown.arrays import Floats
from breakdown.estimators.errors import InputError
from breakdown.frames import as_npz, as_upload
from breakdown.library.progress import Tell
from breakdown.library.tables import Tables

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
        names = ["report", *["scores.csv"] * (job.kind == "guarantee")]
        return job, {name: self._client.download(job.id, name) for name in names}

    def _finished(self, request: JobRequest, tables: Tables | None, tell: Tell) -> Job:
        if tables is not None:
            tell(0.0, "uploading")
            training = self._uploaded(tables.training, tables)
            _require_whole(training, tables)
            ids = {"dataset_id": training.id}
            if tables.test is not None and getattr(request, "test_dataset_id", None):
                ids["test_dataset_id"] = self._uploaded(tables.test, tables, training).id
            request = request.model_copy(update=ids)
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
            own = {"like": like} if like else {"label": dataset.label, "positive": dataset.positive}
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
    classes = pl.Series(dataset.label, [entry.value for entry in dataset.classes])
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
