import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.data.listed_rows import rows_named
from tests.evidence.folders import clouds

ROWS, LABELS = clouds(5, apart=1.0)
X = pd.DataFrame(ROWS, [f"r{at}" for at in range(80)], ["a", "b"])
Y = pd.Series(LABELS, X.index, name="y")
SITE = pd.Series([f"=s{at // 3}" for at in range(80)], X.index, name="site")
MODEL = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8))
OF_PREDICTIONS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
}
OF_PROBABILITIES = {
    "roc_auc": metrics.roc_auc_score,
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
}
NAMES = [*OF_PREDICTIONS, *OF_PROBABILITIES]


@pytest.mark.parametrize("threat", [{"type": "label_flip"}, {"type": "drop", "by": "site"}])
def test_a_metrics_rows_give_its_shown_figure_in_the_users_own_code(threat):
    fields = {"metrics": NAMES, "groups": SITE, "effort": "quick", "draws": 2}
    result = breakdown.guarantee(MODEL, X, Y, rows=3, contamination=threat, **fields)
    listed = {name: result.to_frame(name) for name in NAMES}
    for name, rows in listed.items():
        y = Y.copy()
        if "by" in threat:
            y = y.drop(rows.index)
            assert rows["group"].tolist() == SITE[rows.index].tolist()
        else:
            y[rows.index] = rows["new_label"]
        fitted = clone(MODEL).fit(X.loc[y.index], y)
        given = fitted.predict(X) if name in OF_PREDICTIONS else fitted.predict_proba(X)[:, 1]
        figure = (OF_PREDICTIONS | OF_PROBABILITIES)[name](Y, given)
        assert figure == pytest.approx(getattr(result.metrics, name).shown, abs=1e-9), name
    assert len({tuple(rows.index) for rows in listed.values()}) > 1
    with pytest.raises(breakdown.InputError, match=r"accuracy.*recall.*brier"):
        result.to_frame("recal")
    stored = result.job.result.model_copy(update={"witnesses": {}})
    assert rows_named(stored, "accuracy") == rows_named(result.job.result)


def test_a_service_lists_each_metrics_rows_with_their_groups(client):
    table = client.upload(X.assign(site=SITE), Y, group_columns=["site"], exclude=["site"])
    asked = {"kind": "guarantee", "dataset_id": table.id, "rows": 2, "effort": "quick", "draws": 0}
    threat = {"type": "label_flip", "by": "site"}
    job = client.run(asked | {"model": {"loss": "logistic", "C": 1}, "contamination": threat})
    for name, witness in job.result.witnesses.items():
        rows, whole = (
            pd.read_csv(io.BytesIO(client.download(job.id, f"{file}.csv?of={name}")))
            for file in ("rows", "witness")
        )
        changed = sorted(at for each in witness.replacements for at in each.row_indices)
        assert (
            rows["row_index"].tolist() == np.flatnonzero(whole["y"] != LABELS).tolist() == changed
        )
        assert {*rows["group"]} == {f"'{group}" for group in witness.groups}
    with pytest.raises(breakdown.ServiceError, match="recall"):
        client.download(job.id, "witness.csv?of=f1")
