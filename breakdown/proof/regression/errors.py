"""The limits of the hat matrix, with what they say of a Wald test."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.wald import Counts, Tested
from breakdown.proof.changes import Edit
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.regression.clusters import Clusters
from breakdown.proof.regression.dropped_variance import DroppedVariance
from breakdown.proof.regression.drops import DropLimits
from breakdown.proof.regression.hat import Hat
from breakdown.proof.regression.moved_variance import MovedVariance
from breakdown.proof.regression.moves import MoveLimits
from breakdown.proof.regression.variances import Form, Variance
from breakdown.proof.rigour import InvalidProof

_TANGENTS = 7


def limits_of(hat: Hat, m: int) -> Limits:
    """Only least squares under drops can take small groups of fixed effects apart."""
    question = hat.question
    is_linear = question.problem.loss.quadratic and question.contamination.edit is Edit.DROP
    limits = DropLimits(hat, m) if is_linear else MoveLimits(hat, m)
    return limits if question.test is None else _WithErrors(limits, max(m, 1))


class _WithErrors(Limits):
    def __init__(self, limits: DropLimits | MoveLimits, m: int) -> None:
        self._limits, self._hat, self._m = limits, limits.hat, m
        self._variances: dict[bytes, Variance | None] = {}

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return self._limits.least(probes, wanted)

    @cached_property
    def _tested(self) -> Tested:
        question = self._hat.question
        return replace(question.tested(question.clean), observed=self._hat.projection)

    @cached_property
    def _clusters(self) -> Clusters:
        codes = self._tested.test.clusters
        return Clusters(
            self._hat, self._m, np.arange(len(self._hat.units)) if codes is None else codes
        )

    @cached_property
    def _counts(self) -> tuple[Counts, Counts]:
        """Those with the least multiplier, and those with the most and the fewest df.

        A dropped row takes at most 1 from the rank, and at most 1 from the residuals' df.
        """
        clean, test, clusters = self._tested.counts, self._tested.test, self._clusters
        if self._hat.question.contamination.edit is not Edit.DROP:
            return clean, clean
        rows = round(clusters.worst(np.ones(len(clusters.codes))))
        ranks, columns = min(rows, clean.rank), sum(map(clusters.most_emptied, test.levels))
        records = rows if test.records is None else clusters.most_emptied(test.records)
        left = clean.clusters - clusters.most_emptied(clusters.codes)
        lighter = replace(clean, rows=clean.rows - ranks, rank=clean.rank - ranks)
        return (
            replace(lighter, columns=max(clean.columns - columns, 1)),
            replace(clean, rows=clean.rows - rows, clusters=left, records=clean.records - records),
        )

    @cached_property
    def _factors(self) -> list[float]:
        """The roots of the least and of the greatest multiplier."""
        test, problem = self._tested.test, self._tested.problem
        return [math.sqrt(test.multiplier(counts, problem)) for counts in self._counts]

    def degrees_of_freedom(self) -> tuple[float, float]:
        most, fewest = map(self._tested.test.df, self._counts)
        return max(fewest, 0), most

    def _variance(self, probe: Floats) -> Variance | None:
        if (key := probe.tobytes()) not in self._variances:
            try:
                self._variances[key] = self._bounded(probe)
            except InvalidProof:
                self._variances[key] = None
        return self._variances[key]

    def _bounded(self, probe: Floats) -> Variance | None:
        limits, tested = self._limits, self._tested
        is_tested = all(map(math.isfinite, self._factors)) and self.degrees_of_freedom()[0] > 0
        if not (is_tested and self._hat.projection.identifies(probe[None])[0]):
            return None
        if tested.projection is not tested.observed and tested.test.cov_type != "nonrobust":
            return None
        variance: Variance
        if isinstance(limits, DropLimits):
            variance = DroppedVariance(limits, self._clusters, tested, probe)
        else:
            variance = MovedVariance(limits, self._clusters, tested, probe)
        return variance if all(map(math.isfinite, variance.roots)) else None

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        if (variance := self._variance(probe)) is None:
            return super().standard_errors(probe)
        return self._factors[0] * variance.roots[0], self._factors[1] * variance.roots[1]

    def least_with_error(self, probe: Floats, times: float) -> float:
        """The root of a variance lies below each of its tangents, and above its chord."""
        # The error of −a is that of a, so both share one variance.
        variance = self._variance(probe * np.sign(probe[np.argmax(probe != 0)]) + 0.0)
        if variance is None or not variance.roots[1]:
            return super().least_with_error(probe, times)
        (low, high), projection = variance.roots, self._hat.projection
        value, k = float(probe @ self._tested.theta), projection.influences(probe[None])[0]
        blur = projection.rounding * abs(value) + float(np.linalg.norm(k)) * variance.error
        fall = Form(blur - value, -k)
        if times > 0:
            chord = (variance.majorants[-1] + Form(-low * high)) * (1 / (low + high))
            return -variance.most(fall + chord * (times * self._factors[0]))
        tangents = (
            (variance.majorants[1] + Form(root**2)) * (0.5 / root)
            for root in np.geomspace(max(low, high / 2), high, _TANGENTS)
        )
        return -min(variance.most(fall + one * (-times * self._factors[1])) for one in tangents)
