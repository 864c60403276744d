"""Penalised and absent intercepts, against liblinear, statsmodels and cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.model.hessian import standard_errors
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.duality import dual_floor
from breakdown.proof.enclosure import proved_doubt
from breakdown.solvers import best_constant, solve
from breakdown.solvers.fitting import fit_model


def table(n=80, columns=4):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(n, columns)) + 1.5
    return rows, np.where(rows[:, 0] - rows[:, 1] + rng.normal(size=n) > 0.8, 1.0, -1.0)


def fitted(rows, signs, loss, scaling, **fields):
    spec = ModelSpec(LOSSES[loss], standardize=False, intercept_scaling=scaling, **fields)
    return fit_model(rows, signs, spec, Budget("quick"))


@pytest.mark.parametrize("columns", [4, 130])
@pytest.mark.parametrize("scaling", [0, 1, 7])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "hinge", "lasso"])
def test_the_fit_is_liblinears(loss, scaling, columns):
    rows, signs = table(columns=columns)
    options = {"C": 0.3, "tol": 1e-9, "max_iter": 10**6, "random_state": 0}
    options |= {"intercept_scaling": scaling} if scaling else {"fit_intercept": False}
    ratio, loss = (1.0, "logistic") if loss == "lasso" else (0.0, loss)
    if loss == "logistic":
        peer = LogisticRegression(solver="liblinear", l1_ratio=ratio, **options | {"tol": 1e-7})
    else:
        peer = LinearSVC(loss=loss, **options)
    ours = fitted(rows, signs, loss, scaling, inverse_strength=0.3, l1_ratio=ratio)
    scores = ours.space.predictor(ours.solution.theta).scores(rows)
    assert scores == pytest.approx(peer.fit(rows, signs).decision_function(rows), abs=1e-3)


@pytest.mark.parametrize("scaling", [0, 0.5])
def test_the_dual_floor_meets_the_minimum_over_a_half_space(scaling):
    rows, signs = table()
    fit = fitted(rows, signs, "hinge", scaling, regularizations=(0.05,))
    normal = fit.solution.theta + np.array([0.3, 0, 0, 0, 0])
    beta, weight = cp.Variable(4), cp.Variable()
    losses = cp.sum(cp.pos(1 - cp.multiply(signs, scaling * weight + rows @ beta))) / len(signs)
    objective = cp.Minimize(losses + 0.05 * (cp.sum_squares(beta) + weight**2))
    least = cp.Problem(objective, [normal[0] * scaling * weight + normal[1:] @ beta <= 0]).solve()
    found = solve(fit.problem, None, normal)
    assert found.objective == pytest.approx(least, abs=1e-6)
    assert least - 1e-5 < dual_floor(fit.problem, found.slopes, normal) <= least + 1e-7
    assert best_constant(fit.problem).objective >= fit.solution.objective


@pytest.mark.parametrize(("scaling", "strength"), [(0, 0.05), (3, 0.05), (0, 0)])
def test_the_doubt_reaches_the_minimiser(scaling, strength):
    fit = fitted(*table(), "logistic", scaling, regularizations=(strength,))
    off = np.array([1e-4 * scaling, 1e-4, -1e-4, 0, 0])
    doubt = proved_doubt(fit.problem, fit.problem.at(fit.solution.theta + off))
    assert off[0] <= doubt.intercept < 0.1 and np.linalg.norm(off[1:]) <= doubt.beta < 0.1


def test_without_an_intercept_a_full_set_of_indicators_is_not_collinear():
    rows, signs = table()
    rows[:, 2] = rows[:, 2] > 1.5
    rows[:, 3] = 1 - rows[:, 2]
    fit, peer = fitted(rows, signs, "logistic", 0, regularizations=(0,)), sm.Logit(signs > 0, rows)
    peer = peer.fit(disp=0)
    assert fit.solution.theta == pytest.approx([0, *peer.params], abs=1e-6)
    assert standard_errors(fit.space, fit.problem, fit.solution.theta)[1:] == pytest.approx(
        peer.bse, rel=1e-5
    )


def test_without_an_intercept_only_a_plane_through_zero_separates():
    rows, signs = np.arange(1.0, 7)[:, None], np.repeat([-1.0, 1], 3)
    assert fitted(rows, signs, "logistic", 0, regularizations=(0,)).solution.converged
    with pytest.raises(MethodError, match="separates"):
        fitted(rows - 3.5, signs, "logistic", 0, regularizations=(0,))
