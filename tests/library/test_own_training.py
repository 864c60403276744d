"""Each figure is held against the user's own object, refitted on rows that the test corrupts."""

import numpy as np
import pytest

import breakdown
from tests.library.own_training import (
    corruptions,
    drawn_pipeline,
    drawn_regression,
    people,
    with_bad_rows,
)

THREATS = ["label_flip", "drop", "label_flip", "bounded", "insert"]
DRAWS = [(drawn_pipeline, seed) for seed in range(30)]
DRAWS += [(drawn_regression, seed) for seed in range(12)]

pytestmark = pytest.mark.filterwarnings("ignore")


class Trial:
    def __init__(self, draw, seed):
        self.training, self.threat = draw(seed), THREATS[seed % len(THREATS)]
        self.table, self.rng = self.training.table, np.random.default_rng(seed)
        self.own = self.training.fit(self.table)
        labels = self.table["y"].dropna()
        in_numbers = people(len(self.table), seed)["y"]
        self.test = people(60, 999).assign(y=lambda t: t["y"].map(dict(zip(in_numbers, labels))))  # noqa: B905
        self.arguments = self.training.arguments(self.own) | {
            "contamination": self.threat,
            "X_test": self.test[self.training.arguments(self.own).get("X", self.test).columns],
            "y_test": self.test["y"],
            "effort": "quick",
        }

    def predictions(self, table):
        return np.asarray(self.training.predict(self.training.fit(table), self.test))

    def accuracy(self, table):
        return float(np.mean(self.predictions(table) == self.test["y"]))

    def corruptions(self, rows):
        return corruptions(self.table, self.threat, rows, self.rng)


@pytest.mark.parametrize(("draw", "seed"), DRAWS)
def test_a_guarantee_is_true_of_the_users_own_refits(draw, seed):
    trial, rows = Trial(draw, seed), 1 + seed % 3
    result = breakdown.guarantee(**trial.arguments, rows=rows)
    metrics, clean = result.metrics, trial.predictions(trial.table)
    assert metrics.accuracy.clean == pytest.approx(trial.accuracy(trial.table))
    assert result.witness.size <= rows
    shown = trial.accuracy(with_bad_rows(trial.table, result.witness))
    assert metrics.accuracy.shown == pytest.approx(shown)
    if metrics.accuracy.proved is None:
        assert result.no_proof_reason and result.predictions.proved == 0
        return
    steady = (result.scores()["status"] == "proved").to_numpy()
    for bad in trial.corruptions(rows):
        predicted = trial.predictions(bad)
        assert np.mean(predicted == trial.test["y"]) >= metrics.accuracy.proved - 1e-9
        assert np.mean(predicted == clean) >= (metrics.agreement.proved or 0) - 1e-9
        assert (predicted == clean)[steady].all()


@pytest.mark.parametrize(("draw", "seed"), DRAWS[1::2])
def test_a_bracket_is_true_of_the_users_own_refits(draw, seed):
    trial = Trial(draw, seed)
    criterion = {"type": "metric", "metric": "accuracy", "max_drop": 0.06}
    result = breakdown.audit(**trial.arguments, criterion=criterion)
    limit = trial.accuracy(trial.table) - 0.06
    assert result.criterion_values.limit == pytest.approx(limit)
    assert result.witness.size == result.rows_upper
    shown = trial.accuracy(with_bad_rows(trial.table, result.witness))
    assert result.criterion_values.shown == pytest.approx(shown) and shown < limit
    for bad in trial.corruptions(result.rows_lower - 1) if result.rows_lower > 1 else ():
        assert trial.accuracy(bad) >= limit - 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_a_p_value_is_statsmodels_own(seed):
    trial = Trial(drawn_regression, seed)
    criterion = {"type": "significance", "feature": "score", "level": 0.02}
    result = breakdown.audit(trial.own, contamination="drop", criterion=criterion, effort="quick")
    values, significant = result.criterion_values, trial.own.pvalues["score"] < 0.02
    assert values.clean == pytest.approx(trial.own.pvalues["score"])
    left = trial.table.drop(result.to_frame().index)
    assert left.equals(with_bad_rows(trial.table, result.witness))
    assert values.shown == pytest.approx(trial.training.fit(left).pvalues["score"], rel=1e-6)
    assert (values.shown < 0.02) != significant
    for bad in (
        corruptions(trial.table, "drop", result.rows_lower - 1, trial.rng)
        if result.rows_lower > 2
        else ()
    ):
        assert (trial.training.fit(bad).pvalues["score"] < 0.02) == significant
