"""What a call keeps of its work, and the files of evidence that are written from that."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.arrays import Bools
from breakdown.budget import Clock
from breakdown.data.export import csv_chunks, scores_chunks
from breakdown.data.identity import Provenance, dataset_id
from breakdown.data.table import Table
from breakdown.estimators.inputs import InputError
from breakdown.estimators.own_model import OwnCode
from breakdown.library.saved_values import CannotSave, SavedValues
from breakdown.library.tables import Tables
from breakdown.results.certificates import CertificateFile, OwnModelFile, StandInJob
from breakdown.verification import folder
from breakdown.wording import tidy

Files = dict[str, Iterable[bytes]]


@dataclass
class Trail:
    """It is plain data, so a result has its evidence after pickling, or once a client is closed."""

    on_service: bool = False
    jobs: list[tuple[Job, dict[str, bytes]]] = field(default_factory=list)
    """Each that has a certificate, with its attachments, before anything was restated."""
    uploads: dict[str, tuple[Dataset, bytes]] = field(default_factory=dict)
    """By the id of our table: the service's description of it, and its provenance."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those of a call about the user's own estimator, but for that."""
    clock: Clock = field(default_factory=Clock)
    """That of the work with that estimator."""

    def note(self, job: Job, files: dict[str, bytes]) -> None:
        if "certificate" in files:
            kept = {name: files[name] for name in files.keys() & {"certificate", "scores"}}
            self.jobs.append((job.model_copy(deep=True), kept))

    def as_asked(self, table: Table) -> Table:
        """The table that the jobs were about. A service's is rebuilt, and so never downloaded."""
        if table.dataset.id not in self.uploads:
            return table
        dataset, provenance = self.uploads[table.dataset.id]
        uploaded = Provenance.model_validate_json(provenance).added_to(laid_out_as(dataset, table))
        if dataset_id(uploaded, uploaded.encoding) != dataset.id:
            detail = (
                "The service read the table otherwise than this process did, so the evidence "
                "cannot be written here. Call again with `Client(…, keep_uploads=True)`, and use "
                "`client.save_evidence(result.job.id, folder)`."
            )
            raise InputError("no_evidence", detail)
        return uploaded


def kept_columns(uploaded: Dataset, table: Table) -> Bools:
    if len(uploaded.feature_names) == len(table.dataset.feature_names):
        return np.ones(len(uploaded.feature_names), bool)
    # An upload tidies the names of its columns.
    own, theirs = ([*map(tidy, each.feature_names)] for each in (table.dataset, uploaded))
    return np.isin(own, theirs)


def laid_out_as(uploaded: Dataset, table: Table) -> Table:
    """An upload loses its constant columns, and has its own order of classes."""
    kept = kept_columns(uploaded, table)
    features = table.features if kept.all() else np.ascontiguousarray(table.features[:, kept])
    # A number has no classes, and the index 0 in every row.
    order = [*map(uploaded.class_values.index, table.dataset.class_values)] or [0]
    places = np.array(order, np.int32)
    return replace(
        table, dataset=uploaded, features=features, class_index=places[table.class_index]
    )


def evidence_files(job: Job, attachments: dict[str, bytes], tables: Tables, trail: Trail) -> Files:
    """`job` and `attachments` are the result's own."""
    tables = tables.used_by(job.request)
    training = trail.as_asked(tables.training)
    certificate = (trail.jobs[0][1] if trail.jobs else attachments)["certificate"]
    stated = {"job.json": job.model_dump_json().encode()}
    if "scores" in attachments:
        scores = Scores.model_validate_json(attachments["scores"])
        stated["scores.csv"] = b"".join(scores_chunks(scores))
    if isinstance(tables.own, OwnCode):
        stated |= _own_model_files(stated, tables, trail)
    files: Files = {name: [content] for name, content in stated.items()}
    files |= {"certificate.json": [certificate], **dict(_table_files(training))}
    if tables.test is not None:
        files |= {f"test_{name}": file for name, file in _table_files(trail.as_asked(tables.test))}
    # An estimator is trained on the bad rows in the form of X, which no table of features shows.
    if (witness := getattr(job.result, "witness", None)) and folder.OWN_MODEL not in files:
        files["witness.csv"] = csv_chunks(training, witness)
    return files


def _table_files(table: Table) -> Iterator[tuple[str, Iterable[bytes]]]:
    yield "dataset.json", [table.dataset.model_dump_json().encode()]
    yield "provenance.json", [Provenance.of(table).model_dump_json().encode()]
    yield "table.csv", csv_chunks(table, row_index=True)


def _own_model_files(stated: dict[str, bytes], tables: Tables, trail: Trail) -> dict[str, bytes]:
    values, described, arrays = SavedValues(), {}, io.BytesIO()
    for name, value in trail.arguments.items():
        with suppress(CannotSave):
            described[name] = values.described(value)
    np.savez_compressed(arrays, allow_pickle=False, **values.arrays)
    files = {"arguments.json": json.dumps(described).encode(), "arguments.npz": arrays.getvalue()}
    numbers = tables.own.row_numbers
    record = OwnModelFile(
        on_service=trail.on_service,
        stand_ins=[_stand_in(*each, is_first=not at) for at, each in enumerate(trail.jobs)],
        row_numbers=None if numbers is None else numbers.tolist(),
        clock=trail.clock.changes,
        unsaved=[name for name in trail.arguments if name not in described],
        sha256={name: folder.digest(name, content) for name, content in (stated | files).items()},
    )
    return files | {folder.OWN_MODEL: record.model_dump_json().encode()}


def _stand_in(job: Job, files: dict[str, bytes], is_first: bool) -> StandInJob:
    return StandInJob(
        job=job,
        certificate=None if is_first else CertificateFile.model_validate_json(files["certificate"]),
        scores=Scores.model_validate_json(files["scores"]) if "scores" in files else None,
    )
