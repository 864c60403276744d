"""Hints so large or so small that rounding, and not the argument, would give the bound."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Bounded
from breakdown.proof.corruption import Corruption
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.limits import Probes
from breakdown.proof.region.box import Box
from breakdown.proof.region.certificate import Intervals, Multipliers, Tally, Tuning
from breakdown.proof.region.directions import Directions
from breakdown.proof.region.slopes import row_maxima
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.region.search import Plan, centre_of, close
from tests.maths.questions import logistic_refit, small_question

AXES = Probes(np.vstack([np.eye(4), -np.eye(4)]), np.zeros(8))


@pytest.fixture(scope="module")
def honest():
    """A question, its proof for one row, and the true least of each of the axes."""
    question = small_question(regularization=0.1)
    certificate = close(centre_of(question), 1, Plan(1e6, False, 12), Budget()).certificate
    flips = (Corruption().adding(np.array([row]), Edit.FLIP) for row in range(40))
    thetas = np.array([logistic_refit(question, flip) for flip in flips])
    return question, certificate, (thetas @ AXES.vectors.T).min(axis=0)


def limits_of(question, certificate):
    return checked_limits(question, 1, [Grounds("region", certificate.to_json())], None)


@pytest.mark.parametrize("name", ["smoothing", "lent", "mu", "stride"])
def test_no_tuning_gives_a_false_limit(honest, name):
    question, certificate, truth = honest
    centre, falls = centre_of(question), AXES.vectors @ question.fit.theta - truth
    for value in (1e-320, 1e-30, 1e-12, 1e-3, 1e3, 1e13, 1e16, 1e17, 1e18, 1e30, 1e99):
        with suppress(InvalidProof):
            box = Box(
                centre, 1, certificate.intervals, replace(certificate.tuning, **{name: value})
            )
            assert np.all(Directions(box).highest(-AXES.vectors, 1) >= falls)


def test_multipliers_whose_squares_underflow_are_refused():
    question = small_question(regularization=0.1, contamination=Bounded(), intercept_scaling=1.0)
    certificate = close(centre_of(question), 1, Plan(1e6, False, 12), Budget()).certificate
    zeros = np.zeros(40)
    hints = replace(certificate, aimed=(Multipliers(zeros[:4], 1e-200, zeros, zeros),)).to_json()
    for v in (hints["aimed"][0]["v"], [0, 1e-200, 0, 0]):
        hints["aimed"][0]["v"] = v
        with pytest.raises(InvalidProof):
            checked_limits(question, 1, [Grounds("region", hints)], None)
        hints["aimed"][0]["mu"] = 1.0


def test_a_row_s_maximum_survives_a_vast_interval():
    centre = centre_of(small_question("hinge"))
    rng, n = np.random.default_rng(0), len(centre.u)
    low, high = -rng.uniform(1e10, 1e11, n), np.ones(n)
    box = Box(centre, 1, Intervals(low, high), Tuning(0.2, 0, 1, 3, 1))
    # −20t − t² peaks at 100, well inside the longest segment.
    bounds = row_maxima(box.rows, 1, np.outer([-20.0, 1, 0, 0], np.ones(n)), np.zeros(n), 0.0)
    assert bounds.min() >= 100


@pytest.mark.parametrize("spoilt", [{"places": np.array([0, 0])}, {"alpha": np.zeros(3)}, {}])
def test_a_malformed_tally_is_refused_with_the_rest_of_the_proof(honest, spoilt):
    question, certificate, _ = honest
    rows = Multipliers(np.zeros(4), 1.0 if spoilt else -1.0, np.zeros(40), np.zeros(40))
    tally = replace(Tally(rows, np.arange(2), np.zeros(2), np.zeros(2)), **spoilt)
    with pytest.raises(InvalidProof):
        limits_of(question, replace(certificate, tallies=(tally,)))
