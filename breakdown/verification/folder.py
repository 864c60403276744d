"""The folder that holds a result's evidence: how it is written, and how it is read.

The evidence of several jobs is a folder with one such folder for each, named as `line-2` is.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.export import read_export, read_scores
from breakdown.data.identity import Provenance
from breakdown.data.table import Table
from breakdown.results.certificates import CERTIFIED_KINDS, CertificateFile, OwnModelFile
from breakdown.verification.evidence import Evidence, Rejected, require
from breakdown.wording import listed, quoted

File = TypeVar("File", bound=BaseModel)

OWN_MODEL = "own_model.json"
_ARGUMENTS = ("arguments.json", "arguments.npz")
_OF_A_TABLE = ("dataset.json", "table.csv", "provenance.json")
_OF_THE_TEST_TABLE = tuple(f"test_{name}" for name in _OF_A_TABLE)
_OF_ANY_JOB = ("job.json", "certificate.json", *_OF_A_TABLE)
_READ_IF_THERE = ("witness.csv", "scores.csv", OWN_MODEL)
NAMES = (*_OF_ANY_JOB, *_READ_IF_THERE, *_OF_THE_TEST_TABLE, *_ARGUMENTS)
_PART = re.compile(r"(?:line|part)-(\d+)")
_UNKNOWN_FIELD = ("extra_forbidden", "unexpected_keyword_argument")


def require_checkable(kind: str) -> None:
    if kind not in CERTIFIED_KINDS:
        detail = (
            f"A `{kind}` result has no evidence. That comes from {listed([*CERTIFIED_KINDS])} jobs."
        )
        raise ServiceError(404, "certificate_not_found", detail)


def write(folder: Path, files: Mapping[str, Iterable[bytes]]) -> None:
    """Earlier evidence there is replaced whole, once the new is written. No other file is touched.

    It holds the user's rows, so only its owner can read it, whatever the umask.
    """
    require_free(folder, files)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as drafts:
        for name, chunks in files.items():
            Path(drafts, name).touch(0o600)
            with Path(drafts, name).open("wb") as file:
                file.writelines(chunks)
        discard(folder)
        for name in files:
            Path(drafts, name).replace(folder / name)


def require_free(folder: Path, names: Iterable[str] = NAMES) -> None:
    """Refuses a folder in which a file of the user's would be overwritten, or read as evidence."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Save the evidence to a folder.")
    others = {*names, *_READ_IF_THERE} - _saved_in(folder)
    if taken := sorted(name for name in others if os.path.lexists(folder / name)):
        raise FileExistsError(f"{folder} has its own {listed(taken)}. Save to an empty folder.")


def discard(folder: Path) -> None:
    """Removes the evidence that it holds, of one job or of several."""
    for part in _parts_in(folder):
        discard(part)
        if not any(part.iterdir()):
            part.rmdir()
    for name in _saved_in(folder):
        (folder / name).unlink(missing_ok=True)


def jobs_in(folder: Path) -> list[Path]:
    """The folder of each job whose evidence it holds."""
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder of evidence.")
    return [folder] * (folder / "job.json").exists() + _parts_in(folder) or [folder]


def digest(name: str, content: bytes) -> str:
    """JSON may be laid out again, as an editor does, without a change in what it says."""
    if name.endswith(".json"):
        content = json.dumps(json.loads(content), sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()


def _parts_in(folder: Path) -> list[Path]:
    """The folders of several jobs, in order."""
    named = [each for each in folder.glob("*-*") if _PART.fullmatch(each.name)]
    parts = [each for each in named if (each / "job.json").exists() and not each.is_symlink()]
    return sorted(parts, key=lambda each: int(each.name.partition("-")[2]))


def _saved_in(folder: Path) -> set[str]:
    """The names of the files that belong to the evidence there, if there is any."""
    try:
        job = json.loads((folder / "job.json").read_bytes())
        request, result = dict(job["request"]), dict(job["result"])
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    names = {*_OF_ANY_JOB, *_OF_THE_TEST_TABLE * bool(request.get("test_dataset_id"))}
    if (folder / OWN_MODEL).exists():
        names |= {OWN_MODEL, *_ARGUMENTS}
    elif result.get("witness"):
        names.add("witness.csv")
    names |= {"scores.csv"} if request.get("kind") == "guarantee" else set()
    return names if (folder / "certificate.json").exists() else set()


def read(folder: Path) -> Evidence:
    job = _parsed(folder / "job.json", Job)
    if job.request.kind not in CERTIFIED_KINDS or job.result is None:
        kinds = listed([*CERTIFIED_KINDS])
        raise OSError(f"job.json is not a job that succeeded, of one of the kinds {kinds}.")
    if (job.kind, job.status, job.error) != (job.request.kind, "succeeded", None):
        raise Rejected("In job.json, the job's kind or status is not that of its result.")
    certificate = _parsed(folder / "certificate.json", CertificateFile)
    table, contaminated = _table(folder), None
    test = _table(folder, "test_") if getattr(job.request, "test_dataset_id", None) else None
    witness = getattr(job.result, "witness", None)
    own = _own_model(folder) if (folder / OWN_MODEL).exists() else None
    if witness is not None and own is None and (folder / "witness.csv").exists():
        more = sum(one.count for one in witness.inserted) - witness.n_dropped
        contaminated = read_export(
            folder / "witness.csv", table.dataset, table.dataset.n_rows + more
        )
    scores = None
    if job.request.kind == "guarantee" and (folder / "scores.csv").exists():
        scores = read_scores((folder / "scores.csv").read_bytes(), test or table)
    return Evidence(job.request, job.result, certificate, table, test, contaminated, scores, own)


def _own_model(folder: Path) -> OwnModelFile:
    own = _parsed(folder / OWN_MODEL, OwnModelFile)
    for name in ("job.json", *_ARGUMENTS, *["scores.csv"] * (folder / "scores.csv").exists()):
        same = False
        with suppress(ValueError):
            same = own.sha256.get(name) == digest(name, (folder / name).read_bytes())
        require(same, f"{name} has changed since it was saved.")
    return own


def _table(folder: Path, prefix: str = "") -> Table:
    dataset = _parsed(folder / f"{prefix}dataset.json", Dataset)
    rows = read_export(folder / f"{prefix}table.csv", dataset)
    if rows.row_indices is None:
        raise OSError("Rows were dropped or weighted: download table.csv with ?row_index=true.")
    table = rows.table(dataset)
    if (folder / f"{prefix}provenance.json").exists():
        table = _parsed(folder / f"{prefix}provenance.json", Provenance).added_to(table)
        known = all(each.codes.max(initial=0) < len(each.names) for each in table.groups)
        same = known and rows.has_groups_of(table)
        require(same or not rows.groups, "table.csv and provenance.json differ in their groups.")
        return table
    if dataset.group_columns:
        raise OSError(f"{prefix}provenance.json is missing, and only it has the rows' groups.")
    return table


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
