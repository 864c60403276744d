"""Sparse rows get the influence, the signs, the shards and the weights that dense ones do."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import breakdown
from breakdown.estimators.inputs import InputError
from breakdown.model.problem import angle_degrees
from tests.library.test_sparse import messages
from tests.maths.test_sparse import texts

ROWS, SIGNS = texts(60, width=220)
ROWS[0, ~ROWS.any(axis=0)] = 0.1  # A dense table would leave its empty columns out.
SPARSE = sparse.csr_array(ROWS)
POINT = {"features": [2.0, -1.0], "feature_indices": [1, 200], "label": 1}
QUICK = {"effort": "quick"}
WEIGHTS = [{}, {"sample_weight": np.linspace(0.3, 1.9, 60)}, {"counts": 1 + np.arange(60) % 3}]


def spec(**changes):
    return {"loss": "logistic", "C": 1, "standardize": False} | changes


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        *((spec(), each) for each in WEIGHTS),
        (spec(loss="hinge"), {}),
        (spec(loss="square", fit_intercept=False), {}),
        (spec(standardize="fixed", C=0.01), {}),
        (spec(standardize=True, C=0.01), {}),
    ],
)
def test_influence_is_that_of_the_same_table_dense(model, weights):
    asked = {"top": 3, "added_points": [POINT], "contamination": "label_flip", **weights, **QUICK}
    ours, dense = (breakdown.influence(model, each, SIGNS, **asked) for each in (SPARSE, ROWS))
    assert ours.row_indices == dense.row_indices
    for one, other in zip(ours.rows, dense.rows, strict=True):
        assert one.angle_degrees == pytest.approx(other.angle_degrees, rel=2e-3)
        assert (one.angular_influence or 0) == pytest.approx(other.angular_influence or 0, 1e-4)
    (one,), (other,) = ours.points, dense.points
    assert (one.feature_indices, other.feature_indices) == ([1, 200], None)
    assert one.distance == pytest.approx(other.distance)
    for name in ("sensitivity_curve", "influence_function")[: 1 + (model["loss"] != "hinge")]:
        rates, whole = getattr(one, name), getattr(other, name)
        listed = np.array(whole.coefficients)[rates.feature_indices]
        assert rates.coefficients == pytest.approx(listed, rel=1e-3, abs=5e-3)
        assert (
            np.abs(np.delete(whole.coefficients, rates.feature_indices)).max()
            <= np.abs(listed).min() + 5e-3
        )
        assert (rates.score, rates.angular) == pytest.approx((whole.score, whole.angular), rel=2e-3)
    assert ours.maxbias[-1].angle_degrees >= 90 or model["standardize"] is True


def test_like_sparse_rows_matter_together():
    rows, signs = (
        np.vstack([ROWS, np.tile(30.0 * (np.arange(220) < 3), (6, 1))]),
        [*SIGNS, *[1.0] * 6],
    )
    ours, dense = (
        breakdown.influence(spec(loss="square"), each, signs, **QUICK).groups[0]
        for each in (sparse.csr_array(rows), rows)
    )
    assert ours.row_indices == dense.row_indices == [*range(60, 66)]
    assert ours.angle_degrees == pytest.approx(dense.angle_degrees, rel=1e-4)


@pytest.mark.parametrize("places", [[200, 1], [1, 1], [1], [1, 220]])
def test_a_points_places_must_be_those_of_its_entries(places):
    with pytest.raises(InputError, match="must rise, and be below 220"):
        breakdown.influence(
            spec(), SPARSE, SIGNS, added_points=[POINT | {"feature_indices": places}]
        )


def test_a_hashed_table_gets_a_small_answer_here_and_from_a_service(client):
    words, labels = messages(60)
    hashed = HashingVectorizer(n_features=2**15).transform(words)
    model = LogisticRegression(tol=1e-10).fit(hashed, labels)
    unused = min({*range(9000, 9100)} - {*hashed.indices})
    added = [{"features": [3.0], "feature_indices": [unused], "label": "spam"}]
    here = breakdown.influence(model, hashed, labels, top=2, **QUICK)
    there = client.influence(spec(), hashed, labels, top=2, added_points=added, **QUICK)
    assert here.row_indices == there.row_indices
    kept = np.arange(60) != here.row_indices[0]
    without = LogisticRegression(tol=1e-10).fit(hashed[kept], labels[kept]).coef_[0]
    assert here.rows[0].angle_degrees == pytest.approx(angle_degrees(model.coef_[0], without), 1e-3)
    assert here.points[0].feature_indices == hashed[here.row_indices[0]].indices.tolist()
    rates = there.points[0].influence_function
    assert rates.feature_indices[np.argmax(rates.coefficients)] == unused
    assert there.points[0].feature_indices == [unused]
    for result in (here, there):
        assert sum(len(point.model_dump_json()) for point in result.points) < 100_000
        points = [one for level in result.maxbias for one in level.bad_rows.replacements]
        assert all(len(one.features or ()) < 400 for one in points)
        assert result.maxbias[-1].angle_degrees > 80
        assert "The effect of one added row" in result.report()


def test_a_pipeline_of_text_is_refitted_without_each_text():
    words, labels = messages(60)
    model = make_pipeline(HashingVectorizer(n_features=2**12), LogisticRegression(tol=1e-10))
    result = breakdown.influence(model.fit(words, labels), words, labels, top=2, **QUICK)
    row, clean = result.rows[0], model[-1].coef_[0]
    model.fit(np.delete(words, row.row_index), np.delete(labels, row.row_index))
    assert row.angle_degrees == pytest.approx(angle_degrees(clean, model[-1].coef_[0]), rel=1e-4)


def test_influence_forms_no_dense_matrix(monkeypatch):
    rows = sparse.random_array((1500, 20_000), density=3e-4, format="csr", rng=0)
    monkeypatch.setattr("breakdown.studies.influence._REFIT_CELLS", 0)
    tracemalloc.start()
    breakdown.influence(spec(), rows, np.arange(1500) % 2, contamination="label_flip", **QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * 20_000 * 8 / 6


@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_sign_and_a_sharded_guarantee_agree_with_the_same_table_dense(weights):
    sign, asked = {"type": "sign", "feature": "x4"}, weights | QUICK
    ours, dense = (
        breakdown.audit(spec(), each, SIGNS, criterion=sign, **asked) for each in (SPARSE, ROWS)
    )
    assert ours.fit.coefficients == pytest.approx(dense.fit.coefficients, abs=1e-5)
    assert 1 < ours.rows_lower <= dense.rows_upper == ours.rows_upper
    ours, dense = (
        breakdown.guarantee(spec(), each, SIGNS, rows=2, shards=2, **asked)
        for each in (SPARSE, ROWS)
    )
    assert 0.3 < ours.metrics.accuracy.proved <= dense.metrics.accuracy.shown
    for one, other in zip(ours.coefficients, dense.coefficients, strict=True):
        assert one.proved_low <= other.shown_low <= other.shown_high <= one.proved_high
