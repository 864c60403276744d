"""Where training searches over C, every candidate's turn is taken from the clean choice."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.classes import pair_angles
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Steps
from breakdown.proof.contamination import Drop
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.grounds import candidates
from breakdown.prover.drivers import SEARCHES, find_grounds, lower_bound, searching_only
from breakdown.prover.searches import Task
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import refitter
from tests.classes.retrained import logistic

N, CHOSEN, OTHER = 90, 0.002, 0.1
LABELS = np.arange(N) % 3
ROWS = 2 * np.eye(3)[LABELS, :2] + np.random.default_rng(0).normal(size=(N, 2))
ROWS = ROWS @ [[1, 0.7], [0, 0.5]]
TURN = pair_angles(*(logistic(C).fit(ROWS, LABELS).coef_ for C in (CHOSEN, OTHER))).max()


@pytest.fixture(scope="module")
def question():
    spec = ModelSpec(LOSSES["logistic"], inverse_strength=CHOSEN, standardize=False, n_classes=3)
    fitted = fit_model(ROWS, 1.0 * LABELS, replace(spec, class_weight=(1.0,) * 3), Budget("quick"))
    steps = Steps(penalties=tuple((1 / (2 * N * C), 0.0) for C in (CHOSEN, OTHER)))
    return replace(question_of(fitted), contamination=Drop(), steps=steps)


@pytest.mark.parametrize("method", ["softmax_region", "refits"])
def test_a_guarantee_allows_for_the_turn_to_another_candidate(question, method):
    with searching_only(method):
        proposed = find_grounds(question, 1, Budget(), 1, lambda limits, part: None)
    assert 20 < TURN < proposed.checked(question, 1).widest_turn() < TURN + 25


def test_no_row_is_safe_if_another_candidate_has_turned_too_far(question):
    asked = question.about(Angle(TURN - 1))
    assert lower_bound(asked, None, 3, Budget("quick")).rows_lower == 1


def test_each_candidates_gap_is_along_the_clean_choice(question):
    other = [*candidates(question, refitter(question))][1]
    gaps = next(SEARCHES["pair_gaps"].attempts(Task(other, 1.0), Budget("quick")))(1).limits
    lows = gaps.least(question.directions)
    refits = (logistic(OTHER).fit(np.delete(ROWS, at, 0), np.delete(LABELS, at)) for at in range(N))
    alongs = [question.directions.at(np.pad(one.coef_, ((0, 0), (1, 0)))) for one in refits]
    assert lows.max() > 0
    assert np.all(lows < np.min(alongs, axis=0))
