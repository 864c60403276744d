"""What limits say of a classifier's Wald test, against statsmodels' refits."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm

from breakdown.proof.as_trained import as_trained
from breakdown.proof.contamination import Drop
from breakdown.proof.criteria.significance import Significance, wald_range
from breakdown.proof.grounds import Tightest
from breakdown.proof.limits import Limits, Loosest
from breakdown.proof.refits import checked_refits
from breakdown.solvers.minima import refitter
from tests.maths.questions import small_question

N, WEIGHT = 60, 2.5
QUESTION = small_question(regularization=0, contamination=Drop(), n=N, dimension=2)
QUESTION = QUESTION.with_mean_weight(WEIGHT).about(Significance(0, 0.05, True))


@cache
def exhausted():
    return checked_refits(QUESTION, 1, refitter(QUESTION))


@cache
def theirs():
    """The least and the most of the p-value, and of each end of the interval."""
    design, labels = sm.add_constant(QUESTION.space.inputs), QUESTION.problem.labels
    each = []
    for kept in (np.arange(N) != row for row in range(N + 1)):
        weights = np.full(kept.sum(), WEIGHT)
        model = sm.GLM(labels[kept], design[kept], sm.families.Binomial(), var_weights=weights)
        fit = model.fit(tol=1e-12)
        each.append([fit.pvalues[1], *fit.conf_int(0.05)[1]])
    return np.column_stack([np.min(each, axis=0), np.max(each, axis=0)])


def ours(limits, question=QUESTION):
    return np.array([*vars(wald_range(question, limits, question.probes, 0.05)).values()])


@pytest.mark.parametrize(
    "within",
    [
        lambda limits: limits,
        lambda limits: Tightest([Limits(), limits]),
        lambda limits: Loosest([limits, Tightest([limits, limits])]),
    ],
)
def test_exhaustive_refits_give_the_exact_ranges(within):
    limits, highest = within(exhausted()), theirs()[0, 1]
    assert ours(limits) == pytest.approx(theirs(), rel=1e-3)
    for factor in (0.99, 1.01):
        criterion = Significance(0, factor * highest, True)
        assert criterion.holds_within(QUESTION, limits) == (factor > 1)


def test_a_case_that_knows_nothing_leaves_nothing_known():
    assert ours(Loosest([exhausted(), Limits()]))[0].tolist() == [0, 1]


def test_a_solvers_tolerance_widens_the_ranges():
    question = replace(QUESTION, tolerance=1e-4)
    found = ours(as_trained(question, 1, exhausted()), question)
    assert np.all(found[:, 0] < theirs()[:, 0]) and np.all(theirs()[:, 1] < found[:, 1])
    assert found[1:] == pytest.approx(theirs()[1:], rel=0.05)
