"""`groups`, `groups_test` and `suspect`: the tables that they make, here and on a service."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from breakdown.data.suspects import group_of_each, trusted_rows
from breakdown.estimators.inputs import InputError
from breakdown.library.asking import ask
from breakdown.library.places import InProcess, OnService

N, SPEC = 40, {"loss": "logistic", "C": 1}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=N), "site": np.arange(N) % 5}, index=np.arange(N) * 3)
Y = (X["a"] + RANDOM.normal(size=N) > 0).astype(int).rename("y")
VENDOR = pd.Series(np.array(["NA", "b", "=c", "d"])[np.arange(N) % 4], X.index, name="vendor")
ONLY_B = {"column": "vendor", "values": ["b"]}


class Posed(Exception):
    """Stands in for a place, and ends the call with the request and the tables that reach it."""

    scores, trail = InProcess().scores, InProcess().trail

    def run(self, request, tables, tell):
        self.request, self.tables = request, tables
        raise self


def posed(model=SPEC, X=X, y=Y, threat=None, **fields):
    threat = {"type": "label_flip", **(threat or {})}
    with pytest.raises(Posed) as raised:
        ask(Posed(), "guarantee", model=model, X=X, y=y, rows=1, contamination=threat, **fields)
    return raised.value.request, raised.value.tables


def of_rows(table, column):
    _, names, codes = table.groups_of(column)
    return [names[code] for code in codes]


@pytest.mark.parametrize(
    ("groups", "column"),
    [
        (VENDOR, "vendor"),
        (VENDOR, "group"),
        (VENDOR.tolist(), "group"),
        (VENDOR.to_numpy(), "group"),
        (VENDOR.astype("category").to_frame(), "vendor"),
        (pl.DataFrame({"vendor": VENDOR.tolist(), "unused": [None] * N}), "vendor"),
    ],
)
def test_groups_come_in_any_form(groups, column):
    table = posed(threat={"by": column}, groups=groups)[1].training
    assert of_rows(table, column) == VENDOR.tolist()
    assert table.dataset.feature_names == ["a", "site"]


def test_a_column_of_x_needs_no_groups_and_values_may_be_numpys():
    only = {"column": "site", "values": np.array([1.0, 3.0])}
    request, tables = posed(LogisticRegression(), threat={"only": only}, groups=VENDOR)
    trusted = trusted_rows(request.contamination, tables.training)
    assert (~trusted).tolist() == X["site"].isin([1, 3]).tolist()


def test_a_mask_is_intersected_with_only_and_skips_rows_of_weight_0():
    weights, vendor = np.arange(N) % 3, VENDOR.where(np.arange(N) % 3 > 0)
    fields = {"groups": vendor, "suspect": X["a"] > 0, "sample_weight": weights}
    request, tables = posed(threat={"only": ONLY_B}, **fields)
    suspects = tables.training.row_indices[~trusted_rows(request.contamination, tables.training)]
    due = np.flatnonzero((X["a"] > 0) & (VENDOR == "b") & (weights > 0))
    assert suspects.tolist() == due.tolist()


def test_rows_that_statsmodels_dropped_stay_aligned():
    frame = X.assign(y=Y, vendor=VENDOR)
    frame.iloc[[2, N - 1], 0] = np.nan
    fitted, kept = smf.logit("y ~ a", frame).fit(disp=0), frame.dropna()["vendor"]
    for groups in (None, VENDOR, VENDOR.to_frame(), kept, {"vendor": VENDOR.to_numpy()}):
        table = posed(fitted, None, None, {"by": "vendor"}, groups=groups)[1].training
        assert of_rows(table, "vendor") == kept.tolist()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"suspect": np.arange(N)}, "True or False"),
        ({"suspect": VENDOR}, "True or False"),
        ({"suspect": (X["a"] > 0).astype("boolean").where(Y > 0)}, "True or False"),
        ({"suspect": [True] * 3}, "each of the 40 rows"),
        ({"suspect": np.zeros(N, bool)}, "no suspect rows"),
        ({"suspect": Y == 1, "threat": {"from_class": 0}}, "no suspect rows"),
        ({"suspect": VENDOR == "d", "groups": VENDOR, "threat": {"only": ONLY_B}}, "no suspect"),
        ({"groups": VENDOR[::-1]}, "index of `groups`"),
        ({"groups": VENDOR, "threat": {"by": "vendr"}}, "is it 'vendor'"),
        ({"groups": ["a", np.nan] * 20, "threat": {"by": "group"}}, "missing in 20"),
        ({"groups": ["a", "A"] * 20, "threat": {"by": "group"}}, "letter case"),
        ({"groups_test": VENDOR}, "need `X_test`"),
    ],
)
def test_bad_input_is_named(fields, words):
    with pytest.raises(InputError, match=words):
        posed(**fields)


def test_groups_that_nothing_names_are_warned_of():
    warnings = posed(groups=VENDOR)[1].training.dataset.warnings
    assert [each.code for each in warnings] == ["unused_groups"]


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (SPEC, X),
        (make_pipeline(StandardScaler(), LogisticRegression()), X),
        (SPEC, sparse.hstack([X.to_numpy(), sparse.eye(N, 2000)]).tocsr()),
    ],
)
def test_a_service_gets_the_same_suspects(client, model, rows):
    threat = {"by": "site", "only": {"column": "vendor", "values": ["NA", "=c"]}}
    groups = VENDOR.to_frame().assign(site=X["site"])
    request, tables = posed(model, rows, threat=threat, groups=groups, counts=np.arange(N) % 3)

    class Stopping:
        upload = client.upload

        def submit(self, sent):
            raise Posed(sent)

    with pytest.raises(Posed) as raised:
        OnService(Stopping()).run(request, tables, lambda *_: None)
    sent = raised.value.args[0]
    known = client.request("GET", f"/v1/datasets/{sent.dataset_id}/provenance").json()
    there = {each["column"]: each for each in known["groups"]}
    by, only = there[sent.contamination.by], there[sent.contamination.only.column]
    assert by["codes"] == group_of_each(request.contamination, tables.training).tolist()
    assert [only["names"][code] for code in only["codes"]] == of_rows(tables.training, "vendor")
    assert len(client.dataset(sent.dataset_id).feature_names) == rows.shape[1]
