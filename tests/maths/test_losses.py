"""One contract for every loss: each fact that it states is checked against its own formula.

A new loss needs only its lines in `reference`.
"""

import numpy as np
import pytest
from scipy.special import erfcx

from breakdown.model.losses import LOSSES, Loss, Shape, mirrored_terms
from breakdown.proof.boxes.claim import least_g, margin_grid
from tests.maths.reference import FORMULAS, formula

CONVEX = [name for name, loss in LOSSES.items() if loss.convex]
CAPPED = [(name, rho) for name in CONVEX if LOSSES[name].never_rises for rho in (0, 0.5, 0.9)]
EVERY = [(name, None) for name in LOSSES] + CAPPED
# Irrational steps keep clear of the kinks.
MARGINS = np.linspace(-9, 9, 401) * np.pi / 3 + 0.001

FINE = np.linspace(-30, 30, 60_001) + 1e-4 * np.pi

every_loss = pytest.mark.parametrize(("name", "rho"), EVERY)


def stating(fact):
    """Runs a test for each loss whose shape states the fact."""
    cases = [case for case in EVERY if not LOSSES[case[0]].obstacle(fact)]
    return pytest.mark.parametrize(("name", "rho"), cases)


def convex_stating(fact):
    return pytest.mark.parametrize("name", [n for n in CONVEX if not LOSSES[n].obstacle(fact)])


def true_slopes(name, rho, margins):
    return (formula(name, rho)(margins + 1e-6) - formula(name, rho)(margins - 1e-6)) / 2e-6


def smooth_steps(loss):
    """Which steps of the fine grid hold no kink."""
    return np.diff(np.searchsorted(sorted(loss.kinks), FINE)) == 0


def rises_then_falls(values, margins, peak):
    changes, noise = np.diff(values), 1e-12 * np.abs(values[1:])
    rises, falls = changes >= -noise, changes <= noise
    return rises[margins[1:] <= peak].all() and falls[margins[:-1] >= peak].all()


def test_every_loss_has_a_formula():
    assert set(LOSSES) == set(FORMULAS)


@every_loss
def test_values(name, rho):
    loss = LOSSES[name].with_rho(rho)
    np.testing.assert_allclose(loss.value(MARGINS), formula(name, rho)(MARGINS), atol=1e-12)
    assert np.isfinite(loss.value([-1e12, 1e12])).all()


@every_loss
def test_derivatives_match_finite_differences(name, rho):
    loss, step = LOSSES[name].with_rho(rho), 1e-6
    for function, derivative in [(loss.value, loss.slope), (loss.slope, loss.curvature)]:
        differences = (function(MARGINS + step) - function(MARGINS - step)) / (2 * step)
        np.testing.assert_allclose(derivative(MARGINS), differences, rtol=1e-6, atol=1e-7)


@every_loss
def test_cap_and_convexity(name, rho):
    loss, values = LOSSES[name].with_rho(rho), formula(name, rho)(MARGINS)
    assert loss.convex == (np.diff(values, 2) > -1e-9).all()
    assert loss.cap == (np.inf if loss.convex else pytest.approx(formula(name, rho)(-200.0)))


@pytest.mark.parametrize("name", LOSSES)
def test_never_zero(name):
    assert LOSSES[name].never_zero == (FORMULAS[name](np.arange(-20.0, 21)).min() > 0)


def test_a_kernel_refuses_an_unknown_code():
    with pytest.raises(ValueError, match="No shape"):
        Loss(Shape(-1, convex=True, never_zero=False)).value(0.5)


@pytest.mark.parametrize("name", LOSSES)
def test_the_mirrored_terms_are_those_at_the_opposite_margin(name):
    loss = Loss(LOSSES[name].shape)
    found = [
        mirrored_terms(loss.shape.code, u, *map(float, (loss.slope(u), loss.envelope(u))))
        for u in MARGINS
    ]
    expected = np.column_stack([loss.slope(-MARGINS), loss.envelope(-MARGINS)])
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=1e-15)


@stating("exact_from")
def test_nothing_is_clipped_where_the_loss_says_so(name, rho):
    loss = LOSSES[name].with_rho(rho)
    far = np.outer([-1, 1], np.geomspace(1, 1e9, 500)).ravel()
    far = far[far >= loss.exact_from]
    np.testing.assert_allclose(loss.value(far), formula(name, rho)(far), rtol=1e-12, atol=1e-300)
    # A clipped value stops changing, while its slope goes on.
    steps = 1e-7 * np.abs(far) * np.pi
    secants = (loss.value(far + 2 * steps) - loss.value(far + steps)) / steps
    np.testing.assert_allclose(loss.slope(far + 1.5 * steps), secants, rtol=1e-5, atol=1e-7)


@stating("lowest_at")
def test_least_bounds_each_interval(name, rho):
    loss, values = LOSSES[name].with_rho(rho), formula(name, rho)(FINE)
    assert values.min() >= 0 and rises_then_falls(-values, FINE, loss.shape.lowest_at)
    inside = formula(name, rho)(MARGINS[:, None] + np.linspace(0, 1.7, 200))
    np.testing.assert_allclose(loss.least(MARGINS, MARGINS + 1.7), inside.min(axis=1), atol=1e-4)


@stating("slope_range")
def test_the_slopes_fill_their_range(name, rho):
    loss, slopes = LOSSES[name].with_rho(rho), true_slopes(name, rho, FINE)
    least, most = loss.slope_range
    assert least - 1e-6 <= slopes.min() and slopes.max() <= most + 1e-6
    if rho is None:
        ends = np.clip([slopes.min(), slopes.max()], -30, 30)
        np.testing.assert_allclose(ends, np.clip([least, most], -30, 30), atol=0.01)
    for farthest in (0.1, 1, 2, 9):
        steepest = np.abs(slopes[np.abs(FINE) <= farthest]).max()
        assert steepest <= loss.steepest(farthest) * (1 + 1e-6)


@stating("kinks")
def test_the_loss_is_smooth_between_its_kinks(name, rho):
    loss = LOSSES[name].with_rho(rho)
    for derivative in (loss.slope(FINE), loss.curvature(FINE)):
        jumps = np.abs(np.diff(derivative)) / (1 + np.abs(derivative[1:]))
        assert jumps[smooth_steps(loss)].max() < 0.01


@stating("curvature_peak")
def test_the_envelope_holds_the_curvature_and_has_one_peak(name, rho):
    loss, shape = LOSSES[name].with_rho(rho), Loss(LOSSES[name].shape)
    assert (np.abs(loss.curvature(FINE)) <= loss.envelope(FINE)).all()
    assert rises_then_falls(shape.envelope(FINE), FINE, loss.curvature_peak)
    assert not shape.convex or rises_then_falls(shape.curvature(FINE), FINE, loss.curvature_peak)


@stating("most_third_derivative")
def test_the_third_derivative_is_within_both_its_bounds(name, rho):
    loss = LOSSES[name].with_rho(rho)
    thirds, envelope = np.abs(np.diff(loss.curvature(FINE)) / np.diff(FINE)), loss.envelope(FINE)
    bounds = np.minimum(np.maximum(envelope[1:], envelope[:-1]), loss.most_third_derivative)
    assert (thirds <= bounds * (1 + 1e-6))[smooth_steps(loss)].all()


@stating("regret")
def test_regret_bounds_what_a_row_can_take(name, rho):
    loss, aims = LOSSES[name].with_rho(rho), np.linspace(-12, 12, 49)
    taken = (-true_slopes(name, rho, FINE) * (FINE - aims[:, None])).max(axis=1)
    regrets = loss.regret(aims)
    assert (taken <= regrets * (1 + 1e-6) + 1e-7).all()
    assert all(regrets[np.abs(aims) <= b].max() <= regrets[aims == -b] for b in aims[aims >= 0])


@convex_stating("tangents_below")
def test_tangents_within_the_range_of_slopes_lie_below(name):
    loss, grid = LOSSES[name], FINE[::30, None]
    least, most = loss.slope_range
    aims, touches = (axis.ravel() for axis in np.meshgrid(np.linspace(-8, 8, 33), MARGINS[::6]))
    slopes = loss.slope(touches) + loss.curvature(touches) * (touches - aims)
    within = (least < slopes) & (slopes < most)
    tangents = loss.slope(touches) * (touches - aims) + slopes * (grid - touches)
    terms = true_slopes(name, None, grid) * (grid - aims)
    assert within.any() and (tangents <= terms + 1e-5 * (1 + np.abs(terms)))[:, within].all()
    lowest_from_here = np.minimum.accumulate(terms[::-1])[::-1]
    rising = loss.slope(grid) + loss.curvature(grid) * (grid - aims) > 0
    assert (terms <= lowest_from_here + 1e-5 * (1 + np.abs(terms)))[rising].all()


@convex_stating("even_curvature")
def test_even_curvature(name):
    assert np.ptp(true_slopes(name, None, MARGINS) + true_slopes(name, None, -MARGINS)) < 1e-7


@convex_stating("steady_curvature")
def test_steady_curvature(name):
    logs = np.log(LOSSES[name].curvature(FINE))
    assert (np.abs(np.diff(logs)) <= np.diff(FINE) * (1 + 1e-9)).all()


@convex_stating("corner")
def test_a_corner(name):
    expected = LOSSES[name].scale * np.maximum(LOSSES[name].corner - FINE, 0)
    np.testing.assert_allclose(FORMULAS[name](FINE), expected)


@convex_stating("conjugate")
def test_conjugate_meets_fenchels_equality(name):
    loss = LOSSES[name]
    slopes = loss.slope(MARGINS)
    expected = slopes * MARGINS - FORMULAS[name](MARGINS)
    np.testing.assert_allclose(loss.conjugate(slopes), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", CONVEX)
def test_least_g_is_below_the_term_everywhere(name):
    loss, aims = LOSSES[name], np.array([-7, -1, 0, 1, 2.5, 12])
    points, cells = margin_grid(4, 0.05)
    margins = np.concatenate([np.linspace(-40, 40, 20_001), [1 - 1e-12, 1 + 1e-12]])
    terms = loss.slope(margins) * (margins - aims[:, None])
    floors = least_g(loss, *cells, aims)[:, np.searchsorted(points, margins)]
    assert (floors <= terms + 1e-9 * np.abs(terms) + 1e-12).all()


def test_the_probit_is_accurate_far_into_both_tails():
    probit, far = LOSSES["probit"], np.geomspace(1e3, 1e100, 50)
    margins = np.append(-far, np.linspace(-60, 36, 961))
    hazards = np.sqrt(2 / np.pi) / erfcx(-margins / np.sqrt(2))
    np.testing.assert_allclose(-probit.slope(margins), hazards, rtol=1e-12)
    np.testing.assert_allclose(probit.curvature(-far), 1 - far**-2.0 + 6 * far**-4.0, rtol=1e-15)
    assert probit.envelope([-np.inf, np.inf]).tolist() == [1, 0]
    expected = -hazards * margins - FORMULAS["probit"](margins)
    np.testing.assert_allclose(probit.conjugate(-hazards), expected, rtol=1e-12, atol=1e-240)


def test_the_family_runs_from_clipped_to_convex():
    hinge = LOSSES["hinge"]
    assert hinge.with_rho(1) == hinge
    assert hinge.with_rho(0).cap == 1
    assert hinge.with_rho(0.5).floor == pytest.approx(LOSSES["truncated_hinge"].floor)
