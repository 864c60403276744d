"""The count of lost test rows: its lines against their formula, and the whole against refits."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.hints import packed, unpacked
from breakdown.proof.regret.count import RegretLimits
from breakdown.proof.regret.sites import Sites
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.drivers import find_grounds, searching_only
from breakdown.solvers.minima import refitter
from tests.maths.questions import accuracy_nearby
from tests.maths.reference import two_clouds
from tests.maths.test_regret import CONVEX, QUICK, question_on, slope, three_clouds
from tests.shared_data import binary_table

ASKED = {"effort": "quick", "curve": False, "draws": 0, "metrics": ["accuracy"]}


def grounds_of(question, rows):
    with searching_only("mixes"):
        metrics = [accuracy_nearby(question)]
        return find_grounds(question, rows, QUICK, 1, lambda *_: None, metrics=metrics).grounds


def floor_of(question, rows, grounds):
    metric = accuracy_nearby(question)
    limits = checked_limits(question, rows, grounds, None)
    return metric.bound(question, metric.probes(question), limits)


@pytest.mark.parametrize("name", CONVEX)
def test_a_line_lies_just_below_its_row(name):
    question = question_on(*two_clouds(0, 20, 2), name)
    rival, margins = 1.5 * question.fit.theta, np.linspace(-15, 20, 7001)[:, None] + 1e-4
    sites = Sites(RegretLimits(question, 1, [rival[None]]))
    terms = slope(name, margins) * (margins - question.problem.margins(rival))
    for steepness in (0.0, 0.02, 0.3, 0.9):
        gaps = (terms + steepness * margins).min(axis=0) - sites.lines(np.full(20, steepness))[0]
        assert gaps.min() > -1e-6 and np.median(gaps) < 0.1


CASES = {
    "logistic": {},
    "hinge": {"loss": "hinge"},
    "elastic net": {"loss": "squared_hinge", "l1_ratio": 0.5},
    "weighted, no intercept": {"class_weight": (0.7, 1.6), "intercept_scaling": 0.0},
    "sparse": {"standardize": False},
    "multinomial": {},
}


@pytest.mark.parametrize("contamination", [LabelFlip(), Drop()], ids=lambda each: each.name)
@pytest.mark.parametrize("name", CASES)
def test_no_refit_loses_more_rows_than_are_proved(name, contamination):
    several = name == "multinomial"
    rows, labels = three_clouds(36) if several else two_clouds(1, 24, 2, 2.0)
    rows = sparse.csr_array(rows * (np.abs(rows) > 0.5)) if name == "sparse" else rows
    question = question_on(rows, labels, contamination=contamination, **CASES[name])
    count = 1 if several or contamination.edit is Edit.FLIP else 2
    refit, worst = refitter(question), 1.0
    leads = accuracy_nearby(question).probes(question)
    for chosen in combinations(range(len(labels)), count):
        for step in range(1, 3 if several and contamination.edit is Edit.FLIP else 2):
            bad = Corruption().adding(np.array(chosen), contamination.edit, steps=step)
            worst = min(worst, np.mean(leads.at(refit(bad.applied(question)).theta) > 0))
    assert 0 < floor_of(question, count, grounds_of(question, count)) <= worst + 1e-9


def test_the_count_holds_of_every_model_that_the_inequality_allows():
    """Hardly any of these is a minimiser, so they come far nearer the bound than refits do."""
    question = question_on(*two_clouds(1, 40, 1, 2.0))
    (grounds,), problem = grounds_of(question, 1), question.problem
    rival = unpacked(grounds.hints["rival"])
    thetas = np.random.default_rng(0).uniform(-6, 6, (40000, 2))
    margins, aims = np.array([*map(problem.margins, thetas)]), problem.margins(rival)
    clean, flipped = (
        side * slope("logistic", side * margins) * (margins - aims) for side in (1, -1)
    )
    sums = clean.sum(axis=1) + (flipped - clean).min(axis=1)
    sums += 2 * 40 * problem.ridge * thetas[:, 1] * (thetas[:, 1] - rival[1])
    leads = accuracy_nearby(question).probes(question).at_each(thetas[sums <= 0])
    worst = (leads > 0).mean(axis=1).min()
    assert worst - 0.35 < floor_of(question, 1, [grounds]) <= worst + 1e-9


def test_a_pipeline_at_its_defaults_gets_a_count_against_a_new_row():
    rows, signs = two_clouds(2, 90, 3, 1.5)
    model, test = make_pipeline(StandardScaler(), LogisticRegression()), (rows[60:], signs[60:])
    table = {"X": rows[:60], "y": signs[:60], "X_test": test[0], "y_test": test[1]}
    with searching_only("mixes"):
        result = breakdown.guarantee(model, **table, contamination="insert", rows=1, **ASKED)
    mean, spread = rows[:60].mean(axis=0), rows[:60].std(axis=0)
    for way in np.random.default_rng(0).normal(size=(20, 3)):
        point = mean + spread * result.radius * way / np.linalg.norm(way)
        refit = clone(model).fit(
            np.vstack([rows[:60], point]), np.append(signs[:60], -np.sign(way[0]))
        )
        assert 0.2 < result.metrics.accuracy.proved <= refit.score(*test)


def test_a_column_whose_scale_one_drop_takes_to_0_costs_only_its_own_rows():
    rows, signs = two_clouds(2, 70, 3, 1.5)
    rows[:, 2] = np.isin(np.arange(70), [4, 50])
    table = {"X": rows[:40], "y": signs[:40], "X_test": rows[40:], "y_test": signs[40:]}
    with searching_only("mixes"):
        result = breakdown.guarantee(
            {"loss": "logistic", "C": 1}, **table, contamination="drop", rows=1, **ASKED
        )
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10))
    for kept in ~np.eye(40, dtype=bool):
        score = model.fit(rows[:40][kept], signs[:40][kept]).score(rows[40:], signs[40:])
        assert 0.3 < result.metrics.accuracy.proved <= score


def test_wrong_hints_prove_less_or_are_refused():
    question = question_on(*two_clouds(1, 24, 2, 2.0))
    (grounds,) = grounds_of(question, 1)

    def by(name, factor):
        hints = grounds.hints | {name: packed(factor * unpacked(grounds.hints[name]))}
        return floor_of(question, 1, [Grounds("mixes", hints)])

    assert by("added", 1) > 0.3
    for name, factor in [("added", 50), ("resting", 1e20), ("multiples", 1e9), ("keys", 7)]:
        assert by(name, factor) == pytest.approx(0, abs=1e-12)
    for name, factor in [("added", -1), ("multiples", -1), ("resting", np.nan)]:
        with pytest.raises(InvalidProof):
            by(name, factor)
    # A mix is spent once, however many copies of its probe are asked about.
    probes, limits = (
        accuracy_nearby(question).probes(question),
        checked_limits(question, 1, [grounds], None),
    )
    assert limits.most_lost(probes[np.tile(np.arange(24), 2)], np.ones(48)) >= 24
    trusting = replace(question, contamination=LabelFlip(trusted=np.arange(24) > 1))
    assert floor_of(trusting, 1, [grounds]) >= by("added", 1)


def test_four_flips_of_wdbc_at_c_1():
    rows, signs = binary_table("wdbc")
    held = np.arange(len(signs)) % 5 == 4
    table = {"X": rows[~held], "y": signs[~held], "X_test": rows[held], "y_test": signs[held]}
    model = {"loss": "logistic", "C": 1}
    result = breakdown.guarantee(model, **table, contamination="label_flip", rows=4, **ASKED)
    assert 0.3 < result.metrics.accuracy.proved <= result.metrics.accuracy.shown
