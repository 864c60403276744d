"""Exhaustive refits and the argument by sorting, against every refit in statsmodels."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.coefficients import EveryCoefficient
from breakdown.model.outcomes import OUTCOME_LOSSES
from breakdown.model.regression import RegressionProblem
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.criteria.significance import wald_range
from breakdown.proof.grounds import ARGUMENTS, Grounds, checked_limits
from breakdown.proof.refits import count_sets
from breakdown.prover.drivers import lower_bound, searching_only
from breakdown.solvers.minima import refitter
from breakdown.studies.bracket import find_bracket
from tests.regression.questions import asked, least_squares_without, panel
from tests.regression.statsmodels_calls import COV_TYPES, Call


def limits_by(method, question, count, refit=None):
    question = question.watching(EveryCoefficient())
    return checked_limits(question, count, [Grounds(method)], refit or refitter(question))


def every_set(question, count):
    suspects = question.suspects
    units = np.arange(len(suspects.counts)) if suspects.groups is None else suspects.groups
    for size in range(count + 1):
        for chosen in combinations(np.unique(units[suspects.exposed]), size):
            yield np.flatnonzero(np.isin(units, chosen) & suspects.exposed)


def assert_exact(question, limits, betas):
    probes = question.coefficients_at(range(question.problem.dimension))
    sizes = np.abs(betas).max(axis=0)
    for side in (1, -1):
        room = (side * np.array(betas)).min(axis=0) - limits.least(probes.signed(side + 0 * sizes))
        assert (room >= 0).all() and (room < 1e-4 * sizes).all()


def assert_exact_tests(question, limits, refits):
    assert_exact(question, limits, [each.params[:2] for each in refits])
    for column in range(2):
        found = wald_range(question, limits, question.coefficients_at([column]), 0.05)
        p_values = [each.pvalues[column] for each in refits]
        ends = np.array([each.conf_int()[column] for each in refits])
        for (low, high), true in zip(vars(found).values(), (p_values, *ends.T), strict=True):
            assert low <= min(true) and max(true) <= high
            assert [low, high] == pytest.approx([min(true), max(true)], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("levels", [(), (6, 2)])
def test_pairs_of_rows_have_statsmodels_figures(cov_type, levels):
    call = Call(cov_type, n=18, levels=levels, weighted=True, clusters=8, use_t=True)
    question = call.question(Drop(trusted=np.arange(18) < 3))
    refits = [call.refitted(rows) for rows in every_set(question, 2)]
    assert_exact_tests(question, limits_by("refits", question, 2), refits)


@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
@pytest.mark.parametrize(("levels", "nested"), [((), False), ((9, 3), True), ((4,), False)])
def test_pairs_of_clusters_need_no_refit(cov_type, levels, nested):
    call = Call(cov_type, n=90, levels=levels, nested=nested, clusters=9, use_t=True)
    question = call.question(Drop(groups=call.codes))
    limits = limits_by("refits", question, 2, refit=pytest.fail)
    assert_exact_tests(question, limits, [call.refitted(rows) for rows in every_set(question, 2)])


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_other_losses_are_refitted_without_each_cluster(loss):
    call = Call("cluster", loss, n=80, clusters=10)
    question = call.question(Drop(groups=call.codes))
    refits = [call.refitted(rows) for rows in every_set(question, 1)]
    assert_exact_tests(question, limits_by("refits", question, 1), refits)


def test_each_flip_is_refitted():
    call = Call("HC0", "logistic")
    question, y = call.question(LabelFlip()), call.problem.outcomes
    assert count_sets(question, 2) == 1 + 40 + 780
    flipped = (np.where(np.isin(range(40), rows), 1 - y, y) for rows in every_set(question, 1))
    refits = [call.refitted(outcomes=each) for each in flipped]
    assert_exact_tests(question, limits_by("refits", question, 1), refits)


@pytest.mark.parametrize("levels", [(), (3,)])
def test_a_ridge_is_downdated(levels):
    question = asked(panel(3, 14, levels, regularization=0.3))
    betas = [least_squares_without(question.problem, rows) for rows in every_set(question, 2)]
    assert_exact(question, limits_by("refits", question, 2), betas)


def test_a_lost_coefficient_has_no_limit_and_the_others_keep_theirs():
    problem = panel(1, 14)
    problem.features[:, 1] = np.arange(14) < 2
    question = asked(problem)
    least = limits_by("refits", question, 2).least(question.coefficients_at([0, 1]))
    betas = [least_squares_without(problem, rows)[0] for rows in every_set(question, 2)]
    assert least.tolist() == [pytest.approx(min(betas), rel=1e-4), -math.inf]


def test_every_pair_of_hundreds_of_clusters_is_within_standard_effort():
    call = Call("cluster", n=1500, levels=(300,), nested=True)
    with searching_only("refits"):
        question = call.question(Drop(groups=call.codes))
        assert lower_bound(question, None, 3, Budget()).rows_lower == 3


def cells(seed, n, two_periods=False, effect=1.0, **fields):
    """A trial, or a difference in differences. The effect's column comes first."""
    rng = np.random.default_rng(seed)
    treated, after = np.arange(n) % 2, np.arange(n) // 2 % 2
    columns = [treated * after, treated, after] if two_periods else [treated]
    features, offsets = 1.0 * np.column_stack(columns), rng.normal(size=n)
    outcomes = effect * features[:, 0] + rng.standard_t(3, n) + offsets
    loss = OUTCOME_LOSSES["least_squares"]
    return RegressionProblem(features, outcomes, (1 + treated) / n, loss, offsets, **fields)


@pytest.mark.parametrize("two_periods", [False, True])
@pytest.mark.parametrize("trusting", [False, True])
def test_sorting_gives_the_extremes(two_periods, trusting):
    problem = cells(2, 16, two_periods)
    question = asked(problem, Drop(trusted=(np.arange(16) % 3 == 0) & trusting))
    plain = replace(problem, outcomes=problem.outcomes - problem.offsets)
    betas = [least_squares_without(plain, rows) for rows in every_set(question, 3)]
    assert_exact(question, limits_by("sorting", question, 3), betas)


def test_sorting_loses_only_the_probes_that_need_an_emptied_cell():
    question = asked(cells(0, 16, True), Drop(trusted=np.arange(16) % 4 < 3))
    least = limits_by("sorting", question, 4).least(question.coefficients_at(range(3)))
    assert np.isfinite(least).tolist() == [False, True, True]


@pytest.mark.parametrize("two_periods", [False, True])
def test_a_sorted_bracket_is_exact_at_a_large_count(two_periods):
    problem = cells(5, 3000, two_periods)
    bracket = find_bracket(asked(problem), None, Budget("quick"))
    assert bracket.rows_lower == bracket.rows_upper > 150
    plain = replace(problem, outcomes=problem.outcomes - problem.offsets)
    assert least_squares_without(plain, bracket.witness.corruption.rows)[0] < 0


@pytest.mark.parametrize(
    ("problem", "threat", "reason"),
    [
        (panel(0), Drop(), "saturated"),
        (cells(0, 12, regularization=0.1), Drop(), "ridge"),
        (cells(0, 12), Drop(groups=np.arange(12) // 3), "Groups"),
        (cells(0, 12).with_shares(np.arange(1.0, 13)), Drop(), "weigh the same"),
    ],
)
def test_sorting_states_its_obstacle(problem, threat, reason):
    assert reason in ARGUMENTS["sorting"].obstacle(asked(problem, threat))
