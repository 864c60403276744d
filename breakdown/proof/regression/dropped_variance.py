"""The variance of least squares after dropped rows, where k′ is itself a refit's residual."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats
from breakdown.model.wald import Tested
from breakdown.proof.regression.clusters import Clusters
from breakdown.proof.regression.drops import Box, DropLimits
from breakdown.proof.regression.lengths import Length, Move, shortest
from breakdown.proof.regression.variances import Form, Variance


class DroppedVariance(Variance):
    def __init__(
        self, limits: DropLimits, clusters: Clusters, tested: Tested, probe: Floats
    ) -> None:
        super().__init__(limits.hat, clusters, tested, probe)
        self._drops, self._shifts = limits.drops, limits.drops.shifts
        of_k = limits.drops.closed(self.k, self.hat.projection.rounding * self.k_length)
        self._boxes = limits.box, of_k
        self._ends = [self._shifts.shifts(*box.either) for box in self._boxes]
        self._farthest = np.abs(self._ends).max(axis=1)

    @cached_property
    def error(self) -> float:
        sizes = np.abs(self._boxes[0].either).max(axis=0)
        return self.hat.inexactness + self.hat.projection.rounding * float(np.linalg.norm(sizes))

    def most(self, form: Form) -> float:
        """Over each group of the first factor, root·`on_r` and root·`on_k` must sum to 0."""
        gains, extras = form.own + 0 * self.r, form.extras + np.zeros(len(self._shifts.counts))
        for given, box, ends in zip((form.on_r, form.on_k), self._boxes, self._ends, strict=True):
            weights = given + 0 * self.r
            gains = gains + np.maximum(weights * box.low[0], weights * box.high[0])
            sums = self._shifts.sums(weights, weights)
            extras += np.max([total * shift for total in sums for shift in ends], axis=0)
        return form.constant + self._worst(gains, extras)

    def _worst(self, gains: Floats, extras: Floats) -> float:
        if not len(extras):
            return self.clusters.worst(gains)
        return self._shifts.worst(gains * (self.hat.units >= 0), extras, self.clusters.m)

    def _classical(self, side: int) -> Form:
        """‖r′‖² falls by Σ r·v, and ‖k′‖² rises by Σ k·k′."""
        r, k, squares = self.r, self.k, float(self.r @ self.r)
        left = squares if side > 0 else max(squares - self.most(Form(on_r=r)), 0)
        return Form(squares * self.k_length**2, -(self.k_length**2) * r, left * k) * side

    @cached_property
    def _moves(self) -> tuple[Move, Move]:
        """u and τ."""
        return self._move(self.r, 0), self._move(self.k, 1)

    def _move(self, start: Floats, which: int) -> Move:
        box: Box = self._boxes[which]
        sizes, ends = np.maximum(box.high - start, start - box.low), (box.low[0], box.high[0])
        # Its squared length is its product with the forces: the dropped rows' v, and the shifts.
        product = self.clusters.worst(np.max([v * (v - start) for v in ends], axis=0))
        reach = (box.extra + math.sqrt(box.extra**2 + 4 * product)) / 2
        parts, dropped = self._drops.couplings.group_parts, sizes[0] * (self.hat.units >= 0)
        forces, reach = np.array(ends), reach + 1e-300
        return Move(self.clusters, parts, forces, box.extra, reach, sizes[1], dropped)

    def _of_groups(self, values: Floats) -> Floats:
        """From a figure for each group to that of each small one, for every count."""
        return self._shifts.falling(values[self.hat.projection.groups])

    def _shifted(self) -> Floats:
        """The length of what a small group's shifts, a of k and b of r, add to the clusters' sums.

        A kept row gains k′·b + a·r, with r before its shift. The shift takes the kept rows' mean
        out of k′, which shortens it, and leaves it a sum of 0 in a cluster that holds them all.
        """
        shifts, (b, a), roots = self._shifts, self._farthest, self.hat.projection.roots
        of_r, of_k = (
            np.sqrt(shifts.most_kept(np.maximum(box.high[1], -box.low[1]) ** 2))
            for box in self._boxes
        )
        widest = self._of_groups(self.clusters.by_group(roots**2).max(axis=1).toarray().ravel())
        in_one = a * np.abs(shifts.sums(*self._boxes[0].either)).max(axis=0)
        is_in_one = self._of_groups(self._met.sum(axis=1)) == 1
        return np.where(is_in_one, in_one, np.sqrt(widest) * (b * of_k + a * of_r))

    @cached_property
    def _met(self) -> sparse.csr_array:
        """groups × clusters: 1 where a small group has rows."""
        return 1.0 * (self.clusters.by_group(self._shifts.members.astype(float)) > 0)

    def _with_extras(self, length: Length, extras: Floats) -> Length:
        size = math.sqrt(length.constant + self._worst(length.gains + 0 * self.r, extras))
        return Length(length.constant, length.gains, size, extras)

    @cached_property
    def _lengths(self) -> tuple[float, float]:
        """Of u and of τ, over the kept rows."""
        of_r, of_k = Form(on_r=self.r, own=-(self.r**2)), Form(on_k=self.k, own=-(self.k**2))
        return math.sqrt(self.most(of_r)), math.sqrt(self.most(of_k))

    @cached_property
    def _second_order(self) -> Form:
        """At least |Σ s·τ·u|."""
        (u, tau), (b, a), sizes = self._moves, self._farthest, np.abs(self.s)
        kept, roots = self._shifts.most_kept, self.hat.projection.roots
        extras = b * kept(sizes * roots * tau.present) + a * kept(sizes * roots * u.present)
        extras += a * b * kept(sizes * roots**2)
        unshifted = u.weighted(np.sqrt(sizes)).mean_with(tau.weighted(np.sqrt(sizes)))
        plain = Length.fixed(math.sqrt(sizes.max() * math.prod(self._lengths)))
        return Form.square_of(shortest(self._with_extras(unshifted, extras), plain))

    def _along(self, side: int) -> Form:
        s, k, r = self.s, self.k, self.r
        first = Form(on_r=-self._off(s * k), on_k=-self._off(s * r), own=s * k * r)
        return first * side + self._second_order

    def _squares(self, side: int) -> Form:
        return self._after_drops(side, self._rest)

    def _rest(self) -> Length:
        """Of the clusters' sums of k·u + r·τ + τ·u."""
        clusters, (u, tau), k, r = self.clusters, self._moves, self.k, self.r
        both = tau.weighted(clusters.lengths(u.present))
        both = shortest(both, Length.fixed(u.reach * tau.reach))
        unshifted = u.summed(k, clusters) + tau.summed(r, clusters) + both
        if not self._shifts.members.any():
            return unshifted
        # Several groups may shift the same cluster.
        sizes = self._shifted()
        together, total = min(self._met.sum(axis=0).max(), clusters.m), self._worst(0 * r, sizes)
        each = (sizes * factor for factor in (together * sizes, total))
        shifted = shortest(*(self._with_extras(Length.fixed(0.0), extras) for extras in each))
        beside = clusters.sums(np.abs(k) * u.present + (np.abs(r) + u.present) * tau.present)
        crossed = 2 * sizes * np.sqrt(self._of_groups(self._met @ beside**2))
        return shortest(unshifted + shifted, self._with_extras(unshifted, shifted.extras + crossed))
