"""Proofs under trusted rows and whole groups, against scikit-learn's refits of every set."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from breakdown.budget import Budget
from breakdown.findings.gap import gap_of, question_of
from breakdown.findings.guarantee import coefficient_probes
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Scaler, Steps
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.grounds import checked_limits
from breakdown.proof.refits import checked_refits, count_sets
from breakdown.proof.steps.drift import drift_of
from breakdown.proof.worst_rows import Suspects
from breakdown.prover.drivers import find_grounds, lower_bound, searching_only
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import refitter
from tests.maths.questions import small_question
from tests.maths.test_contaminations import question_for

QUICK, N = Budget("quick"), 90
SITES = np.random.default_rng(0).permutation(np.repeat(np.arange(9), [1, 2, 3, 4, 5, 7, 8, 20, 40]))
TRUSTED = (SITES > 6) | (np.arange(N) % 4 == 0)


def sets_of(units, most):
    return [[*one] for size in range(most + 1) for one in itertools.combinations(units, size)]


@pytest.mark.parametrize("seed", range(6))
def test_the_sums_over_groups_are_those_of_the_best_sets(seed):
    rng = np.random.default_rng(seed)
    copies, trusted, groups = rng.integers(1, 4, 14), rng.random(14) < 0.3, rng.integers(6, size=14)
    suspects = Suspects(copies, True, trusted, groups)
    gains, among = rng.normal(size=14), rng.random(14) < 0.7
    values = np.abs(gains)
    for count in range(8):
        bad = np.array(
            [np.isin(groups, one) * ~trusted * copies for one in sets_of(range(6), count)]
        )
        rows = suspects.most_rows(count)
        assert rows == bad.sum(axis=1).max()
        assert suspects.units_within(rows) == min(count, len({*groups[~trusted]}))
        assert suspects.worst_sum(gains, rows) == pytest.approx((bad @ gains).max())
        in_part = replace(suspects, whole_groups=False).worst_sum(gains, rows)
        assert in_part == pytest.approx((bad @ np.maximum(gains, 0)).max())
        left = ((copies - bad) @ (values * among)).min()
        assert suspects.least_left(values, rows, among) == pytest.approx(left)


def by_site(kind, regularization=0.1):
    contamination = kind(trusted=TRUSTED, groups=SITES)
    return small_question("logistic", regularization, contamination, N, class_weight=(0.7, 1.6))


def refitted(question, bad):
    problem, drops = question.problem, question.contamination.edit is Edit.DROP
    labels, kept = problem.labels ^ bad, ~(bad & drops)
    model = LogisticRegression(
        C=1 / (2 * problem.n_rows * problem.regularization),
        class_weight=dict(enumerate(question.class_weights)),
        solver="newton-cholesky",
        tol=1e-12,
    ).fit(problem.features[kept], labels[kept])
    return np.append(model.intercept_, model.coef_)


def lows_by(name, question, count):
    probes = coefficient_probes(question)

    def tighten(limits, _):
        limits.widest_turn()

    with searching_only(name):
        limits = find_grounds(question, count, QUICK, 1, tighten).checked(question, count)
    return np.append(limits.least(probes), limits.least(-probes))


@cache
def true_lows(kind, count):
    question = by_site(kind)
    fits = [refitted(question, np.isin(SITES, one) & ~TRUSTED) for one in sets_of(range(7), count)]
    values = coefficient_probes(question).at_each(np.array(fits))
    return np.append(values.min(axis=0), -values.max(axis=0))


@pytest.mark.parametrize("kind", [LabelFlip, Drop])
def test_refits_of_uneven_groups_are_exact(kind):
    assert count_sets(by_site(kind), by_site(kind).suspects.most_rows(2)) == len(
        sets_of(np.unique(SITES[~TRUSTED]), 2)
    )
    assert lows_by("refits", by_site(kind), 2) == pytest.approx(true_lows(kind, 2), abs=1e-4)


@pytest.mark.parametrize("kind", [LabelFlip, Drop])
@pytest.mark.parametrize("name", ["region", "balls", "cover"])
def test_each_argument_holds_every_set_of_groups_and_gains_from_them(name, kind):
    question = by_site(kind)
    rows, lows = question.suspects.most_rows(2), lows_by(name, question, 2)
    of_rows = lows_by(name, replace(question, contamination=kind(trusted=TRUSTED)), rows)
    of_any = lows_by(name, replace(question, contamination=kind()), rows)
    assert np.all(lows <= true_lows(kind, 2))
    assert lows.sum() > of_rows.sum() > of_any.sum()


def with_steps(contamination):
    weights = N / 2 / np.bincount(small_question(n=N).problem.labels)
    question = small_question("logistic", 0.1, contamination, N, class_weight=tuple(weights))
    steps = Steps((Scaler("standard", np.arange(3), np.ones(3)),), balanced="weights")
    return replace(question, steps=steps)


@pytest.mark.parametrize("name", ["region", "balls", "cover", "refits"])
@pytest.mark.parametrize("kind", [LabelFlip, Drop])
def test_limits_hold_where_groups_move_a_scaler_and_balanced_weights(kind, name):
    question = with_steps(kind(trusted=TRUSTED, groups=SITES))
    rows, labels, fits = question.problem.features, question.problem.labels, []
    for one in sets_of(range(7), 1):
        bad = np.isin(SITES, one) & ~TRUSTED
        kept = ~bad | (kind is LabelFlip)
        scale = rows[kept].std(axis=0)
        model = LogisticRegression(C=1 / (0.2 * N), class_weight="balanced", tol=1e-10)
        fits.append(model.fit(rows[kept] / scale, (labels ^ bad)[kept]).coef_[0] / scale)
    lows = lows_by(name, question, 1)
    assert np.isfinite(lows).all()
    assert np.all(lows <= np.append(np.min(fits, axis=0), -np.max(fits, axis=0)) + 1e-6)


def test_flips_from_one_class_move_balanced_weights_one_way():
    labels = small_question(n=N).problem.labels
    (negatives, positives), question = (
        np.bincount(labels),
        with_steps(LabelFlip(trusted=labels == 0)),
    )
    low, high = drift_of(question, 5).weights
    assert low == pytest.approx([negatives / (negatives + 5), 1])
    assert high == pytest.approx([1, positives / (positives - 5)])


def test_trusted_rows_narrow_the_range_of_a_scale():
    anywhere, narrowed = with_steps(Drop()), with_steps(Drop(trusted=np.arange(N) % 9 > 0))
    loose, tight = (drift_of(each, 2).scales for each in (anywhere, narrowed))
    rows = narrowed.problem.features
    scales = [np.delete(rows, one, 0).std(axis=0) for one in sets_of(range(0, N, 9), 2)]
    assert np.all((tight.low <= scales) & (scales <= tight.high))
    assert tight.low.sum() > loose.low.sum()


def bound_by(name, question):
    with searching_only(name):
        bound = lower_bound(question, gap_of(question, QUICK), N + 1, QUICK)
    limits = checked_limits(question, bound.rows_lower - 1, bound.grounds, refitter(question))
    assert question.criterion.holds_within(question, limits)
    return bound.rows_lower


@pytest.mark.parametrize("name", ["boxes", "plane", "region"])
def test_a_bracket_counts_groups(name):
    sites = np.arange(N) % 11
    question = small_question(n=N, contamination=LabelFlip(groups=sites))
    lower = bound_by(name, question)
    fits = [refitted(question, np.isin(sites, one)) for one in sets_of(range(11), lower - 1)]
    assert lower > 1 and not any(question.broken(question.problem, theta) for theta in fits)


@pytest.mark.parametrize("name", ["boxes", "plane", "region", "balls"])
def test_a_model_that_survives_all_its_suspects_is_proved_to(name):
    trusted = np.arange(N) % 9 > 0
    question = small_question(regularization=0.3, n=N, contamination=LabelFlip(trusted=trusted))
    assert bound_by(name, question) == 11
    assert not question.broken(question.problem, refitted(question, ~trusted))


def test_an_overlap_among_trusted_rows_needs_no_penalty():
    question = small_question(
        regularization=0, n=N, contamination=Drop(trusted=np.arange(N) % 3 > 0)
    )
    assert bound_by("plane", question) == 31


def test_only_a_class_that_can_be_emptied_limits_a_proof():
    question = small_question(n=40)
    labels, sites = question.problem.labels, np.arange(40) // 8
    counts, apart = np.bincount(labels), sites + 5 * labels

    def most_provable(contamination):
        return replace(question, contamination=contamination).most_provable

    assert most_provable(LabelFlip(trusted=labels == 0)) == counts[1]
    assert most_provable(Drop(trusted=np.isin(range(40), np.unique(labels, True)[1]))) == 39
    assert most_provable(Drop(groups=sites)) == 5
    assert most_provable(LabelFlip(groups=sites)) == 6
    assert most_provable(LabelFlip(groups=apart)) == 5


def test_several_classes_are_refitted_although_so_many_rows_could_empty_one():
    labels, sites = np.repeat([0, 1, 2], [4, 13, 13]), np.arange(30) % 4
    rows = np.random.default_rng(0).normal(size=(30, 2)) + 2 * np.eye(3)[labels, :2]
    spec = ModelSpec(LOSSES["logistic"], (0.1,), class_weight=(1, 1, 1), n_classes=3)
    fitted = fit_model(rows, labels, spec, QUICK)
    question = replace(question_of(fitted), contamination=Drop(groups=sites))
    refits = checked_refits(question, question.suspects.most_rows(3), refitter(question))
    assert len(refits.fits.thetas) == 15
    for one, theta in zip(sets_of(range(4), 3), refits.fits.refined.thetas, strict=True):
        kept, model = ~np.isin(sites, one), LogisticRegression(C=1 / 6, tol=1e-10)
        model.fit(question.problem.features[kept], labels[kept])
        assert theta[:, 1:] == pytest.approx(model.coef_, abs=1e-4)


@pytest.mark.parametrize("name", ["softmax_region", "sides"])
def test_limits_hold_whichever_classes_the_rows_of_a_group_are_flipped_to(name, monkeypatch):
    # The refits stand for the exact minimisers here.
    monkeypatch.setattr("breakdown.proof.refits._TRAINING_ERROR", 0.0)
    anywhere = question_for(name)
    places = np.arange(anywhere.problem.n_rows)
    narrowed = LabelFlip(trusted=places % 10 > 0, groups=places // 10 % 3)
    question = replace(anywhere, contamination=narrowed)
    rows = question.suspects.most_rows(1)
    refits = checked_refits(question, rows, refitter(question))
    assert (
        len(refits.fits.thetas) == count_sets(question, rows) == 1 + sum(2**question.suspects.sizes)
    )
    lows, exact = lows_by(name, question, 1), lows_by("refits", question, 1)
    # A side with the square loss is exact, so it may pass a refit by that refit's doubt.
    assert np.isfinite(lows).all() and np.all(lows <= exact + 1e-8)
