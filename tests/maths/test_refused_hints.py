"""Hints that the checker must refuse at once, and hints that a search must never give it."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.proof.contamination import Insert
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.hints import packed, unpacked
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.region import search
from breakdown.prover.region.frustum import fitted
from breakdown.prover.region.search import Plan, centre_of, close, with_frustum
from tests.maths.questions import small_question
from tests.maths.reference import two_clouds
from tests.maths.test_mixes import grounds_of
from tests.maths.test_regret import question_on


def test_a_probe_has_one_multiple_for_each_other_class():
    """Each further multiple would get a slope for every row, which no limit on the work counts."""
    question = question_on(*two_clouds(1, 24, 2, 2.0))
    (grounds,) = grounds_of(question, 1)
    hints = grounds.hints | {"multiples": packed(np.tile(unpacked(grounds.hints["multiples"]), 3))}
    with pytest.raises(InvalidProof, match="malformed"):
        checked_limits(question, 1, [Grounds("mixes", hints)], None)


@pytest.mark.parametrize("name", ["count_rounds", "probe_trials"])
def test_a_region_s_rounds_are_whole(name):
    question = small_question(regularization=0.5)
    honest = close(centre_of(question), 1, Plan(1e5, False, 10), Budget()).certificate
    checked_limits(question, 1, [Grounds("region", honest.to_json())], None)
    forged = replace(honest, tuning=replace(honest.tuning, **{name: 2.5}))
    with pytest.raises(InvalidProof, match="out of range"):
        checked_limits(question, 1, [Grounds("region", forged.to_json())], None)


@pytest.mark.parametrize("after_a_box", [False, True])
def test_a_frustum_s_box_is_no_wider_than_the_one_that_it_is_clear_in(after_a_box, monkeypatch):
    """A new point that may move farther pulls harder, so the checker could refuse the frustum."""
    monkeypatch.setattr(search, "_ENOUGH_LENT", np.inf)
    question = small_question(regularization=0.2, contamination=Insert(), n=120, dimension=2)
    centre, plan = centre_of(question), Plan(1e5, False, 10, 0.95)
    closed = close(centre, 3, plan, Budget()) if after_a_box else None
    certificate = with_frustum(closed, centre, 3, plan, 3, Budget()).certificate
    cleared, _ = fitted(centre, 3, certificate.tuning, 3, Budget())
    assert certificate.frustum and certificate.intervals.point_reach <= cleared.point_reach
    checked_limits(question, 3, [Grounds("region", certificate.to_json())], None)
