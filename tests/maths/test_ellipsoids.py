"""The proofs by ellipsoids against dense grids, exhaustive refits and altered certificates."""

import itertools
import json
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import gap_of, question_of
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.problem import degrees_of
from breakdown.model.spec import ModelSpec
from breakdown.proof.cells.cover import checked_cover
from breakdown.proof.cells.plane import PlaneCertificate, check_overlap, check_plane
from breakdown.proof.cells.terms import Branch, Clearance
from breakdown.proof.changes import Point
from breakdown.proof.contamination import Bounded, Drop, Insert, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import Sign
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.cover import find_cover
from breakdown.prover.cells.plane import PlaneSearch, Roots, disjoint_groups
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.multistart import minimum
from tests.maths.reference import formula, two_clouds

QUICK = Budget("quick")


def asked(loss, strength, contamination, n=40, distance=1.0, **options):
    spec = ModelSpec(LOSSES[loss], (strength,), **options)
    fitted = fit_model(*two_clouds(3, n=n, dimension=2, distance=distance), spec, QUICK)
    return replace(question_of(fitted, "euclidean"), contamination=contamination)


@pytest.mark.parametrize("side", [1.0, -1.0])
@pytest.mark.parametrize(
    ("name", "rho"),
    [(name, None) for name in LOSSES]
    + [("logistic", 0.5), ("exponential", 0.9), ("modified_huber", 0.9)],
)
def test_a_clearance_is_just_below_the_least_on_a_dense_grid(name, rho, side):
    rng, loss = np.random.default_rng(0), formula(name, rho)
    middle, k, fit, linear, square = rng.normal(size=(5, 60, 1)) * 2
    half, weights = np.exp(rng.uniform(-3, 1.5, (60, 1))), rng.uniform(0.5, 2, 60)
    branch = Branch(slice(0, 60), LOSSES[name].with_rho(rho), weights, side, bought=True)
    ends = middle - half, middle + half
    floors = Clearance(branch, 0.7, 1.3, 0.2, *ends, middle + 0.1, k, fit, linear, square).least()

    s = np.linspace(-1, 1, 3001)
    u = middle + half * s
    slopes = (loss(side * (u + 1e-7)) - loss(side * (u - 1e-7))) / 2e-7
    term = 0.7 * (loss(side * u) - loss(side * fit)) + slopes * (1.3 * (u - middle - 0.1) - k)
    least = (weights[:, None] * term + 0.2 - linear * s - square * s**2).min(axis=1)
    assert (floors <= least + 1e-5 * (1 + np.abs(least))).all()
    assert (floors >= least - 0.05 * (1 + np.abs(least))).all()


def test_a_clearance_is_below_a_least_value_at_the_kink_itself():
    branch, k, tilt = Branch(slice(0, 1), LOSSES["hinge"], np.ones(1)), -2.5e-14, -5e-7
    known = np.array([1 - 1e-6, 1 + 1e-6, 1, k, 1, tilt, 0]).reshape(7, 1, 1)
    # Just left of the kink, the slope is −1 and the lever is −k.
    assert Clearance(branch, 0.0, 1.0, 0.0, *known).least()[0] <= k


def single_bad_rows(question):
    rows, contamination = range(question.problem.n_rows), question.contamination
    if not contamination.places:
        return [Corruption().adding(np.array([row]), contamination.edit) for row in rows]
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    rim = question.mean_input + question.radius * np.column_stack([np.cos(turns), np.sin(turns)])
    points = [
        Point(inputs, None, label, contamination.inserts) for inputs in rim for label in (0, 1)
    ]
    return [Corruption().adding(np.array([row]), point) for row, point in enumerate(points)]


GAUSSIAN = {"kernel": Kernel("gaussian", gamma=0.3)}


@pytest.mark.parametrize(
    ("loss", "strength", "contamination", "options"),
    [
        ("sigmoid", 0.03, LabelFlip(), {}),
        ("truncated_hinge", 0.1, Drop(), {}),
        ("sigmoid", 0.03, Bounded(), {}),
        ("logistic", 0.05, LabelFlip(), {"l1_ratio": 1.0}),
        ("hinge", 0.1, Insert(), {"l1_ratio": 0.5}),
        ("logistic", 0.05, Bounded(), GAUSSIAN),
    ],
)
def test_a_cover_holds_every_refit_and_says_something(loss, strength, contamination, options):
    question = asked(loss, strength, contamination, distance=1.5, **options)
    inputs = np.random.default_rng(0).normal(size=(30, 2))
    signs = np.sign(question.scores_at(inputs).vectors @ question.fit.theta)
    probes, stakes = question.scores_at(inputs).signed(signs), np.full(30, 1 / 30)
    search = find_cover(question, 1, QUICK)
    searched = search.most_lost(probes, stakes)
    limits = checked_cover(question, 1, json.loads(json.dumps(search.certificate())))
    lost, turn = limits.most_lost(probes, stakes), limits.widest_turn()
    low, high = limits.least(probes), -limits.least(-probes)
    assert lost == searched < 0.7

    for corruption in single_bad_rows(question):
        wider, placed = corruption.placed_in(question)
        theta = minimum(placed.applied(wider), QUICK, starts=[wider.fit]).theta
        scores = wider.scores_at(inputs).signed(signs).vectors @ theta
        assert (low - 1e-6 <= scores).all()
        assert (scores <= high + 1e-6).all()
        assert stakes @ (scores <= 0) <= lost + 1e-12
        assert degrees_of(wider.cosine(theta[1:])) <= turn


def test_a_low_rank_cover_holds_for_the_true_kernel():
    question = asked("logistic", 0.1, LabelFlip(), distance=1.5, **GAUSSIAN)
    spec, exact = ModelSpec(LOSSES["logistic"], (0.1,), **GAUSSIAN), question.space
    space = spec.space(exact.rows, landmark_rows=exact.landmark_rows[:10])
    problem = spec.problem(space, question.problem.signs, (1, 1))
    fit = minimum(problem, QUICK)
    low_rank = replace(question, space=space, problem=problem, fit=fit)
    probes, search = low_rank.scores_at(exact.inputs), find_cover(low_rank, 1, QUICK)
    search.least(probes)
    limits = checked_cover(low_rank, 1, search.certificate())
    low, high = limits.least(probes), -limits.least(-probes)
    assert (high - low).max() < 3
    for corruption in single_bad_rows(question):
        scores = question.problem.scores(minimum(corruption.applied(question), QUICK).theta)
        assert ((low <= scores) & (scores <= high)).all()


def test_an_altered_cover_is_rejected_or_weaker():
    question = asked("sigmoid", 0.03, LabelFlip(), distance=1.5)
    search = find_cover(question, 1, QUICK)
    turn, certificate = search.widest_turn(), search.certificate()
    tree = certificate["tree"]
    for change in [{"reach": 0.1}, {"tree": tree[:-1]}, {"tree": [*tree, None]}, {"tree": [{}]}]:
        with pytest.raises(InvalidProof):
            checked_cover(question, 1, certificate | change)
    assert checked_cover(question, 1, certificate | {"tree": [None]}).widest_turn() > turn
    assert find_cover(question, 16, QUICK) is None


def on_plane(question):
    roots = Roots(question, gap_of(question, QUICK).minus)
    found = list(PlaneSearch(roots).improvements(0, 60, QUICK))
    return PlaneCertificate.from_json(json.loads(json.dumps(found[-1].to_json())))


@pytest.mark.parametrize(
    ("loss", "strength", "contamination"),
    [("logistic", 0.0, LabelFlip()), ("hinge", 0.0, Drop()), ("squared_hinge", 0.01, LabelFlip())],
)
def test_no_set_of_rows_that_the_plane_proves_safe_changes_the_sign(loss, strength, contamination):
    question = asked(loss, strength, contamination, n=24, distance=0.55)
    question = question.about(Sign(0, np.sign(question.fit.beta[0])))
    rows_lower = check_plane(question, on_plane(question))
    assert 1 < rows_lower <= 4
    for rows in itertools.combinations(range(24), rows_lower - 1):
        problem = Corruption().adding(np.array(rows), contamination.edit).applied(question)
        assert minimum(problem, QUICK, starts=[question.fit]).theta @ question.normal > 0


def test_an_altered_proof_on_the_plane_is_rejected():
    question = asked("logistic", 0.0, LabelFlip(), n=100, distance=0.7)
    certificate = on_plane(question)
    assert isinstance(certificate, PlaneCertificate)
    assert check_plane(question, certificate) == certificate.rows + 1 > 5
    groups = certificate.groups
    alterations = [
        {"rows": 39, "groups": groups * 8},
        {"groups": groups[:-1]},
        {"groups": [*groups[:-1], groups[0]]},
        {"groups": [*groups[:-1], (groups[-1][0], groups[-1][1] ** 3)]},
        {"wall": [None]},
        {"inside": [None]},
        {"inside": certificate.inside[:-1]},
        {"shape": certificate.shape * [1, 0]},
        {"shape": certificate.shape / 100},
    ]
    for alteration in alterations:
        with pytest.raises(InvalidProof):
            check_plane(question, replace(certificate, **alteration))
    with pytest.raises(InvalidProof):
        check_plane(replace(question, direction=-question.direction), certificate)


def test_there_are_no_more_groups_than_rows_that_must_go_to_separate():
    question = asked("logistic", 0.0, Drop())
    groups, problem = list(disjoint_groups(question)), question.problem
    check_overlap(question, len(groups) - 1, groups)
    theta, gone = cp.Variable(3), cp.Variable(40, boolean=True)
    margins = cp.multiply(problem.signs, theta[0] + problem.features @ theta[1:])
    fewest = cp.Problem(cp.Minimize(cp.sum(gone)), [margins >= 1 - 1e3 * gone]).solve(cp.SCIPY)
    assert fewest / 2 <= len(groups) <= round(fewest)
