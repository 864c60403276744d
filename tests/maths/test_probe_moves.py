"""What steps do beyond the minimiser of the objective that an argument bounds."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.svm import LinearSVC

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Imputer, Scaler, Steps
from breakdown.proof.as_trained import as_trained
from breakdown.proof.contamination import Drop, Insert
from breakdown.proof.grounds import ARGUMENTS, candidates
from breakdown.prover.drivers import find_grounds, searching_only
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import refitter
from tests.maths.test_region_steps import LOGISTIC, Case


@pytest.mark.parametrize("method", ["refits", "cover", "region"])
def test_a_fill_moves_a_score_although_its_columns_centre_is_unbounded(method):
    """One drop leaves the column two values, and moves its median from ½ to 0 or 1."""
    rows = np.array([[0.0]] * 20 + [[1.0]] * 19 + [[2.0]])
    labels = 1 * (rows[:, 0] > 0) ^ (np.arange(40) % 10 == 0)
    spec = ModelSpec(LOSSES["logistic"], inverse_strength=0.1, standardize=False)
    question = question_of(fit_model(rows, 2.0 * labels - 1, spec, Budget()))
    scaler = Scaler("median_deviation", np.arange(1), np.ones(1), scales=False)
    steps = Steps((scaler,), (Imputer("median", 0, 0.5, 0),))
    question = replace(question, contamination=Drop(), steps=steps)
    with searching_only(method):
        limits = find_grounds(question, 1, Budget("quick"), 1, lambda *_: None).checked(question, 1)
    lacking = question.scores_at(np.array([[0.5]]))
    refit = clone(LOGISTIC).fit(rows[:-1], labels[:-1])
    assert -np.inf < limits.least(lacking)[0] < refit.decision_function([[np.median(rows[:-1])]])


@pytest.mark.parametrize(
    "last", [LinearSVC(C=0.02), clone(LOGISTIC).set_params(fit_intercept=False)]
)
def test_a_centred_new_level_needs_a_free_intercept(last):
    """Its column is not 0 in the clean rows, so its coefficient is a second intercept."""
    assert ARGUMENTS["region"].obstacle(Case(Insert(), last).question()) is None
    centred = Case(Insert(), last, scales_levels=True).question()
    assert "levels of a category" in ARGUMENTS["region"].obstacle(centred)


def test_a_candidates_turn_allows_for_where_the_clean_choice_stopped():
    """The weaker penalty lets a solver stop farther off, and every turn is taken from there."""
    case = Case(Drop(), clone(LOGISTIC).set_params(C=1.0), tolerance=1e-3)
    steps = Steps(penalties=((1 / (2 * case.n * 0.002), 0.0),))
    question = replace(case.question(), steps=steps)
    other = [*candidates(question, refitter(question))][1]
    exact = ARGUMENTS["refits"].check(other, 1, {}, refitter(other))
    alone = as_trained(replace(other, chosen=None), 1, exact).widest_turn()
    assert exact.widest_turn() < alone < as_trained(other, 1, exact).widest_turn() < 90
