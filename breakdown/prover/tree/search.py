"""Picks a claim, grows its tree within the budget, and has the checker say what it proves."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from breakdown.budget import Budget
from breakdown.findings.bracket import Proof
from breakdown.model.problem import Solution
from breakdown.proof.arguments import tree_obstacle
from breakdown.proof.cells import plane
from breakdown.proof.cells.plane import PlaneCertificate
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.tree.check import Certificate, allows_own_rivals, check, claim_of, coverable
from breakdown.proof.tree.claim import Claim
from breakdown.prover.cells.cover import affordable_steps
from breakdown.prover.cells.plane import Descent, PlaneSearch, Roots
from breakdown.prover.tree.branching import ROUGH, VERY_ROUGH, plant
from breakdown.prover.tree.relaxation import Basis
from breakdown.prover.tree.rival import best_rival, first_ceiling, floor_for, knots_for

_FEW_ROWS = 10
_SHORT_TABLE = 2000
_OUT_OF_SIGHT = 1.7
"""The other searches gain less than this from one effort to the next."""


_Search = Callable[[int, int, Budget], Proof]
"""Takes the `rows_lower` that is known, and the goal."""


def provable(question: Question) -> bool:
    """Whether `prove` can try. `obstacle` words the reason why not."""
    return tree_obstacle(question) is None and coverable(question)


def prove(question: Question, fit: Solution, minus: Solution, goal: int, budget: Budget) -> Proof:
    """Stops as soon as `goal` rows are proved. `minus` is the best point known in Δ⁻.

    The goal steers nothing else, and each effort begins with the searches of the lower ones. So a
    higher goal or effort never proves less.
    """
    best = Proof()
    if not provable(question):
        return best
    # One row is safe without proof, but a floor is still wanted for the certified gap.
    goal = max(2, min(goal, question.most_provable))
    searches: list[_Search] = []
    if question.problem.regularization > 0:
        searches.append(partial(_by_boxes, question, fit, minus))
    roots = Roots(question, minus) if _on_plane(question) else None
    if roots is not None:
        searches.append(partial(_by_plane, PlaneSearch(roots)))
    for stage in budget.up_to_effort():
        reached, before, start = {}, best.rows_lower, 0.0
        if roots is not None and stage.effort != "quick":
            start, descent = 0.5, Descent(roots, before - 1, stage.part(0, 0.5))
            with suppress(InvalidProof):
                best = max(best, _checked(question, descent.improvements(), goal), key=_strength)
            if best.rows_lower >= goal or budget.expired():
                return best
            if best.rows_lower > _OUT_OF_SIGHT * before + _FEW_ROWS:
                continue
        marks = np.linspace(start, 1, len(searches) + 1)
        for at, search in enumerate(searches):
            # On extreme scales the checker may refuse even honest knots. Then nothing is proved.
            found = Proof()
            with suppress(InvalidProof):
                found = search(best.rows_lower, goal, stage.part(marks[at], marks[at + 1]))
            best, reached[search] = max(best, found, key=_strength), found.rows_lower
            if best.rows_lower >= goal or budget.expired():
                return best
        # The winner goes first at the next effort, since it may well reach the goal.
        searches.sort(key=reached.__getitem__, reverse=True)
    return best


def _on_plane(question: Question) -> bool:
    """Boxes bound new points better, wherever they can be used."""
    if not plane.applies(question):
        return False
    return question.problem.regularization == 0 or allows_own_rivals(question)


def _by_plane(search: PlaneSearch, known: int, goal: int, budget: Budget) -> Proof:
    question = search.question
    steps = min(affordable_steps(question, budget.pick(1, 12, 70)), budget.pick(16, 180, 1000))
    return _checked(question, search.improvements(known - 1, steps, budget), goal)


def _checked(question: Question, improvements: Iterator[PlaneCertificate], goal: int) -> Proof:
    found = None
    for found in improvements:
        if found.rows + 1 >= goal:
            break
    return Proof() if found is None else Proof(plane.check_plane(question, found), None, found)


def _strength(proof: Proof) -> tuple[int, float]:
    return proof.rows_lower, -math.inf if proof.floor is None else proof.floor


def _by_boxes(
    question: Question, fit: Solution, minus: Solution, known: int, goal: int, budget: Budget
) -> Proof:
    rival, price, knots, spacing = fit.theta, 0.0, np.empty(0), 1e-3
    convex = question.problem.loss.convex
    # A smaller root gives a higher floor. A lower effort's count sizes it, since the goal may not.
    likely = question.most_provable if budget.effort == "quick" else int(1.25 * known) + 6
    nodes = _affordable_nodes(question, budget.pick(400, 5000, 30_000), budget.pick(45, 120, 400))
    # A short table affords many boxes, and one that is polished early is split later all the same.
    early = nodes * 3 // 4 if question.problem.n_distinct <= _SHORT_TABLE else 0
    if convex:
        rival, price = best_rival(question, fit, minus, likely, nodes, budget)
        knots = knots_for(question, rival, budget.pick(1, 2, 3))
        spacing = budget.pick(4e-3, 2e-3, 1e-3)
    claim, basis = claim_of(question, rival, price, knots), Basis.of(question)
    ceiling = minus.objective
    if convex:
        ceiling = min(1.25 * first_ceiling(claim, minus.theta), floor_for(claim, max(2, likely)))
    best = Proof()
    while ceiling < math.inf and best.rows_lower < goal:
        tree = plant(claim, rival, basis, ceiling, spacing)
        enough = max(2, min(goal, claim.rows_lower(ceiling)))
        while tree.floor < ceiling * (1 - 2e-3) and not budget.expired():
            if tree.floor > 0 and claim.rows_lower(tree.floor) >= enough:
                break
            if tree.nodes >= nodes and not (tree.nodes < 2 * nodes and _close(claim, tree.floor)):
                break
            budget.progress(min(1.0, tree.nodes / nodes), "proving")
            tree.grow(polish_from=VERY_ROUGH if tree.nodes < early else ROUGH)
        if not tree.floor > -math.inf:
            break
        root = tree.bounds.ball, tree.reach, basis.axes
        found = Certificate(rival, price, knots, spacing, *root, *tree.proof(), basis.first_axis)
        suspect = tree.suspect
        del tree
        rows_lower, floor = check(question, found)
        proof = Proof(rows_lower, floor, found, suspect)
        best = max(best, proof, key=_strength)
        held_back = proof.rows_lower >= enough or floor >= 0.99 * ceiling
        if not convex or not held_back:
            break
        # The guess was too low, and only the root's size held the floor back.
        ceiling *= 1.6
    return best


def _close(claim: Claim, floor: float) -> bool:
    """Whether a little more would prove another row, where one row is a large share."""
    if not (claim.question.problem.loss.convex and floor > 0):
        return False
    return claim.rows_lower(floor) < claim.rows_lower(1.05 * floor) <= _FEW_ROWS


def _node_cost(question: Question) -> float:
    """In units of a node on 500 rows by 30 columns."""
    rows, columns = question.problem.n_distinct / 500, question.problem.dimension / 30
    return 0.3 + rows * (0.4 + 0.25 * columns + 0.02 * columns**2) + 0.01 * columns**3


def _affordable_nodes(question: Question, work: int, fewest: int) -> int:
    work //= 3 if allows_own_rivals(question) else 1
    return max(fewest, min(work, int(work / _node_cost(question))))
