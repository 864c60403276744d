"""No answer about a regression is refuted, and the referee does refute false ones."""

from itertools import islice

import pytest

from tests.soundness.alone import REGRESSIONS, SCOPES, claims_something, refute_alone
from tests.soundness.product import ask_regression
from tests.soundness.refits import Refuted
from tests.soundness.regressions.draw import draw_regression
from tests.soundness.regressions.refute import refute_regression


@pytest.mark.parametrize("seed", range(8))
def test_no_answer_is_refuted(seed):
    case = draw_regression(seed)
    assert not refute_regression(case, ask_regression(case)).startswith("refused")


def test_no_answer_of_exhaustive_refits_alone_is_refuted():
    cases = islice(REGRESSIONS.cases(100), 12)
    outcomes = (refute_alone("refits", case, REGRESSIONS) for _, case in cases)
    assert len([*islice(filter(claims_something, outcomes), 2)]) == 2


def test_a_bracket_that_claims_one_row_more_is_refuted():
    for _, case in SCOPES["sorting"].cases():
        result = ask_regression(case)
        if result["kind"] == "breakdown" and result["rows_upper"] == 2:
            break
    with pytest.raises(Refuted, match="the rows"):
        refute_regression(case, result | {"rows_lower": 3, "witness": None})


def test_a_guarantee_whose_bounds_are_halved_is_refuted():
    for _, case in SCOPES["sorting"].cases():
        if case.request["kind"] == "guarantee":
            own = (result := ask_regression(case))["coefficients"][0]
            if own["proved_low"] is not None:
                break
    own["proved_low"] = (own["proved_low"] + own["value"]) / 2
    with pytest.raises(Refuted, match="below"):
        refute_regression(case, result)
