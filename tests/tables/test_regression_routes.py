"""A regression's table from its upload to its witness, its evidence and its predictions."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import breakdown
from breakdown.api_schemas.problems import ServiceError


@pytest.fixture
def panel():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=60), "days": random.integers(5, 30, 60)})
    frame["site"], frame["year"] = np.repeat([*"abcde"], 12), np.tile([2001, 2002, 2003], 20)
    frame["y"] = random.poisson(frame["days"] * np.exp(0.1 * frame["x"] - 1))
    return frame


def test_statsmodels_confirms_the_witness_and_the_evidence_holds(client, panel, tmp_path):
    groups = ["site", "year"]
    dataset = client.upload(panel, label="y", outcome="number", group_columns=groups)
    job = client.run(
        {
            "kind": "breakdown",
            "dataset_id": dataset.id,
            "model": {"loss": "least_squares", "fixed_effects": groups},
            "contamination": {"type": "outcome"},
            "criterion": {"type": "sign", "feature": "x"},
            "effort": "quick",
        }
    )
    witness = pd.read_csv(io.BytesIO(client.download(job.id, "witness.csv")))
    for rows, fit in ((panel, job.result.fit), (witness, job.result.witness.fit)):
        theirs = smf.ols("y ~ x + days + C(site) + C(year)", rows).fit()
        assert fit.coefficients[0] == pytest.approx(theirs.params["x"])
        assert fit.p_values[0] == pytest.approx(theirs.pvalues["x"])
    listed = pd.read_csv(io.BytesIO(client.download(job.id, "rows.csv")), index_col="row_index")
    assert listed["old_outcome"].tolist() == panel["y"][listed.index].tolist()
    assert listed["new_outcome"].tolist() == witness["y"][listed.index].tolist()

    client.save_evidence(job.id, tmp_path)
    assert breakdown.verify(tmp_path)
    for name in ("witness.csv", "table.csv"):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(",a,", ",b,", 1))
        with pytest.raises(breakdown.Rejected, match=name):
            breakdown.verify(tmp_path)


def test_a_fit_predicts_as_statsmodels_does_unless_it_has_fixed_effects(client, panel):
    options = {"outcome": "number", "exposure_column": "days", "group_columns": ["year"]}
    dataset = client.upload(panel, label="y", **options)
    body = {"columns": [*panel], "rows": panel[:5].to_dict("split")["data"]}

    def predicted(**model):
        request = {"kind": "fit", "dataset_id": dataset.id, "model": {"loss": "poisson", **model}}
        path = f"/v1/jobs/{client.run(request).id}/predictions"
        return client.request("POST", path, json=body).json()["outcomes"]

    theirs = smf.poisson("y ~ x + site + I(year - 2002)", panel, exposure=panel["days"]).fit(disp=0)
    assert predicted() == pytest.approx(theirs.predict()[:5])
    with pytest.raises(ServiceError, match="Fixed effects"):
        predicted(fixed_effects=["year"])
