"""A closed region that finds better multipliers for whatever it is asked, while its work lasts."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.proof.limits import Probes
from breakdown.proof.region.certificate import RegionCertificate, Tally
from breakdown.proof.region.region import Region, ellipsoids_of
from breakdown.proof.region.turn import along_and_across
from breakdown.prover.region.closure import Attempt
from breakdown.prover.region.interior import best_multipliers
from breakdown.prover.region.program import Program

_FAILURES_IN_A_ROW = 4
_MOST_COUNTED = 2000


class RegionSearch(Region):
    def __init__(self, closed: Attempt, solves: int, budget: Budget) -> None:
        super().__init__(closed.region.directions, closed.region.ellipsoids, closed.region.inner)
        self.certificate: RegionCertificate = closed.certificate
        self.solves, self._budget = solves, budget

    @property
    def improves(self) -> bool:
        return self.solves > 0

    @cached_property
    def _program(self) -> Program:
        return Program.of(self.box)

    def _may_solve(self) -> bool:
        if self.solves <= 0 or self._budget.expired():
            return False
        self.solves -= 1
        return True

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        """Works on the probes that are nearest to what is wanted. +∞ asks for the best bound."""
        bounds = super().least(probes)
        if wanted is None or self.solves <= 0:
            return bounds
        levels, failures = self.levels(probes), 0
        rooms = np.where(wanted == math.inf, math.inf, levels - wanted)
        open_ = np.flatnonzero((bounds <= wanted) & (rooms > 0))
        for at in open_[np.argsort((levels - bounds)[open_] / rooms[open_], kind="stable")]:
            if bounds[at] > wanted[at]:
                continue
            if failures >= _FAILURES_IN_A_ROW or not self._may_solve():
                break
            program = replace(self._program, linear=-probes.vectors[at])
            enough = 0.97 * rooms[at] if rooms[at] < math.inf else -math.inf
            multipliers = program.multipliers(best_multipliers(program, enough))[0]
            for ellipsoid in ellipsoids_of(self.box, [multipliers]):
                lows = levels - ellipsoid.highest(-probes.vectors)
                if lows[at] > bounds[at]:
                    bounds = np.maximum(bounds, lows)
                    self.aimed.append(ellipsoid)
                    aimed = (*self.certificate.aimed, multipliers)
                    self.certificate = replace(self.certificate, aimed=aimed)
            failures = 0 if bounds[at] > wanted[at] or wanted[at] == math.inf else failures + 1
        return super().least(probes)

    def most_lost(self, probes: Probes, stakes: Floats, wanted: float = 0.0) -> float:
        lost = super().most_lost(probes, stakes)
        if lost > 0 and lost >= wanted:
            lost = self._counted(probes, stakes, lost, wanted)
        if 0 < wanted <= lost < 1.25 * wanted:
            self.least(probes, np.zeros(len(probes)))
            lost = super().most_lost(probes, stakes)
        return lost

    def _counted(self, probes: Probes, stakes: Floats, lost: float, wanted: float) -> float:
        exposed = np.flatnonzero(~(super().least(probes) > 0) & (stakes > 0))
        if self.solves <= 0 or not len(exposed):
            return lost
        (low, high), edge = self.moves(probes[exposed]), -self.levels(probes[exposed])
        chosen = np.flatnonzero((low < edge) & (edge < high))
        chosen = chosen[np.argsort(edge[chosen] / (high - low)[chosen])[:_MOST_COUNTED]]
        if not len(chosen) or not self._may_solve():
            return lost
        places = exposed[chosen]
        program = self._program.counting(
            probes.vectors[places], low[chosen], edge[chosen], high[chosen], stakes[places]
        )
        certain = float(stakes[exposed].sum() - stakes[places].sum())
        enough = 0.95 * (wanted - certain) if wanted > 0 else -math.inf
        multipliers, alpha, gamma = program.multipliers(best_multipliers(program, enough))
        self.tallies.append(Tally(multipliers, places, alpha, gamma))
        if (counted := super().most_lost(probes, stakes)) < lost:
            self.certificate = replace(self.certificate, tallies=tuple(self.tallies))
            return counted
        self.tallies.pop()
        return lost

    def widest_turn(self, wanted: float = 0.0) -> float:
        turn, theta = super().widest_turn(), self.centre.theta
        if turn < wanted or self.solves <= 0 or not self.centre.question.reference.any():
            return turn
        along, across = along_and_across(self.centre.question)
        lowest = self.least(Probes(along[None], np.zeros(1)), np.array([math.inf]))[0]
        for _ in range(2):
            if lowest <= 0 or turn < wanted or not self._may_solve():
                break
            # The cone's tangent, at a guess of where the widest turn lies.
            tangent = math.tan(math.radians(wanted or 0.7 * min(turn, 60)))
            tilt = tangent**2 * (lowest + along @ theta)
            linear = 2 * across @ theta - tilt * along
            program = replace(self._program, linear=linear, quadratic=across)
            multipliers = program.multipliers(best_multipliers(program))[0]
            self.turns += ellipsoids_of(self.box, [multipliers])
            turns = (*self.certificate.turns, multipliers)
            self.certificate, turn = replace(self.certificate, turns=turns), super().widest_turn()
            if wanted:
                break
        return turn
