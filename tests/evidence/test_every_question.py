"""Each metric, a threshold and each way to say which rows can be bad, saved and verified."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown.api_schemas.metrics import METRICS
from tests.evidence.folders import clouds, edit

ROWS, Y = clouds(1, n=60)
X = pd.DataFrame(ROWS, columns=["a", "b"]).assign(site=np.arange(60) // 3)
GROUPS = pd.DataFrame({"vendor": np.array(["p", "q", "r"])[np.arange(60) % 3], "site": X["site"]})
SPEC = {"loss": "logistic", "C": 0.3, "threshold": 0.4}
PIPELINE = FixedThresholdClassifier(
    make_pipeline(StandardScaler(), LogisticRegression(C=0.3, tol=1e-8)), threshold=0.4
)
TREE = DecisionTreeClassifier(max_depth=2)
ONLY = {"type": "label_flip", "only": {"column": "vendor", "values": ["q"]}}
FROM_CLASS = {"type": "label_flip", "from_class": "1"}
BY = {"type": "drop", "by": "site"}
EVERY_METRIC = {"rows": 2, "metrics": [*METRICS], "by": "vendor", "draws": 2}
SEARCH = {"tolerate": 0.02, "losses": ["logistic"], "rhos": [1]}


def gate(metric, **limit):
    return {"tolerate": 0.02, "criterion": {"type": "metric", "metric": metric, **limit}}


@pytest.mark.parametrize(
    ("remote", "call", "model", "threat", "fields"),
    [
        (False, "guarantee", SPEC, ONLY, EVERY_METRIC),
        (False, "guarantee", SPEC, BY, EVERY_METRIC),
        (False, "guarantee", PIPELINE, FROM_CLASS, EVERY_METRIC),
        (True, "guarantee", PIPELINE, BY, EVERY_METRIC),
        (False, "guarantee", TREE, BY, EVERY_METRIC),
        (False, "audit", SPEC, FROM_CLASS, gate("log_loss", max_rise=0.05)),
        (False, "audit", PIPELINE, ONLY, gate("selection_gap", max_rise=0.2, by="vendor")),
        (False, "harden", SPEC, BY, SEARCH),
        (False, "harden", SPEC, ONLY, SEARCH | gate("roc_auc", at_least=0.8)),
        (False, "harden", PIPELINE, FROM_CLASS, SEARCH),
    ],
)
def test_it_verifies(remote, call, model, threat, fields, request, tmp_path):
    ask = getattr(request.getfixturevalue("client") if remote else breakdown, call)
    result = ask(model, X, Y, contamination=threat, groups=GROUPS, effort="quick", **fields)
    result.save_evidence(tmp_path)
    found = breakdown.verify(tmp_path, model)
    assert found and result.summary in repr(found), found
    if threat is not FROM_CLASS:
        edit(tmp_path / "provenance.json", lambda known: known["groups"][0]["codes"].reverse())
        with pytest.raises(breakdown.Rejected):
            breakdown.verify(tmp_path)
