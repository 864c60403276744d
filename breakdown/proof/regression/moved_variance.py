"""The variance under wrong outcomes, and for losses whose curvature changes.

With moves t, remainders ε and forces v as in `MoveLimits`, u = t + ε − v. Each row's information
changes by a share e of itself, which is −1 if it is dropped, and τ = −G(e·k′).
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import exprel

from breakdown.arrays import Floats
from breakdown.model.wald import Tested
from breakdown.proof.changes import Edit
from breakdown.proof.regression.clusters import Clusters
from breakdown.proof.regression.hat import Couplings, Hat
from breakdown.proof.regression.lengths import Length, Move, Stretch, pair_gains, shortest
from breakdown.proof.regression.moves import MoveLimits
from breakdown.proof.regression.variances import Form, Variance, with_rest
from breakdown.proof.rigour import InvalidProof

_LARGEST_LOG = 30.0


def _products(first: Floats, second: Floats) -> Floats:
    """The ends of each row's product. Each array is 2 × rows, for the lower and upper ends."""
    corners = first[:, None] * second
    return np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])


class MovedVariance(Variance):
    def __init__(
        self, limits: MoveLimits, clusters: Clusters, tested: Tested, probe: Floats
    ) -> None:
        super().__init__(limits.hat, clusters, tested, probe)
        hat, box, question = self.hat, limits.box, limits.hat.question
        self._limits, self._drops = limits, question.contamination.edit is Edit.DROP
        self._forces, self._bad = np.array(limits.forces), np.array([box.low[0], box.high[0]])
        self._per_move, self._of_bad = self._changes()
        self._steepest, sizes = np.abs(self._per_move).max(axis=0), np.maximum(box.high, -box.low)
        present = sizes[1] if self._drops else sizes.max(axis=0)
        self._bent = self._steepest * present / 2
        """At least |ε/t|, for a row that is present."""
        self._t = self._move(
            self._forces, box.remainders + hat.inexactness, box.reach, present, sizes[0]
        )

    def _move(
        self, forces: Floats, extra: float, reach: float, present: Floats, bad: Floats
    ) -> Move:
        parts, dropped = self.hat.projection.group_parts, bad if self._drops else None
        return Move(self.clusters, parts, forces, extra, reach, present, dropped)

    def _changes(self) -> tuple[Floats, Floats]:
        """The ends of e/t for a row that keeps its outcome, and those of e for a bad row."""
        question, tested, roots = self.hat.question, self.tested, self.hat.projection.roots
        live, outcomes = roots > 0, question.problem.outcomes
        scores, moves = question.fit.scores * live, np.array(self._limits.score_moves)

        def logs(outcomes: Floats) -> Floats:
            """The ends of the slope of the information's logarithm."""
            rates = tested.rates(scores + moves[0], scores + moves[1], outcomes)
            if not np.abs(_products(rates, moves)).max() < _LARGEST_LOG:
                raise InvalidProof("Some row's information may change too much.")
            return rates

        rates = logs(outcomes)
        per_move = rates * exprel(rates * moves) * live / np.where(live, roots, 1)
        if self._drops:
            return per_move, -np.ones_like(moves)
        clean = tested.information(scores, outcomes)
        each = [
            tested.information(scores, end) / clean * np.exp(_products(logs(end), moves)) - 1
            for end in question.outcome_ends
        ]
        return per_move, np.array([np.min(each, axis=(0, 1)), np.max(each, axis=(0, 1))]) * live

    @cached_property
    def error(self) -> float:
        sizes = np.linalg.norm(self.r) + np.linalg.norm(self._forces) + self._t.reach
        return self.hat.inexactness + self.hat.projection.rounding * float(sizes)

    def most(self, form: Form) -> float:
        weights, bends = form.on_r + 0 * self.r, form.on_square + 0 * self.r
        peaks = np.divide(weights, -2 * bends, out=0 * weights, where=bends < 0)
        forces = *self._forces, np.clip(peaks, *self._forces)
        gains = np.max([v * (weights + bends * v) for v in forces], axis=0) + form.own
        # A group with wrong outcomes may leave any of its rows as they are.
        gains = gains if self._drops else np.maximum(gains, 0)
        return form.constant + self._limits.with_remainders(weights, gains)

    def _information(self, weights: Floats) -> Form:
        """At least Σ weight·e over all rows."""
        middles, radii = self._per_move.mean(axis=0), np.ptp(self._per_move, axis=0) / 2
        own = (weights * self._of_bad).max(axis=0) - (weights * middles * self._bad).min(axis=0)
        spread = np.abs(weights) * radii
        rest = min(spread @ self._t.present, np.linalg.norm(spread) * self._t.reach)
        return Form(float(rest), self.hat.projection.projected(weights * middles), own=own)

    @cached_property
    def _solved(self) -> tuple[Length, float]:
        """The length of G(e·k), and at most the least eigenvalue of the refit's information."""
        hat, m, projection = self.hat, self.clusters.m, self.tested.projection
        if projection is not self.tested.observed:
            hat = Hat(hat.question, projection, hat.units, hat.products)
        apart = hat.in_one_unit & (self._drops and not hat.projection.has_intercept)
        couplings, suspect = Couplings(hat, m, hat.projection.group_parts * ~apart), hat.units >= 0
        own, lengths = couplings.leverages, couplings.lengths

        forces = np.sort(-self._of_bad * self.k * suspect, axis=0)
        force = Length.of(pair_gains(couplings, forces), self.clusters)
        force += self._t.weighted(self._steepest * self.k)

        # Gershgorin's theorem, or else the trace, bounds what the bad rows take away.
        lost = np.maximum(-self._of_bad[0], 0) * suspect
        sums = couplings.sums(couplings.heavy(lost * lengths), -lost * lengths, lost * lengths)[1]
        discs = (own * lost + sums.dropped / np.maximum(lengths, 1e-150)) * (lost * lengths > 0)
        taken = min(float(discs.max()), self.clusters.worst(own * lost))
        moves = np.array([self._limits.box.low[1], self._limits.box.high[1]])
        flatter = np.sqrt(np.maximum(-_products(self._per_move, moves)[0], 0))
        softening = Stretch(hat, hat.projection.group_parts, flatter, self.clusters.apart)
        least = 1 - taken - softening.most**2
        if not least > 1e-3:
            raise InvalidProof("Too much of the information may be lost.")
        return force, least

    @cached_property
    def _fixed(self) -> bool:
        """Whether k stays as it is."""
        return not (self._per_move.any() or self._of_bad.any())

    @cached_property
    def _tau(self) -> Move:
        reach = 0.0 if self._fixed else self._solved[0].size / self._solved[1]
        sizes = reach * np.sqrt(self.hat.projection.leverages)
        forces = _products(-self._of_bad, np.array([self.k - sizes, self.k + sizes]))
        steps = self._steepest * self._t.present
        stretch = Stretch(self.hat, self.hat.projection.group_parts, steps, self.clusters.apart)
        extra = reach and self._t.weighted(self._steepest * self.k).size + stretch.most * reach
        return self._move(forces, extra, reach, sizes, sizes)

    def _classical(self, side: int) -> Form:
        square, r = self.k_length**2, self.r
        if self.hat.question.problem.loss.quadratic:
            # ‖r′‖² = ‖r − v‖² − ‖t‖².
            return Form(float(r @ r) - (side < 0) * self._t.reach**2, -2 * r, on_square=1.0) * (
                side * square
            )
        # k·k′ = ‖k‖² − Σ e·k² + fᵀH⁻¹f, with f = G(e·k).
        rest = Form.square_of(self._solved[0]) * (1 / self._solved[1]) if side > 0 else Form()
        return Form(side * square) + rest + self._information(-side * self.k**2)

    @cached_property
    def _second_order(self) -> Form:
        """At least |s·δ| less its terms in u·k and in e·k."""
        if self._fixed:
            return Form()
        s, tau, off = self.s, self._tau, self._off(self.s * self.r)
        on = np.abs(s * self.r - off)
        roots = np.sqrt(on * self._steepest + np.abs(s) * (1 + self._bent))
        own = on * np.abs(self._of_bad).max(axis=0) + np.abs(s * self._forces).max(axis=0)
        own = tau.present * (np.abs(off) if self._drops else own)
        return Form.square_of(self._t.weighted(roots).mean_with(tau.weighted(roots))) + Form(
            own=own
        )

    def _along(self, side: int) -> Form:
        on = self.hat.projection.projected(self.s * self.r)
        first = Form(on_r=-side * self._off(self.s * self.k))
        return first + self._information(-side * on * self.k) + self._second_order

    @cached_property
    def _rest(self) -> Length:
        """That of δ, less the dropped rows' k·r or the wrong outcomes' k·v."""
        clusters, t, tau = self.clusters, self._t, self._tau
        rest = t.summed(self.k, clusters) + t.weighted(clusters.lengths(self.k * self._bent))
        rest += tau.summed(self.r, clusters)
        both = tau.weighted(clusters.lengths(t.present * (1 + self._bent)))
        rest += shortest(both, Length.fixed(tau.reach * t.reach * (1 + self._bent.max())))
        sizes = tau.present * np.abs(self._forces).max(axis=0) * (not self._drops)
        return rest + Length.of(clusters.squares(-sizes, sizes), clusters)

    def _squares(self, side: int) -> Form:
        clusters = self.clusters
        if self._drops:
            return self._after_drops(side, lambda: self._rest)
        low, high = np.sort(self.k * self._forces, axis=0)
        squares = clusters.squares(np.minimum(low, 0), np.maximum(high, 0))
        alone = clusters.alone
        own = Form(on_square=side * self.k**2 * alone, own=squares * ~alone * (side > 0))
        size = math.sqrt(clusters.worst(squares * (alone | (side > 0))))
        return with_rest(side, own, size, self._rest)
