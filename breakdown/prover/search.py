"""Picks a claim, grows its tree within the budget, and has the checker say what it proves."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.problem import Solution
from breakdown.proof.certificate import Certificate
from breakdown.proof.check import check, claim_of
from breakdown.proof.claim import InvalidProof
from breakdown.prover.frame import Frame
from breakdown.prover.rival import best_rival, floor_for, knots_for
from breakdown.prover.root import plant
from breakdown.prover.steering import steerable
from breakdown.question import Question

_MOST_DIMENSIONS = 2500


@dataclass(frozen=True)
class Proof:
    rows_lower: int = 1
    floor: float | None = None
    """For a bounded loss, a lower bound on the objective over Δ⁻."""
    certificate: Certificate | None = None
    suspect: Floats | None = None
    """Where the floor was lowest: a good start for a search of Δ⁻."""


def provable(question: Question) -> bool:
    problem = question.problem
    if problem.regularization == 0 or problem.dimension > _MOST_DIMENSIONS:
        return False
    unbounded_scores = math.isinf(question.score_range(np.append(0, question.direction))[1])
    return not (problem.loss.convex and unbounded_scores and question.contamination != "label_flip")


def prove(question: Question, fit: Solution, minus: Solution, goal: int, budget: Budget) -> Proof:
    """Stops as soon as `goal` rows are proved. `minus` is the best point known in Δ⁻."""
    if provable(question):
        # On extreme scales the checker may refuse even honest knots. Then nothing is proved.
        with suppress(InvalidProof):
            return _search(question, fit, minus, goal, budget)
    return Proof()


def _search(question: Question, fit: Solution, minus: Solution, goal: int, budget: Budget) -> Proof:
    # One row is safe without proof, but a floor is still wanted for the certified gap.
    goal = max(2, min(goal, question.minority))
    rival, price, knots, spacing = fit.theta, 0.0, np.empty(0), 1e-3
    if question.problem.loss.convex:
        rival, price = best_rival(question, fit, goal, budget)
        knots, spacing = (
            knots_for(question, rival, budget.pick(1, 2, 3)),
            budget.pick(4e-3, 2e-3, 1e-3),
        )
    claim, frame = claim_of(question, rival, price, knots), Frame.of(question)
    ceiling = floor_for(claim, goal) if question.problem.loss.convex else minus.objective
    if not ceiling < math.inf:
        return Proof()
    tree = plant(claim, rival, frame, ceiling, spacing)

    nodes = _affordable_nodes(question, budget.pick(400, 5000, 30_000), budget.pick(45, 120, 400))
    goal = max(2, min(goal, claim.rows_lower(ceiling)))
    while tree.nodes < nodes and tree.floor < ceiling * (1 - 2e-3) and not budget.expired():
        if tree.floor > 0 and claim.rows_lower(tree.floor) >= goal:
            break
        budget.progress(tree.nodes / nodes, "proving")
        tree.grow()
    if not tree.floor > -math.inf:
        return Proof()

    certificate = Certificate(
        rival,
        price,
        knots,
        spacing,
        tree.bounds.radius,
        tree.reach,
        frame.axes,
        *tree.proof(),
    )
    suspect = tree.suspect
    del tree, frame
    rows_lower, floor = check(question, certificate)
    return Proof(rows_lower, floor, certificate, suspect)


def _node_cost(question: Question) -> float:
    """In units of a node on 500 rows by 30 columns."""
    rows, columns = question.problem.n_rows / 500, question.problem.dimension / 30
    return 0.3 + rows * (0.4 + 0.25 * columns + 0.02 * columns**2) + 0.01 * columns**3


def _affordable_nodes(question: Question, work: int, fewest: int) -> int:
    work //= 3 if steerable(question) else 1
    return max(fewest, min(work, int(work / _node_cost(question))))
