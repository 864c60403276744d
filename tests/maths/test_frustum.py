"""A region's frustum: its inequalities against true gradients, and its limits against refits."""

from dataclasses import replace
from itertools import combinations, islice

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import breakdown
from breakdown.budget import Budget
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.region.box import Box
from breakdown.proof.region.certificate import Frustum, RegionCertificate, Tuning
from breakdown.proof.region.counting import most_lost_in_ball
from breakdown.proof.region.moments import form_above
from breakdown.proof.region.region import checked_region, enclosed
from breakdown.proof.region.surface import Surface, faces_of
from breakdown.proof.rigour import InvalidProof
from breakdown.prover import searches
from breakdown.prover.region.search import Plan, centre_of, with_frustum
from tests.maths.questions import logistic_refit, small_question
from tests.maths.reference import CONVEX, FORMULAS
from tests.soundness.alone import SCOPES, refute_alone


def on_sphere(rng, count, size):
    points = rng.normal(size=(count, size))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def in_frustum(question, rows):
    return with_frustum(None, centre_of(question), rows, Plan(0, False, 0), 3, Budget())


def test_the_form_lies_above_the_third_and_fourth_powers():
    rng = np.random.default_rng(0)
    vectors = rng.exponential(size=(4, 600)) * [[3], [1], [1], [0.3]] - 0.5
    kappa, nu = rng.normal(size=600) + 0.5, rng.uniform(size=600) * (np.arange(600) % 3 > 0)
    points = on_sphere(rng, 4000, 4) * rng.choice([0.2, 1], (4000, 1))
    moves = points @ vectors
    sums = moves**3 @ kappa + moves**4 @ nu
    bounds = ((points @ form_above(vectors, kappa, nu)) * points).sum(axis=1)
    assert np.all(sums <= bounds) and bounds.max() < 2 * sums.max()


def test_a_count_in_a_ball_is_an_upper_bound_and_beats_each_probe_alone():
    rng = np.random.default_rng(0)
    vectors, levels = rng.normal(size=(600, 5)) + 0.3, rng.uniform(-0.2, 2.5, 600)
    weights = rng.uniform(size=600)
    worst = ((levels + on_sphere(rng, 5000, 5) @ vectors.T <= 0) @ weights).max()
    alone = (levels <= np.linalg.norm(vectors, axis=1)) @ weights
    assert worst <= most_lost_in_ball(levels, vectors, weights, 4) < 0.8 * alone


@pytest.mark.parametrize("contamination", [LabelFlip(), Drop()])
@pytest.mark.parametrize("loss", CONVEX)
def test_no_gradient_on_a_face_is_below_its_inequality(loss, contamination):
    question = small_question(loss, contamination=contamination, class_weight=(0.7, 1.6), n=80)
    centre, rng = centre_of(question), np.random.default_rng(0)
    middles, axes = rng.normal(size=(2, 4)) * 0.2, rng.normal(size=(4, 3)) * 0.2
    frustum = Frustum(middles, np.array([0.6, 1.3]), axes, np.array([0.4]), np.full(3, 0.3), 3.0)
    box = Box(centre, 3, enclosed(centre, 3, [frustum.ends]).scaled(1), Tuning(0.2, 0, 1, 3, 1))
    surface, z = Surface(box, frustum, slice(None), box.rows, question.suspects), centre.rows(...)

    def slope(u):
        return (FORMULAS[loss](u + 1e-6) - FORMULAS[loss](u - 1e-6)) / 2e-6

    for face in faces_of(frustum):
        y = on_sphere(rng, 2000, 3) * (rng.uniform(size=(2000, 1)) if face.along else 1)
        places = rng.choice(np.linspace(face.places[0], face.places[-1], 4), (2000, 1))
        radii = 0.6 + 0.7 * places
        thetas = centre.theta + middles[0] + places * frustum.axis + radii * y @ axes.T
        multipliers = face.along * frustum.axis + face.mu * y @ axes.T
        margins, levers = thetas @ z.T, multipliers @ z.T
        clean = levers * centre.own * slope(margins)
        bad = -levers * centre.effect.flips * centre.other * slope(-margins)
        gains = np.sort(np.maximum(clean - bad, 0))[:, -3:].sum(axis=1)
        least = clean.sum(axis=1) - gains + (multipliers * thetas) @ centre.penalty
        each = surface.inequalities(face)
        floors = [((y @ one.matrix + one.vector) * y).sum(axis=1) - one.constant for one in each]
        assert np.all(np.min(floors, axis=0) <= least + 1e-6)
        assert -face.room(each) <= least.min() + 1e-6


@pytest.fixture(scope="module")
def pairs():
    question = small_question(regularization=0.1, n=30)
    return question, in_frustum(question, 2).certificate


def test_every_two_flips_stay_in_the_frustum_and_within_its_limits(pairs):
    question, certificate = pairs
    limits = checked_region(question, 2, RegionCertificate.from_json(certificate.to_json()))
    flips = (Corruption().adding(np.array(two), Edit.FLIP) for two in combinations(range(30), 2))
    thetas, frustum = (
        np.array([logistic_refit(question, two) for two in flips]),
        certificate.frustum,
    )
    moves = thetas - question.fit.theta - frustum.middles[0]
    places, *across = np.linalg.solve(np.column_stack([frustum.axis, frustum.axes]), moves.T)
    filled = np.linalg.norm(across, axis=0) / np.interp(places, [0, 1], frustum.radii)
    assert places.min() > 0 and places.max() < 1 and 0.3 < filled.max() < 1
    probes = question.scores_at(np.random.default_rng(0).normal(size=(300, 3)))
    values = probes.at_each(thetas)
    assert np.all(limits.least(probes) <= values.min(axis=0))
    assert (values <= 0).sum(axis=1).max() <= limits.most_lost(probes, np.ones(300))


def test_a_forged_frustum_is_refused(pairs):
    question, certificate = pairs
    honest = certificate.frustum
    forgeries = [
        replace(honest, radii=honest.radii / 3),
        replace(honest, middles=honest.middles / 3),
        # With the fit outside it, or with no inside, a surface can be clear and prove nothing.
        replace(honest, middles=honest.middles + 3 * honest.axis),
        replace(honest, axes=honest.axes[:, [0, 0, 1]]),
        replace(honest, axes=honest.axes[:, :2]),
        replace(honest, cuts=np.array([0.5, 0.2])),
        replace(honest, radii=-honest.radii),
    ]
    for frustum in forgeries:
        with pytest.raises(InvalidProof, match="frustum"):
            checked_region(question, 2, replace(certificate, frustum=frustum))
    with pytest.raises(InvalidProof, match="frustum"):
        checked_region(question, 6, certificate)


@pytest.mark.parametrize("kind", ["plain", "with_steps", "with_suspects"])
def test_nothing_refutes_a_region_that_has_only_a_frustum(kind, monkeypatch):
    found = []

    def recorded(*given):
        found.append(with_frustum(*given))
        return found[-1]

    monkeypatch.setattr(searches, "close", lambda *_: None)
    monkeypatch.setattr(searches, "with_frustum", recorded)
    scope = replace(SCOPES["region"], efforts=("quick",))
    scope = scope if kind == "plain" else getattr(scope, kind)()
    for _, case in islice(scope.cases(), 60):
        if case.request["kind"] == "guarantee" and sum(map(bool, found)) < 2:
            refute_alone("region", case, scope)
    assert any(found)


def test_scikit_learn_s_defaults_get_a_proof_on_two_clouds_where_intervals_alone_fail():
    rng = np.random.default_rng(0)
    signs, rows = rng.choice([-1, 1], 5000), rng.normal(size=(5000, 20))
    rows[:, :2] += signs[:, None]
    split = {"X": rows[:4000], "y": signs[:4000], "X_test": rows[4000:], "y_test": signs[4000:]}
    asked = {"rows": 14, "effort": "quick", "draws": 0, "curve": False}
    accuracy = breakdown.guarantee(LogisticRegression(), **split, **asked).metrics.accuracy
    assert 0.83 <= accuracy.proved <= accuracy.shown
