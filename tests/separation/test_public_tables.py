"""Known counts, and the best upper bounds known."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from tests.separation.checks import brackets, run_overlap
from tests.shared_data import binary_table


@pytest.mark.parametrize(
    ("name", "complete", "overlap"),
    [
        ("vaso", 3, 3),
        ("foodstamp", 17, 6),
        ("remission", 2, 2),
        ("endometrial", 8, 0),
        ("haberman", 66, 62),
        ("swiss_banknote", 0, 0),
        ("wdbc", 0, 0),
    ],
)
def test_true_counts(name, complete, overlap):
    result = run_overlap(*binary_table(name), effort="standard")
    assert brackets(result) == [(complete, complete), (overlap, overlap)]
    assert result.mle_exists == (overlap > 0)


def test_versicolor_against_virginica():
    features, species = load_iris(return_X_y=True)
    result = run_overlap(features[50:], np.where(species[50:] == 2, 1, -1), effort="standard")
    assert brackets(result) == [(1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("name", "complete", "overlap"),
    [("birthwt", 40, 5), ("pima", 150, 130), ("ionosphere", 10, 0), ("spambase", 233, 1)],
)
def test_upper_bounds_match_the_best_known(name, complete, overlap):
    result = run_overlap(*binary_table(name), effort="quick")
    assert 1 < result.n_complete.lower <= result.n_complete.upper <= complete
    assert result.n_overlap.upper <= overlap


def test_endometrial_has_one_infinite_coefficient_and_a_finite_mel():
    result = run_overlap(*binary_table("endometrial"))
    assert [(entry.feature, entry.sign) for entry in result.infinite_coefficients] == [("x1", 1)]
    assert (result.infinite_intercept, result.n_separated) == (None, 13)
    mel = result.hidden_logistic.mel
    expected = [4.1468, 4.8125, -0.0402, -2.8134]
    assert [mel.intercept, *mel.coefficients] == pytest.approx(expected, abs=5e-5)
