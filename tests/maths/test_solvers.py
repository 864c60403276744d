from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.rig.tables import two_clouds
from breakdown.budget import Budget
from breakdown.model.losses import LOSSES, shape_terms
from breakdown.model.problem import BinaryProblem, Solution
from breakdown.proof.duality import dual_floor
from breakdown.solvers import best_constant, newton, solve, solve_along
from breakdown.solvers.multistart import minimum
from breakdown.solvers.newton import solve_path
from breakdown.solvers.smoothed import fill_terms, has_quick_terms, quick_terms
from tests.maths.reference import CONVEX, cloud_problem, convex_minimum


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize(
    ("regularization", "l1_ratio", "dimension"),
    [(1, 0, 4), (1e-4, 0, 4), (0, 0, 4), (0.02, 0.5, 4), (0.02, 1, 4), (0.01, 0, 100)],
)
def test_objective_matches_cvxpy(name, regularization, l1_ratio, dimension):
    problem = cloud_problem(name, 1, regularization, l1_ratio, dimension=dimension, distance=0.6)
    weights = problem.weights * np.random.default_rng(0).integers(0, 4, problem.n_rows)
    problem = replace(problem, weights=weights)
    slanted = np.linspace(0.3, 1, dimension + 1)
    for against in (None, np.append(0, slanted[1:]), slanted):
        solution, (expected, _) = (
            solve(problem, None, against),
            convex_minimum(name, problem, against),
        )
        assert solution.converged
        assert problem.objective(solution.theta) == pytest.approx(expected, abs=1e-6)
        assert solution.objective == pytest.approx(expected, abs=1e-6)
        if against is not None:
            assert solution.theta @ against <= 1e-12
            floor = dual_floor(problem, solution.slopes, against)
            assert floor <= solution.objective
            assert regularization == 0 or floor >= expected - 1e-4


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_dual_floor_holds_for_any_slopes(name, l1_ratio):
    problem, against = cloud_problem(name, l1_ratio=l1_ratio), np.array([0, 1.0, 0.5, 0, 0])
    least, rng = solve(problem, None, against), np.random.default_rng(0)
    for noise in np.geomspace(1e-4, 1, 30):
        slopes = least.slopes + noise * rng.normal(size=problem.n_rows)
        assert dual_floor(problem, slopes, against) <= least.objective


@pytest.mark.parametrize("name", CONVEX)
def test_a_path_equals_separate_fits(name):
    problem, grid = cloud_problem(name), [1, 0.1, 0.01, 0.001]
    separate = [solve(replace(problem, regularization=one)).objective for one in grid]
    assert [s.objective for s in solve_along(problem, grid)] == pytest.approx(separate, rel=1e-8)


@pytest.mark.parametrize("name", LOSSES)
def test_a_weight_of_two_is_a_repeated_row(name):
    problem = cloud_problem(name, regularization=0.1)
    rows = np.append(np.arange(60), np.arange(15))
    repeated = replace(problem.restricted(rows), weights=problem.weights[rows])
    weighted = replace(problem, weights=problem.weights * np.bincount(rows))
    np.testing.assert_allclose(solve(weighted).theta, solve(repeated).theta, atol=1e-5)


def test_the_l1_penalty_gives_exact_zeros():
    problem = cloud_problem("logistic", regularization=0.08, l1_ratio=1, dimension=8)
    zeros = np.abs(convex_minimum("logistic", problem)[1][1:]) < 1e-6
    assert zeros.any()
    assert ((solve(problem).beta == 0) == zeros).all()


def test_a_long_table_with_a_rare_column_matches_scikit_learn():
    problem = cloud_problem("logistic", regularization=1e-6, n=30_000, dimension=6)
    problem.features[:, -1] = np.arange(30_000) < 7
    peer = LogisticRegression(C=1 / 0.06, solver="newton-cholesky", tol=1e-10)
    peer.fit(problem.features, problem.signs)
    np.testing.assert_allclose(
        solve(problem).theta, np.append(peer.intercept_, peer.coef_), atol=1e-3
    )


@pytest.mark.parametrize("against", [None, np.array([0, 1.0, 1, 0, 0])])
def test_a_long_hinge_problem_matches_cvxpy(against):
    problem = cloud_problem("hinge", regularization=0.001, n=2500)
    solution = solve(problem, None, against)
    assert solution.converged
    assert solution.objective == pytest.approx(
        convex_minimum("hinge", problem, against)[0], abs=1e-6
    )


def test_a_start_that_overflows_is_no_obstacle():
    problem = cloud_problem("exponential")
    far = Solution(np.full(5, -1e4), np.nan)
    assert solve(problem, far).objective == pytest.approx(solve(problem).objective)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_STEPS", 1)
    monkeypatch.setattr("breakdown.solvers.solve_path", solve_path.py_func)
    assert not solve(cloud_problem("logistic")).converged


@pytest.mark.parametrize("name", LOSSES)
def test_the_best_constant_beats_a_grid_of_intercepts(name):
    problem = cloud_problem(name)
    grid = [problem.objective(np.append(b, np.zeros(4))) for b in np.linspace(-45, 45, 901)]
    constant = best_constant(problem)
    assert constant.objective == pytest.approx(problem.objective(constant.theta))
    assert constant.objective <= min(grid) + 1e-12


def test_the_sigmoids_limit_is_the_minority_share():
    found = minimum(cloud_problem("sigmoid", regularization=10), Budget("quick"))
    assert found.constant
    assert found.objective == pytest.approx(0.4, abs=1e-15)


@pytest.mark.parametrize("code", sorted({loss.shape.code for loss in LOSSES.values()}))
def test_the_vectorised_terms_are_the_losses(code):
    sizes = np.append(np.geomspace(1e-300, 1e300, 601), np.linspace(0, 690, 5001))
    margins = np.append(sizes, -sizes[sizes < 1e100])
    values, slopes, curvatures = margins.copy(), np.empty_like(margins), np.empty_like(margins)
    fill_terms(code, 0.3, values, slopes, curvatures)
    expected = np.array([shape_terms(code, margin, 0.3) for margin in margins]).T
    np.testing.assert_allclose([values, slopes], expected[:2], rtol=2e-15, atol=1e-300)
    np.testing.assert_allclose(curvatures, expected[2], rtol=2e-15, atol=1e-16)


@pytest.mark.parametrize("far", [1, 1e8])
def test_a_long_table_is_solved_as_closely_as_a_short_one(far):
    features, signs = two_clouds(0, n=30_003, dimension=34)
    features[5, 0] = -far * signs[5]
    weights = np.full(len(signs), 1 / len(signs))
    problem = BinaryProblem(features, signs, weights, LOSSES["logistic"], 1e-3)
    found = solve(problem)
    design, ridge = np.column_stack([np.ones(len(signs)), features]), np.append(0, [2e-3] * 34)
    wrong = expit(-signs * (design @ found.theta))
    gradient = ridge * found.theta - (weights * signs * wrong) @ design
    hessian = (design.T * weights * wrong * (1 - wrong)) @ design + np.diag(ridge)
    assert found.converged and gradient @ np.linalg.solve(hessian, gradient) < 1e-12
    assert found.objective == pytest.approx(problem.objective(found.theta), rel=1e-11)
    np.testing.assert_allclose(found.slopes, -wrong, atol=1e-6)


def test_the_attacks_quick_terms_are_the_losses():
    margins, quick = np.linspace(-40, 40, 801), [*filter(has_quick_terms, LOSSES.values())]
    assert LOSSES["logistic"] in quick
    assert not has_quick_terms(LOSSES["logistic"].with_rho(0.5))
    for loss in quick:
        values, curvatures = quick_terms(loss, margins)
        assert values == pytest.approx(loss.value(margins), rel=1e-13)
        assert curvatures == pytest.approx(loss.curvature(margins), rel=1e-12)
