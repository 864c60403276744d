"""No answer about trusted rows or whole groups is refuted, and a miscount of them is caught."""

from itertools import islice

import pytest

from tests.soundness.alone import SCOPES, claims_something, refute_alone
from tests.soundness.product import ARGUMENTS, groups_as_rows

MOST_CASES = 20


@pytest.mark.parametrize("name", ARGUMENTS)
def test_no_answer_of_one_argument_is_refuted(name):
    scope = SCOPES[name].with_suspects()
    outcomes = (refute_alone(name, case, scope) for _, case in islice(scope.cases(), MOST_CASES))
    assert any(map(claims_something, outcomes))


def test_a_proof_that_takes_a_group_for_one_row_is_caught():
    scope = SCOPES["region"].with_suspects()
    asked = (case for _, case in scope.cases() if case.request["kind"] == "guarantee")
    grouped = (case for case in asked if "by" in case.request["contamination"])
    # A witness of the product's own may contradict the proof before the oracle does.
    with groups_as_rows(), pytest.raises(AssertionError, match="proved"):
        for case in islice(grouped, 3):
            refute_alone("region", case, scope)
