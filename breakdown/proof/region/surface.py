"""Checks that no stationary point of a box lies on the surface of a frustum about the fit.

Bad rows move a model farthest along one line, such as toward 0. The frustum's axis takes that move.
The side's multiplier has no part along it, so the bad rows gain far less there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.proof.geometry import Ellipsoid, Inequality
from breakdown.proof.region.box import Box, Centre
from breakdown.proof.region.certificate import Frustum
from breakdown.proof.region.moments import form_above, outer_sum
from breakdown.proof.region.polynomials import NODES, polynomials_below
from breakdown.proof.region.slopes import Rows, row_maxima
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.worst_rows import Suspects

_MOST_CUTS, _WORST_CONDITION = 30, 1e7
_BLOCK_ROWS, _CELLS = 500, 10
_MU_AT_AN_END = 0.5


class Face(NamedTuple):
    """An end, or a slab of the side. The gradient is multiplied by along·axis + μ·axes·y."""

    places: tuple[float, ...]
    """Of the discs that bound it."""
    along: float
    mu: float
    price: float
    kurtosis: float
    """0 if every row takes a parabola."""

    def room(self, inequalities: Sequence[Inequality]) -> float:
        """It is clear if this is negative."""
        room = Inequality.room_in_ball if self.along else Inequality.room_on_sphere
        return float(np.max([*map(room, inequalities)]))


def faces_of(frustum: Frustum) -> list[Face]:
    """The two ends, and then the slabs."""
    ends = [Face((at,), 2 * at - 1, _MU_AT_AN_END, frustum.prices[at], 0.0) for at in (0, 1)]
    slabs = pairwise([0.0, *frustum.cuts, 1.0])
    return [*ends, *(Face(cuts, 0, 1.0, frustum.prices[2], frustum.kurtosis) for cuts in slabs)]


def is_clear(box: Box, frustum: Frustum) -> bool:
    """Whether no stationary point of the box lies on its surface."""
    surface = Surface(box, frustum, slice(None), box.rows, box.centre.question.suspects)
    return all(face.room(surface.inequalities(face)) < 0 for face in faces_of(frustum))


def require_the_fit(centre: Centre, frustum: Frustum) -> None:
    """It must lie strictly inside, within the coordinates that the model has."""
    free, (middles, radii, axes, cuts, prices, kurtosis) = (
        centre.movable > 0,
        vars(frustum).values(),
    )
    shapes = [middles.shape, radii.shape, axes.shape, prices.shape]
    fits = shapes == [(2, len(free)), (2,), (len(free), free.sum() - 1), (3,)] and axes.size
    in_order = len(cuts) <= _MOST_CUTS and np.all(np.diff([0, *cuts, 1]) > 0)
    if not (fits and in_order and 1e-3 < radii.min() <= radii.max() < 1e3):
        raise InvalidProof("The frustum does not fit the table.")
    if not 1.5 <= kurtosis <= 100:
        raise InvalidProof("A number in the certificate is out of range.")
    units = np.sqrt(centre.diagonal(centre.own) + centre.penalty)[free]
    frame = np.column_stack([frustum.axis, axes])[free] * units[:, None]
    flat = not (1e-30 < np.abs(frame).max() < 1e30 and np.linalg.cond(frame) < _WORST_CONDITION)
    if flat or middles[:, ~free].any() or axes[~free].any():
        raise InvalidProof("The frustum does not span the models.")
    place, *across = np.linalg.solve(frame, -middles[0, free] * units)
    if not (1e-4 < place < 1 - 1e-4 and np.linalg.norm(across) < 0.99 * frustum.disc(place).radius):
        raise InvalidProof("The frustum does not hold the clean fit.")


@dataclass(frozen=True)
class Surface:
    """The checker takes all of the box's rows. A search may take a sample that stands for them."""

    box: Box
    frustum: Frustum
    sample: slice
    rows: Rows
    suspects: Suspects

    @cached_property
    def across(self) -> Floats:
        """A column wᵢ for each row, whose margin a disc's y moves by radius·wᵢ·y."""
        return self.box.centre.margins_of(self.frustum.axes.T, self.sample)

    @cached_property
    def lengths(self) -> Floats:
        return np.sqrt(np.einsum("ij,ij->j", self.across, self.across)) * (1 + ROUNDING) + 1e-30

    @cached_property
    def _first_and_along(self) -> Floats:
        frustum = self.frustum
        return self.box.centre.margins_of(np.array([frustum.middles[0], frustum.axis]), self.sample)

    @property
    def along(self) -> Floats:
        """How far each margin moves from one end's middle to the other's."""
        return self._first_and_along[1]

    def margins(self, place: float, rows: Ints | slice = slice(None)) -> Floats:
        """At a disc's middle."""
        return self.rows.u[rows] + self._first_and_along[0, rows] + place * self.along[rows]

    def terms(self, face: Face, places: Ints | slice) -> tuple[Floats, Floats]:
        """Some rows' least terms on a face, clean and bad: rows × `NODES`."""
        rows, loss = self.rows.at(places), self.box.centre.loss
        moves = np.outer(NODES, self.lengths[places])
        margins = np.array(
            [self.margins(at, places) + self.frustum.disc(at).radius * moves for at in face.places]
        )
        own = loss.slope(margins) / loss.scale
        if loss.shape.even_curvature or not rows.flipped.any():
            mirrored = 2 * loss.slope(0.0) / loss.scale - own
        else:
            mirrored = loss.slope(-margins) / loss.scale
        levers = face.along * self.along[places] + face.mu * moves
        slopes = rows.clean * own, rows.kept * own - rows.flipped * mirrored
        clean, bad = ((levers * (each - rows.sigma)).min(axis=0).T for each in slopes)
        return clean, bad

    def _powers(self, face: Face) -> Floats:
        """Of w·y, below each row's term, whether it is clean or pays the price."""
        copies, size = self.suspects.row_copies, len(self.across)
        powers, quartics = np.zeros((2, 4, len(copies)))
        for block in row_blocks(len(copies), _BLOCK_ROWS):
            clean, bad = self.terms(face, block)
            values = np.minimum(clean, bad + face.price * copies[block, None])
            powers[:, block] = polynomials_below(values, size, 0.0)
            if face.kurtosis:
                quartics[:, block] = polynomials_below(values, size, face.kurtosis)
        # A row whose fourth power stands out would raise the bound on them all in every direction.
        fourth = np.sort(quartics[3])
        most = fourth[size**2 * fourth <= np.cumsum(fourth)].max(initial=0)
        powers = np.where(quartics[3] <= most, quartics, powers) if most else powers
        return powers / np.cumprod([self.lengths] * 4, axis=0)

    def _maxima(self, face: Face, place: float, powers: Floats) -> Floats:
        """On one disc, with each row's t measured from its middle."""
        u, radius = self.margins(place), self.frustum.disc(place).radius
        half = radius * self.lengths
        error = self.rows.margin_error + 1e-14 * (np.abs(u) + np.abs(self.along) + half)
        self.box.require_in_range(np.abs(u) + half + error)
        rows = self.rows._replace(u=u, low=-half, high=half, margin_error=error)
        of_t = powers / radius ** np.arange(1, 5)[:, None]
        return row_maxima(rows, _CELLS, of_t, face.along * self.along, face.mu / radius)

    def inequalities(self, face: Face) -> list[Inequality]:
        """In y. Each term is monotone between two discs, so a stationary point obeys one."""
        penalty, axes, w = self.box.centre.penalty, self.frustum.axes, self.across
        v = face.along * self.frustum.axis
        alpha, gamma, kappa, nu = powers = self._powers(face)
        clean, bad = np.max([self._maxima(face, place, powers) for place in face.places], axis=0)
        point, shared = self._others(Ellipsoid(v, axes, face.mu))
        gains = (bad - clean) / self.suspects.row_copies + point
        worst = float(self.suspects.worst_sum(gains, self.box.m)) + shared
        sizes = np.abs(clean).sum() + self.lengths @ (np.abs(alpha) + np.abs(gamma) * self.lengths)
        matrix = -outer_sum(w, gamma)
        if kappa.any() or nu.any():
            matrix -= form_above(w, kappa, nu)
        ridge, found = axes.T * penalty, []
        for disc in map(self.frustum.disc, face.places):
            own = face.mu * disc.radius * ridge @ axes
            vector = ridge @ (face.mu * disc.middle + disc.radius * v)
            level = penalty * v * disc.middle
            rounding = sizes + worst + own.trace() + np.abs(vector).sum() + np.abs(level).sum()
            constant = clean.sum() + worst - level.sum() + 1e3 * ROUNDING * rounding
            found.append(Inequality(matrix + own, w @ alpha + vector, float(constant)))
        return found

    def _others(self, multipliers: Ellipsoid) -> tuple[float, float]:
        """The most that a new point takes, and that the steps and the fit's own error do."""
        box, point = self.box, 0.0
        if box.centre.effect.adds_point:
            point = np.abs(box.point_slopes).max() * multipliers.farthest_score(*box.point_ball)
        vectors, sizes = box.centre.e[None], np.ones(1)
        if box.forces:
            vectors = np.vstack([vectors, box.forces.sites.vectors])
            sizes = np.append(sizes, box.forces.largest)
        return point, float(sizes @ multipliers.both_ways(vectors).max(axis=0))
