"""The small cases that users trip over, and awkward numbers."""

import time

import numpy as np
import pytest
from scipy.optimize import linprog

from breakdown.errors import MethodError
from breakdown.separation import cone, is_separated
from tests.separation.checks import brackets, by_all_slopes, grid_table, run_overlap


def infinite(result):
    return {entry.feature: entry.sign for entry in result.infinite_coefficients}


def codes(result):
    return {notice.code for notice in result.warnings}


def test_a_binary_column_whose_ones_share_a_label():
    features = [[1, 0], [2, 0], [3, 0], [4, 0], [1, 1], [4, 1]]
    result = run_overlap(features, [1, -1, 1, -1, -1, -1])
    assert (result.separation, result.mle_exists) == ("quasi_complete", False)
    assert (infinite(result), result.infinite_intercept) == ({"x2": -1}, None)
    assert result.separating_features == ["x2"]
    assert "x2 (−∞)" in result.summary


def test_four_rows_both_separated_and_collinear():
    result = run_overlap([[0.1, 0.3], [0.2, 0.6], [0.3, 0.9], [0.4, 1.2]], [-1, -1, 1, 1])
    assert (result.separation, result.rank, result.aliased_features) == ("complete", 2, ["x2"])
    assert "separated" in result.summary and "collinear" in result.summary
    assert result.hidden_logistic.mel.standard_errors[1] is None


def test_collinearity_alone_is_not_separation():
    result = run_overlap([[1, 2], [2, 4], [3, 6], [4, 8]], [-1, 1, -1, 1])
    assert (result.separation, brackets(result)) == ("none", [(1, 1), (1, 1)])
    assert "collinear_features" in codes(result)


def test_fewer_rows_than_columns():
    result = run_overlap(np.random.default_rng(0).normal(size=(6, 400)), [1, -1] * 3)
    assert (result.separation, result.rank, len(result.aliased_features)) == ("complete", 6, 395)
    assert result.hidden_logistic.mel.converged


def test_the_same_features_with_both_labels():
    result = run_overlap([[0], [1], [1], [1], [2]], [-1, -1, 1, 1, 1])
    assert (result.separation, brackets(result)) == ("quasi_complete", [(1, 1), (0, 0)])
    everywhere = run_overlap([[0], [0], [1], [1]], [-1, 1, -1, 1])
    assert (everywhere.separation, brackets(everywhere)) == ("none", [(2, 2), (1, 1)])


@pytest.mark.parametrize(
    ("middle", "separation"),
    [(0.3, "quasi_complete"), (0.29999999999999993, "complete"), (0.1 + 0.2, "none")],
)
def test_the_last_digit_decides(middle, separation):
    result = run_overlap([[0], [middle], [0.3], [1]], [-1, -1, 1, 1])
    assert result.separation == separation


def test_a_hyperplane_too_long_for_floats_says_so():
    ends = np.random.default_rng(0).normal(size=(2, 2))
    features = np.vstack([ends, ends, [[9, 0], [-9, 0]]])
    result = run_overlap(features, [1, 1, -1, -1, 1, -1], floats=False)
    assert result.n_overlap.n_on_hyperplane == 4
    assert "hyperplane_rounded" in codes(result)


def test_decimals_are_collinear_as_written():
    assert run_overlap([[0.1, 0.3], [0.2, 0.2], [0.3, 0.1]], [1, -1, 1]).separation == "none"


@pytest.mark.parametrize("scales", [[1e10, 1], [1e-100, 1e100]])
def test_the_scale_of_a_column_changes_nothing(scales):
    features, signs = np.random.default_rng(1).integers(9, size=(30, 2)), [1, -1] * 15
    scaled = [
        [float(f"{x}e{np.log10(s):.0f}") for x, s in zip(row, scales, strict=True)]
        for row in features
    ]
    assert brackets(run_overlap(scaled, signs)) == brackets(run_overlap(features, signs))


def test_a_column_beyond_the_range_of_its_coefficient_is_refused():
    with pytest.raises(MethodError, match="units"):
        run_overlap([[1e-310], [2e-310], [3e-310]], [1, -1, 1])


def test_a_column_computed_from_others_is_flagged():
    features = np.random.default_rng(0).normal(size=(60, 2))
    result = run_overlap(np.c_[features, features.sum(axis=1)], [1, -1] * 30, floats=False)
    assert result.separation == "none"
    assert "nearly_collinear_features" in codes(result)
    assert result.n_complete.lower == result.n_complete.upper


@pytest.mark.parametrize("seed", range(24))
def test_infinite_signs_match_one_program_for_each(seed):
    rng = np.random.default_rng(seed)
    features = np.vstack([np.zeros(3), np.eye(3), rng.integers(3, size=(5, 3))])
    signs = np.append([1.0, -1.0], rng.choice([-1, 1], 7))
    rows, expected = signs[:, None] * np.c_[np.ones(9), features], {}
    for name, axis in zip(("intercept", "x1", "x2", "x3"), np.eye(4), strict=True):
        up, down = (
            linprog(s * axis, -rows, np.zeros(9), bounds=(-1, 1)).fun < -1e-6 for s in (-1, 1)
        )
        if up or down:
            expected[name] = int(up) - int(down)
    result = run_overlap(features, signs)
    assert result.infinite_intercept == expected.pop("intercept", None)
    assert infinite(result) == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_wrong_answer_from_the_solver_is_caught(seed, monkeypatch):
    def nonsense(rows):
        return np.ones(rows.shape[1]), np.arange(len(rows))[:2], np.ones(len(rows))[:2]

    monkeypatch.setattr(cone, "_widest_margin", nonsense)
    features, signs, bound = grid_table(seed)
    features, signs = features[:10], signs[:10]
    assert is_separated(features, signs) == (by_all_slopes(features, signs, bound)[1] == 0)


def test_past_the_deadline_the_bracket_still_holds():
    features, signs, bound = grid_table(5)
    result = run_overlap(features, signs, deadline=time.monotonic())
    assert result.truncated
    for (lower, upper), truth in zip(
        brackets(result), by_all_slopes(features, signs, bound), strict=True
    ):
        assert lower <= truth <= upper


def test_a_request_repeats_and_its_progress_only_grows():
    rng, shares = np.random.default_rng(0), []
    features, signs = rng.normal(size=(150, 8)).round(2), rng.choice([-1, 1], 150)
    first = run_overlap(features, signs, tell=lambda share, stage: shares.append(share))
    assert first == run_overlap(features, signs)
    assert shares == sorted(shares) and shares[0] == 0 and 0.9 < shares[-1] <= 1
