"""Encloses a row's change of slope g(t) on its interval, and takes maxima over the enclosure.

A curve is a polyline through (tⱼ, gⱼ), and g strays from segment j by at most sagⱼ. Every kink of
the loss has a node on each side, so that the polyline holds all its subgradients.

Where retraining changes the class weights, g lies in a band. The polyline then runs out along the
band's upper edge and back along its lower one, since what is maximised is linear in g.
"""

import math
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled, linked
from breakdown.model.losses import Loss, mirrored_terms, shape_terms

T, G, SAG = range(3)
CLEAN, BAD = range(2)

_BEND = 4.0


class ShapeFacts(NamedTuple):
    """What the kernels need of a shape."""

    code: int
    kink_sides: Floats
    """Just either side of each kink, and of its mirror image, where a flipped row meets it."""
    peak: float
    most_third: float

    @classmethod
    def of(cls, loss: Loss) -> "ShapeFacts":
        kinks = np.unique([*loss.kinks, *(-kink for kink in loss.kinks)]).astype(float)
        steps = 2.0**-52 * np.maximum(1, np.abs(kinks))
        sides = np.append(kinks - steps, kinks + steps)
        unscaled, peak = Loss(loss.shape), loss.curvature_peak
        most_third = unscaled.most_third_derivative
        if math.isfinite(peak):
            most_third = min(most_third, float(unscaled.envelope(peak)))
        return cls(loss.shape.code, sides, peak, most_third)


class Rows(NamedTuple):
    shape: ShapeFacts
    u: Floats
    sigma: Floats
    low: Floats
    high: Floats
    margin_error: Floats
    """The slope may be that of a margin this far from uᵢ + t."""
    clean: Floats
    """A clean row's slope is clean·ℓ′(u), and a bad one's is kept·ℓ′(u) − flipped·ℓ′(−u)."""
    kept: Floats
    flipped: Floats
    factors: Floats
    """rows × (own class, other) × (least, most): on a retrained weight. Empty if there is none."""

    def at(self, places: Ints | slice) -> "Rows":
        parts = (each[places] if len(each) else each for each in self[1:])
        return Rows(self.shape, *map(np.ascontiguousarray, parts))


@compiled()
def node_count(rows: Rows, cells: int) -> int:
    """With `cells` on each side of t = 0."""
    return (2 * cells + 1 + len(rows.shape.kink_sides)) * (2 if len(rows.factors) else 1)


@linked(error_model="numpy")
def _fill_margins(rows: Rows, i: int, cells: int, margins: Floats) -> None:
    """Ascending; closer near the clean margin, and near 0, where a smooth loss bends."""
    u = rows.u[i]
    first, last = u + rows.low[i] - rows.margin_error[i], u + rows.high[i] + rows.margin_error[i]
    middle = u / (abs(u) + _BEND)
    for side, end in ((-1, first), (1, last)):
        span = end / (abs(end) + _BEND) - middle
        for j in range(1, cells):
            place = middle + span * (j / cells) * (1 + j / cells) / 2
            margins[cells + side * j] = min(max(_BEND * place / (1 - abs(place)), first), last)
    margins[0], margins[cells], margins[2 * cells] = first, u, last
    for j in range(2 * cells + 1, len(margins)):
        margins[j] = min(max(rows.shape.kink_sides[j - 2 * cells - 1], first), last)
    for j in range(1, len(margins)):
        while j and margins[j] < margins[j - 1]:
            margins[j], margins[j - 1] = margins[j - 1], margins[j]
            j -= 1


@linked(error_model="numpy")
def _fill_lines(rows: Rows, i: int, cells: int, out: Floats, nodes: int) -> None:
    """The first so many nodes, at the clean class weights."""
    margins = out[BAD, T, :nodes]
    _fill_margins(rows, i, cells, margins)
    clean, kept, flipped = rows.clean[i], rows.kept[i], rows.flipped[i]
    code, peak, most_third = rows.shape.code, rows.shape.peak, rows.shape.most_third
    earlier = earlier_mirrored = 0.0
    for j in range(len(margins)):
        x = margins[j]
        _, slope, _, envelope = shape_terms(code, x, 0.0)
        opposite, mirrored = 0.0, 0.0
        if flipped:
            opposite, mirrored = mirrored_terms(code, x, slope, envelope)
        out[CLEAN, G, j] = clean * slope - rows.sigma[i]
        out[BAD, G, j] = kept * slope - flipped * opposite - rows.sigma[i]
        out[CLEAN, SAG, j] = out[BAD, SAG, j] = 0.0
        if j and most_third:
            # The envelope bounds |ℓ‴|. It is largest at an end, unless the segment holds its peak.
            own = other = most_third
            if not margins[j - 1] < peak < x:
                own = min(max(envelope, earlier), most_third)
            if not margins[j - 1] < -peak < x:
                other = min(max(mirrored, earlier_mirrored), most_third)
            chord = (x - margins[j - 1]) ** 2 / 8
            out[CLEAN, SAG, j - 1] = clean * own * chord
            out[BAD, SAG, j - 1] = (kept * own + flipped * other) * chord
        earlier, earlier_mirrored = envelope, mirrored
    for j in range(len(margins)):
        out[CLEAN, T, j] = out[BAD, T, j] = margins[j] - rows.u[i]
    for state in (CLEAN, BAD):
        g = out[state, G, :nodes]
        for j in range(len(g) - 1):
            rounding = 1e-15 * (abs(g[j]) + abs(g[j + 1]) + abs(rows.sigma[i]) + flipped)
            # g never falls, so it strays by no more than it rises.
            out[state, SAG, j] = min(out[state, SAG, j], abs(g[j + 1] - g[j])) + rounding


@compiled(error_model="numpy")
def fill_curves(rows: Rows, i: int, cells: int, out: Floats) -> None:
    """Row i's two curves: (CLEAN, BAD) × (T, G, SAG) × nodes."""
    if not len(rows.factors):
        _fill_lines(rows, i, cells, out, out.shape[2])
        return
    half, own, other, sigma = (
        out.shape[2] // 2,
        rows.factors[i, 0],
        rows.factors[i, 1],
        rows.sigma[i],
    )
    _fill_lines(rows, i, cells, out, half)
    for state in (CLEAN, BAD):
        curve, turns = out[state], state == BAD and rows.flipped[i] != 0
        # A weight scales the row's slope and its σ alike, unless the row has changed class.
        factors, offset = (other, sigma) if turns else (own, 0.0)
        fixed = -own[0] * offset, -own[1] * offset
        for j in range(half):
            slope, back = curve[G, j] + offset, 2 * half - 1 - j
            scaled = factors[0] * slope, factors[1] * slope
            curve[G, j], curve[G, back] = max(scaled) + max(fixed), min(scaled) + min(fixed)
            curve[T, back] = curve[T, j]
            curve[SAG, j] *= factors[1] * (j < half - 1)
            curve[SAG, back - 1] = curve[SAG, j]


@linked(error_model="numpy")
def highest(
    curve: Floats, margin_error: float, powers: tuple[float, ...], k: float, mu: float
) -> float:
    """At least the maximum of αt − γt² − κt³ − νt⁴ − (k + μt)·g over the curve, for ν ≥ 0."""
    (alpha, gamma, kappa, nu), best, last = powers, -math.inf, curve.shape[1] - 1
    for j in range(last):
        t, g = curve[T, j], curve[G, j]
        step, rise = curve[T, j + 1] - t, curve[G, j + 1] - g
        lever = k + mu * t
        start = (alpha - gamma * t) * t - lever * g
        linear = (alpha - 2 * gamma * t - mu * g) * step - lever * rise
        square = -(gamma * step + mu * rise) * step
        if kappa or nu:
            # κt³ + νt⁴ is its chord less (t − a)(b − t) times a divided difference. That is convex
            # in t, and so is largest at an end.
            a, b = t, t + step
            shared = kappa * (a + b) + nu * (a * a + a * b + b * b)
            at_ends = (kappa + nu * (2 * a + b)) * a, (kappa + nu * (a + 2 * b)) * b
            bulge = (shared + max(at_ends)) * step * step
            first = (kappa + nu * a) * a * a * a
            start -= first
            linear += bulge + first - (kappa + nu * b) * b * b * b
            square -= bulge
        gain = max(linear + square, 0.0)
        if 0 < linear < -2 * square:
            gain = -linear * linear / (4 * square)
        best = max(best, start + gain + curve[SAG, j] * max(abs(lever), abs(lever + mu * step)))
    farthest = steepest = 0.0
    # The interval's ends are at the curve's ends or, if it turns back, in its middle.
    for j in (0, last // 2, last // 2 + 1, last):
        farthest, steepest = max(farthest, abs(curve[T, j])), max(steepest, abs(curve[G, j]))
    rate = abs(alpha) + abs(gamma) * (2 * farthest + margin_error)
    rate += (3 * abs(kappa) + 4 * nu * farthest) * farthest**2
    return best + margin_error * (rate + mu * steepest)


@compiled()
def row_maxima(rows: Rows, cells: int, powers: Floats, k: Floats, mu: float) -> Floats:
    """(CLEAN, BAD) × rows. `powers` are (α, γ, κ, ν) × rows."""
    curves, out = np.empty((2, 3, node_count(rows, cells))), np.empty((2, len(k)))
    for i in range(len(k)):
        fill_curves(rows, i, cells, curves)
        own = powers[0, i], powers[1, i], powers[2, i], powers[3, i]
        for state in (CLEAN, BAD):
            out[state, i] = highest(curves[state], rows.margin_error[i], own, k[i], mu)
    return out
