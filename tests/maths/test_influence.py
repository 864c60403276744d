"""The `influence` and `prediction_map` jobs."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from tests.maths.jobs import context_of, run
from tests.maths.reference import two_clouds

POINT = [2.5, -1.0, 0.5]
DERIVATIVES = {
    "logistic": (lambda u: -1 / (1 + np.exp(u)), lambda u: 0.25 / np.cosh(u / 2) ** 2),
    "exponential": (lambda u: -np.exp(-u), lambda u: np.exp(-u)),
    "square": (lambda u: 2 * (u - 1), lambda u: 2 + 0 * u),
}


def influence(features, signs, top=5, contamination="bounded", **model):
    return run(
        "influence",
        context_of(features, signs),
        model={"regularization": 0.02, "standardize": False} | model,
        added_points=[{"features": POINT, "label": "no"}],
        contamination={"type": contamination},
        top=top,
        effort="quick",
    )


def kernel_refit(loss, gram, signs, weights):
    """b and α with 2λα = −weights·y·ℓ′(u) and Σα = 0, by Newton's method on the full matrix."""
    slope, curvature = DERIVATIVES[loss]
    design, theta = np.column_stack([np.ones(len(signs)), gram]), np.zeros(len(signs) + 1)
    for _ in range(30):
        margins = signs * (design @ theta)
        residual = np.append(theta[1:].sum(), 0.04 * theta[1:] + weights * signs * slope(margins))
        rows = (weights * curvature(margins))[:, None] * design + 0.04 * np.eye(len(theta))[1:]
        theta -= np.linalg.solve(np.vstack([np.arange(len(theta)) > 0, rows]), residual)
    return theta


@pytest.mark.parametrize("loss", DERIVATIVES)
@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_the_influence_function_matches_finite_differences(loss, kernel):
    features, signs = two_clouds(0, n=40, dimension=3)
    result = influence(features, signs, loss=loss, kernel={"type": kernel}, class_weight={"no": 2})
    rows, all_signs = np.vstack([features, POINT]), np.append(signs, -1)
    gram = rows @ rows.T if kernel == "linear" else rbf_kernel(rows, gamma=1 / 3)

    def refit(share):
        masses = np.append(np.full(40, (1 - share) / 40), share)
        return kernel_refit(loss, gram, all_signs, masses * np.where(all_signs < 0, 2, 1))

    rate, ours = (refit(1e-6) - refit(-1e-6)) / 2e-6, result.points[0].influence_function
    assert ours.intercept == pytest.approx(rate[0], rel=1e-4)
    assert ours.score == pytest.approx(rate[0] + gram[-1] @ rate[1:], rel=1e-4)
    assert ours.norm == pytest.approx(np.sqrt(rate[1:] @ gram @ rate[1:]), rel=1e-4)
    if kernel == "linear":
        assert ours.coefficients == pytest.approx(rate[1:] @ rows, rel=1e-4)
    added = 40 * (refit(1 / 41) - refit(0))
    assert result.points[0].sensitivity_curve.intercept == pytest.approx(added[0], rel=1e-4)
    assert result.influence_bounded == (kernel == "gaussian")


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_the_top_rows_are_those_of_leaving_each_out(loss):
    features, signs = two_clouds(1, n=40, dimension=3)

    def direction(rows):
        strength = 1 / (0.04 * len(rows))
        peer = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-12)
        peer = peer if loss == "logistic" else SVC(C=strength, kernel="linear", tol=1e-10)
        beta = peer.fit(features[rows], signs[rows]).coef_[0]
        return beta / np.linalg.norm(beta)

    cosines = [direction(np.arange(40)) @ direction(np.delete(np.arange(40), i)) for i in range(40)]
    angles = np.degrees(np.arccos(np.minimum(cosines, 1)))
    result = influence(features, signs, loss=loss)
    assert [row.angle_degrees for row in result.rows] == pytest.approx(
        angles[result.row_indices], abs=0.01
    )
    assert angles[result.row_indices] == pytest.approx(np.sort(angles)[:-6:-1], abs=0.01)
    assert (result.points[0].influence_function is None) == (loss == "hinge")


@pytest.mark.parametrize("loss", ["logistic", "sigmoid"])
@pytest.mark.parametrize("contamination", ["arbitrary", "label_flip"])
def test_the_maxbias_curve_rises_to_a_breakdown(loss, contamination):
    curve = influence(*two_clouds(0, dimension=3), contamination=contamination, loss=loss).maxbias
    angles = [point.angle_degrees for point in curve]
    assert angles == sorted(angles)
    assert angles[0] == 0 < angles[1]
    assert angles[-1] >= 90


def test_a_prediction_map_matches_an_svc():
    features, signs = two_clouds(0, dimension=3)
    added = [{"features": [4, 4], "label": "no"}, {"features": [4, 4.5], "label": "no"}]
    model = {"loss": "hinge", "C": 10, "standardize": False, "kernel": {"type": "gaussian"}}
    result = run(
        "prediction_map",
        context_of(features, signs),
        models=[model],
        features=["x2", "x0"],
        added_points=added,
        resolution=21,
    )
    grid = [(x, y) for y in result.y for x in result.x]
    rows, all_signs = np.vstack([features[:, [2, 0]], [4, 4], [4, 4.5]]), np.append(signs, [-1, -1])
    before, after = (
        SVC(C=10, gamma=0.5, tol=1e-9).fit(rows[:n], all_signs[:n]).decision_function(grid)
        for n in (60, 62)
    )
    np.testing.assert_allclose(np.ravel(result.maps[0].clean_scores), before, atol=3e-3)
    np.testing.assert_allclose(np.ravel(result.maps[0].contaminated_scores), after, atol=3e-3)
    assert result.maps[0].changed_share == pytest.approx(np.mean(before * after < 0), abs=0.005)
    assert result.maps[0].changed_share > 0


def test_the_toy_outlier_turns_every_convex_fit():
    assert all(one.angle_degrees > 60 for one in run("prediction_map", scenario="toy").maps)
