import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

SITES = ["east", "north", "west"]
RNG = np.random.default_rng(0)
DOSES, CODES = RNG.normal(5, 2, 120).round(3), RNG.integers(3, size=120)
FEATURES = np.column_stack([DOSES, CODES == 1, CODES == 2])
LABELS = np.where(DOSES + CODES + RNG.normal(0, 1.5, 120) > 6, "yes", "no")
NEW = {"columns": ["Site", "note", "dose"], "rows": [["west", [], 7.5], [" EAST", None, "2"]]}
NEW_FEATURES = [[7.5, 0, 1], [2, 0, 0]]
LOGISTIC = {"loss": "logistic", "C": 1}


def fitted(client, model=LOGISTIC, labels=LABELS, **options):
    rows = [[f"p{i}", DOSES[i], SITES[CODES[i]], 1, labels[i]] for i in range(120)]
    table = {"columns": ["id", "dose", "site", "same", "y"], "rows": rows, "label": "y"}
    body = table | {"id_column": "id", **options}
    dataset_id = client.request("POST", "/v1/datasets/inline", json=body).json()["id"]
    job = client.run({"kind": "fit", "dataset_id": dataset_id, "model": model})
    return f"/v1/jobs/{job.id}/predictions"


def test_logistic_predictions_are_those_of_scikit_learn(client, http):
    answer = http.post(fitted(client), json=NEW).json()
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=1, tol=1e-10)).fit(FEATURES, LABELS)
    assert answer["scores"] == pytest.approx(peer.decision_function(NEW_FEATURES), abs=1e-5)
    assert answer["probabilities"] == pytest.approx(
        peer.predict_proba(NEW_FEATURES)[:, 1], abs=1e-5
    )
    assert answer["labels"] == peer.predict(NEW_FEATURES).tolist() == ["yes", "no"]


def test_a_threshold_moves_the_labels_and_not_the_scores(client, http):
    plain = http.post(fitted(client), json=NEW).json()
    threshold = (1 + plain["probabilities"][0]) / 2
    answer = http.post(fitted(client, LOGISTIC | {"threshold": threshold}), json=NEW).json()
    assert (plain["labels"], answer["labels"]) == (["yes", "no"], ["no", "no"])
    assert answer["scores"] == plain["scores"]


def test_a_kernel_model_scores_a_file(client, http):
    route = fitted(client, {"loss": "hinge", "C": 1, "kernel": {"type": "gaussian", "gamma": 0.5}})
    content = "New patients\ndose;site;id\n7,5;west;007\n\n2;east;=b\n"
    files = {"file": content.encode()}
    assert "/predictions/file" in http.post(route, files=files).json()["detail"]
    answer = http.post(f"{route}/file", files=files).json()
    peer = make_pipeline(StandardScaler(), SVC(C=1, gamma=0.5, tol=1e-8)).fit(FEATURES, LABELS)
    assert answer["scores"] == pytest.approx(peer.decision_function(NEW_FEATURES), abs=1e-3)
    assert (answer["probabilities"], answer["row_ids"]) == (None, ["007", "=b"])


def test_an_unseen_level_is_refused_or_scored_as_the_first(client, http):
    route = fitted(client)
    body = {"columns": ["dose", "site"], "rows": [[4, "east"], [4, "south"]]}
    problem = http.post(route, json=body).json()
    assert (problem["code"], problem["errors"][0]["row"]) == ("unseen_category", 1)
    answer = http.post(route, json=body | {"unseen": "baseline"}).json()
    assert answer["scores"][0] == answer["scores"][1]
    assert answer["warnings"][0]["columns"] == ["site"]


def test_missing_values_are_filled_only_if_the_dataset_imputes(client, http):
    body = {"columns": ["dose", "site"], "rows": [[None, "east"], [np.median(DOSES), "east"]]}
    assert http.post(fitted(client), json=body).json()["code"] == "missing_values"
    scores = http.post(fitted(client, missing="impute"), json=body).json()["scores"]
    assert scores[0] == scores[1]


def test_bad_rows_are_named(client, http):
    route = fitted(client)
    problem = http.post(route, json={"columns": ["dose"], "rows": [[1]]}).json()
    assert (problem["code"], problem["errors"][0]["column"]) == ("unknown_column", "site")
    problem = http.post(route, json={"columns": ["dose", "site"], "rows": [["x", "east"]]}).json()
    assert (problem["code"], problem["errors"][0]["value"]) == ("text_in_numeric_column", "x")
    assert http.post("/v1/jobs/none/predictions", json=NEW).status_code == 404


def test_the_rest_of_many_classes_is_not_called_by_one_of_their_names(client, http):
    labels = np.where(LABELS == "yes", "high", np.where(CODES == 0, "low", "middle"))
    answer = http.post(fitted(client, labels=labels, positive="high"), json=NEW).json()
    assert answer["labels"] == ["high", "not high"]
