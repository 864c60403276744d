"""Every way to a count, held to brute force."""

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.separation import enumeration, is_separated
from breakdown.separation.design import Design
from breakdown.separation.lower_bounds import Subset, SubsetFinder, branch, packing_bound
from breakdown.separation.upper_bounds import minority
from tests.separation.checks import brackets, by_all_lines, by_all_slopes, grid_table, run_overlap


def by_enumeration(features, signs):
    """With no head start from the searches, which would hide a pencil wrongly dismissed."""
    design, too_many = Design.of(features, signs), len(signs) + 1
    found = enumeration.enumerated(design, too_many, too_many, Budget())
    return tuple(design.weights[rows].sum() for rows in (found.complete, found.overlap))


@pytest.mark.parametrize("seed", range(40))
def test_grids_full_of_ties_match_brute_force(seed):
    features, signs, bound = grid_table(seed)
    complete, overlap = by_all_slopes(features, signs, bound)
    result = run_overlap(features, signs)
    assert brackets(result) == [(complete, complete), (overlap, overlap)]
    assert result.separation == (
        "none" if overlap else "quasi_complete" if complete else "complete"
    )
    assert all(m.n_complete >= complete and m.n_overlap >= overlap for m in result.methods)
    assert is_separated(features, signs) == (overlap == 0)
    assert by_enumeration(features, signs) == (complete, overlap)


@pytest.mark.parametrize("seed", range(40))
def test_long_numbers_take_the_modular_path_to_the_same_counts(seed):
    features, signs, _ = grid_table(300 + seed)
    stretched = features * np.array([123456789012347, 99999999977, 3, 1000003])[: features.shape[1]]
    assert by_enumeration(stretched, signs) == by_enumeration(features, signs)


@pytest.mark.parametrize("seed", range(16))
def test_counts_survive_row_order_swapped_labels_and_affine_maps(seed):
    features, signs, _ = grid_table(100 + seed)
    rng, p = np.random.default_rng(seed), features.shape[1]
    order = rng.permutation(len(signs))
    invertible = (np.triu(rng.integers(-9, 9, (p, p)), 1) + 7 * np.eye(p))[rng.permutation(p)]
    moved = (features @ invertible + rng.integers(10 ** rng.integers(1, 13), size=p)) / 100
    changed = run_overlap(moved[order], -signs[order], floats=False)
    assert brackets(changed) == brackets(run_overlap(features, signs))


@pytest.mark.parametrize("seed", range(24))
def test_ties_broken_in_the_last_digit_are_no_ties(seed):
    rng = np.random.default_rng(seed)
    features = rng.integers(1, 5, (14, 2)) * 0.1 + rng.choice([0, 0, 2e-16, 1e-12], (14, 2))
    signs = np.where(features @ [1, -1] + rng.normal(size=14) * 0.1 ** (seed % 4) > 0, 1.0, -1.0)
    complete, overlap = by_all_lines(features, signs)
    assert by_enumeration(features, signs) == (complete, overlap)
    result = run_overlap(features, signs, floats=False)
    assert brackets(result) == [(complete, complete), (overlap, overlap)]


@pytest.mark.parametrize("seed", range(24))
def test_subsets_bound_and_branching_finds_the_true_counts(seed):
    features, signs, _ = grid_table(200 + seed)
    features, signs = features[:24], signs[:24]
    design = Design.of(features, signs)
    for strict, truth in zip((True, False), by_enumeration(features, signs), strict=True):
        bound = packing_bound(design, minority(design), len(signs), strict, Budget("quick"))
        assert min(truth, 1) <= bound <= truth
        lower, removed = branch(design, 0, len(signs), strict, Budget())
        assert lower == truth == design.weights[removed].sum()


def test_a_subset_counts_only_once_proved():
    features = np.array([[0.0, 0], [1, 0], [2, 0], [0, 1]])
    design = Design.of(features, np.array([1.0, -1, 1, 1]))
    on_a_line, separable = design.places[[0, 1, 2]], design.places[[0, 1, 3]]
    strict, weak = (SubsetFinder(design, np.arange(4), strict) for strict in (True, False))
    assert strict.proves(Subset(on_a_line, np.ones(3)))
    assert not strict.proves(Subset(separable, np.ones(3)))
    assert not weak.proves(Subset(on_a_line, np.ones(3)))


def test_blocks_prove_most_of_the_count_and_no_more(monkeypatch):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=1500).round(2), rng.integers(5, size=1500)])
    signs = np.where(features[:, 0] + rng.normal(size=1500) > 0, 1.0, -1.0)
    truth = by_enumeration(features, signs)
    monkeypatch.setattr(enumeration, "_sweep_limit", lambda budget: 5e5)
    result = run_overlap(features, signs)
    assert result.n_complete.lower_method == "blocks"
    for (lower, upper), count in zip(brackets(result), truth, strict=True):
        assert 0.75 * count <= lower <= count <= upper


def test_an_abandoned_enumeration_proves_nothing(monkeypatch):
    monkeypatch.setattr(enumeration, "_exact_limit", lambda budget: -1e9)
    features, signs, _ = grid_table(1)
    assert enumeration.enumerated(Design.of(features, signs), 99, 99, Budget()) is None


def test_a_small_count_is_exact_in_many_dimensions():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 14)).round(3)
    signs = np.sign(features.sum(axis=1))
    signs[np.argsort(features.sum(axis=1))[:3]] = 1
    assert brackets(run_overlap(features, signs)) == [(3, 3), (3, 3)]
