"""Limits on every minimiser after some bad rows, from ellipsoids that together hold them all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.kernels import squared_lengths
from breakdown.proof.cells.balance import Balance
from breakdown.proof.cells.cell import Cell, spectral_norm
from breakdown.proof.cells.start import first_cell
from breakdown.proof.cells.walk import finite, moves_from_json, walk
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof


@dataclass(frozen=True)
class Hull:
    """The models centre + shape·ξ + f⊥, for ‖ξ‖ ≤ 1 and ‖f⊥‖ ≤ outside."""

    centre: Floats
    shape: Floats
    outside: float
    balance: Balance | None

    @classmethod
    def of(cls, cell: Cell, balance: Balance | None = None) -> "Hull":
        return cls(cell.centre, cell.shape, cell.outside, balance)

    def least(self, probes: Probes) -> Floats:
        vectors = probes.vectors
        widths = np.sqrt(squared_lengths(vectors @ self.shape))
        size = np.abs(vectors) @ np.abs(self.centre) + widths
        floors = vectors @ self.centre - widths - ROUNDING * size
        if self.balance is not None:
            floors = np.maximum(floors, self.balance.least(vectors))
        return floors - probes.outside * self.outside * (1 + ROUNDING)

    def widest_turn(self, question: Question) -> float:
        """From the least that β can be along the reference, and the most across it."""
        reference, parts = question.reference, np.column_stack([self.centre, self.shape])[1:]
        shares = question.direction @ parts / (question.direction @ reference)
        across, outside = parts - np.outer(reference, shares), self.outside
        if question.metric == "covariance":
            across = question.problem.deviations(question.problem.features @ across)
            outside *= math.sqrt(question.residual / question.lightest)
        length = math.sqrt(float(reference @ question.metric_times(reference)))
        along = length * (shares[0] - np.linalg.norm(shares[1:]))
        along -= outside * (question.metric == "covariance") + ROUNDING * length * abs(shares[0])
        sideways = np.linalg.norm(across[:, 0]) + spectral_norm(across[:, 1:])
        sideways = (
            sideways + outside if question.metric == "covariance" else math.hypot(sideways, outside)
        )
        return math.degrees(math.atan2(sideways, along)) + 1e-7 if along > 0 else 180.0


class Cover(Limits):
    """A minimiser lies in some leaf's hull, and in the hulls of all its ancestors."""

    def __init__(self, question: Question, hulls: list[tuple[int, Hull, bool]]) -> None:
        self._question, self._hulls = question, hulls

    def _on_leaves(self, floors: Callable[[Hull], Floats]) -> Iterator[Floats]:
        path: list[Floats] = []
        for depth, hull, leaf in self._hulls:
            del path[depth:]
            path.append(np.maximum(floors(hull), path[-1]) if path else floors(hull))
            if leaf:
                yield path[-1]

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        least = np.full(len(probes), math.inf)
        for floors in self._on_leaves(lambda hull: hull.least(probes)):
            least = np.minimum(least, floors)
        return least

    def most_lost(self, probes: Probes, stakes: Floats, wanted: float = 0.0) -> float:
        leaves = self._on_leaves(lambda hull: hull.least(probes))
        return max(float(stakes[~(floors > 0)].sum()) for floors in leaves)

    def widest_turn(self, wanted: float = 0.0) -> float:
        if not self._question.direction.any():
            return 180.0
        leaves = self._on_leaves(lambda hull: np.array(-hull.widest_turn(self._question)))
        return -float(min(leaves))


def checked_cover(question: Question, rows: int, certificate: dict[str, Any]) -> Limits:
    """They hold after any number of bad rows up to `rows`."""
    try:
        root = first_cell(question, rows, float(finite(certificate["reach"])))
        cells = walk(root, moves_from_json(certificate["tree"]))
        hulls = [(depth, Hull.of(cell, balance), leaf) for depth, cell, balance, leaf in cells]
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise InvalidProof(f"The cover is malformed: {error}") from error
    if not any(leaf for _, _, leaf in hulls):
        raise InvalidProof("The cover holds no model at all.")
    return Cover(question, hulls)
