"""No argument's answers are refuted when no other argument is searched for."""

from itertools import islice

import pytest

from tests.soundness.alone import SCOPES, claims_something, refute_alone
from tests.soundness.product import ARGUMENTS, SEARCHES

PROOFS, MOST_CASES = 5, 30


def test_every_argument_has_a_search_and_problems_of_its_own():
    assert {*ARGUMENTS} == {*SEARCHES} == {*SCOPES}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_no_answer_of_one_argument_is_refuted(name):
    """Problems are drawn until it has proved something about several."""
    outcomes = (refute_alone(name, case) for _, case in islice(SCOPES[name].cases(), MOST_CASES))
    assert len([*islice(filter(claims_something, outcomes), PROOFS)]) == PROOFS


@pytest.mark.parametrize("name", ["refits", "region", "balls", "cover", "boxes", "plane"])
def test_no_answer_about_a_probit_is_refuted(name):
    def as_probits():
        for _, case in SCOPES[name].cases():
            if case.request["model"]["loss"] in ("exponential", "squared_hinge"):
                case.request["model"]["loss"] = "probit"
                yield case

    outcomes = (refute_alone(name, case) for case in islice(as_probits(), MOST_CASES))
    assert any(map(claims_something, outcomes))
