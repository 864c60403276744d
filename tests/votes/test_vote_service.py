"""A vote over HTTP and from the command line."""

import numpy as np
import pandas as pd
import pytest

from breakdown import RobustClassifier, VoteClassifier
from breakdown.service.cli import main
from tests.reports.pages import ParsedPage
from tests.votes.small import clouds

SPEC = {"vote": {"loss": "logistic", "C": 1}, "parts": 8}
TREES = {"vote": {"estimator": "DecisionTreeClassifier", "params": {"max_depth": 2}}, "parts": 7}


def saved(path, labels="ab", apart=2.0, lacking=False):
    X, y = clouds(90, len(labels), apart=apart)
    frame = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "y": np.array([*labels])[y]})
    frame.mask(np.eye(90, 3) * [lacking, 0, 0] > 0).to_csv(path / "table.csv", index=False)
    return path / "table.csv", X, frame["y"]


@pytest.mark.parametrize("labels", ["ab", "aBc"])
def test_a_fit_job_predicts_as_the_estimator_does(client, http, tmp_path, labels):
    path, X, y = saved(tmp_path, labels)
    dataset = client.upload(path, label="y", **({"positive": "a"} if labels == "ab" else {}))
    job = client.run({"kind": "fit", "dataset_id": dataset.id, "model": SPEC})
    own = VoteClassifier(RobustClassifier("logistic", C=1), 8).fit(X, y)
    assert job.result.fit.training_error == pytest.approx(1 - own.score(X, y))
    rows = clouds(300, seed=1)[0]
    body = {"columns": ["u", "v"], "rows": rows.tolist()}
    found = http.post(f"/v1/jobs/{job.id}/predictions", json=body).json()
    assert 0 in found["scores"] and found["labels"] == own.predict(rows).tolist()
    assert "a vote of 8 copies" in ParsedPage(http.get(f"/v1/jobs/{job.id}/report").text).text


def test_imputed_medians_leave_a_proof_only_under_flips(client, http, tmp_path):
    dataset = client.upload(saved(tmp_path, apart=4, lacking=True)[0], label="y", missing="impute")
    asked = {"kind": "guarantee", "dataset_id": dataset.id, "model": TREES, "rows": 1}
    flips, drops = (
        client.run(asked | {"contamination": {"type": each}, "effort": "quick", "draws": 16})
        for each in ("label_flip", "drop")
    )
    assert flips.result.metrics.accuracy.proved and flips.request.shards == 2
    assert drops.result.method == "refits" and "imputed medians" in drops.result.no_proof_reason
    assert "proved not to change" in ParsedPage(http.get(f"/v1/jobs/{flips.id}/report").text).text


def test_the_command_line_passes_a_gate_and_verifies_it(service_url, tmp_path, capsys):
    words = ["audit", saved(tmp_path, apart=5)[0], "--label", "y", "--parts", 7, "--draws", 2]
    words += ["--url", service_url, "--effort", "quick"]
    assert main([*map(str, words)]) and "--parts needs" in capsys.readouterr().err
    words += ["--estimator", "DecisionTreeClassifier", "--param", "max_depth=2"]
    gate = ["--contamination", "label_flip", "--tolerate", 0.02, "--evidence", tmp_path / "saved"]
    assert main([*map(str, words + gate)]) == 0
    assert main(["verify", str(tmp_path / "saved")]) == 0
    assert main([*map(str, words)]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "PASS: It is proved" in printed and "only refitted" not in printed
