"""Each spec that docs/reference.md gives for a scikit-learn estimator has its scores."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

N = 80
EXACT = {"tol": 1e-9, "max_iter": 200_000}
LOGISTIC, HINGE = {"loss": "logistic", "C": 0.3}, {"loss": "hinge", "C": 0.3}
ROWS = {
    "ridge logistic": (LogisticRegression(C=0.3, **EXACT), LOGISTIC),
    "elastic net": (
        LogisticRegression(C=0.3, l1_ratio=0.4, solver="saga", random_state=0, **EXACT),
        LOGISTIC | {"l1_ratio": 2 * 0.4 / 1.4},
    ),
    "no penalty": (
        LogisticRegression(C=np.inf, **EXACT),
        {"loss": "logistic", "regularization": 0},
    ),
    "balanced": (
        LogisticRegression(C=0.3, class_weight="balanced", **EXACT),
        LOGISTIC | {"class_weight": "balanced"},
    ),
    "class weights": (
        LogisticRegression(C=0.3, class_weight={0: 3, 1: 1}, **EXACT),
        LOGISTIC | {"class_weight": {"0": 3, "1": 1}},
    ),
    "linear SVC": (SVC(C=0.3, kernel="linear", **EXACT), HINGE),
    "default SVC": (SVC(C=0.3, **EXACT), HINGE | {"kernel": {"type": "gaussian"}}),
    "polynomial SVC": (
        SVC(C=0.3, kernel="poly", degree=3, coef0=1, gamma=0.5, **EXACT),
        HINGE | {"C": 0.3 * 0.5**3, "kernel": {"type": "polynomial", "degree": 3, "coef0": 2}},
    ),
    "ridge": (RidgeClassifier(alpha=20), {"loss": "square", "regularization": 20 / N}),
    "LinearSVC": (
        LinearSVC(C=0.3, **EXACT),
        {"loss": "squared_hinge", "C": 0.3, "intercept_scaling": 1},
    ),
    "liblinear": (
        LogisticRegression(C=0.3, solver="liblinear", **EXACT),
        LOGISTIC | {"intercept_scaling": 1},
    ),
    "SGD": (
        SGDClassifier(loss="modified_huber", alpha=0.5, tol=None, max_iter=20_000, random_state=0),
        {"loss": "modified_huber", "regularization": 0.25},
    ),
}


@pytest.mark.parametrize("row", ROWS)
def test_the_spec_matches_the_estimator(http, client, row):
    rng, labels = np.random.default_rng(0), (np.arange(N) % 3 > 0).astype(int)
    features = (rng.standard_normal((N, 3)) + labels[:, None]) * [1, 10, 0.1]
    rows = [
        [*point, label] for point, label in zip(features.tolist(), labels.tolist(), strict=True)
    ]
    table = {"columns": ["a", "b", "c", "y"], "rows": rows}
    dataset = http.post("/v1/datasets/inline", json=table | {"label": "y"}).json()
    estimator, model = ROWS[row]
    job = client.run({"kind": "fit", "dataset_id": dataset["id"], "model": model})
    ours = http.post(f"/v1/jobs/{job.id}/predictions", json=table).json()["scores"]
    theirs = make_pipeline(StandardScaler(), estimator).fit(features, labels)
    assert ours == pytest.approx(theirs.decision_function(features), abs=5e-3)
