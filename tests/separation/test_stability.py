"""The `stability` job."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from breakdown.api_schemas.kinds import stability as schema
from breakdown.data.table import table_from_arrays
from breakdown.jobs.kinds import stability
from breakdown.jobs.running import LocalContext
from breakdown.studies.stability import SvmSettings, compare_on_split, draw_shapes, qda_predictions


def run_stability(table=None, deadline=np.inf, **options):
    source = {"dataset_id": "unsaved"} if table else {}
    request = schema.StabilityRequest(kind="stability", **source, **options)
    request, context = request.resolved(table and table.dataset), LocalContext(table, deadline)
    shards = [stability.run_shard(request, i, context) for i in range(request.shard_count())]
    return stability.merge(request, json.loads(json.dumps(shards)), context)


def test_the_shapes_have_their_areas():
    labels = draw_shapes(200_000, (0, 1, 3), np.random.default_rng(0))[1]
    assert np.bincount(labels)[1:] / 50_000 == pytest.approx([0.15 * np.pi, 0, 1.25**2 / 2], 0.02)
    labels = draw_shapes(200_000, (0, 1, 2), np.random.default_rng(0))[1]
    assert (labels == 2).mean() * 4 == pytest.approx(0.45 * np.pi, rel=0.02)


def test_qda_agrees_with_scikit_learn():
    features, labels = draw_shapes(4000, (0, 1, 2, 3), np.random.default_rng(0))
    peer = QuadraticDiscriminantAnalysis().fit(features[:3000], labels[:3000])
    predicted, singular = qda_predictions(features, labels[:3000])
    assert (predicted != peer.predict(features)).mean() < 0.002
    assert not singular


def test_table_1():
    result = run_stability(scenario="table1", replications=6)
    assert [len(experiment.classes) for experiment in result.experiments] == [3, 3, 4]
    for experiment in result.experiments:
        svm, qda = experiment.classifiers
        assert (experiment.n_train, experiment.n_test, len(experiment.sample)) == (700, 300, 1000)
        assert svm.training_error.mean < svm.test_error.mean < 0.04 < qda.test_error.mean
    rings = result.experiments[0].classifiers[1]
    assert rings.test_error.mean == pytest.approx(rings.paper_test_error, abs=0.05)


def test_shards_change_no_number(monkeypatch):
    table = table_from_arrays(*load_iris(return_X_y=True))
    whole = run_stability(table, replications=7)
    monkeypatch.setattr(schema, "REPLICATIONS_PER_SHARD", 2)
    assert run_stability(table, replications=7) == whole
    assert run_stability(table, replications=7, seed=1) != whole


def test_a_class_of_one_row_is_reported_not_fatal():
    features, species = load_iris(return_X_y=True)
    labels = np.append("rare", species[1:].astype(str))
    result = run_stability(table_from_arrays(features, labels), replications=20)
    assert [missed.label for missed in result.experiments[0].classifiers[1].never_predicted] == [
        "rare"
    ]
    assert [notice.code for notice in result.warnings] == ["singular_covariance"]
    assert "never predicts 'rare'" in result.summary


def test_one_class_in_training_predicts_that_class():
    features, labels = np.arange(10.0)[:, None], np.repeat([0, 1], [8, 2])
    for outcome in compare_on_split(features, labels, 6, SvmSettings(1, 1, 100)):
        assert (outcome.training_error, outcome.test_error, outcome.never_predicted) == (
            0,
            0.5,
            [1],
        )


def test_an_unfinished_svm_says_so():
    table = draw_shapes(200, (0, 1, 2), np.random.default_rng(0))
    assert compare_on_split(*table, 150, SvmSettings(1e4, 0.5, 5))[0].degraded


def test_past_the_deadline_one_replication_is_returned():
    result = run_stability(scenario="ball_ring", rows=100, deadline=0)
    assert (result.truncated, result.replications) == (True, 1)
