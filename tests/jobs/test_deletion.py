"""What is deleted is gone from the disk, and a remote call leaves no table behind."""

import io
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from benchmarks.rig.cluster import BREAKDOWN, Cluster, clean_environment, eventually
from benchmarks.rig.stand_in_jobs import dataset_id, save_dataset, single
from breakdown.api_schemas.problems import ServiceError
from breakdown.client import Client
from breakdown.data.table import table_from_arrays
from breakdown.service.audit.plan import parse_request
from breakdown.service.cli import main
from breakdown.workers import ids
from breakdown.workers.datasets import Copies, Datasets
from breakdown.workers.ids import KEYLESS, Caller
from breakdown.workers.intake import Intake
from breakdown.workers.jobs import Jobs
from breakdown.workers.ledger import Ledger
from tests.jobs.test_store import empty_queue, removal_of, sweeper_of

MODEL = {"loss": "logistic", "regularization": 0.1, "standardize": False}
QUICK = {"effort": "quick", "contamination": {"type": "label_flip"}}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("real"), workers=1) as cluster:
        yield cluster.ready()


def rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 2))
    return X, (X[:, 0] + rng.normal(size=30) > 0).astype(int)


def stored(folder):
    files = (path for path in folder.glob("*/**/*") if path.parent.name != "scratch")
    return b"".join(path.read_bytes() for path in files if path.is_file())


def values_on_disk(cluster, X):
    """How many of the first column's, as raw numbers or as text."""
    content = stored(cluster.data_dir)
    return sum(x.tobytes() in content or repr(float(x)).encode() in content for x in X[:, 0])


def test_a_deleted_dataset_takes_its_jobs_copies_of_its_rows_along(real):
    client, (X, y) = real.client, rows(0)
    table = client.upload(X, y).id
    fit, mapped, guarantee, gate = (
        client.run({"dataset_id": table, **request})
        for request in [
            {"kind": "fit", "model": MODEL | {"kernel": {"type": "gaussian"}}},
            {"kind": "prediction_map", "models": [MODEL], "resolution": 5},
            {"kind": "guarantee", "model": MODEL, "rows": 1, **QUICK},
            {"kind": "breakdown", "model": MODEL, **QUICK},
        ]
    )
    assert values_on_disk(real, X) == 30
    client.request("DELETE", f"/v1/datasets/{table}")
    assert values_on_disk(real, X) == 0
    assert {path.suffix for path in real.data_dir.rglob("attachment.*")} == {".certificate"}

    assert [client.job(job.id) for job in (fit, guarantee, gate)] == [fit, guarantee, gate]
    assert client.job(mapped.id).result == mapped.result.model_copy(update={"sample": []})
    for job in (fit, mapped, guarantee, gate):
        assert b"<html" in client.download(job.id, "report")
    with pytest.raises(ServiceError, match="Deleting its dataset removed"):
        client.download(guarantee.id, "scores.csv")
    client.upload(X, y)
    refused = real.http.post(f"/v1/jobs/{fit.id}/predictions", json={})
    assert refused.json()["code"] == "predictor_not_found"
    assert main(["verify", "--url", real.url, gate.id]) == 0

    client.delete_dataset(table, with_jobs=True)
    assert table.encode() not in stored(real.data_dir)


def test_a_remote_call_leaves_no_row_and_spares_the_users_own_upload(real):
    (X, y), (X_test, y_test) = rows(1), rows(2)
    ask = {"rows": 1, "X_test": X_test, "y_test": y_test, "effort": "quick"}
    before = real.store.list("datasets")
    with ThreadPoolExecutor(3) as threads:
        results = [*threads.map(lambda _: real.client.guarantee(MODEL, X, y, **ask), range(3))]
    assert [len(result.scores()) for result in results] == [30] * 3
    assert real.store.list("datasets") == before and values_on_disk(real, X) == 0
    assert real.client.job(results[0].job.id).status == "succeeded"

    with pytest.raises(ServiceError, match="zero"):
        real.client.audit(MODEL | {"regularization": 100, "l1_ratio": 1}, X, y, effort="quick")
    assert real.store.list("datasets") == before

    with Client(real.url, keep_uploads=True) as keeping:
        kept = keeping.audit(MODEL, X, y, effort="quick").job
    again = real.client.audit(MODEL, X, y, effort="quick").job
    assert again.request.dataset_id == kept.request.dataset_id
    assert [main(["verify", "--url", real.url, job.id]) for job in (kept, again)] == [0, 0]


def test_a_command_keeps_its_upload_only_if_it_is_asked_to(real, tmp_path, capsys):
    X, y = rows(3)
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).write_csv(tmp_path / "t.csv")
    words = f"guarantee {tmp_path}/t.csv --label y --loss logistic --C 1 --contamination drop"
    words += f" --rows 1 --effort quick --json --url {real.url}"
    assert main(words.split()) == 0 and values_on_disk(real, X) == 0
    capsys.readouterr()
    assert main([*words.split(), "--keep-uploads"]) == 0
    verify = ["verify", "--url", real.url, json.loads(capsys.readouterr().out)["job_id"]]
    (tmp_path / "table.csv").write_text("theirs")
    assert main([*verify, "--save", str(tmp_path)]) == 2
    assert (tmp_path / "table.csv").read_text() == "theirs"
    assert main(verify) == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_leaves_no_upload(api, tmp_path, gate, stop):
    (tmp_path / "t.csv").write_text("x,y\n1,a\n2,b\n")
    (tmp_path / "jobs").write_text(json.dumps(single(f"await {gate}", dataset_id=None)))
    before = api.store.list("datasets")
    with subprocess.Popen(
        [*BREAKDOWN, "submit", "jobs", "--table", "t.csv", "--label", "y", "--url", api.url],
        cwd=tmp_path,
        env=clean_environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        eventually(lambda: str(gate) in api.http.get("/v1/jobs?status=running").text)
        assert api.store.list("datasets") != before
        command.send_signal(stop)
    assert (command.returncode, api.store.list("datasets")) == (130, before)


def test_an_interrupted_block_cancels_its_jobs_and_spares_an_upload_made_meanwhile(api, gate):
    def upload(client):
        return client.upload(io.BytesIO(b"x,y\n7,a\n8,b\n"), label="y").id

    with pytest.raises(KeyboardInterrupt), api.client.workspace() as inside:
        job = inside.submit(single(f"await {gate}", dataset_id=upload(inside)))
        own = upload(api.client)
        raise KeyboardInterrupt
    assert api.client.job(job.id).status == "canceled"
    assert [name for name in api.store.list("datasets") if own in name] == [own]


def test_what_a_job_writes_after_its_dataset_went_is_removed(launch, gate):
    cluster = launch(workers=1).ready()
    job = cluster.client.submit(single(f"attach-after {gate}"))
    cluster.runner_of(job.id)
    # As when a job is accepted just after a deletion has looked for its users.
    Copies(cluster.store).delete(dataset_id())
    gate.touch()
    assert cluster.client.wait(job.id).status == "succeeded"
    eventually(lambda: b"every row" not in stored(cluster.data_dir))


def test_an_abandoned_workspace_goes_once_its_jobs_are_long_over(store):
    caller, removal = Caller("a" * 32).in_workspace("killed"), removal_of(store)
    table = Datasets(store, caller).save(table_from_arrays([[0], [1]], [0, 1])).id
    request = parse_request(single(dataset_id=table))
    job_id = Intake(store, empty_queue(), 9).submit_job(request, None, caller)
    removal.delete_idle_workspaces(0)
    Jobs(store, empty_queue(), caller).cancel(job_id)
    sweeper_of(store, None).run_once()
    assert len(store.list("datasets")) == 1
    removal.delete_idle_workspaces(0)
    assert store.list("datasets") == []


def test_retention_counts_each_owners_copy_alone(store):
    busy, idle = Caller("a" * 32), Caller("b" * 32)
    for caller in (busy, idle):
        table = Datasets(store, caller).save(table_from_arrays([[0], [1]], [0, 1])).id
    Intake(store, empty_queue(), 9).submit_job(parse_request(single(dataset_id=table)), None, busy)
    sweeper_of(store, 1e-12).run_once()
    assert [len(Datasets(store, caller).page(9)[0]) for caller in (busy, idle)] == [1, 0]


def test_a_job_deleted_from_a_batch_leaves_no_request(store):
    save_dataset(store)
    intake, jobs = Intake(store, empty_queue(), 9), Jobs(store, empty_queue())
    requests = [parse_request(single(f"name-{place}")) for place in range(6)]
    batch = jobs.batch(intake.submit_batch(requests, "key"))

    def names_stored():
        content = bytes(store.read(f"submissions/{ids.token_of(batch.id[6:])}"))
        return [place for place in range(6) if f"name-{place}".encode() in content]

    with ThreadPoolExecutor(3) as threads:
        [*threads.map(jobs.delete, batch.job_ids[3:])]
    assert names_stored() == [0, 1, 2]
    Ledger(store).delete(batch.job_ids[0])  # All that an earlier release did.
    sweeper_of(store, 1).run_once()
    assert names_stored() == [1, 2]
    assert [job.request.name for job in jobs.batch_jobs(batch.id)] == ["name-1", "name-2"]
    assert intake.submit_batch(requests, "key") == batch.id
    removal_of(store).delete_dataset(KEYLESS, dataset_id(), with_jobs=True)
    assert store.list("submissions") == []
