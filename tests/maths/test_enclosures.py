"""A proved doubt holds the minimiser that cvxpy finds, however poor the fit that it is about."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from benchmarks.rig.in_process import context_of, run
from breakdown.proof.enclosure import proved_doubt
from breakdown.proof.limits import Probes
from breakdown.solvers import solve
from tests.maths.questions import small_question
from tests.maths.reference import CONVEX, convex_minimum, two_clouds

SMOOTH = [loss for loss in CONVEX if loss != "hinge"]


@pytest.mark.parametrize(
    ("loss", "strength", "l1_ratio"),
    [(loss, 0.05, 0) for loss in CONVEX] + [(loss, s, 1) for loss in SMOOTH for s in (0, 0.08)],
)
def test_an_enclosure_holds_the_true_minimiser(loss, strength, l1_ratio):
    question = small_question(loss, strength, l1_ratio=l1_ratio)
    exact, theta = convex_minimum(loss, question.problem)[1], question.fit.theta
    for error in (0, 1e-3):
        fit = replace(question.fit, theta=theta + error * np.array([1, -1, 1, 0.5]) * (theta != 0))
        doubt = proved_doubt(question.problem, fit)
        probes = Probes(np.eye(4), np.zeros(4))
        assert np.all(np.abs(fit.theta - exact) <= doubt.of(probes) + 2e-4)
        assert doubt.beta < (0.3 if error else 1e-3)


@pytest.mark.parametrize("intercept", [np.inf, 1.0, 0.0])
@pytest.mark.parametrize("strength", [0, 0.08])
def test_a_hinge_with_no_ridge_is_enclosed_at_its_corner(strength, intercept):
    problem = small_question("hinge", strength, l1_ratio=1).problem
    problem = replace(problem, intercept_scaling=intercept)
    rows, signs = np.column_stack([np.ones(problem.n_rows), problem.features]), problem.signs
    theta = cp.Variable(4)
    objective = problem.weights @ cp.pos(1 - cp.multiply(signs, rows @ theta))
    objective += strength * (cp.norm1(theta[1:]) + (intercept == 1) * cp.abs(theta[0]))
    held = [theta[0] == 0] * (intercept == 0)
    cp.Problem(cp.Minimize(objective), held).solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=0)
    fit = solve(problem)
    for error in (0, 1e-5):
        off = replace(fit, theta=fit.theta + error * np.array([intercept > 0, -1, 1, 0.5]))
        doubt = proved_doubt(problem, off)
        limits = doubt.of(Probes(np.eye(4), np.zeros(4)))
        assert np.all(np.abs(off.theta - theta.value) <= limits + 1e-8)
        assert doubt.beta < (0.01 if error else 1e-5)


def test_a_hinge_with_many_minimisers_is_not_enclosed():
    problem = small_question("hinge", 0).problem
    of_one_row = np.arange(problem.n_rows) == 0
    problem = replace(problem, features=np.column_stack([problem.features, of_one_row]))
    fit = solve(problem)
    further = fit.theta + np.append(np.zeros(4), problem.signs[0])
    assert problem.objective(further) == pytest.approx(fit.objective)
    assert proved_doubt(problem, fit) is None


def test_the_best_fit_with_the_wrong_zeros_is_not_enclosed():
    question = small_question("logistic", 0.02, l1_ratio=1)
    problem, needed = question.problem, np.argmax(np.abs(question.fit.beta))
    without = replace(problem, features=np.delete(problem.features, needed, axis=1))
    theta = np.insert(convex_minimum("logistic", without)[1], needed + 1, 0)
    theta[np.abs(theta) < 1e-6] = 0
    assert proved_doubt(without, without.at(np.delete(theta, needed + 1))) is not None
    assert proved_doubt(problem, problem.at(theta)) is None


@pytest.mark.parametrize(
    "variant",
    [{}, {"intercept_scaling": 1}, {"loss": "hinge"}, {"loss": "hinge", "regularization": 0}],
)
def test_one_flip_with_no_ridge_is_settled_by_refitting_each(variant):
    model = {"loss": "logistic", "regularization": 0.05, "l1_ratio": 1} | variant
    context, flips = context_of(*two_clouds(3, 40, 3, 0.6)), {"type": "label_flip"}
    result = run("guarantee", context, model=model, contamination=flips, rows=1)
    assert result.angle_degrees.proved == pytest.approx(result.angle_degrees.shown, abs=0.01)
