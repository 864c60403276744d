"""Picks a claim, grows its tree within the budget, and has the checker say what it proves."""

import math
from dataclasses import replace

import numpy as np

from breakdown.budget import Budget
from breakdown.findings.bracket import LowerBound
from breakdown.model.problem import Solution
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.boxes.check import Certificate, allows_own_rivals, check, claim_of
from breakdown.proof.boxes.claim import Claim
from breakdown.proof.grounds import Grounds
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.allowance import Allowance
from breakdown.proof.steps.drift import changed_parts
from breakdown.prover.boxes.branching import ROUGH, VERY_ROUGH, plant
from breakdown.prover.boxes.relaxation import Basis
from breakdown.prover.boxes.rival import best_rival, first_ceiling, floor_for, knots_for

_FEW_ROWS = 10
_SHORT_TABLE = 2000
_MOST_TREES = 3
_USUAL_FALL = 0.3
"""About how many fewer rows a tree proves when its steps' ranges allow for one more."""


def grow_boxes(
    question: BinaryQuestion, fit: Solution, minus: Solution, known: int, goal: int, budget: Budget
) -> LowerBound:
    """Stops at `goal`. `minus` is the best point known in Δ⁻, and `known` is already proved."""
    if not changed_parts(question):
        return _grown(Allowance.of(question, 0), 0, fit, minus, known, goal, budget)[0]
    # Ranges for more rows are wider, so the best tree proves just as many as its ranges allow for.
    best, safe, most = LowerBound(), known - 1, question.most_safe_rows
    # Ranges that are too wide cost less than those that are too narrow, so it aims high.
    rows = min(int(1.15 * safe) + 1 if safe else question.minority // 10 + 1, most)
    rows = min(question.suspects.rows_past(max(rows - 1, 0)), most)
    tried: list[tuple[int, int]] = []
    while safe < rows and len(tried) < _MOST_TREES and not budget.expired():
        try:
            allowance = Allowance.of(question, rows).rescaled()
        except InvalidProof:
            most, rows = rows - 1, (safe + rows) // 2
            continue
        enough = goal if goal <= rows + 1 else min(2 * rows + 1, question.most_safe_rows) + 1
        stage = budget.part(1 - 0.4 ** len(tried), 1 - 0.4 ** (len(tried) + 1))
        proof, reached = _grown(allowance, rows, fit, minus, known, enough, stage)
        best = max(best, proof, key=lambda each: (each.rows_lower, each.floor is not None))
        safe, most = max(safe, min(rows, reached)), min(most, max(rows - 1, reached))
        tried.append((rows, reached))
        rows = min(_where_they_meet(tried), most)
        if safe + 1 >= goal or rows - safe <= safe // 40:
            break
    return best


def _where_they_meet(tried: list[tuple[int, int]]) -> int:
    """The rows that ranges allow for and those that their tree proves, by the last two trees."""
    (rows, reached), fall = tried[-1], _USUAL_FALL
    if not reached:
        return rows // 3
    if len(tried) > 1 and tried[-2][1]:
        fall = max(0.0, (tried[-2][1] - reached) / (rows - tried[-2][0]))
    return round(rows + (reached - rows) / (1 + fall))


def _grown(
    allowance: Allowance,
    rows: int,
    fit: Solution,
    minus: Solution,
    known: int,
    goal: int,
    budget: Budget,
) -> tuple[LowerBound, int]:
    """Also how many rows its floor would make safe, if the ranges allowed for so many."""
    question, units = allowance.question, allowance.units
    fit, minus = replace(fit, theta=fit.theta * units), replace(minus, theta=minus.theta * units)
    rival, price, knots, spacing = fit.theta, 0.0, np.empty(0), 1e-3
    convex = question.problem.loss.convex
    # A smaller root gives a higher floor. A lower effort's count sizes it, since the goal may not.
    likely = question.most_safe_rows + 1 if budget.effort == "quick" else int(1.25 * known) + 6
    nodes = _affordable_nodes(question, budget.pick(400, 5000, 30_000), budget.pick(45, 120, 400))
    # The scales' sites make each box's floor looser.
    nodes *= 2 if Part.SCALES in allowance.parts and not convex else 1
    # A short table affords many boxes, and one that is polished early is split later all the same.
    early = nodes * 3 // 4 if question.problem.n_distinct <= _SHORT_TABLE else 0
    if convex:
        rival, price = best_rival(allowance, fit, minus, likely, nodes, budget)
        knots = knots_for(question, rival, budget.pick(1, 2, 3))
        spacing = budget.pick(4e-3, 2e-3, 1e-3)
    claim, basis = claim_of(allowance, rival, price, knots), Basis.of(question)
    ceiling = minus.objective + (claim.offset - fit.objective) * bool(allowance.parts)
    if convex:
        ceiling = min(1.25 * first_ceiling(claim, minus.theta), floor_for(claim, max(2, likely)))
    best, reached = LowerBound(), 1
    while ceiling < math.inf and reached < goal:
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
        found = Certificate(
            rival, price, knots, spacing, *root, *tree.proof(), basis.first_axis, rows
        )
        suspect, counted = tree.suspect / units, claim.rows_lower(tree.floor)
        del tree
        rows_lower, floor = check(allowance.asked, found)
        proof = LowerBound(rows_lower, [Grounds("boxes", found.to_json())], floor, suspect)
        # The checker stops at the rows that the ranges allow for.
        counted = max(counted, rows_lower) if allowance.parts and rows_lower > rows else rows_lower
        reached = max(reached, counted)
        if best.floor is None or (rows_lower, floor) > (best.rows_lower, best.floor):
            best = proof
        held_back = counted >= enough or floor >= 0.99 * ceiling
        if not convex or not held_back:
            break
        # The guess was too low, and only the root's size held the floor back.
        ceiling *= 1.6
    return best, reached - 1


def _close(claim: Claim, floor: float) -> bool:
    """Whether a little more would prove another row, where one row is a large share."""
    if not (claim.question.problem.loss.convex and floor > 0):
        return False
    return claim.rows_lower(floor) < claim.rows_lower(1.05 * floor) <= _FEW_ROWS


def _node_cost(question: BinaryQuestion) -> float:
    """In units of a node on 500 rows by 30 columns."""
    rows, columns = question.problem.n_distinct / 500, question.problem.dimension / 30
    return 0.3 + rows * (0.4 + 0.25 * columns + 0.02 * columns**2) + 0.01 * columns**3


def _affordable_nodes(question: BinaryQuestion, work: int, fewest: int) -> int:
    work //= 3 if allows_own_rivals(question) else 1
    return max(fewest, min(work, int(work / _node_cost(question))))
