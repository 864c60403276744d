"""A regression's fit and its doubt, against statsmodels and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.preprocessing import StandardScaler

from breakdown.model.outcomes import OUTCOME_LOSSES, Binomial
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import WrongOutcome
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.solvers.regression import solve_regression
from tests.regression.questions import asked, counts, glm_of, panel

CURVED = [name for name, loss in OUTCOME_LOSSES.items() if not loss.quadratic]


def doubts(problem, fit):
    probes = asked(problem).coefficients_at(range(problem.dimension))
    return regression_doubt(problem, fit).of(probes)


@pytest.mark.parametrize("loss", CURVED)
@pytest.mark.parametrize("levels", [(), (5,), (5, 3)])
def test_the_fit_is_that_of_statsmodels_from_any_start(loss, levels):
    problem = counts(0, loss, 90, levels, 1 if loss == "poisson" else 4, weighted=True)
    fit, expected = solve_regression(problem), glm_of(problem, loss).params[:2]
    assert fit.converged and fit.beta == pytest.approx(expected, rel=1e-6)
    assert np.all(doubts(problem, fit) < 1e-6 * np.abs(expected))
    for scores in (-30 * fit.scores, fit.scores + 200, fit.scores - 700):
        again = solve_regression(problem, replace(fit, scores=scores))
        assert again.converged and again.beta == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loss", CURVED)
def test_a_level_whose_outcomes_are_all_at_one_end_leaves_a_limit(loss):
    problem = counts(1, loss, 120, (8, 2))
    levels, outcomes = problem.factors[0], problem.outcomes.copy()
    outcomes[levels == 0], outcomes[levels == 1] = 0, 1
    clean = replace(problem, outcomes=outcomes)
    start = solve_regression(clean)
    emptied = clean.dropping(np.flatnonzero((levels == 2) & (outcomes > 0)))
    for each in (clean, emptied, problem):
        fit = solve_regression(each, start)
        assert fit.beta == pytest.approx(glm_of(each, loss).params[:2], rel=1e-5)
        assert np.all(doubts(each, fit) < 1e-6 * np.abs(fit.beta))


@pytest.mark.parametrize("loss", CURVED)
@pytest.mark.parametrize("by", ["a column", "a difference", "two factors", "every row"])
def test_other_separation_leaves_no_fit(loss, by):
    problem, apart = counts(2, loss, 80), np.arange(80) < 10
    first, halves = problem.features[:, 0], (np.arange(80) % 2, np.arange(80) // 40)
    if by == "two factors":
        # Each level has mixed outcomes, but one cell is empty and the opposite one is all 0.
        apart = (halves[0] == 0) & (halves[1] == 1)
        problem = replace(problem, factors=halves)
        problem = problem.dropping(np.flatnonzero((halves[0] == 1) & (halves[1] == 0)))
    elif by == "every row":
        apart[:] = True
    else:
        column = apart + first * (by == "a difference")
        problem = replace(problem, features=np.column_stack([problem.features, column]))
    problem = replace(problem, outcomes=problem.outcomes * ~apart)
    fit = solve_regression(problem)
    assert not fit.converged and regression_doubt(problem, fit) is None


@pytest.mark.parametrize("loss", CURVED)
def test_the_doubt_holds_the_minimiser_or_is_withheld(loss):
    problem = counts(3, loss, 80, (3,))
    fit, held = solve_regression(problem), []
    for error in (1e-4, 0.01, 0.05, 0.3, 3):
        step = np.array([error / problem.features[:, 0].std(), 0])
        scores = fit.scores + fit.projection.residual_features @ step
        projection = problem.projection(scores)
        targets = -problem.residuals(scores) / projection.roots
        decrement = projection.fitted(targets, fit.beta + step)[2]
        near = replace(fit, scores=scores, projection=projection, decrement=decrement)
        held.append(regression_doubt(problem, near) is not None)
        assert not held[-1] or doubts(problem, near)[0] >= step[0]
    assert held[0] and not held[-1]


@pytest.mark.parametrize("name", OUTCOME_LOSSES)
def test_a_slope_stays_within_its_bend(name):
    loss, rng = OUTCOME_LOSSES[name], np.random.default_rng(0)
    scores, outcomes = rng.uniform(-4, 4, 3000), rng.choice([0, 0.3, 1], 3000)
    low, high = rng.uniform(0.05, 3, (2, 3000)) * [[-1], [1]]
    bend, curvatures = loss.bend(scores, outcomes, low, high), loss.curvature(scores, outcomes)
    for moves in (low, low / 2, low / 20, high / 20, high / 2, high):
        rises = loss.slope(scores + moves, outcomes) - loss.slope(scores, outcomes)
        left = rises / curvatures - moves
        assert np.all((bend.low - 1e-7 <= left / moves**2) & (left / moves**2 <= bend.high + 1e-7))
        assert np.all(np.abs(left / moves) <= bend.most + 1e-7)
        assert np.all(-left / moves <= bend.softening + 1e-7)
    for side in (np.linspace(0, 30, 500), np.linspace(0, -30, 500)):
        by_outcome = loss.slope(side, np.ones(500)) - loss.slope(side, np.zeros(500))
        assert np.all(np.diff(by_outcome) <= 1e-12 * np.exp(np.maximum(side[1:], 0)))


@pytest.mark.parametrize("name", [n for n in CURVED if isinstance(OUTCOME_LOSSES[n], Binomial)])
def test_a_rate_is_that_of_the_curvature_and_never_rises(name):
    loss, margins = OUTCOME_LOSSES[name], np.linspace(-60, 30, 901)
    before, after = (np.log(loss.of_margin.curvature(margins + step)) for step in (-1e-3, 1e-3))
    assert loss.rate(margins) == pytest.approx((after - before) / 2e-3, rel=1e-5, abs=1e-6)
    assert np.all(np.diff(loss.rate(np.linspace(-1000, 1000, 20001))) <= 0)


def test_a_small_column_that_is_collinear_with_large_ones_is_not_identified():
    problem = panel(0, n=40)
    small, large = problem.features[:, 0], np.random.default_rng(0).normal(0, 1e9, 40)
    columns = [small / small.std(), problem.features[:, 1], large, large + small / small.std()]
    problem = replace(problem, features=np.column_stack(columns))
    assert np.isfinite(doubts(problem, solve_regression(problem))).tolist() == [0, 1, 0, 0]


def test_huge_outcomes_and_nearly_collinear_columns_are_fitted():
    plain = panel(1, n=200, levels=(9, 3))
    first, second = (plain.features / plain.features.std(axis=0)).T
    problem = replace(plain, features=np.column_stack([first, first + 1e-8 * second]))
    exact = solve_regression(plain).beta[1] * plain.features[:, 1].std() * 1e8
    for each in (problem, replace(problem, outcomes=problem.outcomes + 1e9)):
        fit = solve_regression(each)
        assert abs(fit.beta[1] - exact) <= doubts(each, fit)[1] < 1e-3 * abs(exact)


def test_a_penalty_on_the_mean_follows_the_rows():
    problem = counts(4, "poisson", weighted=True, regularization=0.25, penalty_on_mean=True)
    question = asked(replace(problem, offsets=np.zeros(60)))
    own = PoissonRegressor(alpha=0.5, solver="newton-cholesky", tol=1e-12)
    own.fit(problem.features[20:], problem.outcomes[20:], problem.weights[20:])
    refit = solve_regression(question.edited({Edit.DROP: np.arange(20)}))
    assert refit.theta == pytest.approx([own.intercept_, *own.coef_], rel=1e-7)


def test_a_ridge_follows_the_deviations_of_the_kept_rows():
    problem = panel(4, weighted=True, regularization=0.5)
    features, weights = problem.features[6:], problem.weights[6:]
    scaler = StandardScaler().fit(features, sample_weight=weights)
    own = Ridge(0.5).fit(scaler.transform(features), problem.outcomes[6:], weights)
    refit = solve_regression(replace(problem, scale_weights=problem.weights).dropping(np.arange(6)))
    assert refit.beta == pytest.approx(own.coef_ / scaler.scale_, rel=1e-9)


def test_wrong_outcomes_stay_possible():
    shares = counts(0, "logistic", most_trials=6)
    low, high = asked(shares, WrongOutcome(2, 4)).outcome_ends
    assert low * shares.trials == pytest.approx(np.minimum(2, shares.trials))
    assert high * shares.trials == pytest.approx(np.minimum(4, shares.trials))
    poisson = counts(0, "poisson")
    low, high = asked(poisson, WrongOutcome(-3)).outcome_ends
    assert np.all(low == 0) and np.all(high == poisson.outcomes.max())
