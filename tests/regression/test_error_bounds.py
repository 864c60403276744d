"""The hat matrix's limits on a Wald test, against every refit in statsmodels."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from breakdown.proof.contamination import Drop, LabelFlip, WrongOutcome
from breakdown.proof.criteria.significance import Significance, wald_range
from breakdown.proof.regression.errors import limits_of
from breakdown.proof.regression.hat import Hat
from tests.regression.statsmodels_calls import COV_TYPES, Call

FIRST = np.array([0.0, 1, 0])


def sets_of(units, most):
    each = (itertools.combinations(np.unique(units[units >= 0]), n) for n in range(most + 1))
    return [np.flatnonzero(np.isin(units, chosen)) for chosen in itertools.chain(*each)]


def suspects(call, count):
    """The rows that matter most, so that few refits are all the refits."""
    question = call.question()
    k = question.fit.projection.influences(FIRST[None])[0]
    sizes = np.abs(k * question.problem.residuals(question.fit.scores))
    return sizes >= np.sort(sizes)[-count]


def assert_within(question, most, refits):
    limits = limits_of(Hat.of(question, 1e6), most)
    values, errors, chances, lower, upper = np.transpose(
        [(one.params[0], one.bse[0], one.pvalues[0], *one.conf_int(0.05)[0]) for one in refits]
    )
    found = wald_range(question, limits, question.coefficients_at([0]), 0.05)
    bounds = limits.standard_errors(FIRST), found.p_value, found.lower_end, found.upper_end
    for (low, high), each in zip(bounds, (errors, chances, lower, upper), strict=True):
        assert low <= each.min() and each.max() <= high
    for side, times in itertools.product((1, -1), (-20, 20)):
        assert limits.least_with_error(side * FIRST, times) <= min(side * values + times * errors)
    assert np.ptp(found.lower_end) < 8 * np.ptp(lower)
    # A level just short of the refits' range is the hardest that must not be proved.
    for level, significant in ((chances.max() * 0.999, True), (chances.min() * 1.001, False)):
        asked = question.about(Significance(0, level, significant))
        assert not asked.criterion.holds_within(asked, limits)


TABLES = {
    "plain": {"use_t": True},
    "weighted groups": {"weighted": True, "levels": (14,), "n": 50},
    "two factors, nested": {"levels": (12, 2), "nested": True, "n": 60, "use_t": True},
}


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("table", TABLES)
def test_no_two_dropped_rows_pass_the_limits(table, cov_type):
    call = Call(cov_type, **TABLES[table])
    exposed = suspects(call, 9)
    for codes in (call.codes, *call.problem.factors[:1]):
        exposed |= np.bincount(codes)[codes] <= 2
    units = np.where(exposed, np.arange(call.n), -1)
    refits = [call.refitted(rows) for rows in sets_of(units, 2)]
    assert_within(call.question(Drop(trusted=~exposed)), 2, refits)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("units", ["clusters", "levels", "others"])
def test_no_two_dropped_groups_pass_the_limits(units, cov_type):
    nested = units == "levels"
    call = Call(
        cov_type, n=90, levels=(16,) if nested else (), nested=nested, use_t=True, clusters=16
    )
    groups = np.arange(90) // 6 if units == "others" else call.codes
    refits = [call.refitted(rows) for rows in sets_of(groups, 2)]
    assert_within(call.question(Drop(groups=groups)), 2, refits)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("loss", ["least_squares", "poisson"])
def test_no_two_wrong_outcomes_pass_the_limits(loss, cov_type):
    call = Call(cov_type, loss, n=100, levels=(3,), glm=loss == "poisson", weighted=True)
    exposed, outcomes = suspects(call, 3), call.problem.outcomes
    values, refits = np.linspace(outcomes.min(), outcomes.max(), 4), []
    for rows in sets_of(np.where(exposed, np.arange(call.n), -1), 2):
        for wrong in itertools.product(values, repeat=len(rows)):
            changed = outcomes.copy()
            changed[rows] = wrong
            refits.append(call.refitted(outcomes=changed))
    assert_within(call.question(WrongOutcome(trusted=~exposed)), 2, refits)


CURVED = {
    "Poisson": {"loss": "poisson", "levels": (3,)},
    "Logit": {"loss": "logistic"},
    "binomial": {"loss": "logistic", "glm": True, "trials": 5, "weighted": True},
    "Probit": {"loss": "probit"},
    "probit GLM": {"loss": "probit", "glm": True},
}


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize("model", CURVED)
def test_curved_losses_stay_within_the_limits(model, cov_type):
    call = Call(cov_type, n=200, clusters=30, **CURVED[model])
    exposed, outcomes = suspects(call, 5), call.problem.outcomes
    sets = sets_of(np.where(exposed, np.arange(call.n), -1), 2)
    assert_within(call.question(Drop(trusted=~exposed)), 2, [*map(call.refitted, sets)])
    if np.isin(outcomes, (0, 1)).all():
        flipped = (np.abs(outcomes - np.isin(np.arange(call.n), rows)) for rows in sets)
        refits = [call.refitted(outcomes=each) for each in flipped]
        assert_within(call.question(LabelFlip(trusted=~exposed)), 2, refits)


def test_a_test_that_the_drops_can_end_is_not_bounded():
    call = Call("cluster", clusters=2)
    call.codes = 1 * (np.arange(40) < 2)
    question = call.question()
    assert limits_of(Hat.of(question, 1e6), 1).standard_errors(FIRST)[1] < np.inf
    assert limits_of(Hat.of(question, 1e6), 2).standard_errors(FIRST) == (0, np.inf)
    assert limits_of(Hat.of(replace(question, test=None), 1e6), 1).standard_errors(FIRST)[0] == 0
