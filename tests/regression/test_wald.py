"""Standard errors, p-values and intervals, against statsmodels' own."""

import math
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from breakdown.model.wald import WaldTest
from breakdown.proof.changes import Edit
from breakdown.proof.criteria.significance import Significance, WaldRange, wald_range
from breakdown.proof.limits import Limits
from breakdown.proof.question import Trained
from breakdown.proof.regression.enclosure import RegressionDoubt
from breakdown.solvers.regression import solve_regression
from tests.regression.statsmodels_calls import COV_TYPES, Call

FIRST = np.array([0.0, 1, 0])
MODELS = {
    "OLS": {"use_t": True},
    "WLS": {"weighted": True, "levels": (9, 3)},
    "nested clusters": {"levels": (9,), "nested": True, "use_t": True},
    "Gaussian GLM": {"glm": True, "weighted": True, "levels": (5,)},
    "Poisson": {"loss": "poisson", "levels": (4,)},
    "Poisson GLM": {"loss": "poisson", "glm": True, "weighted": True, "use_t": True},
    "Logit": {"loss": "logistic", "n": 90, "levels": (3,)},
    "binomial": {"loss": "logistic", "glm": True, "trials": 7, "weighted": True, "levels": (4,)},
    "Probit": {"loss": "probit", "n": 90, "levels": (3,)},
    "probit GLM": {"loss": "probit", "glm": True, "trials": 3, "levels": (3,)},
}


def refit_of(problem):
    fit = solve_regression(problem)
    return Trained(problem, fit.theta, fit=fit)


def without(question, rows):
    return refit_of(question.edited({Edit.DROP: np.array(rows, int)}))


def assert_equal(ours, theirs):
    found = [ours.error, ours.p_value, *ours.interval(0.1)]
    expected = [theirs.bse[0], theirs.pvalues[0], *theirs.conf_int(0.1)[0]]
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("model", MODELS)
def test_a_test_is_that_of_statsmodels_with_a_level_and_a_cluster_emptied(model, cov_type):
    call = Call(cov_type, **MODELS[model])
    question, gone = call.question(), call.codes == 1
    for codes in call.problem.factors[:1]:
        gone |= codes == 0
    for rows in ([], np.flatnonzero(gone)):
        refit, theirs = without(question, rows), call.refitted(rows)
        assert_equal(question.estimate(FIRST, refit), theirs)
        assert_equal(question.estimate(FIRST, replace(refit, fit=None)), theirs)


@pytest.mark.parametrize("option", ["use_correction", "df_correction"])
def test_a_correction_for_clusters_can_be_left_out(option):
    call = Call("cluster", levels=(5,), use_t=True, cov_kwds=((option, False),))
    question = call.question()
    assert_equal(question.estimate(FIRST, without(question, [3])), call.refitted([3]))


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_an_array_keeps_the_column_of_an_emptied_level():
    call = Call("cluster", levels=(6,))
    problem, question = call.problem, call.question()
    question, kept = (
        replace(question, test=replace(question.test, levels=())),
        problem.factors[0] > 0,
    )
    design = np.column_stack([problem.features, np.eye(6)[problem.factors[0]]])[kept]
    theirs = sm.OLS(problem.outcomes[kept], design).fit(
        "pinv", "cluster", {"groups": call.codes[kept]}
    )
    assert_equal(question.estimate(FIRST, without(question, np.flatnonzero(~kept))), theirs)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("loss", ["least_squares", "poisson"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_frequency_weights_are_listed_as_copies(loss, cov_type):
    call, counts = Call(cov_type, loss), np.arange(40) % 3 + 1
    lines, problem = np.repeat(np.arange(40), counts), call.problem
    each = {name: getattr(problem, name)[lines] for name in ("features", "outcomes", "offsets")}
    listed = replace(problem, weights=np.full(len(lines), 0.01), **each)
    clusters = call.codes[lines] if cov_type == "cluster" else None
    test = WaldTest(np.ones(len(lines)), cov_type, True, clusters, columns=3, records=lines)
    family = sm.families.Poisson() if loss == "poisson" else None
    design = np.column_stack([problem.features, np.ones(40)])
    theirs = sm.GLM(problem.outcomes, design, family, freq_weights=counts).fit(
        cov_type=cov_type,
        cov_kwds=None if clusters is None else {"groups": call.codes},
        use_t=True,
        tol=1e-13,
    )
    assert_equal(test.at(listed, solve_regression(listed)).estimate(FIRST), theirs)


@pytest.mark.parametrize("significant", [True, False])
def test_a_coefficient_that_is_not_identified_has_no_test_to_break(significant):
    call = Call("HC1")
    call.problem = replace(
        call.problem, features=call.problem.features * (np.arange(40) < 3)[:, None]
    )
    question = call.question().about(Significance(0, 0.05, significant))
    refit = without(question, [0, 1])
    assert math.isnan(question.estimate(FIRST, refit).p_value)
    assert not question.criterion.broken(question, refit)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("model", ["WLS", "Poisson", "binomial"])
def test_an_error_stays_within_its_doubt(model, cov_type):
    question, rng = Call(cov_type, **MODELS[model]).question(), np.random.default_rng(0)
    problem, fit, radius = question.problem, question.fit, 1e-3
    doubt = RegressionDoubt(projection=fit.projection, radius=radius)
    clean = question.estimate(FIRST, replace(question.clean, doubt=doubt))
    assert clean.error_doubt < 0.2 * clean.error
    for _ in range(10):
        _, moves, length = fit.projection.fitted(rng.normal(size=problem.n_distinct), np.zeros(2))
        scores = fit.scores + radius * moves / length
        nearby = replace(fit, scores=scores, projection=problem.projection(scores))
        error = question.test.at(problem, nearby).estimate(FIRST).error
        assert 0 < abs(error - clean.error) <= clean.error_doubt


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize("loss", ["least_squares", "poisson"])
@pytest.mark.parametrize("threat", ["rows", "groups", "outcomes"])
def test_the_effects_foretell_the_refits(threat, loss, cov_type):
    call = Call(cov_type, loss, n=160, levels=(3,), clusters=40)
    question = call.question().about(Significance(0, 0.05, True))
    criterion, problem = question.criterion, question.problem
    groups, outcomes = call.codes if threat == "groups" else np.arange(160), problem.outcomes + 1
    given = {"rows": {}, "groups": {"groups": groups}, "outcomes": {"outcomes": outcomes}}[threat]
    foretold = np.bincount(groups, criterion.effects(question, question.clean, **given))[:25]
    refits = [
        refit_of(replace(problem, outcomes=problem.outcomes + (groups == one)))
        if threat == "outcomes"
        else without(question, np.flatnonzero(groups == one))
        for one in range(25)
    ]
    slacks = np.array([criterion.slack(question, each) for each in refits])
    assert np.std(slacks - foretold) < 0.15 * np.std(slacks)


@pytest.mark.parametrize("use_t", [True, False])
def test_limits_that_know_nothing_say_nothing_of_a_test(use_t):
    question = Call("HC1", use_t=use_t).question()
    assert wald_range(question, Limits(), question.probes, 0.05) == WaldRange()
    for significant in (True, False):
        asked = question.about(Significance(0, 0.05, significant))
        assert not asked.criterion.holds_within(asked, Limits())
