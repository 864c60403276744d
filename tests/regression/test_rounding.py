"""Tables on which rounding could hide a column, or pass an aliased one for identified."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from breakdown.errors import MethodError
from breakdown.proof.contamination import Drop
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.errors import limits_of
from breakdown.proof.regression.hat import Hat
from breakdown.proof.rigour import InvalidProof
from tests.regression.questions import asked, least_squares_without, panel
from tests.regression.test_jobs import OLS, frame, run, table_of

pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")


def limits_after_one_drop(problem, trusted):
    question = asked(problem, Drop(trusted=trusted))
    limits, probe = limits_of(Hat.of(question, 1e6), 1), question.coefficients_at([0])
    return limits.least(probe)[0], -limits.least(-probe)[0]


@pytest.mark.parametrize("spread", [600, 3600, 86_400])
def test_a_duration_is_not_identified_beside_its_two_dates(spread):
    rng, plain = np.random.default_rng(0), panel(0, 60)
    start, duration = 1.7e9 + rng.integers(0, spread, 60), 1.0 * rng.integers(1, 20, 60)
    features = np.column_stack([duration, start, start + duration, plain.features])
    question = asked(replace(plain, features=features))
    doubt = regression_doubt(question.problem, question.fit)
    doubts = doubt.of(question.coefficients_at(range(5)))
    assert np.isfinite(doubts).tolist() == [False, False, False, True, True]


def heavy_rows(size):
    plain = panel(0, 60, (5, 3))
    first, second = plain.factors
    rows = [np.flatnonzero((first == level) & (second == level))[0] for level in range(3)]
    heavy = np.isin(np.arange(60), rows)
    weights = np.where(heavy, size, 1)
    return replace(plain, weights=weights / weights.sum()), heavy


def far_row(size):
    plain = panel(0, 40, columns=3)
    features = (plain.features - plain.features.mean(axis=0)) / plain.features.std(axis=0)
    features[:, 0] += features[:, 1]
    features[0, 1:] = size
    return replace(plain, features=features), np.arange(40) == 0


@pytest.mark.parametrize("table", [heavy_rows, far_row])
def test_rows_that_swamp_a_column_stop_a_proof(table):
    problem, trusted = table(1e8)
    low, high = limits_after_one_drop(problem, trusted)
    betas = [least_squares_without(problem, [row])[0] for row in np.flatnonzero(~trusted)]
    assert low <= min(betas) and max(betas) <= high
    with pytest.raises(InvalidProof):
        limits_after_one_drop(*table(1e12))


def test_an_aliased_column_is_not_taken_for_a_swamped_one():
    problem, trusted = heavy_rows(1e8)
    twice = replace(problem, features=problem.features[:, [0, 1, 1]])
    assert limits_after_one_drop(twice, trusted) == pytest.approx(
        limits_after_one_drop(problem, trusted), rel=1e-4
    )


def test_a_huge_code_for_a_missing_number_is_refused():
    data = frame()
    data.loc[0, ["x", "z"]] = 9_999_999_999_999
    with pytest.raises(MethodError, match="stands for a missing one"):
        run(table_of(data), "fit", model=OLS)


def test_columns_with_a_mean_of_0_are_still_centred_by_standardising():
    data = frame()
    data[["x", "z"]] = [*itertools.product((-1.0, 1.0), repeat=2)] * 20
    with pytest.raises(MethodError, match="centres the columns"):
        run(table_of(data), "fit", model=OLS | {"standardize": True, "fit_intercept": False})
