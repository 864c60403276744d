import pytest

from tests.maths.jobs import context_of, run
from tests.maths.reference import two_clouds


@pytest.fixture(scope="module")
def context():
    return context_of(*two_clouds(0, n=120, distance=1.3))


def test_rho_star_is_the_best_point_and_its_model_is_ready(context):
    design = run("loss_design", context, effort="quick", model={"loss": "hinge", "C": 0.2})
    assert len(design.points) > 11
    best = max(design.points, key=lambda point: point.paper_lower_bound)
    assert design.rho_star == design.model.rho == best.rho
    assert design.model.regularization == pytest.approx(1 / (2 * 120 * 0.2))
    for point in design.points[:-1]:
        assert point.cap == pytest.approx(1 / (1 - point.rho))
        assert point.paper_lower_bound == pytest.approx(120 * point.gap / (4 * point.cap))
    assert (design.points[-1].cap, design.points[-1].paper_lower_bound) == (None, 0)

    result = run("breakdown", context, effort="quick", model=design.model.model_dump())
    assert result.gap.value == pytest.approx(best.gap, rel=0.03)
    assert 1 < design.rows_lower <= result.rows_upper


def test_the_hinge_at_one_half_is_the_truncated_hinge(context):
    design = run("loss_design", context, rhos=[0.5], effort="quick")
    result = run("breakdown", context, effort="quick", model={"loss": "truncated_hinge"})
    assert [point.gap for point in design.points] == [pytest.approx(result.gap.value, rel=1e-3)]


def test_a_cap_whose_fit_is_constant_scores_zero():
    context = context_of(*two_clouds(0, distance=0.6))
    model = {"loss": "logistic", "regularization": 0.1}
    design = run("loss_design", context, model=model, rhos=[0, 0.9], effort="quick")
    assert design.points[0].gap == 0
    assert design.points[0].cv_error == pytest.approx(0.4)
    assert design.rho_star == 0.9


def test_the_best_by_proof_is_the_best_point_and_no_bound_passes_a_witness(context):
    design = run("loss_design", context, rhos=[0, 0.6, 1], effort="quick")
    proved = {point.rho: point.rows_lower for point in design.points}
    assert proved[design.rho_best_proved] == max(proved.values()) > proved[1] == 1
    assert proved[design.rho_star] == design.rows_lower
    capped = run("breakdown", context, effort="quick", model={"loss": "hinge", "rho": 0.6})
    assert proved[0.6] <= capped.rows_upper
