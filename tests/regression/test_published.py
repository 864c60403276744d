"""The brackets of published regressions, which the benchmark lists at a greater effort."""

import pytest

from benchmarks.regressions import CONTROLLED, SATURATED, bracket_of, measured
from benchmarks.rig.measuring import alone
from benchmarks.rig.tables import DATA

pytestmark = pytest.mark.skipif(
    not (DATA / "regression").exists(), reason="regression/ is not in ../shared/data"
)


@pytest.mark.parametrize(("name", "fewest"), [*zip(SATURATED, [13, 1, 6, 1, 15, 10], strict=True)])
def test_a_trial_has_its_exact_count(name, fewest):
    """The counts are those of Freund and Hopkins (2023)."""
    result = bracket_of(SATURATED[name], "quick")
    assert (result.rows_lower, result.rows_upper) == (fewest, fewest)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("eubank", 14, 29),
        ("nightlights", 30, 110),
        ("cash_nonpoor_t9", 15, 21),
        ("tsetse", 26, 57),
        ("rugged", 3, 5),
        ("rugged, significance with HC1", 2, 2),
    ],
)
def test_a_bracket_is_within_its_target(name, least, most):
    result = bracket_of(CONTROLLED[name], "quick")
    assert least <= result.rows_lower <= result.rows_upper <= most


def test_the_largest_table_takes_under_a_gigabyte():
    result, _, peak = alone(measured, CONTROLLED["cash_poor_t10"], "quick")
    assert result.rows_lower > 1 and peak < 1e9
