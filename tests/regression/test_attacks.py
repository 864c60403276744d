"""Witnesses and brackets of regressions, against exhaustive refits in statsmodels."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.attack.harm import attacks_on
from breakdown.attack.witness import witnesses
from breakdown.budget import Budget
from breakdown.findings.refits import confirm, confirm_separation, settle
from breakdown.model.outcomes import OUTCOME_LOSSES
from breakdown.model.regression import RegressionProblem
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop, LabelFlip, WrongOutcome
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import Sign
from breakdown.proof.criteria.significance import Significance
from breakdown.studies.bracket import find_bracket
from tests.regression.questions import asked, least_squares_without, panel
from tests.regression.statsmodels_calls import Call
from tests.regression.test_exhaustion import every_set

QUICK = Budget("quick")


def smallest_witness(question):
    return [*witnesses(question, None, QUICK)][-1]


def replayed(call, question, corruption):
    assert corruption.permitted(question)
    return call.refitted(corruption.dropped, corruption.as_trained(question).outcomes)


def with_its_test(call, threat=None):
    significant = bool(call.refitted().pvalues[0] < 0.05)
    return call.question(threat).watching(Significance(0, 0.05, significant))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("narrowed", ["no", "trusted", "groups"])
def test_no_fewer_drops_change_the_sign(seed, narrowed):
    n = 36 if narrowed == "groups" else 14
    call = Call("HC0", seed=seed, n=n, levels=(3,), weighted=True, effect=0.1)
    threats = {"trusted": Drop(trusted=np.arange(n) < 2), "groups": Drop(groups=call.codes)}
    question = call.question(threats.get(narrowed))
    side, witness = question.criterion.side, smallest_witness(question).corruption
    assert side * replayed(call, question, witness).params[0] < 0
    fewer = every_set(question, len(witness) - 1)
    assert all(side * least_squares_without(call.problem, rows)[0] > 0 for rows in fewer)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize(("effect", "significant"), [(1.0, True), (0.4, False)])
def test_a_bracket_of_significance_is_exact(cov_type, effect, significant):
    call = Call(cov_type, seed=1, n=16, effect=effect, clusters=10, use_t=True)
    question = with_its_test(call)
    assert question.criterion.significant == significant
    bracket = find_bracket(question, None, QUICK)
    assert bracket.rows_lower == bracket.rows_upper == len(smallest_witness(question).corruption)
    assert (replayed(call, question, bracket.witness.corruption).pvalues[0] < 0.05) != significant
    fewer = every_set(question, min(bracket.rows_lower - 1, 2))
    assert all((call.refitted(rows).pvalues[0] < 0.05) == significant for rows in fewer)


@pytest.mark.parametrize("tested", [False, True])
@pytest.mark.parametrize(
    ("loss", "threat"),
    [
        ("least_squares", WrongOutcome(groups=np.arange(60) // 2)),
        ("poisson", Drop()),
        ("poisson", WrongOutcome()),
        ("logistic", LabelFlip()),
    ],
)
def test_statsmodels_confirms_each_kind_of_witness(loss, threat, tested):
    call = Call("HC0", loss, n=60, levels=(3,), glm=True)
    question = with_its_test(call, threat) if tested else call.question(threat)
    clean, after = call.refitted(), replayed(call, question, smallest_witness(question).corruption)
    if tested:
        assert (clean.pvalues[0] < 0.05) != (after.pvalues[0] < 0.05)
    else:
        assert clean.params[0] * after.params[0] < 0


def test_a_difference_crosses_its_value_with_no_fewer_drops():
    problem = Call("HC0", seed=4, n=14).problem
    problem = replace(problem, features=problem.features / problem.features.std(axis=0))

    def difference(rows=()):
        return np.subtract(*least_squares_without(problem, rows))

    value = difference() - 0.6
    question = asked(problem).watching(Sign(0, 1.0, minus=1, value=value))
    bracket = find_bracket(question, None, QUICK)
    assert bracket.rows_lower == bracket.rows_upper > 1
    assert difference(bracket.witness.corruption.rows) < value
    assert min(map(difference, every_set(question, bracket.rows_lower - 1))) > value


def test_wrong_outcomes_of_least_squares_are_the_fewest():
    problem = panel(0, 3000)
    y, k = problem.outcomes, np.linalg.pinv(np.c_[problem.features, np.ones(3000)])[0]
    falls = np.sort(np.maximum(k * (y - y.min()), k * (y - y.max())))[::-1]
    fewest = np.searchsorted(np.cumsum(falls), k @ y) + 1
    assert len(smallest_witness(asked(problem, WrongOutcome())).corruption) == fewest > 50


def test_far_rows_that_hide_each_other_are_found():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 400))
    y -= 0.1 * x
    x[:6], y[:6] = 300, 300
    problem = replace(panel(0, 400, columns=1), features=x[:, None], outcomes=y)
    assert sorted(smallest_witness(asked(problem)).corruption.rows) == [*range(6)]


def test_attacks_find_the_worst_pairs_for_coefficients_and_p_values():
    call = Call("HC1", seed=1, n=16, effect=1.0)
    question, test = call.question(), Significance(0, 0.05, True)
    attacks, probes = attacks_on(question, 2, Budget()), question.coefficients_at([0, 1])
    attacks.refits = 200
    attacks.attack([test])
    attacks.stretch(probes)
    found = attacks.settled([attacks.worst_for(test)], attacks.stretching(probes))
    every = [call.refitted(rows) for rows in every_set(question, 2)]
    highest = max(each.pvalues[0] for each in every)
    assert replayed(call, question, found[0].corruption).pvalues[0] == pytest.approx(highest)
    shown, true = [each.solution.beta for each in found], [each.params[:2] for each in every]
    for extreme in (np.min, np.max):
        assert extreme(shown, axis=0) == pytest.approx(extreme(true, axis=0))


def trial(treated, others, loss="least_squares", threat=None):
    outcomes = np.array([*treated, *others], float)
    n, features = len(outcomes), 1.0 * (np.arange(len(outcomes)) < len(treated))[:, None]
    problem = RegressionProblem(
        features, outcomes, np.ones(n) / n, OUTCOME_LOSSES[loss], np.zeros(n)
    )
    return asked(problem, threat)


def dropping(question, rows):
    return Corruption.on(question).adding(np.array(rows), Edit.DROP)


def test_a_coefficient_of_exactly_zero_is_no_witness_and_stops_the_proof():
    question = trial([5, 1, 1, 1, 1, 1], [0, 1, 1, 1, 1, 2])
    assert not confirm(question, dropping(question, [0]), [], QUICK).broken
    bracket = find_bracket(question, None, QUICK)
    assert (bracket.rows_lower, bracket.rows_upper) == (1, 2)


@pytest.mark.parametrize("loss", ["least_squares", "poisson"])
def test_rows_that_lose_the_coefficient_are_the_witness_if_nothing_changes_it(loss):
    question = trial([7, 8, 9], [1, 2, 3, 2, 1], loss)
    assert not settle(question, dropping(question, [0, 1, 2]), [], QUICK).broken
    assert not confirm_separation(question, dropping(question, [0, 1])).broken
    bracket = find_bracket(question, None, QUICK)
    assert (bracket.rows_lower, bracket.rows_upper) == (3, 3)
    assert bracket.witness.unidentified and not bracket.witness.separated


def test_a_real_change_is_preferred_unless_lost_rank_fails_a_gate():
    question = trial([5, 6], [0, 1, 1, 2, 2, 9])
    bracket = find_bracket(question, None, QUICK)
    assert bracket.rows_lower == 2 < bracket.rows_upper and not bracket.witness.undefined
    gate = find_bracket(question, None, QUICK, tolerated=2)
    assert gate.rows_upper == 2 and gate.witness.unidentified


def test_rows_that_leave_no_fit_are_said_to():
    question = trial([7, 8, 9, 9], [0, 0, 0, 0, 1, 1], "poisson")
    assert settle(question, dropping(question, [8, 9]), [], QUICK) is None
    for proving in (True, False):
        witness = find_bracket(question, None, QUICK, proving=proving).witness
        assert witness.separated and sorted(witness.corruption.rows) == [8, 9]
    trusting = replace(question, contamination=Drop(trusted=np.arange(10) == 9))
    assert not confirm_separation(trusting, dropping(trusting, [8, 9])).broken
