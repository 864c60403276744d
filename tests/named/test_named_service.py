"""An estimator by name on two rq workers and a real Redis, and from the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.rig.cluster import Cluster, eventually
from breakdown.jobs.running import LocalContext, answer
from breakdown.service.cli import main
from breakdown.workers.datasets import Datasets
from breakdown.workers.ids import KEYLESS
from tests.reports.pages import ParsedPage

BOOSTING = {
    "estimator": "HistGradientBoostingClassifier",
    "params": {"max_iter": 3, "min_samples_leaf": 3, "learning_rate": 0.5, "max_features": 0.5},
}
TREE = {"estimator": "DecisionTreeClassifier", "params": {"max_depth": 3}}
SLOW = {"estimator": "RandomForestClassifier", "params": {"n_estimators": 2000}}
FLIPS = {"contamination": {"type": "label_flip"}, "effort": "quick"}
TREE_FLAGS = ["--estimator", "DecisionTreeClassifier", "--param", "max_depth=3", "--draws", "4"]


@pytest.fixture(scope="module")
def cluster(redis_url, tmp_path_factory):
    limits = {"time_limit_grace_seconds": 1, "max_job_memory_bytes": 700 * 2**20}
    with Cluster(tmp_path_factory.mktemp("named"), redis_url, **limits) as found:
        yield found.ready()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "table.csv"
    ill = np.arange(80) % 2
    columns = {"dose": (rng.normal(size=80) + ill).round(2), "site": rng.choice([*"abc"], 80)}
    pd.DataFrame(columns | {"y": np.where(ill, "ill", "well")}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def dataset(cluster, table):
    return cluster.client.upload(table, label="y", positive="ill")


def guarantee(dataset, model, **fields):
    return (
        {"kind": "guarantee", "dataset_id": dataset.id, "model": model, "rows": 4} | FLIPS | fields
    )


@pytest.fixture(scope="module")
def boosted(cluster, dataset):
    return cluster.client.run(guarantee(dataset, BOOSTING, draws=6, shards=3, seed=5))


@pytest.fixture
def command(cluster, capsys):
    def run(*words):
        code = main([*map(str, words), "--url", cluster.url])
        printed = capsys.readouterr()
        return code, " ".join((printed.out + printed.err).split())

    return run


def frame(cluster, path):
    return pd.read_csv(io.BytesIO(cluster.http.get(path).content))


def in_process(cluster, request):
    table = Datasets(cluster.store, KEYLESS).load(request.dataset_id)
    return answer(request.model_copy(update={"shards": 1}), LocalContext(table))


def test_shards_on_two_workers_give_what_one_process_does(cluster, boosted):
    assert len(cluster.events("Unit started", job_id=boosted.id)) == 4
    assert boosted.result == in_process(cluster, boosted.request)


def test_the_downloads_reproduce_the_witness_with_scikit_learn_alone(cluster, dataset, boosted):
    clean = frame(cluster, f"/v1/datasets/{dataset.id}/table.csv")
    bad, rows = (frame(cluster, f"/v1/jobs/{boosted.id}/{n}.csv") for n in ("witness", "rows"))
    assert bad.y[rows.row_index].tolist() == rows.new_label.tolist()
    assert (bad.y != clean.y).sum() == len(rows) > 0
    own = HistGradientBoostingClassifier(**BOOSTING["params"], random_state=5)
    features, accuracy = dataset.feature_names, boosted.result.metrics.accuracy
    for rows, figure in (bad, accuracy.shown), (clean, accuracy.clean):
        assert own.fit(rows[features], rows.y).score(clean[features], clean.y) == figure
    scores = frame(cluster, f"/v1/jobs/{boosted.id}/scores.csv")
    assert scores.score.to_numpy() == pytest.approx(-own.decision_function(clean[features]))
    assert scores.proved_low.isna().all()


def test_the_report_claims_no_proof_and_gives_the_request_back(cluster, boosted):
    page = ParsedPage(cluster.client.download(boosted.id, "report").decode())
    page.assert_self_contained_and_inert()
    assert "proved" not in " ".join([page.text, *page.plot_texts]).lower()
    assert all(words in page.text for words in ("random: worst", "by seed", "max_iter=3"))
    assert "None" not in page.text


def test_verify_confirms_it_and_rejects_a_changed_figure(command, boosted, tmp_path, capsys):
    assert command("verify", boosted.id, "--save", tmp_path)[0] == 0
    job = json.loads((tmp_path / "job.json").read_text())
    job["result"]["random"]["metrics"]["accuracy"]["worst"] = 1.0
    (tmp_path / "job.json").write_text(json.dumps(job))
    assert main(["verify", str(tmp_path)]) == 1
    assert "random.metrics.accuracy.worst" in capsys.readouterr().out


def test_what_the_service_will_not_do_for_an_estimator(cluster, dataset, boosted):
    rows = {"columns": ["dose", "site"], "rows": [[1, "a"]]}
    scored = cluster.http.post(f"/v1/jobs/{boosted.id}/predictions", json=rows)
    assert (scored.status_code, "keeps no estimator" in scored.text) == (409, True)
    own = cluster.http.post("/v1/jobs", json=guarantee(dataset, {"estimator": "own"}))
    assert (own.status_code, own.json()["code"]) == (422, "unknown_estimator")


def test_a_study_and_a_comparison_mix_estimators_and_specs(cluster, dataset):
    flips = {"type": "label_flip", "levels": [0, 8]}
    study = {"kind": "pab", "dataset_id": dataset.id, "perturbation": flips, "replications": 4}
    study["models"] = [TREE, {"loss": "logistic", "C": 1}]
    audit = {"kind": "breakdown", "dataset_id": dataset.id, "model": TREE, "draws": 3} | FLIPS
    batch = cluster.client.submit_batch([study | {"shards": 2}, audit])
    cluster.client.wait_batch(batch.id)
    studied, audited = cluster.client.batch_results(batch.id)
    assert studied.result == in_process(cluster, studied.request)
    assert studied.result.curves[0].points[0].pab == 0
    for path in f"batches/{batch.id}", f"jobs/{studied.id}", f"jobs/{audited.id}":
        text = ParsedPage(cluster.http.get(f"/v1/{path}/report").raise_for_status().text).text
        assert "DecisionTreeClassifier(max_depth=3" in text
    assert "proved" not in text.lower() and "90°" not in text


def test_a_killed_runner_leaves_the_same_answer(cluster, dataset, tmp_path):
    job = cluster.client.submit(guarantee(dataset, TREE, draws=300, shards=2))
    started = eventually(lambda: cluster.events("Unit started", job_id=job.id))
    cluster.descendants()[started[0]["runner_pid"]].kill()
    job = cluster.client.wait(job.id)
    assert job.attempts == 2
    assert job.result == in_process(cluster, job.request)


def test_a_cancel_and_a_time_limit_stop_the_training(cluster, dataset):
    job = cluster.client.submit(guarantee(dataset, SLOW, shards=1))
    started = eventually(lambda: cluster.events("Unit started", job_id=job.id))
    assert cluster.client.cancel(job.id).status == "canceled"
    eventually(lambda: started[0]["runner_pid"] not in cluster.descendants())
    job = cluster.client.submit(guarantee(dataset, SLOW, shards=1, time_limit_s=0.1))
    assert cluster.client.wait(job.id).error.code == "time_limit_exceeded"


def test_a_forest_that_outgrows_the_memory_limit_fails_alone(cluster, dataset):
    # Each node of each tree holds a number for every class.
    rng = np.random.default_rng(0)
    many = cluster.client.upload(rng.normal(size=(5000, 2)), np.arange(5000) % 100)
    model = SLOW | {"estimator": "ExtraTreesClassifier"}
    job = cluster.client.submit(guarantee(many, model, shards=1))
    assert cluster.client.wait(job.id).error.code == "memory_limit_exceeded"
    assert cluster.client.run(guarantee(dataset, TREE, rows=0)).status == "succeeded"


def test_the_guarantee_command(command, table, tmp_path):
    asked = ["guarantee", table, "--label", "y", "--contamination", "drop", "--rows", 3]
    more = ["--param", "max_leaf_nodes=None", "--param", '{"max_features": 1.0}']
    code, text = command(*asked, *TREE_FLAGS, *more, "--effort", "quick")
    assert (
        code == 0
        and "DecisionTreeClassifier(max_depth=3, random_state=0, max_features=1.0)" in text
    )
    assert "Random: 4 draws of 3 bad rows" in text and "proved" not in text
    for flags, cause in (
        ([*TREE_FLAGS, "--param", "class_weight=even"], "--param class_weight:"),
        ([*TREE_FLAGS, "--C", 1], "--C belongs to --loss"),
        (["--loss", "logistic", "--param", "max_depth=3"], "--param needs --estimator"),
    ):
        code, text = command(*asked, *flags)
        assert code == 2 and cause in text


def test_the_audit_command(command, table, tmp_path):
    asked = ["audit", table, "--label", "y", *TREE_FLAGS, "--effort", "quick"]
    code, text = command(*asked, "--contamination", "label_flip", "--tolerate", "10%")
    assert code == 1 and "FAIL:" in text and "random: worst" in text and "proved" not in text
    code, text = command(*asked, "--report", tmp_path / "report.html")
    assert code == 0 and text.count("DecisionTreeClassifier, against") == 3
    assert "proved" not in text + ParsedPage((tmp_path / "report.html").read_text()).text
