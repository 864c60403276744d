"""Random bad rows: how they fall, the confidence that is stated, and a proved model's draws."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.api_schemas.contamination import CONTAMINATIONS
from breakdown.data.table import table_from_arrays
from breakdown.data.weights import weighted
from breakdown.results.retraining.bad_sets import BadSets
from breakdown.results.retraining.draws import share_as_good
from breakdown.verification import NOT_CHECKED, Rejected, verify
from tests.named.test_named_answers import evidence_of
from tests.refits.test_refit_engine import Case, clouds

SPEC = {"loss": "logistic", "C": 0.5}


def sets_on(table, threat):
    return BadSets(table, CONTAMINATIONS[threat](type=threat), table.features.std(axis=0))


@pytest.mark.parametrize("unit", [10_000, 10**11])
def test_every_copy_is_as_likely_to_go_bad(unit):
    counts = np.array([1.0, 2, 1, 4]) * unit
    table = weighted(table_from_arrays(*clouds(4)), counts, "n", are_counts=True)
    sets, rng, taken = sets_on(table, "drop"), np.random.default_rng(0), np.zeros(4)
    for _ in range(500):
        bad = sets.at_random(8, rng)
        assert bad.size == 8
        taken[bad.dropped_row_indices] += bad.dropped_counts
    assert taken / 500 == pytest.approx([1, 2, 1, 4], abs=0.2)


def test_a_random_new_row_is_a_real_one_with_any_other_class():
    X, y = clouds(30, classes=3)
    bad = sets_on(table_from_arrays(X, y), "bounded").at_random(30, np.random.default_rng(0))
    assert sorted(row for one in bad.replacements for row in one.row_indices) == [*range(30)]
    own = [y[X.tolist().index(one.features)] for one in bad.replacements]
    assert {(int(one.label) - was) % 3 for one, was in zip(bad.replacements, own, strict=True)} == {
        1,
        2,
    }


@pytest.mark.parametrize("failing", [0, 0.03, 0.3])
def test_the_stated_share_holds_as_often_as_is_stated(failing):
    """A table's outcome is its rank among all tables, and the lowest ranks fail to train."""
    ranks = np.random.default_rng(0).random((20_000, 59))
    stated = np.array([share_as_good(59, failed) for failed in range(60)])
    true_share = 1 - np.where(ranks < failing, 1, ranks).min(axis=1)
    assert np.mean(true_share >= stated[(ranks < failing).sum(axis=1)]) >= 0.945
    assert (stated[0], share_as_good(299, 0)) == (0.95, 0.99)


@pytest.mark.parametrize("threat", ["label_flip", "insert"])
def test_a_proved_models_draws_are_those_of_training_it_again(threat):
    own = make_pipeline(StandardScaler(), LogisticRegression(C=0.5, tol=1e-10))
    case = Case(own, n=60)
    sets, rows = sets_on(case.table, threat), 6
    bad = [sets.at_random(rows, np.random.default_rng([7, number, 1])) for number in range(9)]
    accuracies = [*map(case.accuracy, bad)]
    asked = {"X_test": case.X_test, "y_test": case.y_test, "contamination": threat, "rows": rows}
    for model in (SPEC, own):
        result = breakdown.guarantee(
            model, case.X, case.y, effort="quick", seed=7, draws=9, **asked
        )
        found = result.random.metrics["accuracy"]
        assert (found.median, found.worst) == pytest.approx(
            (np.median(accuracies), min(accuracies))
        )
        assert result.method == "proof" and result.random.draws == 9
        assert len(result.random.metrics) == 4
        for name, drawn in result.random.metrics.items():
            assert getattr(result.metrics, name).shown <= drawn.worst


@pytest.mark.parametrize("threat", ["label_flip", "drop"])
def test_shards_give_the_same_draws_and_verify_repeats_them(threat):
    asked = {"rows": 3, "contamination": threat, "effort": "quick", "prove": False}
    whole, result = (breakdown.guarantee(SPEC, *clouds(60), shards=n, **asked) for n in (1, 3))
    assert result.random == whole.random and result.method == "refits"
    assert (result.random.draws, result.random.share, result.random.confidence) == (59, 0.95, 0.95)
    evidence = evidence_of(result)
    assert not [line for line in verify(evidence) if line.startswith(NOT_CHECKED)]
    forged = evidence.result.model_copy(deep=True)
    forged.random.metrics["accuracy"].worst += 0.01
    with pytest.raises(Rejected, match=r"random\.metrics\.accuracy\.worst"):
        list(verify(replace(evidence, result=forged)))


def test_no_draws_leave_it_out():
    assert breakdown.guarantee(SPEC, *clouds(60), rows=1, draws=0, prove=False).random is None
