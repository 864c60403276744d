"""The region's checker: its maxima against a fine grid, and its limits against every refit."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.limits import Probes
from breakdown.proof.region.box import Box
from breakdown.proof.region.certificate import Intervals, RegionCertificate, Tuning
from breakdown.proof.region.moments import MOST_DIMENSIONS
from breakdown.proof.region.region import checked_region
from breakdown.proof.region.slopes import row_maxima
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.region.search import Plan, RegionSearch, centre_of, close
from tests.maths.questions import logistic_refit, small_question
from tests.maths.reference import CONVEX, FORMULAS, convex_minimum


@pytest.mark.parametrize("contamination", [LabelFlip(), Drop()])
@pytest.mark.parametrize("loss", CONVEX)
def test_a_row_s_maximum_is_an_upper_bound_and_a_close_one(loss, contamination):
    centre = centre_of(small_question(loss, contamination=contamination, class_weight=(0.7, 1.6)))
    rng, n = np.random.default_rng(0), len(centre.u)
    low, high = -rng.uniform(0.01, 4, n), rng.uniform(0.01, 4, n)
    box = Box(centre, 1, Intervals(low, high), Tuning(0.2, 0, 1, 3, 1))
    alpha, gamma, k = rng.normal(size=(3, n)) * 0.3
    nu = rng.choice([0, 0.002], n) * (box.cells(14) > 1)
    kappa = rng.choice([-0.02, 0, 0.02], n) * (box.cells(14) > 1)
    bounds = row_maxima(box.rows, box.cells(14), np.array([alpha, gamma, kappa, nu]), k, 0.4)

    t = np.linspace(low, high, 20_001)

    def slope(u):
        return (FORMULAS[loss](u + 1e-6) - FORMULAS[loss](u - 1e-6)) / 2e-6

    bad = -centre.effect.flips * centre.other * slope(-centre.u - t)
    for bound, slopes in zip(bounds, (centre.own * slope(centre.u + t), bad), strict=True):
        found = (
            alpha * t
            - gamma * t * t
            - (kappa + nu * t) * t**3
            - (k + 0.4 * t) * (slopes - centre.sigma)
        ).max(axis=0)
        assert np.all(found <= bound + 1e-6)
        assert np.all(bound <= found + 0.05 * (1 + np.abs(found)))


def searched(question, rows):
    closed = close(centre_of(question), rows, Plan(1e6, True, 12), Budget())
    return RegionSearch(closed, 8, Budget())


@pytest.mark.parametrize(
    ("loss", "strength", "edit"),
    [("logistic", 0.1, Edit.FLIP), ("hinge", 0.3, Edit.DROP), ("square", 0, Edit.FLIP)],
)
def test_the_limits_hold_for_every_single_row_in_cvxpy(loss, strength, edit):
    question = small_question(loss, strength, Drop() if edit is Edit.DROP else None)
    probes, stakes = question.scores_at(question.space.inputs), np.full(40, 1 / 40)
    probes = probes.signed(np.sign(probes.vectors @ question.fit.theta))
    search = searched(question, 1)
    search.most_lost(probes, stakes), search.widest_turn()
    search.least(probes[:3], np.full(3, np.inf))
    stored = RegionCertificate.from_json(search.certificate.to_json())
    assert stored.turns and (stored.aimed or loss == "square")
    limits = checked_region(question, 1, stored)

    problems = (Corruption().adding(np.array([row]), edit).applied(question) for row in range(40))
    thetas = np.array([convex_minimum(loss, problem)[1] for problem in problems])
    values, least = thetas @ probes.vectors.T, limits.least(probes)
    assert np.all(values.min(axis=0) >= least - 1e-6)
    falls = probes.vectors @ question.fit.theta - [least, values.min(axis=0)]
    assert falls[0, :3].sum() < (6 if loss == "hinge" else 1.6) * falls[1, :3].sum()
    assert ((values <= 0) @ stakes).max() <= limits.most_lost(probes, stakes) + 1e-12
    turns = np.degrees(np.arccos([question.cosine(theta[1:]) for theta in thetas]))
    assert turns.max() <= limits.widest_turn() < 90


def test_a_tally_beats_counting_each_row_alone():
    question = small_question(regularization=0.02, n=400)
    inputs = np.random.default_rng(0).normal(size=(500, 3))
    probes, stakes = question.scores_at(inputs), np.full(500, 1 / 500)
    probes = probes.signed(np.sign(probes.vectors @ question.fit.theta))
    search = searched(question, 4)
    alone = (search.least(probes) <= 0) @ stakes
    assert 0 < search.most_lost(probes, stakes) < 0.8 * alone


def test_forged_hints_are_refused():
    question = small_question()
    certificate = searched(question, 1).certificate
    low, high = certificate.intervals.low, certificate.intervals.high
    checked_region(question, 1, certificate)
    forgeries = [
        (3, certificate.intervals),
        (1, Intervals(low / 3, high / 3)),
        # A box that misses the fit holds no stationary point, and so would close.
        (1, Intervals(high + 5, high + 6)),
    ]
    for rows, intervals in forgeries:
        with pytest.raises(InvalidProof):
            checked_region(question, rows, replace(certificate, intervals=intervals))
    with pytest.raises(InvalidProof):
        far_off = replace(question, fit=replace(question.fit, theta=-question.fit.theta))
        checked_region(far_off, 1, certificate)


def test_the_fourth_moment_is_bounded_closely():
    centre, rng = centre_of(small_question(n=400)), np.random.default_rng(0)
    kurtosis, moves = centre.kurtosis, rng.normal(size=(5000, 4))
    sums = centre.margins_of(moves) ** 4 @ kurtosis.curvatures
    largest = (sums / np.linalg.norm(moves @ kurtosis.root.T, axis=1) ** 4).max()
    assert largest <= kurtosis.bound < 1.5 * largest


def test_a_long_table_closes_with_no_direction_for_each_row():
    question = small_question(regularization=1e-4, n=3000)
    closed = close(centre_of(question), 10, Plan(0, False, 10), Budget())
    assert closed.certificate.tuning.nu and not len(closed.certificate.faces)
    limits, axes = (
        checked_region(question, 10, closed.certificate),
        np.vstack([np.eye(4), -np.eye(4)]),
    )
    rows, theta = closed.region.centre.rows(slice(None)), question.fit.theta
    inverse = np.linalg.inv((rows.T * question.problem.loss.curvature(rows @ theta)) @ rows)
    for axis, least in zip(axes, limits.least(Probes(axes, np.zeros(8))), strict=True):
        worst = Corruption().adding(np.argsort(rows @ inverse @ axis)[-10:], Edit.FLIP)
        fall = axis @ (theta - logistic_refit(question, worst))
        assert fall <= axis @ theta - least < 5 * fall
    shorter = replace(closed.certificate.intervals, length=closed.certificate.intervals.length / 2)
    with pytest.raises(InvalidProof):
        checked_region(question, 10, replace(closed.certificate, intervals=shorter))


def test_a_long_table_with_too_many_columns_for_the_fourth_moment_closes_too():
    question = small_question(regularization=1e-4, n=8000, dimension=MOST_DIMENSIONS + 3)
    closed = close(centre_of(question), 10, Plan(0, False, 10), Budget())
    rows, theta = closed.region.centre.rows(slice(None)), question.fit.theta
    worst = Corruption().adding(np.argsort(rows @ rows[0])[-10:], Edit.FLIP)
    moves = rows @ (logistic_refit(question, worst) - theta)
    inner = checked_region(question, 10, closed.certificate).inner
    assert np.all((inner.low < moves) & (moves < inner.high)) and np.median(inner.high) < 1
