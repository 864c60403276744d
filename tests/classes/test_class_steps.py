"""Proofs about several classes whose steps are trained again, against a pipeline's own refits."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.model.classes import pair_normals
from breakdown.proof.grounds import ARGUMENTS
from breakdown.verification import verify
from tests.classes.jobs import evidence_of
from tests.classes.retrained import LIBLINEAR, Case, clouds, linear_svc, logistic

SIZES, BALANCED = (20, 16, 14), {"class_weight": "balanced"}
FROZEN_IS_FALSE = {
    "scales": ("softmax_region", Case(*clouds(SIZES, far=6), logistic(0.1), "drop")),
    "weights": ("softmax_region", Case(*clouds(SIZES), logistic(0.01, **BALANCED), "label_flip")),
    "liblinear's scales and centres": (
        "sides",
        Case(*clouds((20, 16, 8), far=6, missing=3), linear_svc(0.005), "drop", spec=LIBLINEAR),
    ),
    "liblinear's weights": (
        "sides",
        Case(*clouds((20, 16, 8), missing=3), linear_svc(0.005), "label_flip", spec=LIBLINEAR),
    ),
}


@pytest.mark.parametrize("name", FROZEN_IS_FALSE)
def test_limits_hold_where_the_frozen_ones_would_not(name):
    method, case = FROZEN_IS_FALSE[name]
    assert 0.1 < case.shares_used(method).max() < 1 < case.shares_used(method, frozen=True).max()


@pytest.mark.parametrize("threat", ["drop", "insert", "bounded"])
def test_a_region_holds_with_every_step_at_once(threat):
    case = Case(*clouds(SIZES, missing=5), logistic(0.01, **BALANCED), threat)
    assert 0.1 < case.shares_used("softmax_region").max() < 1


def test_a_row_at_an_unknown_level_is_given_up_once_a_new_row_can_share_it():
    case = Case(*clouds(SIZES), logistic(0.01), "insert")
    leads = case.question.scores_at(case.inputs(case.probed))
    lows = case.limits("softmax_region").least(leads)
    assert np.isfinite(lows[:-1]).all()
    assert lows[-1] == -np.inf


@pytest.mark.parametrize("threat", ["drop", "label_flip", "insert"])
def test_each_pair_keeps_what_its_gap_proves(threat):
    case = Case(*clouds(SIZES, far=3, apart=6), logistic(0.1, **BALANCED), threat)
    directions = case.question.directions
    betas = np.array([case.coefficients(refit) for refit in case.refits])
    alongs = [(pair_normals(beta) * directions.vectors[:, 1:]).sum(axis=1) for beta in betas]
    lows = case.limits("pair_gaps").least(directions)
    assert np.all((lows > 0) & (lows < np.min(alongs, axis=0)))


def test_what_no_argument_allows_for_is_refused():
    question = Case(*clouds(SIZES, missing=5), logistic(0.1), "insert").question
    assert "imputed values" in ARGUMENTS["pair_gaps"].obstacle(question)
    held = replace(question, problem=question.problem.changed(intercept_scaling=0.0))
    assert "centres" in ARGUMENTS["softmax_region"].obstacle(held)


def test_a_guarantee_with_steps_is_proved_and_checked():
    model = {"loss": "logistic", "C": 0.05, "standardize": True, "class_weight": "balanced"}
    evidence = evidence_of("guarantee", model, contamination={"type": "drop"}, rows=3)
    assert "softmax_region" in {each.method for each in evidence.certificate.grounds}
    assert [*verify(evidence)][-1].startswith("Every number")
