"""The best multipliers for one objective, as a linear program with one semidefinite constraint.

    minimise   σ + Σ φᵢ + m·(τ + N(v, μ))
    such that  φᵢ ≥ stake + αᵢt − γᵢt² − (zᵢ·v + μt)·g − τs   at each node (t, g, s) of row i
               [σ, −r/2; −r/2, M] ⪰ 0,   r = a − Pv − Zᵀα,   M = μP − ZᵀΓZ − Q

A bad node's s is the number of its row's copies.
It bounds a·d + dᵀQd plus the stakes. N is a smooth stand-in for a new point's term. A probe that is
counted is one more row, with stakes and no slope. Each row is scaled so that its t is about 1.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats
from breakdown.compiling import compiled
from breakdown.proof.region.box import Box
from breakdown.proof.region.certificate import Multipliers, single
from breakdown.proof.region.slopes import G, Rows, T, fill_curves, node_count

PHI, ALPHA, GAMMA = range(3)
SIGMA, MU, TAU, V = range(4)


class Variables(NamedTuple):
    own: Floats
    """rows × (φ, α, γ)"""
    shared: Floats
    """σ, μ, τ, then v."""

    def moved(self, step: "Variables", length: float) -> "Variables":
        return Variables(self.own + length * step.own, self.shared + length * step.shared)

    def dot(self, other: "Variables") -> float:
        return float(np.vdot(self.own, other.own) + self.shared @ other.shared)


@compiled()
def _nodes(rows: Rows, cells: int) -> Floats:
    """rows × (CLEAN, BAD) × (T, G, SAG) × nodes"""
    out = np.empty((len(rows.u), 2, 3, node_count(rows.shape, cells)))
    for i in range(len(out)):
        fill_curves(rows, i, cells, out[i])
    return out


def _terms(t: Floats, g: Floats, bad: Floats) -> Floats:
    """rows × (φ, α, γ, k, μ, τ) × nodes: how each node's slack depends on the multipliers."""
    return np.stack(np.broadcast_arrays(1.0, -t, t * t, g, t * g, bad), axis=1)


@dataclass(frozen=True)
class Program:
    box: Box
    z: Floats
    scales: Floats
    terms: Floats
    stakes: Floats
    linear: Floats
    quadratic: Floats

    @classmethod
    def of(cls, box: Box) -> "Program":
        """With no objective yet."""
        scales = (box.intervals.high - box.intervals.low) / 2
        cells = int(np.clip(3 + 2 * np.sqrt(np.median(scales)), 4, 10))
        nodes, size = _nodes(box.rows, cells), len(box.centre.theta)
        t, g = (nodes[:, :, part].reshape(len(nodes), -1) for part in (T, G))
        bad = (
            np.repeat([0.0, 1.0], nodes.shape[3]) * box.centre.question.problem.row_copies[:, None]
        )
        terms = _terms(t / scales[:, None], g * scales[:, None], bad)
        z = box.centre.rows(slice(None)) / scales[:, None]
        return cls(box, z, scales, terms, np.zeros(t.shape), np.zeros(size), np.zeros((size, size)))

    def counting(
        self, vectors: Floats, low: Floats, edge: Floats, high: Floats, stakes: Floats
    ) -> "Program":
        """Each probe's a·d lies between `low` and `high`, and loses its stake up to `edge`."""
        count, scales = self.stakes.shape[1], (high - low) / 2
        lost = np.linspace(low, edge, count // 3, axis=1)
        t = np.hstack([lost, np.linspace(edge, high, count - count // 3 + 1, axis=1)[:, 1:]])
        at_stake = stakes[:, None] * (np.arange(count) < count // 3)
        terms = _terms(t / scales[:, None], np.zeros(1), np.zeros(1))
        return replace(
            self,
            z=np.vstack([self.z, vectors / scales[:, None]]),
            scales=np.append(self.scales, scales),
            terms=np.vstack([self.terms, terms]),
            stakes=np.vstack([self.stakes, at_stake]),
        )

    def per_row(self, x: Variables) -> Floats:
        """rows × (φ, α, γ, k, μ, τ)"""
        spread = np.empty((len(self.z), 6))
        spread[:, :3], spread[:, 3], spread[:, 4:] = x.own, self.z @ x.shared[V:], x.shared[MU:V]
        return spread

    def gathered(self, per_row: Floats) -> Variables:
        """The adjoint of `per_row`."""
        shared = np.concatenate([[0], per_row[:, 4:].sum(axis=0), per_row[:, 3] @ self.z])
        return Variables(per_row[:, :3], shared)

    def at_nodes(self, x: Variables) -> Floats:
        return (self.per_row(x)[:, None] @ self.terms)[:, 0]

    def bordered(self, x: Variables) -> Floats:
        """The semidefinite constraint's matrix, without the objective's part."""
        penalty, matrix = self.box.centre.penalty, np.empty((self.z.shape[1] + 1,) * 2)
        matrix[0, 0] = x.shared[SIGMA]
        matrix[0, 1:] = matrix[1:, 0] = (penalty * x.shared[V:] + x.own[:, ALPHA] @ self.z) / 2
        matrix[1:, 1:] = np.diag(x.shared[MU] * penalty) - (self.z.T * x.own[:, GAMMA]) @ self.z
        return matrix

    def unbordered(self, matrix: Floats) -> Variables:
        """The adjoint of `bordered`."""
        penalty, own = self.box.centre.penalty, np.zeros((len(self.z), 3))
        own[:, ALPHA] = self.z @ matrix[0, 1:]
        own[:, GAMMA] = -np.einsum("ij,ij->i", self.z @ matrix[1:, 1:], self.z)
        first = [matrix[0, 0], penalty @ matrix.diagonal()[1:], 0]
        return Variables(own, np.concatenate([first, penalty * matrix[0, 1:]]))

    @property
    def objective_matrix(self) -> Floats:
        half = self.linear[None] / 2
        return np.block([[np.zeros((1, 1)), half], [half.T, self.quadratic]])

    def cost(self, x: Variables) -> tuple[float, Variables, Floats]:
        """Its value, its gradient, and its Hessian in v."""
        box, v = self.box, x.shared[V:]
        own, shared = np.zeros_like(x.own), np.zeros_like(x.shared)
        own[:, PHI], shared[SIGMA], shared[TAU] = 1, 1, box.m
        value, hessian = Variables(own, shared).dot(x), np.zeros((len(v), len(v)))
        if box.centre.effect.adds_point:
            point, radius = box.centre.question.point_ball
            pull, reach = box.m * float(np.abs(box.point_slopes).max()), box.intervals.point_reach
            value += pull * reach * x.shared[MU]
            shared[MU] = pull * reach
            for image in (np.append(1, point)[None], radius * np.eye(len(v))[1:]):
                length = float(np.hypot(np.linalg.norm(image @ v), 0.05 * reach * x.shared[MU]))
                rising = image @ v @ image / length
                value += pull * length
                shared[V:] += pull * rising
                hessian += pull * image.T @ image / length
        return value, Variables(own, shared), hessian

    def multipliers(self, x: Variables) -> tuple[Multipliers, Floats, Floats]:
        """Those of the table's rows, and α and γ of the counted probes."""
        n = len(self.box.centre.u)
        alpha, gamma = (
            single(x.own[:, ALPHA] / self.scales),
            single(x.own[:, GAMMA] / self.scales**2),
        )
        rows = Multipliers(single(x.shared[V:]), float(x.shared[MU]), alpha[:n], gamma[:n])
        return rows, alpha[n:], gamma[n:]
