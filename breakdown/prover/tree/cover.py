"""Searches for a cover, and refines the leaves that stand in the way of what is asked."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.proof.cells.start import Start, first_cell
from breakdown.proof.cells.walk import moves_to_json
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.tree.cover import Hull
from breakdown.prover.cells.growth import Node, affordable_steps

_SHARE_OF_ONE_QUESTION = 0.7


class CoverSearch(Limits):
    def __init__(
        self, question: Question, rows: int, reach: float, steps: int, budget: Budget
    ) -> None:
        self._question, self._reach, self._steps, self._budget = question, reach, steps, budget
        self._root = Node(first_cell(question, rows, reach))

    def certificate(self) -> dict[str, Any]:
        return {"reach": self._reach, "tree": moves_to_json(self._root.moves())}

    @property
    def improves(self) -> bool:
        return self._steps > 0

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        clean = probes.vectors @ self._question.fit.theta
        scales = np.linalg.norm(probes.vectors, axis=1) + 1e-300

        def shortfall(floors: Floats) -> float:
            if wanted is None:
                return float(np.sum(np.maximum(clean - floors, 0) / scales))
            # The clean fit is a minimiser too, so nothing above it can be proved.
            return float(np.sum((floors <= wanted) & (wanted < clean)))

        return np.min(self._refine(lambda hull: hull.least(probes), shortfall), axis=0)

    def most_lost(self, probes: Probes, stakes: Floats, wanted: float = 0.0) -> float:
        def lost(floors: Floats) -> float:
            return float(stakes[~(floors > 0)].sum())

        enough = max(wanted - 1e-12, lost(probes.vectors @ self._question.fit.theta))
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
    question: Question, rows: int, budget: Budget, share: float = 1.0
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
