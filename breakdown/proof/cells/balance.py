"""Bounds each linear function of θ in a cell separately, by linearising the equation ∇L̃ = 0."""

import math
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.proof.cells.cell import Cell
from breakdown.proof.cells.terms import Branch, Clearance
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.worst_rows import largest_sum

_ENTRIES_IN_CACHE = 100_000


class Balance:
    """On its interval, each site's φ′ is h·t plus a remainder that lies in a known range."""

    def __init__(self, cell: Cell) -> None:
        setting, (slope, _) = cell.setting, cell.new_row_rates
        if setting.target != "minimisers" or slope == math.inf or cell.empty:
            raise InvalidProof("The gradient's balance says nothing here.")
        self._cell, branches = cell, setting.branches(len(cell.cuts))
        self._h, self._kept = np.zeros(len(cell.low)), np.zeros((2, len(cell.low)))
        self._bought = None
        for branch in branches:
            at = branch.sites
            if branch.bought:
                self._bought = self._remainders(branch)
                continue
            ends = branch.slope(np.column_stack([cell.low[at], cell.high[at]]))
            self._h[at] = (ends[:, 1] - ends[:, 0]) / (cell.high[at] - cell.low[at] + 1e-100)
            self._kept[:, at] = self._remainders(branch)

        images, moves = cell.at_sites(cell.shape), cell.shape[1:]
        penalty = 2 * setting.ridge * (moves.T @ moves)
        hessian = (images.T * self._h) @ images + penalty
        inverse = np.linalg.pinv(hessian, hermitian=True)
        size = np.abs(self._h) @ images**2 + penalty.diagonal()
        self._miss = float(np.linalg.norm(np.eye(len(size)) - inverse @ hessian))
        self._blur = 1e-4 * ROUNDING * float(size.sum())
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
        pushes = np.maximum(k * self._kept[0], k * self._kept[1])
        terms = [pushes.sum(axis=1), 2 * setting.ridge * (v[:, 1:] @ cell.centre[1:])]
        if self._bought is not None and setting.rows:
            gains = (
                np.maximum(k[:, :n] * self._bought[0], k[:, :n] * self._bought[1]) - pushes[:, :n]
            )
            problem = setting.question.problem
            terms.append(largest_sum(problem.per_copy(gains), setting.rows, problem.copies))
        if slope := cell.new_row_rates[0]:
            middle, radius = setting.permitted
            reach = np.abs(v @ middle) + radius * np.linalg.norm(v[:, 1:], axis=1)
            terms.append(setting.rows * slope * reach)
        if leak := setting.leak:
            exposure = k[:, :n] ** 2 @ (self._h[:n] ** 2 / setting.weights)
            terms.append(cell.outside * np.sqrt(leak * exposure))
        terms.append(self._miss * np.linalg.norm(wanted, axis=1))
        terms.append(self._blur * np.linalg.norm(solved, axis=1))
        size = np.abs(terms).sum(axis=0) + np.abs(pushes).sum(axis=1)
        size += np.abs(vectors) @ np.abs(cell.centre)
        floors = vectors @ cell.centre - np.sum(terms, axis=0) - ROUNDING * size
        return np.where(np.isfinite(floors), floors, -math.inf)

    def tightened(self) -> Cell | None:
        """The cell with the intervals that this allows, or None if it holds no minimiser."""
        cell = self._cell
        vectors = np.vstack([cell.setting.vectors, cell.cuts])
        blur = np.append(cell.outside * cell.setting.outside, np.zeros(len(cell.cuts))) + 1e-11
        low, high = self.least(vectors) - blur, blur - self.least(-vectors)
        cell = replace(cell, low=np.maximum(cell.low, low), high=np.minimum(cell.high, high))
        return None if cell.empty else cell
