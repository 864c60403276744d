"""Quartic steps against dense grids, points of the ball, exhaustive refits and altered proofs."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import gap_of, question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.cells.plane import PlaneCertificate, check_plane
from breakdown.proof.cells.terms import Branch, Clearance, Quartic, monomials
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import Sign
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.interior import best_step
from breakdown.prover.cells.plane import Descent, Roots
from breakdown.prover.cells.quartic import best_quartic_step
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.multistart import minimum
from tests.maths.reference import formula, two_clouds

QUICK = Budget("quick")


def roots_of(loss, strength, contamination, sign=False, **table):
    fitted = fit_model(*two_clouds(3, **table), ModelSpec(LOSSES[loss], (strength,)), QUICK)
    question = replace(question_of(fitted, "euclidean"), contamination=contamination)
    if sign:
        question = question.about(Sign(0, np.sign(question.fit.beta[0])))
    return Roots(question, gap_of(question, QUICK).minus)


def stored(certificate):
    return PlaneCertificate.from_json(json.loads(json.dumps(certificate.to_json())))


def in_the_ball(rank):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, rank))
    lengths = np.minimum(rng.uniform(0, 1.5, (4000, 1)), 1)
    return points * lengths / np.linalg.norm(points, axis=1, keepdims=True)


def heights_above(quartic, images, points):
    matrix, vector, constant = quartic.below(images)
    r = points @ images.T
    total = r**3 @ quartic.cubic + r**4 @ quartic.fourth
    return total - ((points @ matrix + vector) * points).sum(axis=1) - constant


@pytest.mark.parametrize("rank", [1, 2, 5])
@pytest.mark.parametrize("scale", [0, 0.1, 1])
def test_any_hints_give_a_quadratic_below_the_quartic(rank, scale):
    rng, sides = np.random.default_rng(rank), (monomials(rank).up_to(2), rank + 1)
    squares, inside = (scale * rng.normal(size=(side, side)) for side in sides)
    quartic = Quartic(*rng.normal(size=(2, 7)), squares, inside)
    assert heights_above(quartic, rng.normal(size=(7, rank)), in_the_ball(rank)).min() >= 0


def test_the_searchs_squares_are_all_that_is_taken_off():
    cell = roots_of("logistic", 0.01, Drop(), n=80, dimension=3).cell(8, "plane", 5)
    quartic, points = best_quartic_step(cell).quartic, in_the_ball(3)
    lines = np.column_stack([np.ones(len(points)), points])
    pairs = itertools.combinations_with_replacement(lines.T, 2)
    quadratics = np.column_stack([one * other for one, other in pairs])
    expected = ((quadratics @ quartic.squares.T) ** 2).sum(axis=1)
    expected += ((lines @ quartic.inside.T) ** 2).sum(axis=1) * (1 - (points**2).sum(axis=1))
    found = heights_above(quartic, cell.scaled_sites()[1], points)
    assert found == pytest.approx(expected, abs=1e-4 * expected.max())


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("name", ["logistic", "hinge", "exponential", "squared_hinge"])
def test_a_quartics_clearance_is_just_below_the_least_on_a_dense_grid(name, weight):
    rng, loss = np.random.default_rng(0), formula(name, None)
    middle, k, linear, square, cubic, fourth = rng.normal(size=(6, 200, 1)) * 2
    half = np.exp(rng.uniform(-3, 1.5, (200, 1)))
    centre = middle + half * rng.uniform(-1.5, 1.5, (200, 1))
    branch = Branch(slice(0, 200), LOSSES[name], np.full(200, float(weight)))
    known = middle - half, middle + half, centre, k, middle, linear, square, cubic, fourth
    floors = Clearance(branch, 0.0, 1.3, 0.0, *known).least()

    s = np.linspace(-1, 1, 3001)
    u = middle + half * s
    r, slopes = (u - centre) / half, weight * (loss(u + 1e-7) - loss(u - 1e-7)) / 2e-7
    polynomial = linear * s + square * s**2 + cubic * r**3 + fourth * r**4
    least = (slopes * (1.3 * (u - centre) - k) - polynomial).min(axis=1)
    assert (floors <= least + 1e-7 * (1 + np.abs(least))).all()
    assert (floors >= least - 0.05 * (1 + np.abs(least))).all()


@pytest.mark.parametrize(
    ("loss", "strength", "contamination"),
    [("logistic", 0.0, LabelFlip()), ("hinge", 0.0, Drop()), ("squared_hinge", 0.01, LabelFlip())],
)
def test_no_set_of_rows_that_a_descent_proves_safe_changes_the_sign(loss, strength, contamination):
    roots = roots_of(loss, strength, contamination, True, n=24, dimension=2, distance=0.55)
    question, (*_, found) = roots.question, Descent(roots, 0, Budget()).improvements()
    assert found.wall[0].quartic is not None
    rows_lower = check_plane(question, stored(found))
    assert 1 < rows_lower <= 4
    for rows in itertools.combinations(range(24), rows_lower - 1):
        problem = Corruption().adding(np.array(rows), contamination.edit).applied(question)
        assert minimum(problem, QUICK, starts=[question.fit]).theta @ question.normal > 0


def test_a_quartic_step_proves_more_than_a_parabola():
    wall = roots_of("logistic", 0.002, Drop(), n=250, dimension=6, distance=0.4).cell(40, "wall", 9)
    assert wall.after(best_step(wall)) is not None
    assert wall.after(best_quartic_step(wall)) is None


def test_every_proof_of_a_descent_checks_and_an_altered_one_does_not():
    roots = roots_of("hinge", 0.002, Drop(), n=100, dimension=3, distance=0.5)
    found = [*map(stored, Descent(roots, 0, Budget()).improvements())]
    assert [check_plane(roots.question, each) for each in found] == [
        each.rows + 1 for each in found
    ]
    last, (wall, _) = found[-1], found[-1].wall
    assert any(step.rows > each.rows for each in found for step in each.inside[:-1])
    hints = wall.quartic
    alterations = [
        {"rows": 2 * last.rows},
        {"rows": 2 * last.rows, "wall": [replace(wall, rows=1), None]},
        {"wall": [replace(wall, quartic=None), None]},
        {"wall": [replace(wall, quartic=replace(hints, fourth=0 * hints.fourth)), None]},
        {"wall": [replace(wall, quartic=replace(hints, squares=hints.inside)), None]},
    ]
    for alteration in alterations:
        with pytest.raises(InvalidProof):
            check_plane(roots.question, replace(last, **alteration))
