"""Regression depth, against its definition."""

import numpy as np
import pytest

from breakdown.api_schemas.kinds.depth import DepthRequest
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.table import table_from_arrays
from breakdown.jobs.kinds import depth
from breakdown.jobs.running import LocalContext
from tests.separation.checks import assert_witness, by_all_slopes, grid_table


def run_depth(predictors, response, intercept, coefficients, name="x1"):
    table = table_from_arrays(np.c_[response, predictors], np.arange(len(response)) % 2)
    request = DepthRequest(
        kind="depth",
        dataset_id="unsaved",
        response=name,
        intercept=intercept,
        coefficients=coefficients,
        effort="quick",
    )
    return depth.run(request.resolved(table.dataset), LocalContext(table))


@pytest.mark.parametrize("seed", range(16))
def test_depth_matches_brute_force(seed):
    predictors, _, bound = grid_table(seed)
    rng = np.random.default_rng(seed)
    residuals = np.append(1, rng.integers(-2, 3, len(predictors) - 1))
    slopes = rng.integers(-9, 9, predictors.shape[1])
    # In tenths, so that floats miss the zero residuals.
    result = run_depth(predictors, (3 + predictors @ slopes + residuals) / 10, 0.3, slopes / 10)
    assert result.lower == result.upper == by_all_slopes(predictors, np.sign(residuals), bound)[0]
    assert result.n_zero_residuals == (residuals == 0).sum()
    assert_witness(result, predictors, np.sign(residuals), strict=True)


def test_a_fit_through_every_row_has_full_depth():
    result = run_depth([1, 2, 3], [0.3, 0.5, 0.7], 0.1, [0.2])
    assert (result.lower, result.upper, result.row_indices) == (3, 3, [0, 1, 2])


def test_a_fit_above_every_row_is_a_nonfit():
    result = run_depth([1, 2, 3], [0.3, 0.1, 0.7], 5, [0])
    assert (result.upper, result.n_negative_residuals) == (0, 3)
    assert "nonfit" in result.summary


def test_without_predictors_it_is_the_depth_of_a_location():
    result = run_depth(np.zeros((7, 0)), [1, 2, 3, 4, 5, 6, 7], 3, [])
    assert (result.lower, result.upper, result.row_indices) == (3, 3, [0, 1, 2])


def test_a_numeric_label_can_be_the_response():
    result = run_depth([1, 4, 9, 16], [1, 2, 3, 4], 0.5, [0, 0], name="y")
    assert (result.lower, result.upper, result.feature_names) == (1, 1, ["x1", "x2"])


@pytest.mark.parametrize(
    ("name", "coefficients", "code"),
    [("height", [1], "invalid_response"), ("x1", [1, 2], "invalid_coefficients")],
)
def test_bad_requests_name_their_cause(name, coefficients, code):
    with pytest.raises(ServiceError) as caught:
        run_depth([1, 2, 3], [1, 2, 4], 0, coefficients, name)
    assert caught.value.problem.code == code
