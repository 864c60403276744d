"""The `breakdown` job. Every witness is refitted by other software."""

import time

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

from breakdown.model.losses import LOSSES
from breakdown.model.problem import BinaryProblem
from tests.maths.jobs import contaminated, context_of, run, standardized, wdbc
from tests.maths.reference import CONVEX, FORMULAS, convex_minimum, two_clouds
from tests.shared_data import LABELS, binary_table


def bracket(features, signs, contamination="arbitrary", effort="quick", options=None, **model):
    threat = {"type": contamination} if isinstance(contamination, str) else contamination
    context = context_of(features, signs)
    fields = {"model": model, "contamination": threat, "effort": effort} | (options or {})
    result = run("breakdown", context, **fields)
    assert result.rows_lower <= result.rows_upper
    assert sum(len(one.row_indices) for one in result.witness.replacements) == result.rows_upper
    return result


def witness_rows(features, signs, result):
    rows, new_signs = contaminated(features, signs, result.witness)
    return standardized(rows, features), new_signs


def sigmoid_refit_breaks(features, signs, result, weights=(1, 1)):
    """No start of SciPy's finds a model in Δ⁺ as good as the witness's."""
    rows, signs = witness_rows(features, signs, result)
    rows = np.column_stack([signs, rows * signs[:, None]])
    weights, strength = np.where(signs > 0, *weights[::-1]) / len(signs), result.fit.regularization

    def objective(theta):
        losses = FORMULAS["sigmoid"](rows @ theta)
        gradient = 2 * strength * np.append(0, theta[1:]) - (weights * losses * (1 - losses)) @ rows
        return weights @ losses + strength * theta[1:] @ theta[1:], gradient

    clean, broken = (
        np.append(fit.standardized_intercept, fit.standardized_coefficients)
        for fit in (result.fit, result.witness.fit)
    )
    starts = [clean, *np.random.default_rng(0).normal(size=(10, len(clean)))]
    rivals = [minimize(objective, start, jac=True, method="L-BFGS-B") for start in starts]
    best_rival = min((one.fun for one in rivals if one.x[1:] @ clean[1:] > 0), default=np.inf)
    return broken[1:] @ clean[1:] <= 0 and objective(broken)[0] <= best_rival + 1e-9


def test_wdbc_with_the_sigmoid():
    features, signs = wdbc()
    result = bracket(features, signs, loss="sigmoid", regularization=0.01)
    assert result.gap.plus == pytest.approx(0.0972, abs=1e-4)
    assert result.gap.minus == pytest.approx(0.2700, abs=1e-4)
    assert result.paper_lower_bound == pytest.approx(24.6, abs=0.05)
    assert 40 <= result.rows_lower <= result.rows_estimate == 50
    assert 0 < result.gap.certified <= result.gap.value
    assert result.rows_upper <= 55
    assert sigmoid_refit_breaks(features, signs, result)
    assert bracket(features, signs, loss="sigmoid", regularization=0.1).rows_lower >= 44


@pytest.mark.parametrize("name", sorted(set(LABELS) - {"wdbc"}))
def test_a_sigmoid_witness_breaks_on_the_public_tables(name):
    features, signs = binary_table(name)
    features, signs = (each[:: len(signs) // 500 + 1] for each in (features, signs))
    weights = len(signs) / (2 * np.bincount(signs > 0))
    by_class = dict(zip(("no", "yes"), weights, strict=True))
    model = {"loss": "sigmoid", "regularization": 0.01, "class_weight": by_class}
    gate = {"tolerate_fraction": 1, "criterion": {"type": "angle"}}
    result = bracket(features, signs, options=gate, **model)
    assert sigmoid_refit_breaks(features, signs, result, weights)


@pytest.mark.parametrize(
    ("contamination", "regularization", "fewest", "most"),
    [("label_flip", 0.01, 20, 80), ("bounded", 0.01, 5, 15), ("label_flip", 0.1, 90, 140),
     ("bounded", 0.1, 20, 40), ("arbitrary", 0.01, 1, 1)],
)  # fmt: skip
def test_wdbc_with_logistic_regression(contamination, regularization, fewest, most):
    features, signs = wdbc()
    result = bracket(features, signs, contamination, loss="logistic", regularization=regularization)
    assert fewest <= result.rows_lower <= result.rows_upper <= most
    assert result.witness.proved
    rows, new_signs = witness_rows(features, signs, result)
    peer = LogisticRegression(C=1 / (2 * 569 * regularization), solver="newton-cholesky", tol=1e-10)
    assert peer.fit(rows, new_signs).coef_[0] @ result.fit.standardized_coefficients < 0
    if contamination == "bounded":
        assert np.linalg.norm(rows, axis=1).max() <= result.radius * (1 + 1e-12)


@pytest.mark.parametrize("loss", CONVEX)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_one_outlier_breaks_every_unbounded_loss(loss, l1_ratio):
    features, signs = two_clouds(2)
    result = bracket(features, signs, loss=loss, regularization=0.02, l1_ratio=l1_ratio)
    assert (result.rows_lower, result.rows_upper, result.paper_upper_bound) == (1, 1, 1)
    rows, new_signs = witness_rows(features, signs, result)
    problem = BinaryProblem(rows, new_signs, np.full(60, 1 / 60), LOSSES[loss], 0.02, l1_ratio)
    assert convex_minimum(loss, problem)[1][1:] @ result.fit.standardized_coefficients < 0


@pytest.mark.parametrize("contamination", ["arbitrary", "bounded", "label_flip"])
@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_a_kernel_witness_breaks_an_svc(kernel, contamination):
    features, signs = two_clouds(0, n=80, dimension=3, distance=1.3)
    result = bracket(features, signs, contamination, loss="hinge", C=1, kernel={"type": kernel})

    def gram(first, second):
        if kernel == "gaussian":
            return rbf_kernel(first, second, gamma=1 / 3)
        return polynomial_kernel(first, second, degree=2, gamma=1, coef0=1)

    tables = [(standardized(features, features), signs), witness_rows(features, signs, result)]
    fits = [SVC(kernel="precomputed", tol=1e-9).fit(gram(x, x), y) for x, y in tables]
    supports = [rows[fit.support_] for (rows, _), fit in zip(tables, fits, strict=True)]
    inner = fits[0].dual_coef_[0] @ gram(*supports) @ fits[1].dual_coef_[0]
    assert inner < (0 if result.witness.proved else 1e-3)
    assert result.rows_lower > 1 or kernel == "polynomial"


def test_a_small_radius_holds_the_witness():
    features, signs = two_clouds(0)
    result = bracket(features, signs, {"type": "bounded", "radius": 0.5}, loss="logistic")
    rows, _ = witness_rows(features, signs, result)
    changed = [row for one in result.witness.replacements for row in one.row_indices]
    assert np.linalg.norm(rows[changed], axis=1).max() <= 0.5


def test_a_reference_direction_is_in_the_tables_units():
    features, signs = two_clouds(0)
    features *= [100, 1, 0.01, 1]
    own = bracket(features, signs, loss="sigmoid")
    given = bracket(
        features, signs, options={"reference_direction": own.fit.coefficients}, loss="sigmoid"
    )
    assert given.gap.value == pytest.approx(own.gap.value)
    opposite = {
        "reference_direction": [-one for one in own.fit.coefficients],
        "tolerate_fraction": 0,
    }
    broken = bracket(features, signs, options=opposite, loss="sigmoid")
    assert (broken.rows_lower, broken.rows_upper, broken.verdict) == (0, 0, "fail")


@pytest.mark.parametrize("loss", ["logistic", "truncated_hinge"])
@pytest.mark.parametrize("shape", ["wide", "rare class", "huge", "one column"])
def test_awkward_tables_get_a_bracket(loss, shape):
    sizes = {"wide": (24, 300), "rare class": (500, 3), "huge": (60, 3), "one column": (60, 1)}
    features, signs = two_clouds(0, *sizes[shape], distance=2)
    if shape == "rare class":
        keep = (signs < 0) | (np.arange(500) < 6)
        features, signs = features[keep], signs[keep]
    huge = shape == "huge"
    model = {"loss": loss, "standardize": not huge, "class_weight": "balanced"}
    result = bracket(features * (1e10 if huge else 1), signs, "label_flip", **model)
    assert result.witness.angle_degrees >= 90


def test_a_short_table_spends_its_boxes_on_branching():
    assert bracket(*wdbc(), loss="sigmoid", regularization=0.001).rows_lower >= 17


def test_a_large_tree_gets_a_lower_price_than_suits_a_small_one():
    features, signs = binary_table("pima")
    gate, model = {"tolerate_fraction": 9.5 / len(signs)}, {"loss": "hinge", "regularization": 0.01}
    assert bracket(features, signs, "bounded", "standard", gate, **model).rows_lower >= 10


def test_a_deadline_leaves_a_valid_answer():
    context = context_of(*wdbc())
    context.deadline = time.monotonic()
    result = run("breakdown", context, model={"loss": "sigmoid"}, effort="thorough")
    assert result.truncated
    assert 1 <= result.rows_lower <= 55 <= result.rows_upper
