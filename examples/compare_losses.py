"""Upload a table, bracket the label flips that break two models, and print the typed results.

    openapi-python-client generate --path docs/openapi.json --fail-on-warning \\
        --meta none --output-path breakdown_client
    PYTHONPATH=. python examples/compare_losses.py http://127.0.0.1:8000 table.csv LABEL

Set BREAKDOWN_KEY if the service needs a key.
"""

import os
import sys
from pathlib import Path

from breakdown_client import Client
from breakdown_client.api.batches import get_batch, submit_batch
from breakdown_client.api.datasets import upload_dataset
from breakdown_client.api.jobs import get_job
from breakdown_client.models import (
    BatchRequest,
    BreakdownRequest,
    BreakdownRequestEffort,
    BreakdownResult,
    FileOptions,
    LabelFlipContamination,
    Model,
    ModelLoss,
    Problem,
)
from breakdown_client.types import File

LOSSES = [ModelLoss.LOGISTIC, ModelLoss.SIGMOID]


def checked(answer):
    if isinstance(answer, Problem):
        sys.exit(f"{answer.code}: {answer.detail}")
    return answer


def main(url: str, path: str, label: str) -> None:
    key = os.environ.get("BREAKDOWN_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    client = Client(url, headers=headers, timeout=600, raise_on_unexpected_status=True)

    with open(path, "rb") as table:
        upload = FileOptions(file=File(table, Path(path).name), label=label)
        dataset = checked(upload_dataset.sync(client=client, body=upload))
    print(f"{dataset.n_rows} rows, {len(dataset.feature_names)} features")

    requests = [
        BreakdownRequest(
            kind="breakdown",
            dataset_id=dataset.id,
            model=Model(loss=loss, regularization=0.1),
            contamination=LabelFlipContamination(type_="label_flip"),
            effort=BreakdownRequestEffort.QUICK,
        )
        for loss in LOSSES
    ]
    batch = checked(submit_batch.sync(client=client, body=BatchRequest(jobs=requests)))
    while not batch.done:
        batch = checked(get_batch.sync(batch.id, client=client, wait=60))

    for loss, job_id in zip(LOSSES, batch.job_ids, strict=True):
        job = checked(get_job.sync(job_id, client=client))
        result = checked(job.error or job.result)
        if not isinstance(result, BreakdownResult):
            sys.exit(f"The job was {job.status}.")
        shown = (
            "no witness was found" if result.witness is None else f"{result.rows_upper} break it"
        )
        print(f"{loss}: at least {result.rows_lower} flips are needed; {shown}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
