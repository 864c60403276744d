"""Balls about sparse rows whose steps are trained again, against a pipeline's own refits."""

from functools import partial

import numpy as np
import pytest

from tests.classes.retrained import LIBLINEAR, Case, clouds, linear_svc, logistic

SIZES, BALANCED = (30, 20), {"class_weight": "balanced"}
Sparse = partial(Case, sparse_rows=True)
FROZEN_IS_FALSE = {
    "scales": Sparse(*clouds(SIZES, far=6), logistic(0.1), "drop"),
    "weights": Sparse(*clouds(SIZES), logistic(0.01, **BALANCED), "label_flip"),
    "fills": Sparse(*clouds(SIZES, far=6, missing=35), logistic(0.01), "drop", scaled=False),
    "an unbounded slope": Sparse(
        *clouds((30, 12), far=3, missing=20), linear_svc(0.005), "drop", False, spec=LIBLINEAR
    ),
}


@pytest.mark.parametrize("name", FROZEN_IS_FALSE)
def test_limits_hold_where_the_frozen_ones_would_not(name):
    case = FROZEN_IS_FALSE[name]
    assert 0.3 < case.shares_used("balls").max() < 1 < case.shares_used("balls", frozen=True).max()


@pytest.mark.parametrize("threat", ["drop", "insert", "bounded"])
def test_limits_and_joint_counts_hold_with_every_step_at_once(threat):
    case = Sparse(*clouds(SIZES, missing=5), logistic(0.1, **BALANCED), threat)
    assert 0.2 < case.shares_used("balls").max() < 1
    leads = case.question.leads_at(case.inputs(case.raw), case.labels)
    most_wrong = max((refit.predict(case.raw) != case.labels).sum() for refit in case.refits)
    assert most_wrong <= case.limits("balls").most_lost(leads, np.ones(len(leads))) < len(leads)
