"""The losses, as functions of the margin u = y·score, with every fact that a proof uses of them.

A loss is a shape, times a scale, held constant below a floor. A floor makes the ρ family, the
truncated hinge and ψ out of the convex shapes. A shape is one `Shape` and one branch of
`shape_terms`. tests/maths/test_losses.py checks each fact that it states.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from breakdown.arrays import Floats
from breakdown.compiling import compiled
from breakdown.model.probit import probit_conjugate, probit_regret, probit_terms


@dataclass(frozen=True)
class Shape:
    """A function ℓ(u). Its first three fields are enough to fit it.

    The others are facts for the proofs, and none holds until it is stated. Each argument lists the
    facts that it needs, and proves nothing of a shape that lacks one.
    """

    code: int
    """Selects its branch of `shape_terms`."""
    _: KW_ONLY
    convex: bool
    never_zero: bool
    """ℓ only approaches its infimum, so separated rows reward ever larger coefficients."""

    exact_from: float | None = None
    """`shape_terms` is right to rounding from this margin up. Below it, it may be clipped."""
    lowest_at: float | None = None
    """ℓ is never negative. It never rises before this margin, and never falls after it."""
    slope_range: tuple[float, float] | None = None
    """The infimum and the supremum of ℓ′."""
    kinks: tuple[float, ...] | None = None
    """The margins at which ℓ′ or ℓ″ jumps. Between them ℓ is smooth."""
    curvature_peak: float | None = None
    """The envelope that `shape_terms` gives never falls before this margin, and never rises after
    it. For a convex shape the same is true of ℓ″."""
    most_third_derivative: float | None = None
    """At least |ℓ‴| between the kinks. Unless it is 0, the envelope is at least |ℓ‴| too."""
    conjugate: Callable[[Floats], Floats] | None = None
    """ℓ*(s), the supremum over u of s·u − ℓ(u), for s in the range of slopes."""
    regret: Callable[[Floats], Floats] | None = None
    """r(a), which is at least −ℓ′(u)·(u − a) for every u. If |a| ≤ b, then r(a) ≤ r(−b)."""
    tangents_below: bool | None = None
    """Any tangent of ℓ′(u)·(u − a) whose slope is strictly within the range lies below it.
    Once that function rises, it never falls again."""
    even_curvature: bool | None = None
    """ℓ′(u) + ℓ′(−u) is constant."""
    steady_curvature: bool | None = None
    """|ℓ‴| ≤ ℓ″, so a move of δ changes the curvature by a factor of at most e^δ."""
    corner: float | None = None
    """ℓ(u) = max(corner − u, 0). Such a shape has no curvature, so proofs use dual values."""


(
    HINGE_CODE,
    SQUARED_HINGE_CODE,
    LOGISTIC_CODE,
    EXPONENTIAL_CODE,
    MODIFIED_HUBER_CODE,
    SQUARE_CODE,
    SIGMOID_CODE,
    PROBIT_CODE,
) = range(8)

# Keeps e^(−u) and its products finite. No minimiser has a margin anywhere near.
_LARGEST_EXPONENT = 300.0


@compiled(inline="always")
def shape_terms(code: int, u: float, width: float) -> tuple[float, float, float, float]:
    """ℓ, ℓ′ and ℓ″, and an envelope that is at least |ℓ″|.

    The hinge's kink is rounded over `width`, which may be 0.
    """
    shortfall = 1.0 - u
    if code in (LOGISTIC_CODE, SIGMOID_CODE):
        small = math.exp(-abs(u))
        inverse = 1.0 / (1.0 + small)
        wrong = small * inverse if u > 0 else inverse
        spread = small * inverse * inverse
        if code == SIGMOID_CODE:
            return wrong, -spread, spread * (1.0 - 2.0 * wrong), spread
        return math.log1p(small) + max(-u, 0.0), -wrong, spread, spread
    if code == EXPONENTIAL_CODE:
        value = math.exp(min(-u, _LARGEST_EXPONENT))
        return value, -value, value, value
    if code in (HINGE_CODE, SQUARED_HINGE_CODE, MODIFIED_HUBER_CODE) and shortfall <= 0.0:
        return 0.0, 0.0, 0.0, 0.0
    if code == HINGE_CODE:
        if shortfall >= width:
            return shortfall - 0.5 * width, -1.0, 0.0, 0.0
        return 0.5 * shortfall * shortfall / width, -shortfall / width, 1.0 / width, 1.0 / width
    if code == MODIFIED_HUBER_CODE and u < -1.0:
        return -4.0 * u, -4.0, 0.0, 0.0
    if code in (SQUARE_CODE, SQUARED_HINGE_CODE, MODIFIED_HUBER_CODE):
        return shortfall * shortfall, -2.0 * shortfall, 2.0, 2.0
    if code == PROBIT_CODE:
        return probit_terms(u)
    raise ValueError("No shape has this code.")


@compiled(inline="always")
def mirrored_terms(code: int, u: float, slope: float, envelope: float) -> tuple[float, float]:
    """The slope and the envelope at −u. Given those at u, the logistic needs no exponential."""
    if code == LOGISTIC_CODE:
        return -1.0 - slope, envelope
    terms = shape_terms(code, -u, 0.0)
    return terms[1], terms[3]


def _hinge_conjugate(slopes: Floats) -> Floats:
    return slopes


def _hinge_regret(aims: Floats) -> Floats:
    return np.maximum(1 - aims, 0)


HINGE = Shape(
    HINGE_CODE,
    convex=True,
    never_zero=False,
    exact_from=-math.inf,
    lowest_at=math.inf,
    slope_range=(-1.0, 0.0),
    kinks=(1.0,),
    curvature_peak=-math.inf,
    most_third_derivative=0.0,
    conjugate=_hinge_conjugate,
    regret=_hinge_regret,
    corner=1.0,
)


def _square_conjugate(slopes: Floats) -> Floats:
    """The squared hinge and the modified Huber loss differ only in their range of slopes."""
    return slopes * slopes / 4 + slopes


def _square_regret(aims: Floats) -> Floats:
    return (1 - aims) ** 2 / 2


SQUARE = Shape(
    SQUARE_CODE,
    convex=True,
    never_zero=False,
    exact_from=-math.inf,
    lowest_at=1.0,
    slope_range=(-math.inf, math.inf),
    kinks=(),
    curvature_peak=-math.inf,
    most_third_derivative=0.0,
    conjugate=_square_conjugate,
    regret=_square_regret,
    tangents_below=True,
)


def _squared_hinge_regret(aims: Floats) -> Floats:
    return _square_regret(np.minimum(aims, 1))


SQUARED_HINGE = Shape(
    SQUARED_HINGE_CODE,
    convex=True,
    never_zero=False,
    exact_from=-math.inf,
    lowest_at=math.inf,
    slope_range=(-math.inf, 0.0),
    kinks=(1.0,),
    curvature_peak=-math.inf,
    most_third_derivative=0.0,
    conjugate=_square_conjugate,
    regret=_squared_hinge_regret,
    tangents_below=True,
)


def _modified_huber_regret(aims: Floats) -> Floats:
    return np.where(aims < -3, -4 * (1 + aims), _squared_hinge_regret(aims))


MODIFIED_HUBER = Shape(
    MODIFIED_HUBER_CODE,
    convex=True,
    never_zero=False,
    exact_from=-math.inf,
    lowest_at=math.inf,
    slope_range=(-4.0, 0.0),
    kinks=(-1.0, 1.0),
    curvature_peak=0.0,
    most_third_derivative=0.0,
    conjugate=_square_conjugate,
    regret=_modified_huber_regret,
    tangents_below=True,
    even_curvature=True,
)


def _x_log_x(x: Floats) -> Floats:
    return x * np.log(np.where(x > 0, x, 1.0))


def _logistic_conjugate(slopes: Floats) -> Floats:
    return _x_log_x(-slopes) + _x_log_x(1 + slopes)


def _logistic_regret(aims: Floats) -> Floats:
    """The root of w·eʷ = e^(−1−a). That is convex in w, so Newton's steps stay above the root."""
    exponents = -1 - aims
    above = np.logaddexp(0, np.maximum(exponents, -700))
    for _ in range(2):
        above = (above**2 + np.exp(exponents - above)) / (1 + above)
    return above


LOGISTIC = Shape(
    LOGISTIC_CODE,
    convex=True,
    never_zero=True,
    exact_from=-math.inf,
    lowest_at=math.inf,
    slope_range=(-1.0, 0.0),
    kinks=(),
    curvature_peak=0.0,
    most_third_derivative=0.09623,
    conjugate=_logistic_conjugate,
    regret=_logistic_regret,
    # ℓ′(u)·(u − a) is convex on one interval. Outside it, its slope moves steadily to −1 or to 0.
    tangents_below=True,
    even_curvature=True,
    steady_curvature=True,
)


def _exponential_conjugate(slopes: Floats) -> Floats:
    return _x_log_x(-slopes) + slopes


def _exponential_regret(aims: Floats) -> Floats:
    return np.exp(-1 - aims)


EXPONENTIAL = Shape(
    EXPONENTIAL_CODE,
    convex=True,
    never_zero=True,
    exact_from=-250.0,
    lowest_at=math.inf,
    slope_range=(-math.inf, 0.0),
    kinks=(),
    curvature_peak=-math.inf,
    most_third_derivative=math.inf,
    conjugate=_exponential_conjugate,
    regret=_exponential_regret,
    tangents_below=True,
    steady_curvature=True,
)


PROBIT = Shape(
    PROBIT_CODE,
    convex=True,
    never_zero=True,
    exact_from=-math.inf,
    lowest_at=math.inf,
    slope_range=(-math.inf, 0.0),
    kinks=(),
    curvature_peak=-math.inf,
    most_third_derivative=0.2958,
    conjugate=probit_conjugate,
    regret=probit_regret,
    # ℓ′(u)·(u − a) is convex until after its minimum, and rises from there on.
    tangents_below=True,
)


def _sigmoid_regret(aims: Floats) -> Floats:
    """|ℓ′| is at most ¼, and so is |ℓ′(u)·u|."""
    return (1 + np.maximum(-aims, 0)) / 4


SIGMOID = Shape(
    SIGMOID_CODE,
    convex=False,
    never_zero=True,
    exact_from=-math.inf,
    lowest_at=math.inf,
    slope_range=(-0.25, 0.0),
    kinks=(),
    curvature_peak=0.0,
    most_third_derivative=0.125,
    regret=_sigmoid_regret,
)


@compiled()
def _tabulate(code: int, scale: float, floor: float, term: int, margins: Floats) -> Floats:
    out = np.empty(len(margins))
    for i in range(len(margins)):
        value, slope, curvature, envelope = shape_terms(code, max(margins[i], floor), 0.0)
        if term == 0:
            out[i] = scale * value
        elif margins[i] < floor:
            out[i] = 0.0
        else:
            out[i] = scale * (slope if term == 1 else curvature if term == 2 else envelope)
    return out


@dataclass(frozen=True)
class Loss:
    """scale·ℓ(max(u, floor)). A member that needs a fact raises if the shape does not state it."""

    shape: Shape
    scale: float = 1.0
    floor: float = -math.inf

    def value(self, margins: ArrayLike) -> Floats:
        return self._term(0, margins)

    def slope(self, margins: ArrayLike) -> Floats:
        """From the right, at a kink."""
        return self._term(1, margins)

    def curvature(self, margins: ArrayLike) -> Floats:
        return self._term(2, margins)

    def envelope(self, margins: ArrayLike) -> Floats:
        return self._term(3, margins)

    def _term(self, term: int, margins: ArrayLike) -> Floats:
        flat = np.require(np.ravel(margins), float, ["C", "W"])
        terms = _tabulate(self.shape.code, self.scale, self.floor, term, flat)
        return terms.reshape(np.shape(margins))

    def at(self, margin: float) -> float:
        return float(self.value(margin))

    @property
    def convex(self) -> bool:
        return self.shape.convex and self.floor == -math.inf

    @property
    def never_zero(self) -> bool:
        return self.shape.never_zero

    @property
    def cap(self) -> float:
        """The supremum C of a loss that never rises; infinite for a convex loss."""
        return math.inf if self.convex else self.at(-math.inf)

    def with_rho(self, rho: float | None) -> "Loss":
        """min(ℓ, ℓ(0)/(1 − ρ))"""
        if rho is None or rho == 1:
            return self
        cap = self.at(0.0) / (1 - rho)
        reach = 1.0
        while self.at(-reach) < cap:
            reach *= 2
        return replace(self, floor=brentq(lambda u: self.at(u) - cap, -reach, 0.0, xtol=1e-15))

    def convex_surrogate(self) -> "Loss":
        """A smooth convex loss of like steepness, whose fits start the search for this one's."""
        return Loss(MODIFIED_HUBER, self.scale / 2) if self.shape.convex else Loss(LOGISTIC, 0.5)

    def obstacle(self, *facts: str) -> str | None:
        """Why an argument that needs these fields of `Shape` cannot take this loss, if so.

        Every argument also needs the loss to be convex, or else never to rise.
        """
        for fact in facts:
            if (stated := getattr(self.shape, fact)) is None or stated is False:
                return f"Nothing is proved for this loss, which does not state its `{fact}`."
        if not (self.convex or self.never_rises):
            return "Nothing is proved for a loss that is neither convex nor known never to rise."
        return None

    def _stated(self, fact: str) -> Any:
        if (stated := getattr(self.shape, fact)) is None:
            raise ValueError(f"The loss does not state its `{fact}`.")
        return stated

    # Each of these is false unless the shape states facts that make it true.

    @property
    def never_rises(self) -> bool:
        return self.shape.lowest_at == math.inf

    @property
    def lipschitz(self) -> bool:
        if self.shape.slope_range is None:
            return False
        least, most = self.shape.slope_range
        return (least > -math.inf or self.floor > -math.inf) and most < math.inf

    @property
    def twice_differentiable(self) -> bool:
        return self.convex and self.shape.kinks == ()

    @property
    def piecewise_quadratic(self) -> bool:
        return self.shape.most_third_derivative == 0

    @property
    def has_corner(self) -> bool:
        return self.shape.corner is not None

    @property
    def bell_curvature(self) -> bool:
        """ℓ″ is continuous and even, and falls away from 0."""
        even = bool(self.shape.even_curvature)
        return self.twice_differentiable and even and self.shape.curvature_peak == 0

    @property
    def steady_curvature(self) -> bool:
        return self.convex and bool(self.shape.steady_curvature)

    # These give the shape's facts, allowing for the scale and the floor.

    @property
    def exact_from(self) -> float:
        least: float = self._stated("exact_from")
        return least if self.floor < least else -math.inf

    @property
    def slope_range(self) -> tuple[float, float]:
        least, most = self._stated("slope_range")
        return self.scale * least, self.scale * most

    @property
    def kinks(self) -> tuple[float, ...]:
        return (*self._stated("kinks"), *[self.floor] * (self.floor > -math.inf))

    @property
    def curvature_peak(self) -> float:
        return float(self._stated("curvature_peak"))

    @property
    def most_third_derivative(self) -> float:
        return self.scale * float(self._stated("most_third_derivative"))

    @property
    def corner(self) -> float:
        return float(self._stated("corner"))

    def least(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The infimum over each interval of margins."""
        return self.value(np.clip(self._stated("lowest_at"), low, high))

    def conjugate(self, slopes: Floats) -> Floats:
        """For a convex loss."""
        return self.scale * self._stated("conjugate")(slopes / self.scale)

    def regret(self, aims: Floats) -> Floats:
        return self.scale * self._stated("regret")(aims)

    def steepest(self, farthest: float) -> float:
        """At least |ℓ′| at every margin that is no larger than `farthest` in size."""
        if not self.shape.convex:
            return max(map(abs, self.slope_range))
        if -farthest < self.exact_from:
            return math.inf
        # The slope is monotone. The left end is moved out, since a kink's slope is from the right.
        return float(np.abs(self.slope([max(-farthest - 1, self.floor), farthest])).max())


LOSSES = {
    "hinge": Loss(HINGE),
    "squared_hinge": Loss(SQUARED_HINGE),
    "logistic": Loss(LOGISTIC),
    "exponential": Loss(EXPONENTIAL),
    "modified_huber": Loss(MODIFIED_HUBER),
    "square": Loss(SQUARE),
    "sigmoid": Loss(SIGMOID),
    "truncated_hinge": Loss(HINGE, floor=-1.0),
    "psi": Loss(HINGE, scale=2.0, floor=0.0),
    "probit": Loss(PROBIT),
}
