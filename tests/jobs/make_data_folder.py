"""Writes a data folder, and the answers that the service gave from it.

    python -m tests.jobs.make_data_folder tests/jobs/data_folder_v2

Run it when a new format is introduced. The folders of released formats must never be rewritten.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from benchmarks.rig.cluster import Cluster
from breakdown.api_schemas.kinds import JobRequest
from breakdown.workers.dispatch.embedded import EmbeddedDispatcher
from breakdown.workers.ids import Unit
from breakdown.workers.intake import Intake
from breakdown.workers.ledger import Ledger
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store.folder import FolderStore

MODEL = {"loss": "logistic", "regularization": 0.1}
NEW_ROWS = {"columns": ["dose", "site"], "rows": [[1.0, "a"], [None, "b"]]}


def table():
    doses = np.random.default_rng(0).normal(size=24).round(2).tolist()
    rows = [[f"r{n}", d + 2 * (n % 2), "ab"[n % 3 == 0], "ny"[n % 2]] for n, d in enumerate(doses)]
    rows[0][1] = None
    options = {"label": "outcome", "id_column": "id", "missing": "impute"}
    return {"columns": ["id", "dose", "site", "outcome"], "rows": rows, **options}


def record(cluster):
    client = cluster.ready().client
    dataset_id = client.request("POST", "/v1/datasets/inline", json=table()).json()["id"]
    fit = {"kind": "fit", "dataset_id": dataset_id, "model": MODEL, "effort": "quick"}
    fit_id = client.submit(fit, "kept key", wait=60).id
    flips = fit | {"kind": "breakdown", "contamination": {"type": "label_flip"}}
    breakdown_id = client.run(flips).id
    pab = {"kind": "pab", "dataset_id": dataset_id, "models": [MODEL], "replications": 11}
    zero_fit = flips | {"model": {"loss": "logistic", "regularization": 100, "l1_ratio": 1}}
    endless = {"kind": "pab", "scenario": "toy", "replications": 10_000}
    batch = client.submit_batch([pab, zero_fit, fit, endless])
    client.cancel(batch.job_ids[3])
    client.wait_batch(batch.id)
    client.request("DELETE", f"/v1/jobs/{batch.job_ids[2]}")
    paths = [f"/v1/datasets/{dataset_id}", f"/v1/batches/{batch.id}"]
    paths += [f"/v1/jobs/{job['id']}" for job in cluster.http.get("/v1/jobs").json()["items"]]
    paths.append(f"/v1/jobs/{breakdown_id}/certificate")
    predictions = client.request("POST", f"/v1/jobs/{fit_id}/predictions", json=NEW_ROWS).json()
    return {
        "answers": {path: client.request("GET", path).json() for path in paths},
        "fit": {"id": fit_id, "request": fit, "key": "kept key", "predictions": predictions},
        "breakdown_id": breakdown_id,
        "deleted_id": batch.job_ids[2],
    }


def interrupted_job(store, request):
    queue = EmbeddedDispatcher(WorkerSettings(workers=0))
    job_id = Intake(store, queue, 1).submit_job(TypeAdapter(JobRequest).validate_python(request))
    Ledger(store).begin(Unit(job_id))
    return job_id


def main(target):
    with tempfile.TemporaryDirectory() as folder:
        with Cluster(folder, workers=1) as cluster:
            expected = record(cluster)
        store = FolderStore(cluster.data_dir)
        expected["interrupted_id"] = interrupted_job(store, expected["fit"]["request"])
        shutil.copytree(store.root, target / "data", ignore=shutil.ignore_patterns("scratch"))
    (target / "expected.json").write_text(json.dumps(expected) + "\n")
    (target / ".gitattributes").write_text("* -text\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
