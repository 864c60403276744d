"""Columns that are collinear, constant up to rounding, or too small or large to square."""

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

from breakdown.errors import MethodError
from breakdown.model.columns import find_collinearity
from tests.maths.jobs import contaminated, context_of, run, standardized

UNPENALISED = {"loss": "logistic", "regularization": 0}


def week(n=120):
    """Saturday, Sunday, their sum, and a number."""
    rng = np.random.default_rng(0)
    day, x = rng.integers(5, size=n), rng.normal(size=n)
    features = np.column_stack([day == 0, day == 1, day < 2, x])
    return features, np.where(x + (day == 0) + rng.logistic(size=n) > 0, 1.0, -1.0)


def noisy_total(n, size=1.0):
    shares = np.random.default_rng(1).dirichlet(np.ones(5), n)
    total = (shares * size).sum(axis=1)
    assert np.ptp(total) > 0
    return total


def shortest(inputs, signs):
    """The limit of ridge fits."""
    peer = LogisticRegression(C=1e7, solver="newton-cholesky", tol=1e-12)
    return peer.fit(inputs, signs).coef_[0]


def named(result):
    return [one.columns for one in result.warnings if one.code == "collinear_features"]


@pytest.mark.parametrize("strength", [{"regularization": 0}, {"regularization_grid": [1e3, 0]}])
def test_an_unpenalised_fit_is_the_shortest(strength):
    features, signs = week()
    fit = run("fit", context_of(features, signs), model={"loss": "logistic"} | strength).fit
    expected = shortest(standardized(features, features), signs)
    np.testing.assert_allclose(fit.standardized_coefficients, expected, atol=1e-4)


@pytest.mark.parametrize("threat", ["label_flip", "bounded", "arbitrary"])
def test_a_witness_holds_for_scikit_learn_in_either_order(threat):
    features, signs = week()
    counts = set()
    for table in (features, features[:, ::-1]):
        asked = {"model": UNPENALISED, "contamination": {"type": threat}, "effort": "quick"}
        result = run("breakdown", context_of(table, signs), **asked)
        rows, labels = contaminated(table, signs, result.witness)
        clean = shortest(standardized(table, table), signs)
        if any(warning.code == "separating_witness" for warning in result.warnings):
            signed = np.column_stack([labels, rows * labels[:, None]])
            assert linprog(-signed.sum(axis=0), -signed, 0 * labels, bounds=(-1, 1)).fun < -0.1
        else:
            assert clean @ shortest(standardized(rows, table), labels) < 0
        counts.add(result.rows_upper)
    assert len(counts) == 1


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("fit", {"model": UNPENALISED}),
        ("breakdown", {"model": UNPENALISED}),
        ("influence", {"model": UNPENALISED}),
        ("loss_design", {"rhos": [0, 1], "refine": False}),
        ("pab", {"models": [UNPENALISED], "replications": 2}),
        ("prediction_map", {"models": [UNPENALISED], "features": ["x0", "x3"]}),
        ("stability", {"replications": 2}),
        ("depth", {"response": "x3", "intercept": 0, "coefficients": [0, 0, 0]}),
        ("overlap", {}),
    ],
)
def test_every_kind_warns(kind, fields):
    result = run(kind, context_of(*week(60)), effort="quick", **fields)
    assert named(result) == [["x2"] if kind == "overlap" else ["x0", "x1", "x2"]]


@pytest.mark.parametrize("size", [1, 1e20])
@pytest.mark.parametrize("model", [UNPENALISED, {"loss": "hinge", "regularization": 0.01}])
def test_a_column_of_rounding_noise_is_ignored(model, size):
    features, signs = week()
    plain = run("fit", context_of(features[:, 2:], signs), model=model)
    table = np.column_stack([features[:, 2:], noisy_total(len(signs), size)])
    noisy = run("fit", context_of(table, signs), model=model)
    expected = [*plain.fit.standardized_coefficients, 0]
    np.testing.assert_allclose(noisy.fit.standardized_coefficients, expected, atol=1e-6)
    assert (named(plain), named(noisy)) == ([], [["x2"]])


def test_overlap_reads_nothing_into_rounding_noise():
    x, total = week()[0][:, 3:], noisy_total(120)
    signs = np.where(total < 1, 1.0, -1.0)
    plain = run("overlap", context_of(x, signs))
    noisy = run("overlap", context_of(np.column_stack([x, total]), signs))
    assert noisy.n_overlap.lower == noisy.n_overlap.upper == plain.n_overlap.upper > 0
    assert named(noisy) == [["x1"]]


@pytest.mark.parametrize("n", [30, 30_000])
def test_only_true_relations_are_found(n):
    a, b, c = np.random.default_rng(0).normal(size=(3, n))
    rare = np.arange(n) == 7

    def involved(*columns):
        found = find_collinearity(np.column_stack(columns))
        return found and found.involved.tolist()

    assert involved(a, b, c, rare) is None
    assert involved(a, a + 1e-5 * b) is None
    assert involved(a + 1e12 * rare, b + 1e12 * rare, c) is None
    assert involved(a + 1e12 * rare, b + 1e12 * rare, c, 2 * c) == [2, 3]
    assert involved(a, c, b, 0.1 * a + 0.7 * b) == [0, 2, 3]
    assert involved(a + 1e10, c, b, a + 1e10 + b) == [0, 2, 3]
    assert involved(a * 1e-170, b, a * 1e170) == [0, 2]
    assert involved(0 * a, noisy_total(n)) == [0, 1]


def test_ties_on_a_slanted_boundary_still_count_as_separation():
    grid = np.array([(a, b) for a in range(7) for b in range(5)] * 2, float)[3:]
    total = grid.sum(axis=1)
    signs = np.where(total + np.repeat([0.5, -0.5], 35)[3:] > 5, 1.0, -1.0)
    for features in (grid, np.column_stack([grid, total])):
        with pytest.raises(MethodError, match="separates"):
            run("fit", context_of(features, signs), model=UNPENALISED)


def test_a_column_too_small_for_its_coefficient_is_refused():
    features, signs = week()
    with pytest.raises(MethodError, match="standardize"):
        model = UNPENALISED | {"standardize": False}
        run("fit", context_of(features * 1e-170, signs), model=model)


def test_a_drop_moves_the_scales_that_choose_among_the_best_fits():
    features, signs = week()
    context, asked = context_of(features, signs), {"contamination": {"type": "drop"}, "rows": 1}
    frozen, retrained = (
        run("guarantee", context, model=UNPENALISED | {"standardize": scaling}, draws=0, **asked)
        for scaling in ("fixed", True)
    )
    kept = [(np.delete(features, at, 0), np.delete(signs, at)) for at in range(len(signs))]
    refits = np.array([shortest(standardized(X, X), y) / X.std(axis=0) for X, y in kept])
    lows, highs = np.transpose([(one.proved_low, one.proved_high) for one in frozen.coefficients])
    assert np.any((refits < lows - 1e-3) | (refits > highs + 1e-3))
    assert all(one.proved_low is None for one in retrained.coefficients)
    assert "collinear" in retrained.no_proof_reason
