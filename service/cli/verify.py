"""`breakdown verify`: recheck a result on this machine, trusting nothing that the service says."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from workers.verification import Evidence

REJECTED = 1
_FILES = "job.json, dataset.json, table.csv, certificate.json and witness.csv"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "verify",
        help="recheck a result's certificate and witness",
        description="Rechecks a breakdown or loss_design result. Exits with 0 if its certificate "
        "and witness hold, 1 if not, and 2 on any other error.",
    )
    parser.add_argument(
        "source",
        metavar="JOB_ID | FOLDER",
        help=f"with --url, a job; without, a folder that holds {_FILES}",
    )
    parser.add_argument("--url", help="the service that ran the job")
    parser.add_argument(
        "--api-key", default=os.environ.get("BREAKDOWN_API_KEY"), help="or BREAKDOWN_API_KEY"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the downloaded files")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from workers.verification import Rejected, verify

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.source)
        if arguments.url:
            folder = arguments.save or Path(scratch)
            _download(arguments.url, arguments.api_key, arguments.source, folder)
        elif not folder.is_dir():
            raise OSError(f"{folder} is not a folder. To verify a job by its id, give --url.")
        evidence = _read(folder)
    try:
        for finding in verify(evidence):
            print(finding)
    except Rejected as failure:
        print(f"REJECTED. {failure}")
        return REJECTED
    print("Verified.")
    return 0


def _download(url: str, key: str | None, job_id: str, folder: Path) -> None:
    from service.client import Client

    with Client(url, key) as client:
        job = client.job(job_id)
        files = {"certificate.json": client.download(job_id, "certificate")}
        dataset = client.dataset(getattr(job.request, "dataset_id", ""))
        table = f"/v1/datasets/{quote(dataset.id, safe='')}/table.csv?row_index=true"
        files["table.csv"] = client.request("GET", table).content
        if job.kind == "breakdown":
            files["witness.csv"] = client.download(job_id, "witness.csv")
    files["job.json"] = job.model_dump_json().encode()
    files["dataset.json"] = dataset.model_dump_json().encode()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _read(folder: Path) -> "Evidence":
    from pydantic import ValidationError

    from api_schemas.datasets import Dataset
    from api_schemas.jobs import Job
    from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
    from api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult
    from service.tables.export import read_export
    from workers.tasks.certificates import CertificateFile
    from workers.verification import Evidence

    try:
        job = Job.model_validate_json((folder / "job.json").read_bytes())
        dataset = Dataset.model_validate_json((folder / "dataset.json").read_bytes())
        file = CertificateFile.model_validate_json((folder / "certificate.json").read_bytes())
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part) for part in fault["loc"])
        raise OSError(f"A file in {folder} is no {error.title}: {place} {fault['msg']}") from None
    request, result = job.request, job.result
    if not isinstance(request, BreakdownRequest | LossDesignRequest) or not isinstance(
        result, BreakdownResult | LossDesignResult
    ):
        raise OSError("job.json is not a breakdown or loss_design job that succeeded.")
    table = read_export(folder / "table.csv", dataset)
    if table.row_indices is None:
        raise OSError("Rows were dropped on upload: download table.csv with ?row_index=true.")
    contaminated = None
    if (folder / "witness.csv").exists():
        witness = read_export(folder / "witness.csv", dataset)
        contaminated = witness.features, witness.signs
    return Evidence(
        request, result, file, dataset, table.features, table.signs, table.row_indices, contaminated
    )
