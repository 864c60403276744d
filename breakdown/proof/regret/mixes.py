"""How much weight of any rows can be lost: each is a mix of training rows, whose terms then rise.

docs/proofs.md has the argument, under "Mixes".
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.balls.overlaps import most_bought
from breakdown.proof.classes.question import Leads
from breakdown.proof.hints import in_range, packed, unpacked
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.regret.count import RegretLimits, checked_regret, quietly
from breakdown.proof.regret.sites import Sites, over_each_class
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.training_rows import keys_of, paired

MOST_ENTRIES = 2e7
"""Of all the mixes, and of all the sites' vectors."""
_SHARES = np.linspace(0.1, 0.98, 12)
"""Of the ridge, for what the mixes miss. The rest pays for the bad rows' slopes."""
_FOR_A_TOLERANCE, _ALIKE = 0.05, 1e-5


@dataclass(frozen=True)
class Mixes:
    """The hints. Any numbers will do, if the slopes and multiples are not negative."""

    resting: Floats
    """rows × other classes: each site's slope while no probe is lost."""
    keys: Floats
    """They say which probe each mix is for."""
    multiples: Floats
    """probes × other classes: of the probe that the mix stands for."""
    added: Floats
    """probes × other classes × rows × other classes: to each site's slope, if it is lost."""

    def to_json(self) -> dict[str, Any]:
        places = np.flatnonzero(self.added)
        whole = {name: packed(value) for name, value in vars(self).items() if name != "added"}
        return whole | {"places": packed(places), "added": packed(self.added.ravel()[places])}

    @classmethod
    def from_json(cls, question: Question, hints: dict[str, str]) -> Self:
        resting, keys, multiples, values = (
            in_range(unpacked(hints[name]), 1e30)
            for name in ("resting", "keys", "multiples", "added")
        )
        rows, others = question.problem.n_distinct, question.problem.n_classes - 1
        if entries_of(question, len(keys)) > MOST_ENTRIES:
            raise InvalidProof("The work is out of range.")
        if any((each < 0).any() for each in (resting, multiples, values)):
            raise InvalidProof("A slope is negative.")
        added = np.zeros((len(keys), others, rows, others))
        added.ravel()[unpacked(hints["places"], "<i4").astype(int)] = values
        return cls(resting.reshape(rows, others), keys, multiples.reshape(added.shape[:2]), added)


def entries_of(question: Question, probes: int) -> float:
    problem, others = question.problem, question.problem.n_classes - 1
    width = (problem.dimension + 1) * (others + question.several_classes)
    return others * (problem.n_distinct + probes) * (others * probes + width + 1000)


def checked_mixes(question: Question, m: int, rival: str, **hints: str) -> "MixLimits":
    mixes, limits = Mixes.from_json(question, hints), checked_regret(question, m, [rival])
    return MixLimits(limits, mixes)


class MixLimits(Limits):
    counts_only = True

    @quietly
    def __init__(self, limits: RegretLimits, mixes: Mixes) -> None:
        self._limits, self._mixes, self._sites = limits, mixes, Sites(limits)

    @quietly
    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        question, mixes, total = self._limits.question, self._mixes, float(weights.sum())
        if isinstance(probes, Leads) != question.several_classes:
            return total
        gap = _ALIKE * float(np.median(np.abs(mixes.keys)))
        places, own = paired(keys_of(probes), mixes.keys, gap)
        counted = (weights[places] > 0) & self._limits.stay_put(probes[places])
        counted &= self._sites.agree(over_each_class(question, probes[places]))
        places, own = places[counted], own[counted]
        if not len(places):
            return total
        ledger = Ledger(self._sites, mixes, probes[places], own)
        lost = min(ledger.most_lost(weights[places], share) for share in _SHARES)
        return min(float(np.delete(weights, places).sum()) + lost, total)


class Ledger:
    """What the bad rows can gain, and what losing each probe costs, about the ridge's centre."""

    def __init__(self, sites: Sites, mixes: Mixes, probes: Probes, own: Ints) -> None:
        question, m, vectors = sites.question, sites.m, sites.vectors
        self._sites, copies, roots = sites, question.problem.row_copies, sites.roots

        scaled = over_each_class(question, probes) * mixes.multiples[own][..., None, None]
        count, others, scaled = len(scaled), scaled.shape[1], scaled.reshape(-1, *scaled.shape[2:])
        added = sites.balanced(mixes.added[own].reshape(-1, *mixes.resting.shape), scaled[..., 0])
        resting = sites.balanced(mixes.resting[None], 0 * scaled[:1, :, 0])[0]
        # A probe is lost to one class at a time, so only one of its mixes is ever used.
        loads = added.sum(axis=2).reshape(count, others, -1).max(axis=1).sum(axis=0)
        at_rest = resting.sum(axis=1)
        loads += sites.passed_on(at_rest + loads)
        (heights, _), (loaded, _) = sites.lines(at_rest), sites.lines(at_rest + loads)
        heights[~(at_rest + loads <= sites.steepest)] = -np.inf
        # The lines of all the slopes between those two meet at this margin.
        kinks = (loaded - heights) / np.where(loads > 0, loads, np.inf)

        pull = np.tensordot(resting, vectors, 2)[:, 1:]
        centre = np.pad(sites.rival[:, 1:] + pull / roots**2, ((0, 0), (1, 0))) / 2
        margins = np.tensordot(vectors, centre, 2)
        heights -= (resting * margins).sum(axis=1)
        room = kinks[:, None] - margins
        pooled_room, spreads = sites.pooled(room), (vectors - sites.pooled(vectors))[..., 1:]
        self._gains = heights + loads * np.maximum(room - pooled_room, 0).max(axis=1)
        self._gains = (self._gains - (resting * pooled_room).sum(axis=1)) / copies
        self._gains += sites.regrets.rows.bad + sites.regrets.point
        spreads = np.linalg.norm(spreads / roots, axis=(2, 3))
        forces = (resting * spreads).sum(axis=1) + loads * spreads.max(axis=1)
        self._squares = m * (forces / copies) ** 2

        self._values = np.tensordot(added, room, 2) + np.tensordot(scaled, centre, 2)
        self._values += (mixes.multiples[own] * probes.sure_offsets[:, None]).ravel()
        missed = (scaled - np.tensordot(added, vectors, 2))[..., 1:] / roots
        lengths = np.linalg.norm(missed, axis=(1, 2)) + 1e-100
        halves = np.nan_to_num(missed.reshape(len(missed), -1) / np.sqrt(lengths[:, None]))
        # Any sum of what they miss has a square of at most the sum of these.
        self._misses = lengths * np.linalg.norm(halves, 2) ** 2

        rise = float(np.sum((pull / roots) ** 2) / 4)
        stopping = float((sites.pulls * np.abs(centre - sites.rival)[:, 1:]).sum())
        self._funds = sites.penalty - rise - heights.sum() + stopping
        self._funds += (m - sites.removed) * sites.regrets.point
        self._funds += float(np.sum((sites.pulls / roots) ** 2)) / (4 * _FOR_A_TOLERANCE)
        longest = np.linalg.norm(vectors[..., 1:] / roots, axis=(2, 3))
        pushes = float((at_rest + loads) @ longest.max(axis=1)) + np.linalg.norm(centre)
        sizes = np.abs(heights).sum() + np.abs(loaded).sum() + sites.penalty
        sizes += np.abs(self._values).sum() + self._misses.sum() + (pushes + lengths.sum()) ** 2
        self._funds += ROUNDING * float(sizes + abs(self._funds))

    def most_lost(self, weights: Floats, share: float) -> float:
        sites = self._sites
        ridge = 4 * (1 - _FOR_A_TOLERANCE * sites.pulls.any())
        costs = self._values - self._misses / (share * ridge)
        costs = costs.reshape(len(weights), -1).min(axis=1)
        gains = self._gains + self._squares / ((1 - share) * ridge)
        funds = self._funds + float(sites.question.suspects.worst_sum(gains, sites.removed))
        if not (np.isfinite(costs).all() and np.isfinite(gains).all() and np.isfinite(funds)):
            return float(weights.sum())
        # A probe that costs nothing is lost, and its mix is not used.
        free = costs <= 0
        paid = 0.0 if free.all() else most_bought(weights[~free], costs[~free], max(funds, 0.0))
        return float(weights[free].sum()) + paid
