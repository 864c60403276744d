"""One contract for every loss. A new loss needs only its line in `reference.FORMULAS`."""

import numpy as np
import pytest

from breakdown.model.losses import LOSSES
from breakdown.proof.tree.claim import least_g, margin_grid
from tests.maths.reference import CONVEX, FORMULAS, formula

CAPPED = [(name, rho) for name in CONVEX if name != "square" for rho in (0, 0.5, 0.9)]
EVERY = [(name, None) for name in LOSSES] + CAPPED
# Irrational steps keep clear of the kinks.
MARGINS = np.linspace(-9, 9, 401) * np.pi / 3 + 0.001

every_loss = pytest.mark.parametrize(("name", "rho"), EVERY)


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


@every_loss
def test_least_bounds_each_interval(name, rho):
    loss = LOSSES[name].with_rho(rho)
    inside = formula(name, rho)(MARGINS[:, None] + np.linspace(0, 1.7, 200))
    np.testing.assert_allclose(loss.least(MARGINS, MARGINS + 1.7), inside.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("name", CONVEX)
def test_conjugate_meets_fenchels_equality(name):
    loss = LOSSES[name]
    slopes = loss.slope(MARGINS)
    expected = slopes * MARGINS - FORMULAS[name](MARGINS)
    np.testing.assert_allclose(loss.conjugate(slopes), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", CONVEX)
def test_least_g_is_below_the_pull_everywhere(name):
    loss, aims = LOSSES[name], np.array([-7, -1, 0, 1, 2.5, 12])
    points, cells = margin_grid(4, 0.05)
    margins = np.concatenate([np.linspace(-40, 40, 20_001), [1 - 1e-12, 1 + 1e-12]])
    pulls = loss.slope(margins) * (margins - aims[:, None])
    floors = least_g(loss, *cells, aims)[:, np.searchsorted(points, margins)]
    assert (floors <= pulls + 1e-9 * np.abs(pulls) + 1e-12).all()


def test_the_family_runs_from_clipped_to_convex():
    hinge = LOSSES["hinge"]
    assert hinge.with_rho(1) == hinge
    assert hinge.with_rho(0).cap == 1
    assert hinge.with_rho(0.5).floor == pytest.approx(LOSSES["truncated_hinge"].floor)
