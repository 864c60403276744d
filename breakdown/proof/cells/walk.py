"""A tree of steps and cuts, as a certificate lists it, and the cells that it leaves."""

import base64
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.cells.balance import Balance
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.cells.polynomials import Quartic
from breakdown.proof.rigour import SMALLEST_HINT, InvalidProof

MOST_ROUNDS = 12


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
    entry["parabolas"] = _packed(np.array([step.linear, step.square]))
    if step.rows:
        entry["rows"] = step.rows
    if (quartic := step.quartic) is not None:
        parts = np.array([quartic.cubic, quartic.fourth]), quartic.squares, quartic.inside
        entry["quartic"] = [*map(_packed, parts)]
    return entry


def _step_from_json(entry: dict[str, Any]) -> Step:
    omega, mu, tau, nu, nu_wall, *v = finite(entry["step"])
    linear, square = _unpacked(entry["parabolas"]).reshape(2, -1)
    quartic, rows = None, int(finite(entry.get("rows", 0)))
    if "quartic" in entry:
        sites, squares, inside = map(_unpacked, entry["quartic"])
        cubic, fourth = sites.reshape(2, len(linear))
        quartic = Quartic(cubic, fourth, _matrix(squares), _matrix(inside))
    return Step(omega, mu, tau, nu, nu_wall, np.array(v), linear, square, quartic, rows)


def _packed(numbers: Floats) -> str:
    return base64.b64encode(numbers.astype("<f4").tobytes()).decode()


def _unpacked(text: str) -> Floats:
    return finite(np.frombuffer(base64.b64decode(text), "<f4"))


def _matrix(numbers: Floats) -> Floats:
    return numbers.reshape(math.isqrt(len(numbers)), math.isqrt(len(numbers)))


def finite(numbers: Any) -> Floats:
    array = np.array(numbers, float)
    if not np.all(np.abs(array) < 1e60):
        raise InvalidProof("A number in the certificate is out of range.")
    return np.where(np.abs(array) < SMALLEST_HINT, 0.0, array)
