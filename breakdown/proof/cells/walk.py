"""A certificate's tree of steps, tightenings and cuts, and the cells that it leaves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.cells.terms import Branch, Clearance, Quartic
from breakdown.proof.cells.variance import Tangent
from breakdown.proof.hints import in_range, packed, unpacked
from breakdown.proof.rigour import ROUNDING, SMALLEST_HINT, InvalidProof

_ENTRIES_IN_CACHE = 100_000
MOST_ROUNDS = 12


class Balance:
    """Bounds each linear function of θ in a cell apart, by linearising the equation ∇L̃ = 0.

    On its interval, each site's φ′ is h·t plus a remainder that lies in a known range.
    """

    def __init__(self, cell: Cell) -> None:
        setting, (slope, _) = cell.setting, cell.new_row_rates
        if setting.target != "minimisers" or slope == math.inf or cell.empty:
            raise InvalidProof("The gradient's balance says nothing here.")
        self._cell, branches = cell, setting.branches(len(cell.cuts))
        self._h, forms = np.zeros((2, len(cell.low)))
        for branch in (each for each in branches if not each.bought):
            at = branch.sites
            ends = branch.slope(np.column_stack([cell.low[at], cell.high[at]]))
            self._h[at] += (ends[:, 1] - ends[:, 0]) / (cell.high[at] - cell.low[at] + 1e-100)
            forms[at] += 1
        self._h /= forms
        self._kept = np.outer([math.inf, -math.inf], forms)
        self._bought = self._kept[:, : len(setting.weights)].copy()
        for branch in branches:
            known, at = self._bought if branch.bought else self._kept, branch.sites
            least, most = self._remainders(branch)
            known[:, at] = np.minimum(known[0, at], least), np.maximum(known[1, at], most)
        self._bought[:, ~setting.question.suspects.exposed] = 0

        images, moves = cell.at_sites(cell.shape), cell.shape[1:]
        penalty = 2 * setting.ridge * (moves.T @ moves)
        hessian = (images.T * self._h) @ images + penalty
        inverse = np.linalg.pinv(hessian, hermitian=True)
        size = np.abs(self._h) @ images**2 + penalty.diagonal()
        self._miss = float(np.linalg.norm(np.eye(len(size)) - inverse @ hessian))
        self._rounding = 1e-4 * ROUNDING * float(size.sum())
        self._inverse, self._images = inverse, images

    def _remainders(self, branch: Branch) -> Floats:
        """The least and the most of φ′(u) − h·t."""
        cell, at = self._cell, branch.sites
        low, high, h = cell.low[at, None], cell.high[at, None], self._h[at, None]
        centre, zero = cell.at_sites(cell.centre)[at, None], np.zeros_like(low)
        ends = [
            side
            * Clearance(
                branch,
                0,
                0,
                0,
                low,
                high,
                centre,
                zero - side,
                zero,
                side * h * (high - low) / 2,
                zero,
            ).least()
            for side in (1, -1)
        ]
        return np.array(ends) + (h * (centre - (low + high) / 2))[:, 0]

    def least(self, vectors: Floats) -> Floats:
        """A floor for each vector·θ, where θ is a minimiser's part in the space."""
        blocks = row_blocks(len(vectors), _ENTRIES_IN_CACHE // len(self._h) + 1)
        return np.concatenate([np.empty(0), *(self._least(vectors[at]) for at in blocks)])

    def _least(self, vectors: Floats) -> Floats:
        cell, setting, n = self._cell, self._cell.setting, len(self._cell.setting.weights)
        wanted = vectors @ cell.shape
        solved = wanted @ self._inverse
        v, k = solved @ cell.shape.T, solved @ self._images.T
        row_terms = np.maximum(k * self._kept[0], k * self._kept[1])
        terms = [row_terms.sum(axis=1), 2 * setting.ridge * (v[:, 1:] @ cell.centre[1:])]
        if setting.rows and not setting.effect.keeps:
            gains = (
                np.maximum(k[:, :n] * self._bought[0], k[:, :n] * self._bought[1])
                - row_terms[:, :n]
            )
            question = setting.question
            terms.append(
                question.suspects.worst_sum(question.problem.per_copy(gains), setting.rows)
            )
        if slope := cell.new_row_rates[0]:
            middle, radius = setting.permitted
            reach = np.abs(v @ middle) + radius * np.linalg.norm(v[:, 1:], axis=1)
            terms.append(setting.rows * slope * reach)
        if total_residual := setting.total_residual:
            exposure = k[:, :n] ** 2 @ (self._h[:n] ** 2 / setting.weights)
            terms.append(cell.outside * np.sqrt(total_residual * exposure))
        terms.append(self._miss * np.linalg.norm(wanted, axis=1))
        terms.append(self._rounding * np.linalg.norm(solved, axis=1))
        size = np.abs(terms).sum(axis=0) + np.abs(row_terms).sum(axis=1)
        size += np.abs(vectors) @ np.abs(cell.centre)
        floors = vectors @ cell.centre - np.sum(terms, axis=0) - ROUNDING * size
        return np.where(np.isfinite(floors), floors, -math.inf)

    def tightened(self) -> Cell | None:
        """The cell with the intervals that this allows, or None if it holds no minimiser."""
        cell = self._cell
        vectors = np.vstack([cell.setting.vectors, cell.cuts])
        padding = np.append(cell.outside * cell.setting.outside, np.zeros(len(cell.cuts))) + 1e-11
        low, high = self.least(vectors) - padding, padding - self.least(-vectors)
        cell = replace(cell, low=np.maximum(cell.low, low), high=np.minimum(cell.high, high))
        return None if cell.empty else cell


@dataclass(frozen=True)
class Cut:
    vector: Floats
    level: float

    def halves(self, cell: Cell) -> list[Cell | None]:
        halves = cell.above(-self.vector, -self.level), cell.above(self.vector, self.level)
        return [None if half.empty else half for half in halves]


@dataclass(frozen=True)
class Tighten:
    """Narrows the sites' intervals by the gradient's balance, so many times over."""

    rounds: int


Move = Step | Tighten | Cut | None
"""In preorder: a cut has two children, None is a leaf, and the others have one."""


class Visit(NamedTuple):
    depth: int
    cell: Cell
    balance: Balance | None
    """The last one, if the cell has just been tightened."""
    leaf: bool


def walk(root: Cell, moves: list[Move]) -> Iterator[Visit]:
    """Every cell that is not ruled out, in preorder."""
    waiting: list[tuple[int, Cell | None, Balance | None]] = [(0, root, None)]
    for move in moves:
        if not waiting:
            raise InvalidProof("The tree has nodes to spare.")
        depth, cell, balance = waiting.pop()
        if cell is not None:
            yield Visit(depth, cell, balance, move is None)
        if move is None:
            continue
        if cell is None:
            # Rounding on another machine may rule a cell out a move sooner.
            waiting += [(depth + 1, None, None)] * (1 + isinstance(move, Cut))
        elif isinstance(move, Step):
            waiting.append((depth + 1, cell.after(move), None))
        elif isinstance(move, Cut):
            waiting += [(depth + 1, half, None) for half in reversed(move.halves(cell))]
        else:
            for _ in range(min(move.rounds, MOST_ROUNDS)):
                if cell is not None:
                    cell = (balance := Balance(cell)).tightened()
            waiting.append((depth + 1, cell, balance))
    if waiting:
        raise InvalidProof("The leaves do not cover the root.")


def moves_to_json(moves: list[Move]) -> list[Any]:
    def entry(move: Move) -> Any:
        if isinstance(move, Step):
            return _step_to_json(move)
        if isinstance(move, Tighten):
            return {"tighten": move.rounds}
        return None if move is None else {"cut": [move.level, *move.vector.tolist()]}

    return [entry(move) for move in moves]


def moves_from_json(entries: list[Any]) -> list[Move]:
    def move(entry: Any) -> Move:
        if entry is None:
            return None
        if "tighten" in entry:
            return Tighten(int(finite(entry["tighten"])))
        if "cut" in entry:
            level, *vector = finite(entry["cut"])
            return Cut(np.array(vector), level)
        return _step_from_json(entry)

    return [move(entry) for entry in entries]


def _step_to_json(step: Step) -> dict[str, Any]:
    shared = [step.omega, step.mu, step.tau, step.nu, step.nu_wall, *step.v]
    entry: dict[str, Any] = {"step": [*map(float, shared)]}
    entry["parabolas"] = packed(np.array([step.linear, step.square]))
    if step.rows:
        entry["rows"] = step.rows
    if step.tangent:
        entry["tangent"] = [*step.tangent]
    if (quartic := step.quartic) is not None:
        parts = np.array([quartic.cubic, quartic.fourth]), quartic.squares, quartic.inside
        entry["quartic"] = [*map(packed, parts)]
    return entry


def _step_from_json(entry: dict[str, Any]) -> Step:
    omega, mu, tau, nu, nu_wall, *v = finite(entry["step"])
    linear, square = _unpacked(entry["parabolas"]).reshape(2, -1)
    quartic, rows = None, int(finite(entry.get("rows", 0)))
    if "quartic" in entry:
        sites, squares, inside = map(_unpacked, entry["quartic"])
        cubic, fourth = sites.reshape(2, len(linear))
        quartic = Quartic(cubic, fourth, _matrix(squares), _matrix(inside))
    tangent = Tangent(*finite(entry["tangent"]).tolist()) if "tangent" in entry else None
    return Step(omega, mu, tau, nu, nu_wall, np.array(v), linear, square, quartic, rows, tangent)


def _unpacked(text: str) -> Floats:
    return finite(unpacked(text))


def _matrix(numbers: Floats) -> Floats:
    return numbers.reshape(math.isqrt(len(numbers)), math.isqrt(len(numbers)))


def finite(numbers: Any) -> Floats:
    array = in_range(np.array(numbers, float), 1e60)
    return np.where(np.abs(array) < SMALLEST_HINT, 0.0, array)
