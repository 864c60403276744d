"""Grows a tree of cells one leaf at a time, and so refines a cover where a question needs it."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.cells.cover import Hull, Start, first_cell
from breakdown.proof.cells.walk import MOST_ROUNDS, Balance, Cut, Move, Tighten, moves_to_json
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.interior import best_step

_WORTH_REPEATING = {"wall": 0.03, "plane": 0.02, "insignificant": 0.05, "minimisers": 0.1}
"""A cell that shrinks by less than this, in logs, is cut."""
_WORTH_TIGHTENING = 0.05
_MOST_ROWS_TO_TIGHTEN = 5000
_SHARE_OF_ONE_QUESTION = 0.7

StepSearch = Callable[[Cell], Step | None]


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

    def grow(self, search: StepSearch = best_step) -> None:
        """Takes a step and tightens, where those help, and then cuts if they helped little."""
        cell, node = self.cell, self
        assert cell is not None
        if (step := search(cell)) is None:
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


def step_seconds(question: BinaryQuestion) -> float:
    """Roughly, from the table's size alone."""
    n, size = question.problem.n_distinct, question.problem.dimension + 1
    return 0.012 + n * (7e-5 + 1e-8 * size**2) + 3e-8 * size**3


def affordable_steps(question: BinaryQuestion, work: float) -> int:
    return int(work / step_seconds(question))


class CoverSearch(Limits):
    def __init__(
        self, question: BinaryQuestion, rows: int, reach: float, steps: int, budget: Budget
    ) -> None:
        self._question, self._reach, self._steps, self._budget = question, reach, steps, budget
        self._root = Node(first_cell(question, rows, reach))

    def certificate(self) -> dict[str, Any]:
        return {"reach": self._reach, "tree": moves_to_json(self._root.moves())}

    @property
    def improves(self) -> bool:
        return self._steps > 0

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        clean = probes.at(self._question.fit.theta)
        scales = np.linalg.norm(probes.linear.vectors, axis=1) + 1e-300

        def shortfall(floors: Floats) -> float:
            if wanted is None:
                return float(np.sum(np.maximum(clean - floors, 0) / scales))
            # The clean fit is a minimiser too, so nothing above it can be proved.
            return float(np.sum((floors <= wanted) & (wanted < clean)))

        return np.min(self._refine(lambda hull: hull.least(probes), shortfall), axis=0)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        def lost(floors: Floats) -> float:
            return float(weights[~(floors > 0)].sum())

        enough = max(wanted - 1e-12, lost(probes.at(self._question.fit.theta)))
        leaves = self._refine(lambda hull: hull.least(probes), lambda floors: lost(floors) - enough)
        return max(map(lost, leaves))

    def widest_turn(self, wanted: float = 0.0) -> float:
        leaves = self._refine(
            lambda hull: np.array(-hull.widest_turn(self._question)),
            lambda floor: -float(floor) - wanted * (1 - 1e-9),
        )
        return -float(min(leaves))

    def _refine(
        self, floors_of: Callable[[Hull], Floats], shortfall: Callable[[Floats], float]
    ) -> list[Floats]:
        """Grows the leaf that falls shortest, until none does. Returns each leaf's floors."""
        floors = dict(_leaf_floors(self._root, np.array(-np.inf), floors_of))
        ranks = {leaf: (shortfall(floors[leaf]), leaf.width) for leaf in floors}
        allowed = int(np.ceil(_SHARE_OF_ONE_QUESTION * self._steps))
        for step in range(allowed):
            leaf = max(ranks, key=ranks.__getitem__)
            if not ranks[leaf][0] > 0 or self._budget.expired():
                break
            self._budget.progress(step / allowed, "proving")
            self._steps -= 1
            with suppress(InvalidProof, np.linalg.LinAlgError):
                leaf.grow()
            del ranks[leaf]
            for new, own in _leaf_floors(leaf, floors.pop(leaf), floors_of):
                floors[new], ranks[new] = own, (shortfall(own), new.width)
        return list(floors.values())


def _leaf_floors(
    top: Node, known: Floats, floors_of: Callable[[Hull], Floats]
) -> Iterator[tuple[Node, Floats]]:
    waiting = [(top, known)]
    while waiting:
        node, floors = waiting.pop()
        if node.cell is not None:
            floors = np.maximum(floors, floors_of(Hull.of(node.cell, node.balance)))
            waiting += [(child, floors) for child in node.children]
            if not node.children:
                yield node, floors


def find_cover(
    question: BinaryQuestion, rows: int, budget: Budget, share: float = 1.0
) -> CoverSearch | None:
    """None if it cannot even bound the intercept, or afford a step with this share of the work."""
    work, most = share * budget.pick(1.2, 15, 90), budget.pick(30, 300, 2000)
    steps = min(affordable_steps(question, work), int(share * most))
    with suppress(InvalidProof):
        start = Start(question, rows)
        reaches = (reach for reach in 1.25 ** np.arange(100) if start.excludes(reach))
        if steps and (reach := next(reaches, None)) is not None:
            return CoverSearch(question, rows, float(reach), steps, budget)
    return None
