"""The three job kinds as a user meets them."""

import numpy as np
import pytest

from breakdown.api_schemas.problems import ServiceError
from tests.shared_data import shared_file

CLINICS = """patient,dose,site,outcome
p0,,north,no
p1,1.5,north,no
p2,2.5,north,yes
p3,3.5,north,no
p4,4.5,north,yes
p5,1.5,south,yes
p6,2.5,south,no
p7,3.5,south,yes
p8,2.0,{rare},yes
p9,4.0,{rare},yes
"""


def upload(client, tmp_path, text, **options):
    path = tmp_path / "table.csv"
    path.write_text(text)
    return client.upload(path, **options).id


@pytest.mark.parametrize(
    ("rare", "infinite", "intercept"),
    [("west", {"site=west": 1}, None), ("east", {"site=north": -1, "site=south": -1}, 1)],
)
def test_a_level_seen_in_one_class_only(client, tmp_path, rare, infinite, intercept):
    """`east` sorts first, and so has no column of its own."""
    options = {"label": "outcome", "id_column": "patient", "missing": "drop"}
    dataset_id = upload(client, tmp_path, CLINICS.format(rare=rare), **options)
    result = client.run({"kind": "overlap", "dataset_id": dataset_id}).result
    assert (result.separation, result.n_separated) == ("quasi_complete", 2)
    assert {entry.feature: entry.sign for entry in result.infinite_coefficients} == infinite
    assert result.infinite_intercept == intercept
    assert ("baseline level of site" in result.summary) == (rare == "east")
    assert result.n_complete.lower == result.n_complete.upper == 2
    assert result.n_complete.row_ids == [f"p{index}" for index in result.n_complete.row_indices]


def test_depth_and_stability_on_three_classes(client):
    dataset = client.upload(shared_file("iris"), label="species")
    fit = {
        "response": dataset.feature_names[3],
        "intercept": -0.24,
        "coefficients": [-0.21, 0.22, 0.53],
    }
    depth = client.run({"kind": "depth", "dataset_id": dataset.id, **fit}).result
    assert 0 < depth.lower == depth.upper == len(depth.row_indices) < 75

    job = client.run({"kind": "stability", "dataset_id": dataset.id, "replications": 30})
    assert job.result.replications == 30
    assert all(c.test_error.mean < 0.1 for c in job.result.experiments[0].classifiers)

    with pytest.raises(ServiceError, match="`positive`"):
        client.submit({"kind": "overlap", "dataset_id": dataset.id})


def test_too_many_dimensions_are_refused_at_submission(client, tmp_path):
    cells = np.random.default_rng(0).integers(2, size=(301, 302)).astype(str)
    text = "\n".join(map(",".join, [[f"c{j}" for j in range(302)], *cells]))
    dataset_id = upload(client, tmp_path, text, label="c0")
    with pytest.raises(ServiceError) as caught:
        client.submit({"kind": "overlap", "dataset_id": dataset_id})
    assert caught.value.problem.code == "too_many_features"
