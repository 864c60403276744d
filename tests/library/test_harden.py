"""The chosen model comes back fitted, and takes what the user's own takes."""

import pickle
import runpy
from pathlib import Path

import pytest
import statsmodels.formula.api as smf
from sklearn.svm import LinearSVC

import breakdown
from tests.library.tables import patients, pipeline, study

SEARCH = {"losses": ["square"], "effort": "quick"}


def test_a_pipeline_gets_a_new_last_step_and_keeps_its_own():
    X, y = patients()
    model = pipeline(LinearSVC(class_weight={"Ill": 1.5})).fit(X, y)
    result = breakdown.harden(model, X, y, **SEARCH)
    chosen = pickle.loads(pickle.dumps(result.estimator))
    assert isinstance(model[-1], LinearSVC) and [*chosen.named_steps] == [*model.named_steps]
    written = eval(result.python).fit(model[:-1].transform(X), y)
    assert chosen[-1].coef_ == pytest.approx(written.coef_)
    again = breakdown.guarantee(chosen, X, y, fraction=0.02, effort="quick")
    promised = result.to_frame().query("chosen")["proved_balanced_accuracy"].item()
    assert again.metrics.balanced_accuracy.proved >= promised > 0.5


def test_a_specs_estimator_encodes_text_as_the_table_did():
    X, y = patients()
    result = breakdown.loss_design({"loss": "hinge", "C": 1}, X, y, rhos=[1], effort="quick")
    found = breakdown.guarantee(result.model, X, y, rows=0, effort="quick").scores()["score"]
    # The upload's positive class is scikit-learn's first.
    assert -result.estimator.decision_function(X[::-1])[::-1] == pytest.approx(found, abs=1e-4)


def test_a_formulas_estimator_takes_the_raw_frame():
    table = study()
    result = breakdown.harden(smf.logit("ill ~ age + site", table).fit(disp=0), **SEARCH)
    assert result.estimator.score(table, table["ill"]) > 0.7


def test_the_example_goes_from_a_failed_gate_to_a_passed_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "harden_pipeline.py"))
    assert (names["before"].verdict, names["after"].verdict) == ("fail", "pass")
