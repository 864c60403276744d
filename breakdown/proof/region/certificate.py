"""The hints that lead the checker to a region. A wrong one can only loosen or fail the proof."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.geometry import Ellipsoid
from breakdown.proof.hints import as_stored, in_range, packed, unpacked


@dataclass(frozen=True)
class Intervals:
    """Where the proof supposes a minimiser θ̂ + d to be."""

    low: Floats
    high: Floats
    """For each row's tᵢ = zᵢ·d."""
    point_reach: float = 0.0
    """D: the most that |z·d| is at a new point."""
    outside: float = 0.0
    """F: the length of the model's part f⊥."""
    length: float = 0.0
    """Of d in the Hessian's norm; only supposed if `Tuning.nu` is positive."""
    site_low: Floats = field(default_factory=lambda: np.empty(0))
    site_high: Floats = field(default_factory=lambda: np.empty(0))
    """For the τₛ of each site at which retrained steps act, if there are any."""

    @property
    def widths(self) -> Floats:
        return self.high - self.low

    def within(self, other: "Intervals") -> "Intervals":
        """The narrower of each, but for the length."""
        return Intervals(
            np.maximum(self.low, other.low),
            np.minimum(self.high, other.high),
            min(self.point_reach, other.point_reach),
            min(self.outside, other.outside),
            self.length,
            np.maximum(self.site_low, other.site_low),
            np.minimum(self.site_high, other.site_high),
        )

    def scaled(self, factor: float) -> "Intervals":
        """As they are stored, and each with 0 well inside."""
        least = 1e-3 * self.widths + 1e-30
        at_sites = 1e-3 * (self.site_high - self.site_low) + 1e-30
        return Intervals(
            as_stored(factor * np.minimum(self.low, -least)),
            as_stored(factor * np.maximum(self.high, least)),
            factor * self.point_reach,
            factor * self.outside + 1e-300,
            factor * self.length,
            as_stored(factor * np.minimum(self.site_low, -at_sites)),
            as_stored(factor * np.maximum(self.site_high, at_sites)),
        )


@dataclass(frozen=True)
class Tuning:
    """How the checker chooses the multipliers that are not stored."""

    smoothing: float
    """hᵢ is the mean curvature over about this share of row i's interval."""
    lent: float
    """κᵢ is at least this share of hᵢ."""
    mu: float
    """μ for a direction a, over ‖a‖ in the metric of H⁻¹."""
    stride: float
    """The scale of k/μ in the rows' tables."""
    trials: int
    """How many values of μ each face tries."""
    probe_trials: int = 7
    probe_products: float = 3e7
    """Past so many rows × probes, only probes that an ellipsoid leaves in doubt get a direction."""
    nu: float = 0.0
    """The multiplier of the fourth moment; 0 for none."""
    delta: float = 0.85
    """With it, the share of their curvature that the rows lend."""
    count_rounds: int = 0
    """How many sets of parabolas a joint count with no `Tally` tries."""


@dataclass(frozen=True)
class Frustum:
    """The convex hull of two parallel discs, middle + radius·axes·y with ‖y‖ ≤ 1."""

    middles: Floats
    radii: Floats
    axes: Floats
    cuts: Floats
    """The places between 0 and 1 at which one slab of its side ends, and the next begins."""
    prices: Floats
    """τ, which a bad copy pays when the rows' polynomials are chosen: at each end, on the side."""
    kurtosis: float
    """What the side's quartics expect of each row."""

    def disc(self, place: float) -> Ellipsoid:
        shares = np.array([1 - place, place])
        return Ellipsoid(shares @ self.middles, self.axes, float(shares @ self.radii))

    @property
    def axis(self) -> Floats:
        return self.middles[1] - self.middles[0]

    @property
    def ends(self) -> tuple[Ellipsoid, Ellipsoid]:
        return self.disc(0), self.disc(1)


@dataclass(frozen=True)
class Multipliers:
    v: Floats
    mu: float
    alpha: Floats
    gamma: Floats


@dataclass(frozen=True)
class Tally:
    """For a joint count: the rows' multipliers, and a parabola for each of some probes."""

    multipliers: Multipliers
    places: Ints
    alpha: Floats
    gamma: Floats


@dataclass(frozen=True)
class RegionCertificate:
    duals: Floats
    """Each row's slope under a loss with a corner; empty for any other."""
    intervals: Intervals
    tuning: Tuning
    faces: Ints
    """The ends that get a direction of their own: i for row i's high end, n + i for its low."""
    closing: tuple[Multipliers, ...] = ()
    """Ellipsoids that help to close the intervals."""
    aimed: tuple[Multipliers, ...] = ()
    """Ellipsoids that are each tight for one probe."""
    turns: tuple[Multipliers, ...] = ()
    tallies: tuple[Tally, ...] = ()
    frustum: Frustum | None = None
    """It helps to close the intervals, as no stationary point lies on its surface."""

    def to_json(self) -> dict[str, Any]:
        return _plain(self)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "RegionCertificate":
        def multipliers(entries: list[dict[str, Any]]) -> tuple[Multipliers, ...]:
            return tuple(Multipliers(**_numbers(entry)) for entry in entries)

        tallies = tuple(
            Tally(
                Multipliers(**_numbers(entry["multipliers"])),
                _array(entry["places"], "<i4").astype(np.int64),
                _array(entry["alpha"]),
                _array(entry["gamma"]),
            )
            for entry in content["tallies"]
        )
        return cls(
            _array(content["duals"]),
            Intervals(**_numbers(content["intervals"])),
            Tuning(**_numbers(content["tuning"])),
            _array(content["faces"], "<i4").astype(np.int64),
            multipliers(content["closing"]),
            multipliers(content["aimed"]),
            multipliers(content["turns"]),
            tallies,
            _frustum(content.get("frustum")),
        )


def _frustum(entry: dict[str, Any] | None) -> Frustum | None:
    if entry is None:
        return None
    flat = Frustum(**_numbers(entry))
    middles = flat.middles.reshape(2, -1)
    return replace(flat, middles=middles, axes=flat.axes.reshape(middles.shape[1], -1))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {one.name: _plain(getattr(value, one.name)) for one in fields(value)}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return packed(value)
    return value


def _numbers(entry: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _array(value) if isinstance(value, str) else in_range(value)
        for name, value in entry.items()
    }


def _array(text: str, layout: str = "<f4") -> Floats:
    return in_range(unpacked(text, layout))
