"""The checker's parts against brute force, and the whole against every attack we have."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import find_gap
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.boxes.check import Certificate, check, claim_of
from breakdown.proof.boxes.claim import look_up, margin_grid, parabola_table
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.allowance import Allowance
from breakdown.prover.drivers import lower_bound, searching_only
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.solvers.multistart import minimum
from tests.maths.reference import formula, two_clouds


@pytest.mark.parametrize(
    ("name", "rho"), [("sigmoid", None), ("psi", None), ("logistic", 0.5), ("exponential", 0.9)]
)
@pytest.mark.parametrize("stiffness", [np.inf, 0.3])
def test_every_parabola_lies_below_the_loss(name, rho, stiffness):
    loss, rng = LOSSES[name].with_rho(rho), np.random.default_rng(0)
    points, cells = margin_grid(300, 0.02)
    table = parabola_table(points, loss.least(*cells)[None], stiffness)
    means, spreads = rng.standard_cauchy(400) * 3, np.abs(rng.standard_cauchy(400))
    offsets, slopes, bends = look_up(table, np.zeros(400), means, spreads).T[:, :, None]
    true_margins = np.sinh(np.linspace(-6.39, 6.39, 7001))
    unseen = 0 if stiffness == np.inf else rng.normal(size=7001) * 2
    seen, price = true_margins - unseen, 0 if stiffness == np.inf else stiffness * unseen**2
    parabolas = offsets + slopes * seen - bends * seen**2
    assert (parabolas <= formula(name, rho)(true_margins) + price + 1e-9).all()


def by_boxes(gap, goal):
    with searching_only("boxes"):
        return lower_bound(gap.question, gap, goal, Budget("quick"))


def boxes_of(proof):
    (grounds,) = proof.grounds
    return Certificate.from_json(json.loads(json.dumps(grounds.hints)))


@pytest.fixture(scope="module", params=["sigmoid", "logistic"])
def proved(request):
    budget, spec = Budget("quick"), ModelSpec(LOSSES[request.param], (0.02,))
    fitted = fit_model(*two_clouds(0, n=100, distance=1.5), spec, budget)
    gap = find_gap(fitted, "euclidean", budget).under(LabelFlip())
    proof = by_boxes(gap, 100)
    assert proof.rows_lower > 10
    return gap, proof


def test_a_certificate_survives_json(proved):
    gap, proof = proved
    assert check(gap.question, boxes_of(proof)) == (proof.rows_lower, proof.floor)


def test_the_same_effort_gives_the_same_proof(proved):
    gap, proof = proved
    again = by_boxes(gap, 100)
    assert again.grounds == proof.grounds


def test_a_tree_with_a_hole_is_rejected(proved):
    gap, proof = proved
    tree, hints = boxes_of(proof).tree, boxes_of(proof).hints
    holes = [
        {"hints": hints[:-1]},
        {"tree": tree[:-1], "hints": hints[:-1]},
        {"tree": [*tree, None], "hints": [*hints, hints[0]]},
        {"tree": [(tree[0][0], 1e9), *tree[1:]]},
        {"tree": [(tree[0][0], float("nan")), *tree[1:]]},
        {"price": -1.0},
        {"reach": 1e9},
    ]
    for hole in holes:
        with pytest.raises(InvalidProof):
            check(gap.question, replace(boxes_of(proof), **hole))


def test_an_altered_certificate_proves_less(proved):
    gap, proof = proved
    certificate, first = boxes_of(proof), boxes_of(proof).hints[0]
    alterations = [
        {"hints": [replace(first, multipliers=first.multipliers + 50), *certificate.hints[1:]]},
        {"hints": [replace(first, moments=first.moments * np.nan), *certificate.hints[1:]]},
        {"tree": [None], "hints": [first]},
        {"ball": certificate.ball / 10, "reach": 1.0},
        {"reach": 0.01, "tree": [None], "hints": [first]},
    ]
    for alteration in alterations:
        try:
            rows_lower, _ = check(gap.question, replace(certificate, **alteration))
        except InvalidProof:
            rows_lower = 1
        assert rows_lower < proof.rows_lower


@pytest.mark.parametrize("landmarks", [4, 12, 40])
def test_a_low_rank_proof_holds_for_the_true_kernel(landmarks):
    rows, signs = two_clouds(1, n=80, dimension=2, distance=1.5)
    spec = ModelSpec(LOSSES["sigmoid"], (0.01,), kernel=Kernel("gaussian", gamma=0.7))
    budget, exact = Budget("quick"), spec.space(rows)
    low_rank = spec.space(rows, landmark_rows=exact.landmark_rows[:landmarks])
    problem = spec.problem(low_rank, signs, (1, 1))
    gap = find_gap(Fitted(low_rank, problem, (1, 1), minimum(problem, budget)), "euclidean", budget)
    floor = by_boxes(gap, 80).floor
    direction = exact.projected(gap.question.normal, low_rank)
    assert floor <= minimum(spec.problem(exact, signs, (1, 1)), budget, direction).objective
    assert landmarks < 40 or floor > gap.fit.objective


def test_knots_that_blur_the_rival_are_rejected():
    spec = ModelSpec(LOSSES["logistic"], (0.1,))
    fitted = fit_model(*two_clouds(0), spec, Budget())
    question = find_gap(fitted, "euclidean", Budget()).question
    with pytest.raises(InvalidProof, match="too far apart"):
        claim_of(Allowance.of(question, 0), np.zeros(5), 1.0, np.array([-1e20, 20, 1e20]))


def test_the_checker_imports_no_solver():
    program = "import sys, breakdown.proof.boxes.check; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert b"breakdown.proof.boxes.claim" in loaded
    for solver in (b"breakdown.solvers", b"breakdown.prover", b"cvxpy", b"sklearn"):
        assert solver not in loaded
