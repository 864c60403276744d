import numpy as np
from sklearn.linear_model import LogisticRegression

from breakdown.service.cli import main
from tests.classes.jobs import FLIPS, LOGISTIC, clouds


def test_an_upload_is_fitted_scored_and_verified(client, http, tmp_path, capsys):
    rows, labels = clouds()
    labels = np.where(labels == "b", "=b", labels)
    columns, cells = (
        ["u", "v", "w"],
        [[*row, label] for row, label in zip(rows, labels, strict=True)],
    )
    body = {"columns": [*columns, "y"], "rows": cells, "label": "y"}
    asked = {"dataset_id": http.post("/v1/datasets/inline", json=body).json()["id"]}

    model = {"loss": "logistic", "C": 1, "standardize": False}
    job = client.run({"kind": "fit", "model": model, **asked})
    new = {"columns": columns, "rows": rows[::9].tolist()}
    answer = http.post(f"/v1/jobs/{job.id}/predictions", json=new).json()
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(rows, labels)
    assert answer["classes"] == peer.classes_.tolist()
    assert answer["labels"] == peer.predict(rows[::9]).tolist()
    assert np.allclose(answer["class_probabilities"], peer.predict_proba(rows[::9]), atol=1e-7)
    assert "multinomial" in http.get(f"/v1/jobs/{job.id}/report").text

    job = client.run(
        {"kind": "guarantee", "model": LOGISTIC, "rows": 3, **FLIPS, **asked, "effort": "quick"}
    )
    assert main(["verify", "--url", str(http.base_url), job.id, "--save", str(tmp_path)]) == 0
    assert "Every line of scores.csv follows" in capsys.readouterr().out
    witness = tmp_path / "witness.csv"
    witness.write_text(witness.read_text().replace(",a\n", ",c\n", 1))
    assert main(["verify", str(tmp_path)]) == 1
