"""Grows a tree of moves, one leaf at a time."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.cells.balance import Balance
from breakdown.proof.cells.cell import Cell
from breakdown.proof.cells.walk import MOST_ROUNDS, Cut, Move, Tighten
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.interior import best_step

_WORTH_REPEATING = {"wall": 0.03, "plane": 0.02, "minimisers": 0.1}
"""A cell that shrinks by less than this, in logs, is cut."""
_WORTH_TIGHTENING = 0.05
_MOST_ROWS_TO_TIGHTEN = 5000


@dataclass(eq=False)
class Node:
    cell: Cell | None
    """None if it is ruled out."""
    balance: Balance | None = None
    move: Move = None
    children: tuple["Node", ...] = ()

    def __post_init__(self) -> None:
        cell, self.size, self.width = self.cell, -math.inf, -math.inf
        if cell is not None:
            # The logs of the ellipsoid's mean axis and of the sites' typical interval.
            self.size = float(np.linalg.slogdet(cell.frame)[1]) / len(cell.frame)
            widths = (cell.high - cell.low)[: cell.setting.question.problem.n_distinct]
            self.width = float(np.log(widths + 1e-100).mean())

    def grow(self) -> None:
        """Takes a step and tightens, where those help, and then cuts if they helped little."""
        cell, node = self.cell, self
        assert cell is not None
        if (step := best_step(cell)) is None:
            raise InvalidProof("No step was found.")
        with suppress(InvalidProof):
            after = Node(cell.after(step))
            if after.size < self.size:
                self.move, self.children, node = step, (after,), after
        node = node._tightened()
        if (
            max(self.size - node.size, (self.width - node.width) / 3)
            < _WORTH_REPEATING[cell.setting.target]
        ):
            node._cut(np.abs(step.square) / ((cell.high - cell.low) ** 2 + 1e-100))

    def _tightened(self) -> "Node":
        node, rounds, cell = self, 0, self.cell
        if cell is None or cell.setting.target != "minimisers":
            return self
        if len(cell.low) > _MOST_ROWS_TO_TIGHTEN or cell.new_row_rates[0] == math.inf:
            return self
        while node.cell is not None and rounds < MOST_ROUNDS:
            balance = Balance(node.cell)
            tighter = Node(balance.tightened(), balance)
            gain = node.width - tighter.width
            if gain > _WORTH_TIGHTENING / 10:
                node, rounds = tighter, rounds + 1
            if gain < _WORTH_TIGHTENING:
                break
        if rounds:
            self.move, self.children = Tighten(rounds), (node,)
        return node

    def _cut(self, strains: Floats) -> None:
        """Through the middle, across the direction in which the strained rows move most."""
        cell = self.cell
        assert cell is not None
        vectors = cell.setting.vectors
        images = vectors @ cell.shape
        strains = strains[: len(vectors)] + 1e-100
        longest = np.linalg.eigh((images.T * strains) @ images)[1][:, -1]
        vector = (strains * (images @ longest)) @ vectors
        vector /= np.linalg.norm(vector @ cell.shape)
        cut = Cut(vector, float(vector @ cell.centre))
        self.children, self.move = tuple(map(Node, cut.halves(cell))), cut

    def nodes(self) -> list["Node"]:
        """In preorder."""
        nodes, waiting = [], [self]
        while waiting:
            nodes.append(waiting.pop())
            waiting += reversed(nodes[-1].children)
        return nodes

    def moves(self) -> list[Move]:
        return [node.move for node in self.nodes()]

    def leaves(self) -> list["Node"]:
        """Those that are not ruled out."""
        return [node for node in self.nodes() if node.cell is not None and not node.children]


def affordable_steps(question: Question, work: float) -> int:
    """`work` is about in seconds, but depends on the table's size alone."""
    n, size = question.problem.n_distinct, question.problem.dimension + 1
    return int(work / (0.012 + n * (7e-5 + 1e-8 * size**2) + 3e-8 * size**3))
