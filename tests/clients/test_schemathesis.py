"""Requests made up from the OpenAPI document get no 5xx, and only the answers it describes.

BREAKDOWN_TEST_EXAMPLES and BREAKDOWN_TEST_SEED make the run longer, or different.
"""

import json
import os
import subprocess
import sys

from breakdown.client import Client
from breakdown.service.private import private_service

SCHEMATHESIS = "import gc; gc.set_threshold(50_000); import schemathesis.cli as c; c.schemathesis()"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
TABLE = {
    "columns": ["dose", "site", "outcome"],
    "rows": [[i % 7 + 3 * (i % 2), "ab"[i % 3 == 0], ["no", "yes"][i % 2]] for i in range(30)],
    "label": "outcome",
}
# Made-up ids only ever meet a 404, so most requests get real ones. Deleting gets made-up ones.
CONFIG = """
[dictionaries]
jobs = {{ values = {jobs} }}
batches = {{ values = ["{batch}"] }}
datasets = {{ values = ["{dataset}"] }}

[parameters]
"query.wait" = 0

[phases.fuzzing]
extra-data-sources = {{ responses = false }}

[phases.coverage]
extra-data-sources = {{ responses = false }}

[phases.examples]
extra-data-sources = {{ responses = false }}

# A batch is a list of the jobs' requests, whose thousands of boundary cases are covered already.
[[operations]]
include-name = "POST /v1/batches"
phases.coverage.enabled = false

# A check takes the same request as a job.
[[operations]]
include-name = "POST /v1/checks"
phases.coverage.enabled = false

# Only one of the jobs has a witness, and few made-up values of `of` name one.
[[operations]]
include-name = "GET /v1/jobs/{{job_id}}/witness.csv"
parameters = {{ "path.job_id" = "{bracket}" }}

[[operations]]
exclude-method = "DELETE"

[operations.parameters]
"path.job_id" = {{ dictionary = "jobs", probability = 0.8 }}
"path.batch_id" = {{ dictionary = "batches", probability = 0.8 }}
"path.dataset_id" = {{ dictionary = "datasets", probability = 0.8 }}
"body.dataset_id" = {{ dictionary = "datasets", probability = 0.9 }}
"""


def test_no_server_error_and_no_undeclared_answer(tmp_path):
    with private_service(workers=1) as url, Client(url) as client:
        dataset_id = client.request("POST", "/v1/datasets/inline", json=TABLE).json()["id"]
        common = {"dataset_id": dataset_id, "effort": "quick"}
        requests = [
            {"kind": "fit", "model": {"loss": "logistic"}, **common},
            {"kind": "breakdown", "model": {"loss": "logistic"}, **common},
            {"kind": "overlap", **common},
        ]
        batch = client.wait_batch(client.submit_batch(requests).id)
        assert batch.counts.succeeded == len(requests)
        jobs, bracket = json.dumps(batch.job_ids), batch.job_ids[1]
        config = CONFIG.format(jobs=jobs, bracket=bracket, batch=batch.id, dataset=dataset_id)
        (tmp_path / "schemathesis.toml").write_text(config)
        done = subprocess.run(
            [
                *(sys.executable, "-c", SCHEMATHESIS, "run", f"{url}/openapi.json"),
                f"--checks={','.join(CHECKS)}",
                "--phases=examples,coverage,fuzzing",
                f"--max-examples={os.environ.get('BREAKDOWN_TEST_EXAMPLES', '12')}",
                f"--seed={os.environ.get('BREAKDOWN_TEST_SEED', '0')}",
                "--generation-database=none",
                "--suppress-health-check=all",
                "--request-timeout=120",
                "--report-har-path=requests.har",
                "--no-color",
            ],
            cwd=tmp_path,
            env=os.environ | {"NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    entries = json.loads((tmp_path / "requests.har").read_text())["log"]["entries"]
    served = [entry["request"]["url"] for entry in entries if entry["response"]["status"] == 200]
    for route in ("witness.csv", "table.csv", "certificate", "results"):
        assert any(route in url for url in served), f"No request reached {route}."
