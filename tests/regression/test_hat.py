"""The hat matrix's limits on least squares, against every refit in statsmodels."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from breakdown.proof.contamination import Drop
from breakdown.proof.regression import hat
from breakdown.proof.regression.drops import DropLimits
from breakdown.proof.regression.hat import Hat
from breakdown.proof.rigour import InvalidProof
from tests.regression.questions import asked, least_squares_without, panel

TABLES = {
    "plain": {},
    "no intercept": {"intercept_scaling": 0.0},
    "weighted": {"weighted": True},
    "ridge": {"regularization": 0.3},
    "groups that can be emptied": {"levels": (9,)},
    "weighted groups under a ridge": {"levels": (7,), "weighted": True, "regularization": 0.01},
    "two factors": {"levels": (8, 2), "n": 32},
}


def proved(question, units, products=1e6, layout=0):
    limits = DropLimits(Hat.of(question, products, layout), units)
    probes = question.coefficients_at(range(question.problem.dimension))
    return limits.least(probes), -limits.least(-probes)


def extremes(problem, sets):
    betas = np.array([least_squares_without(problem, rows) for rows in sets])
    return betas.min(axis=0), betas.max(axis=0)


def up_to(count, rows):
    return [[*each] for size in range(count + 1) for each in itertools.combinations(rows, size)]


@pytest.mark.parametrize("table", TABLES)
def test_the_fit_is_that_of_statsmodels(table):
    problem = panel(0, **TABLES[table])
    assert asked(problem).fit.beta == pytest.approx(least_squares_without(problem), rel=1e-8)


@pytest.mark.parametrize("table", TABLES)
def test_no_two_drops_pass_the_limits(table):
    closed = 0
    for seed in range(3):
        problem = panel(seed, **TABLES[table])
        low, high = extremes(problem, up_to(2, range(problem.n_distinct)))
        # With few products, most units are bounded by Cauchy's inequality.
        for products in (1e6, 12 * problem.n_distinct):
            try:
                floor, ceiling = proved(asked(problem), 2, products)
            except InvalidProof:
                continue
            assert np.all(floor <= low) and np.all(high <= ceiling)
            closed += np.all(ceiling - floor < 4 * (high - low))
    assert closed >= 2


def test_one_drop_is_bounded_exactly():
    problem = panel(4, weighted=True)
    expected = extremes(problem, up_to(1, range(problem.n_distinct)))
    assert np.array(proved(asked(problem), 1)) == pytest.approx(np.array(expected), rel=1e-6)


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("products", [1e6, 3000])
def test_no_two_dropped_clusters_pass_the_limits(nested, products):
    problem = panel(1, n=90, levels=(24, 2) if nested else (3,))
    clusters = problem.factors[0] if nested else np.arange(90) // 3
    sets = up_to(2, range(clusters.max() + 1))
    low, high = extremes(problem, [np.flatnonzero(np.isin(clusters, each)) for each in sets])
    floor, ceiling = proved(asked(problem, Drop(groups=clusters)), 2, products)
    assert np.all(floor <= low) and np.all(high <= ceiling)


def test_trusted_rows_narrow_the_limits():
    problem, trusted = panel(2, n=40, levels=(8,)), np.arange(40) % 4 > 0
    low, high = extremes(problem, up_to(3, np.flatnonzero(~trusted)))
    floor, ceiling = proved(asked(problem, Drop(trusted=trusted)), 3)
    assert np.all(floor <= low) and np.all(high <= ceiling)
    assert np.all(floor > proved(asked(problem), 3)[0])


def test_a_category_among_the_features_is_taken_as_fixed_effects():
    declared = panel(3, n=40, levels=(14,))
    dummies = np.eye(declared.factors[0].max() + 1)[declared.factors[0]][:, 1:]
    written = replace(declared, features=np.hstack([declared.features, dummies]), factors=())
    with pytest.raises(InvalidProof):
        proved(asked(written), 3)
    floor, _ = proved(asked(written), 3, layout=1)
    assert floor[:2] == pytest.approx(proved(asked(declared), 3)[0], rel=1e-4)
    assert np.all(floor[2:] == -np.inf)


def test_a_row_with_a_dummy_of_its_own_stops_no_proof():
    problem = panel(5, n=40)
    problem = replace(problem, features=np.column_stack([problem.features, np.arange(40) == 7]))
    floor, ceiling = proved(asked(problem), 2)
    low, high = extremes(problem, up_to(2, range(40)))
    assert np.all(np.isfinite(floor[:2])) and floor[2] == -np.inf
    assert np.all(floor[:2] <= low[:2]) and np.all(high[:2] <= ceiling[:2])


@pytest.mark.parametrize("declared", [True, False])
def test_a_rare_level_beside_larger_factors_stops_no_proof(declared):
    problem, rare = panel(6, n=160, levels=(4,)), (np.arange(160) < 2).astype(np.int64)
    if declared:
        problem = replace(problem, factors=(*problem.factors, rare))
    else:
        problem = replace(problem, features=np.column_stack([problem.features, rare]))
    question = asked(problem, Drop(trusted=np.arange(160) >= 7))
    with pytest.raises(InvalidProof):
        proved(question, 3)
    floor, ceiling = proved(question, 3, layout=1)
    low, high = extremes(problem, up_to(3, range(7)))
    assert np.all((floor <= low)[:2] & (high <= ceiling)[:2])
    assert np.all((ceiling - floor < 3 * (high - low))[:2])


def test_a_basis_too_large_to_store_gives_the_same_limits(monkeypatch):
    question = asked(panel(7, n=300, levels=(6, 5, 3), weighted=True))
    stored = proved(question, 3)
    monkeypatch.setattr(hat.Hat, "stored_basis", None)
    assert np.array(proved(question, 3)) == pytest.approx(np.array(stored), rel=1e-9)
