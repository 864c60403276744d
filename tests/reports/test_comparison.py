"""One report and one CSV for a batch."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from breakdown.reports.comparison import Comparison, Line
from breakdown.reports.pages import comparison_page
from tests.reports.pages import ParsedPage
from tests.reports.tables import MARKUP

LABELS = (np.arange(60) % 3 == 0).astype(int)
FEATURES = np.random.default_rng(1).standard_normal((60, 2)) + 1.5 * LABELS[:, None]
MODEL = {"loss": "logistic", "C": 1, "standardize": False}


def test_each_job_has_a_line_with_its_own_figures(client):
    asked = {"dataset_id": client.upload(FEATURES, LABELS).id, "model": MODEL, "effort": "quick"}
    flips = asked | {"contamination": {"type": "label_flip"}}
    gate = flips | {"kind": "breakdown", "tolerate_fraction": 0.02}
    gate["criterion"] = {"type": "angle"}
    requests = [
        gate | {"name": "=1+1"},
        gate | {"name": MARKUP, "tolerate_fraction": 0.9, "model": MODEL | {"C": 1e-4}},
        flips | {"kind": "guarantee", "rows": 1},
        gate | {"model": {"loss": "logistic", "regularization": 100, "l1_ratio": 1}},
    ]
    batch = client.wait_batch(client.submit_batch(requests).id)
    passed, failed, guarantee, _ = (job.result for job in client.batch_results(batch.id))
    sheet = client.request("GET", f"/v1/batches/{batch.id}/results.csv").text
    lines = [*csv.DictReader(io.StringIO(sheet))]

    assert [line["job_id"] for line in lines] == batch.job_ids
    assert [line["name"] for line in lines] == ["'=1+1", MARKUP, "job 3", "job 4"]
    assert [line["verdict"] for line in lines] == ["pass", "fail", "", ""]
    assert lines[3]["status"] == "failed" and "constant classifier" in lines[3]["summary"]
    predicted = LogisticRegression(C=1).fit(FEATURES, LABELS).predict(FEATURES)
    for line in (lines[0], lines[2]):
        assert float(line["accuracy"]) == pytest.approx(np.mean(predicted == LABELS))
        balanced = balanced_accuracy_score(LABELS, predicted)
        assert float(line["balanced_accuracy"]) == pytest.approx(balanced)
    assert float(lines[2]["accuracy_proved"]) == guarantee.metrics.accuracy.proved
    assert "no_better_than_majority" in lines[1]["warnings"].split()

    page = ParsedPage(client.request("GET", f"/v1/batches/{batch.id}/report").text)
    page.assert_self_contained_and_inert()
    assert page.tags["svg"] == 1 and "1 passed, 1 failed the gate" in page.text
    assert "66.7%*" in page.text and passed.assumptions[0].message in page.text
    for line, result in zip(lines, (passed, failed), strict=False):
        assert (int(line["rows_lower"]), int(line["rows_upper"])) == (
            result.rows_lower,
            result.rows_upper,
        )
    assert f"=1+1: {passed.rows_lower} to {passed.rows_upper}" in page.plot_texts


def test_a_full_batch_that_is_unfinished_or_deleted_still_has_a_report(http):
    waiting = Line("job_1", "x" * 200, "fit", "queued", "logistic")
    lines = [replace(waiting, name=f"job {at}") for at in range(1000)]
    page = ParsedPage(comparison_page(Comparison(lines, "batch_1", [])))
    assert page.tags["tr"] == 1001 and "1,000 still queued" in page.text
    assert "No job is left" in comparison_page(Comparison([], "batch_1", []))
    for route in ("report", "results.csv"):
        assert http.get(f"/v1/batches/batch_0/{route}").json()["code"] == "batch_not_found"
