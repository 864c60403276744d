"""The folder that `breakdown verify` saves and reads."""

import os
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.problems import ServiceError
from breakdown.client import Client
from breakdown.data.identity import Provenance
from breakdown.data.table import Table
from breakdown.results.certificates import CertificateFile
from breakdown.service.tables.export import read_export, read_scores
from breakdown.verification import CHECKS, Evidence, Rejected
from breakdown.wording import listed, quoted

File = TypeVar("File", bound=BaseModel)

_OPTIONAL = ("provenance.json", "witness.csv", "scores.csv")
_UNKNOWN_FIELD = ("extra_forbidden", "unexpected_keyword_argument")


def download(url: str, key: str | None, job_id: str, folder: Path) -> None:
    with Client(url, key) as client:
        # As it was sent, since parsing would drop a field that the service made up.
        sent = client.request("GET", f"/v1/jobs/{quote(job_id, safe='')}").content
        job = Job.model_validate_json(sent)
        files = {"certificate.json": client.download(job_id, "certificate")}
        files |= _dataset_files(client, getattr(job.request, "dataset_id", ""))
        if test_id := getattr(job.request, "test_dataset_id", None):
            files |= {
                f"test_{name}": file for name, file in _dataset_files(client, test_id).items()
            }
        if getattr(job.result, "witness", None) is not None:
            files["witness.csv"] = client.download(job_id, "witness.csv")
        if job.kind == "guarantee":
            files["scores.csv"] = client.download(job_id, "scores.csv")
    files["job.json"] = sent
    folder.mkdir(parents=True, exist_ok=True)
    is_evidence = all((folder / name).exists() for name in ("job.json", "certificate.json"))
    taken = [name for name in {*files, *_OPTIONAL} if os.path.lexists(folder / name)]
    if taken and not is_evidence:
        raise OSError(f"{folder} has its own {listed(sorted(taken))}. Save to an empty folder.")
    for name in _OPTIONAL:
        # It could be left from another job.
        if name not in files:
            (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _dataset_files(client: Client, dataset_id: str) -> dict[str, bytes]:
    route = f"/v1/datasets/{quote(dataset_id, safe='')}"
    files = {
        "dataset.json": client.request("GET", route).content,
        "table.csv": client.request("GET", f"{route}/table.csv?row_index=true").content,
    }
    try:
        files["provenance.json"] = client.request("GET", f"{route}/provenance").content
    except ServiceError as error:
        # The first release's service has no such route.
        if error.problem.status != 404:
            raise
    return files


def read(folder: Path) -> Evidence:
    job = _parsed(folder / "job.json", Job)
    if job.request.kind not in CHECKS or job.result is None:
        raise OSError(
            f"job.json is not a job that succeeded, of one of the kinds {listed([*CHECKS])}."
        )
    if (job.kind, job.status, job.error) != (job.request.kind, "succeeded", None):
        raise Rejected("In job.json, the job's kind or status is not that of its result.")
    certificate = _parsed(folder / "certificate.json", CertificateFile)
    table, contaminated = _table(folder), None
    test = _table(folder, "test_") if getattr(job.request, "test_dataset_id", None) else None
    witness = getattr(job.result, "witness", None)
    if witness is not None and (folder / "witness.csv").exists():
        more = sum(one.count for one in witness.inserted) - witness.n_dropped
        rows = read_export(folder / "witness.csv", table.dataset, table.dataset.n_rows + more)
        contaminated = rows.features, rows.signs, *([] if rows.weights is None else [rows.weights])
    scores = None
    if job.request.kind == "guarantee" and (folder / "scores.csv").exists():
        scores = read_scores(folder / "scores.csv", test or table)
    return Evidence(job.request, job.result, certificate, table, test, contaminated, scores)


def _table(folder: Path, prefix: str = "") -> Table:
    dataset, encoding, row_ids = _parsed(folder / f"{prefix}dataset.json", Dataset), None, None
    rows = read_export(folder / f"{prefix}table.csv", dataset)
    if rows.row_indices is None:
        raise OSError("Rows were dropped or weighted: download table.csv with ?row_index=true.")
    if (folder / f"{prefix}provenance.json").exists():
        provenance = _parsed(folder / f"{prefix}provenance.json", Provenance)
        encoding, row_ids = provenance.encoding, provenance.row_ids
    return Table(
        dataset, rows.features, rows.class_index, rows.row_indices, row_ids, encoding, rows.weights
    )


def _parsed(path: Path, schema: type[File]) -> File:
    try:
        return schema.model_validate_json(path.read_bytes(), extra="forbid")
    except ValidationError as error:
        faults = error.errors()
        invented = [fault for fault in faults if fault["type"] in _UNKNOWN_FIELD]
        place = ".".join(str(part) for part in (invented or faults)[0]["loc"])
        if invented:
            failure = f"{path.name} has the field {quoted(place)}, which this version never writes."
            raise Rejected(failure) from None
        raise OSError(f"{path} is no {error.title}: {place} {faults[0]['msg']}") from None
