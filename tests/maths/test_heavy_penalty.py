"""As λ grows, a smooth loss's β points along the difference of the class means."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from breakdown.model.losses import LOSSES
from breakdown.model.problem import BinaryProblem, angle_degrees
from breakdown.proof.duality import distance_to_minimiser
from breakdown.solvers import solve
from breakdown.solvers.multistart import is_minimiser
from tests.maths.jobs import contaminated, context_of, run, standardized


def table():
    signs = np.repeat([1.0, -1.0], [6, 8])
    features = np.random.default_rng(3).normal(size=(14, 2)) + signs[:, None]
    return standardized(features, features), signs


def between_means(features, signs):
    return features[signs > 0].mean(axis=0) - features[signs < 0].mean(axis=0)


def fewest_flips(features, signs):
    clean = between_means(features, signs)
    for count in range(1, 6):
        for rows in combinations(range(len(signs)), count):
            flipped = np.where(np.isin(np.arange(len(signs)), rows), -signs, signs)
            if between_means(features, flipped) @ clean <= 0:
                return count


def flips(features, signs, **model):
    context = context_of(features, signs)
    threat = {"type": "label_flip"}
    return run("breakdown", context, model=model, contamination=threat, effort="quick")


@pytest.mark.parametrize(
    "strength", [{"regularization": 1e9}, {"regularization": 1e12}, {"C": 1e-12, "l1_ratio": 1e-14}]
)
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_the_witness_is_true_and_the_smallest(loss, strength):
    features, signs = table()
    result = flips(features, signs, loss=loss, **strength)
    assert result.rows_lower <= fewest_flips(features, signs) == result.rows_upper
    after = between_means(*contaminated(features, signs, result.witness))
    assert result.witness.proved and after @ between_means(features, signs) < 0


def test_tiny_features_are_a_heavy_penalty_too():
    features, signs = table()
    result = flips(features * 1e-6, signs, loss="logistic", regularization=1, standardize=False)
    assert result.rows_upper == fewest_flips(features, signs)


def test_the_hinge_only_shrinks_past_its_last_kink():
    features, signs = table()
    moderate, heavy = (flips(features, signs, loss="hinge", regularization=x) for x in (1e2, 1e9))
    assert heavy.fit.converged and heavy.rows_upper == moderate.rows_upper
    expected = np.array(moderate.fit.coefficients) * 1e-7
    np.testing.assert_allclose(heavy.fit.coefficients, expected, rtol=1e-4)


@pytest.mark.parametrize("strength", [0.01, 1e4, 1e9])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_turned_fit_is_not_the_minimiser(loss, strength):
    features, signs = table()
    problem = BinaryProblem(features, signs, np.full(14, 1 / 14), LOSSES[loss], strength)
    fit = solve(problem)
    assert is_minimiser(problem, fit)
    size = np.linalg.norm(fit.beta)
    assert distance_to_minimiser(problem, fit.theta, fit.slopes) < 0.01 * size
    for turn in (0.03, 3):
        beta = fit.beta + turn * fit.beta[::-1] * [1, -1]
        turned = replace(fit, theta=np.append(fit.theta[0], beta))
        assert angle_degrees(beta, fit.beta) > 1 and not is_minimiser(problem, turned)
        assert distance_to_minimiser(problem, turned.theta, fit.slopes) >= 0.999 * turn * size
