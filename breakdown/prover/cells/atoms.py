"""Samples a cell's terms at a few margins each, for the search."""

import os

import numpy as np

from breakdown.proof.cells.cell import Cell
from breakdown.prover.cells.passes import SHARED, Atoms

_NODES = {2: (18, 6), 4: (int(os.environ.get("N1", 24)), int(os.environ.get("N2", 14)))}
"""By the step's degree: for a term, and for one that is 0."""


def atoms_of(cell: Cell, degree: int) -> Atoms:
    setting = cell.setting
    middles, halves = (cell.low + cell.high) / 2, (cell.high - cell.low) / 2 + 1e-100
    centres, fits = cell.at_sites(cell.centre), cell.at_sites(setting.question.fit.theta)
    sites, blocks = [], []
    for branch in setting.branches(len(cell.cuts)):
        at = branch.sites
        nodes = branch.nodes(cell.low[at], cell.high[at], _NODES[degree][not branch.weights.any()])
        margins = np.hstack([nodes, (nodes[:, 1:] + nodes[:, :-1]) / 2])
        rates = np.zeros((degree + 1 + SHARED, *margins.shape))
        s, slopes = (margins - middles[at, None]) / halves[at, None], branch.slope(margins)
        moves = margins - centres[at, None]
        rates[0], rates[1], rates[2] = -1, -s, -s * s
        if degree == 4:
            r = moves / halves[at, None]
            rates[3] = -r * r * r
            rates[4] = rates[3] * r
        rates[-3], rates[-2], rates[-1] = slopes * moves, branch.payers, -slopes
        if not setting.question.problem.loss.convex:
            rates[-4] = branch.value(margins) - branch.value(fits[at, None])
        # A parabola lies above its ends and its Bézier control point, and where two of them
        # join smoothly, so does the joint.
        ends, controls = np.split(rates, [nodes.shape[1]], axis=2)
        controls += controls - (ends[:, :, 1:] + ends[:, :, :-1]) / 2
        wide = np.diff(nodes) > 1e-11 * (1 + np.abs(nodes[:, 1:]))
        joints = np.diff(wide, prepend=False, append=False)
        joints[:, 0] |= ~wide.any(axis=1)
        kept = np.hstack([joints, wide])
        sites.append(at.start + np.nonzero(kept)[0])
        blocks.append(rates[:, kept].T)
    owners = np.concatenate(sites)
    rates = np.concatenate(blocks).take(np.argsort(owners, kind="stable"), axis=0)
    return Atoms(np.append(0, np.cumsum(np.bincount(owners))), np.ascontiguousarray(rates))
