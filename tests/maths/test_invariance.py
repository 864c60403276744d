"""An answer does not depend on how the same table is written down."""

import numpy as np
import pytest

from tests.maths.jobs import context_of, run

MODELS = [
    {"loss": "logistic", "regularization": 0},
    {"loss": "logistic", "regularization": 0.1},
    {"loss": "hinge", "regularization": 0.1, "class_weight": "balanced"},
    {"loss": "squared_hinge", "regularization": 1e9},
]


def table(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(40, 3))
    return features, np.where(features @ [1, 0.5, 0] + rng.logistic(size=40) > 0, 1.0, -1.0), rng


def bracket(features, signs, model):
    flips = {"type": "label_flip"}
    context = context_of(features, signs)
    return run("breakdown", context, model=model, contamination=flips, effort="quick")


def rewritten(features, signs, rng):
    """Each table, with what it does to the standardised coefficients."""
    rows, columns = rng.permutation(len(signs)), np.array([2, 0, 1])
    yield features[rows], signs[rows], lambda beta: beta
    yield features[:, columns], signs, lambda beta: beta[columns]
    yield features * [1e-170, -3, 1e170] + [0, 50, 0], signs, lambda beta: beta * [1, -1, 1]
    yield features, -signs, lambda beta: -beta


@pytest.mark.parametrize(("seed", "model"), list(enumerate(MODELS)))
def test_order_units_and_class_names_change_nothing(seed, model):
    features, signs, rng = table(seed)
    plain = bracket(features, signs, model)
    beta = np.array(plain.fit.standardized_coefficients)
    for other_features, other_signs, expected in rewritten(features, signs, rng):
        other = bracket(other_features, other_signs, model)
        assert (other.rows_lower, other.rows_upper) == (plain.rows_lower, plain.rows_upper)
        np.testing.assert_allclose(
            other.fit.standardized_coefficients, expected(beta), atol=1e-4 * np.linalg.norm(beta)
        )


@pytest.mark.parametrize(("seed", "model"), list(enumerate(MODELS)))
def test_a_copied_column_counts_as_one_that_is_longer_by_root_two(seed, model):
    features, signs, _ = table(seed)
    model = model | {"standardize": False}
    longer = bracket(features * [np.sqrt(2), 1, 1], signs, model)
    for order in ([0, 1, 2, 0], [0, 0, 2, 1]):
        copied = bracket(features[:, order], signs, model)
        assert copied.rows_upper == longer.rows_upper >= copied.rows_lower
        assert copied.fit.norm == pytest.approx(longer.fit.norm, rel=1e-4)
        (warning,) = (one for one in copied.warnings if one.code == "collinear_features")
        assert warning.columns == [f"x{at}" for at, source in enumerate(order) if source == 0]


@pytest.mark.parametrize("seed", range(3))
def test_overlap_counts_do_not_change_either(seed):
    def counts(features, signs):
        result = run("overlap", context_of(features, signs), effort="quick")
        return [(one.lower, one.upper) for one in (result.n_complete, result.n_overlap)]

    features, signs, rng = table(seed)
    rows, expected = rng.permutation(len(signs)), counts(features, signs)
    assert counts(features[rows][:, [2, 0, 1, 0]] * [1, 2.0**-200, 1, 2.0**-200], -signs[rows]) == (
        expected
    )
