"""The count of lost training rows: each term against its formula, and the whole against refits."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import breakdown
from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Bounded, Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.hints import packed
from breakdown.proof.regret.count import RegretLimits
from breakdown.proof.regret.terms import regret_above, regret_anywhere, regret_below, terms_of
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.training_rows import TrainingLeads
from breakdown.prover.drivers import find_grounds, lower_bound, searching_only
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import refitter
from tests.maths.questions import small_question, training_accuracy
from tests.maths.reference import FORMULAS, two_clouds
from tests.shared_data import binary_table

CONVEX = [name for name, loss in LOSSES.items() if loss.convex]
QUICK = Budget("quick")


def slope(name, margins):
    return (FORMULAS[name](margins + 1e-6) - FORMULAS[name](margins - 1e-6)) / 2e-6


def question_on(rows, labels, loss="logistic", contamination=None, **spec):
    if (count := len(np.unique(labels))) > 2:
        spec = {"class_weight": (1, 1, 1), "n_classes": count} | spec
    fitted = fit_model(rows, labels, ModelSpec(LOSSES[loss], (0.02,), **spec), QUICK)
    return replace(question_of(fitted), contamination=contamination or LabelFlip())


def three_clouds(n):
    labels = np.arange(n) % 3
    return 5 * np.eye(3)[labels, :2] + np.random.default_rng(0).normal(size=(n, 2)), labels


def grounds_of(question, rows, metric=None):
    metrics = [metric or training_accuracy(question)]
    with searching_only("regret"):
        return find_grounds(question, rows, QUICK, 1, lambda *_: None, metrics=metrics).grounds


def floor_of(question, rows, grounds=None):
    metric = training_accuracy(question)
    limits = checked_limits(question, rows, grounds or grounds_of(question, rows), None)
    return metric.bound(question, metric.probes(question), limits)


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize("edge", [-2.5, -1, 0, 0.4, 1, 3])
def test_a_regret_on_a_half_line_is_at_least_the_true_one(name, edge):
    loss, aims, margins = LOSSES[name], np.linspace(-6, 6, 25), np.linspace(-12, 14, 1301)[:, None]
    true = -slope(name, margins) * (margins - aims)
    bounds = (each(loss, aims[None], np.array([edge]))[0] for each in (regret_below, regret_above))
    for bound, side in zip(bounds, (margins <= edge, margins >= edge), strict=True):
        most = true[side[:, 0]].max(axis=0)
        assert np.all(most <= np.minimum(bound, regret_anywhere(loss, aims)) + 1e-5)


@pytest.mark.parametrize("name", ["logistic", "hinge", "square"])
def test_the_regrets_of_several_classes_are_nearly_the_true_ones(name):
    weights, edge = np.array([1.0, 2.0, 0.5]), 0.2
    question = question_on(*three_clouds(12), name, Bounded(), class_weight=tuple(weights))
    terms, rng = terms_of(replace(question, contamination=LabelFlip()), 1), np.random.default_rng(0)
    aims, scores = (
        rng.normal(size=(12, 3)) + np.eye(3)[np.arange(12) % 3],
        rng.normal(size=(30000, 3)),
    )
    scores *= 1.5

    def true(aim, label):
        own = np.arange(3) == label
        if name == "logistic":
            return -weights[label] * ((softmax(scores, axis=1) - own) * (scores - aim)).sum(axis=1)
        signs, each = 2.0 * own - 1, question.problem.class_weights[np.arange(3), 1 * own]
        return -(slope(name, signs * scores) * signs * (scores - aim)) @ each

    stated = np.array(terms.of_rows(aims, 0 * aims, np.full(12, edge), np.zeros(12)))[:3].T
    for aim, label, regrets in zip(aims, question.problem.labels, stated, strict=True):
        lost = scores[:, label] <= np.delete(scores, label, axis=1).max(axis=1) + edge
        flipped = max(true(aim, other).max() for other in {0, 1, 2} - {label})
        most = np.array([true(aim, label).max(), true(aim, label)[lost].max(), flipped])
        assert np.all(most <= regrets + 1e-5) and regrets[0] < most[0] + 0.7

    terms, rival, turns = terms_of(question, 1), question.fit.theta / 2, np.linspace(0, 6.3, 12)
    points = question.mean_input + question.radius * np.column_stack([np.cos(turns), np.sin(turns)])
    most = max(
        true(aim, k).max() for aim in question.vectors_at(points) @ rival.T for k in range(3)
    )
    assert most <= terms.of_point(terms.highest(rival, terms.farthest(rival))) < 2 * most


CASES = {
    "logistic": {},
    "hinge": {"loss": "hinge"},
    "lasso": {"l1_ratio": 1.0},
    "elastic net": {"loss": "squared_hinge", "l1_ratio": 0.5},
    "weighted, no intercept": {"class_weight": (0.7, 1.6), "intercept_scaling": 0.0},
    "kernel": {"kernel": Kernel("gaussian", gamma=0.1)},
    "sparse": {"standardize": False},
    "multinomial": {},
    "one against the rest": {"loss": "square"},
}


@pytest.mark.parametrize("contamination", [LabelFlip(), Drop()], ids=lambda each: each.name)
@pytest.mark.parametrize("name", CASES)
def test_no_refit_loses_more_rows_than_are_proved(name, contamination):
    several = name in ("multinomial", "one against the rest")
    rows, labels = three_clouds(24) if several else two_clouds(1, 16, 2, 2.0)
    rows = sparse.csr_array(rows * (np.abs(rows) > 0.5)) if name == "sparse" else rows
    question = question_on(rows, labels, contamination=contamination, **CASES[name])
    count, refit, worst = 1 if several else 2, refitter(question), 1.0
    leads = training_accuracy(question).probes(question)
    for chosen in combinations(range(len(labels)), count):
        for step in range(1, 3 if several and contamination.edit is Edit.FLIP else 2):
            bad = Corruption().adding(np.array(chosen), contamination.edit, steps=step)
            worst = min(worst, np.mean(leads.at(refit(bad.applied(question)).theta) > 0))
    assert 0 < floor_of(question, count) <= worst + 1e-9


def test_the_terms_of_any_model_and_any_residual_add_up_to_no_more_than_their_regrets():
    """Nothing here is a minimiser, so this tests the inequality far beyond where refits go."""
    rows, signs = two_clouds(0, 40, 2, 1.5)
    question = replace(question_on(rows + 2, signs, standardize=False), tolerance=0.01)
    problem, rng, rival = question.problem, np.random.default_rng(0), question.fit.theta / 2
    regrets = RegretLimits(question, 0, []).regrets(rival[None], np.zeros(40))
    exact = RegretLimits(replace(question, tolerance=0.0), 0, []).regrets(rival[None], np.zeros(40))
    thetas = rival + rng.normal(size=(20000, 3)) * rng.choice([0.3, 1, 5, 1000], (20000, 1))
    moves, design = thetas - rival, signs[:, None] * np.insert(problem.features, 0, 1, axis=1)
    margins = thetas @ design.T
    sums = (slope("logistic", margins) * (moves @ design.T)).sum(axis=1)
    sums += 2 * 40 * problem.ridge * (thetas * moves)[:, 1:].sum(axis=1)
    moves[:, 0] -= moves[:, 1:] @ question.space.origin
    sums -= 40 * 0.01 * np.abs(moves).sum(axis=1)
    stated = np.where(margins <= 0, regrets.rows.lost, regrets.rows.kept).sum(axis=1)
    assert np.all(-sums <= stated + regrets.penalty)
    assert regrets.penalty > exact.penalty and regrets.rows.lost.sum() > exact.rows.lost.sum()


@pytest.mark.parametrize(
    ("model", "contamination"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), "drop"),
        (make_pipeline(StandardScaler(), LinearSVC(C=0.3)), "drop"),
        (LogisticRegression(class_weight="balanced"), "label_flip"),
    ],
    ids=["scaler", "penalised intercept", "balanced"],
)
def test_an_estimator_at_its_defaults_keeps_the_count(model, contamination):
    rows, signs = two_clouds(2, 30, 3, 1.5)
    # One drop can take this column's scale to 0.
    rows[:, 2] = np.arange(30) == 4
    with searching_only("regret"):
        asked = {"contamination": contamination, "effort": "quick", "curve": False, "draws": 0}
        proved = breakdown.guarantee(model, rows, signs, rows=1, **asked).metrics.accuracy.proved
    for own in np.eye(30, dtype=bool):
        dropped = rows[~own], signs[~own]
        bad = dropped if contamination == "drop" else (rows, np.where(own, -signs, signs))
        assert 0.4 < proved <= clone(model).fit(*bad).score(rows, signs)


def test_only_training_rows_with_their_own_labels_are_counted():
    rows, signs = two_clouds(0, 30, 2)
    rows[:4], signs[:4] = rows[0], [1, 1, -1, -1]
    question = question_on(rows, signs)
    inputs, labels = (
        question.space.inputs[[2, 2, 2, 9, 9, 8]],
        question.problem.labels[[2, 2, 2, 9, 9, 8]],
    )
    inputs[4, 0] += 1e-6
    labels[5] ^= 1
    places, found, distances = TrainingLeads(question).among(question.leads_at(inputs, labels))
    assert dict(zip(places, found, strict=True)) == {0: 2, 1: 3, 3: 9} and not distances.any()
    accuracy = training_accuracy(question)
    elsewhere = replace(accuracy, rows=replace(accuracy.rows, inputs=question.space.inputs + 0.1))
    assert grounds_of(question, 1) and not grounds_of(question, 1, elsewhere)


def test_a_bracket_on_accuracy_has_no_cliff_and_trusted_rows_tighten_it():
    question = small_question(regularization=0.01, n=200)
    grounds = grounds_of(question, 4)
    floors = [floor_of(question, rows, grounds) for rows in (0, 2, 4, 8)]
    assert np.all(np.diff(floors) < 0) and floors[-1] > 0
    narrowed = replace(question, contamination=LabelFlip(trusted=np.arange(200) % 20 > 0))
    assert floor_of(narrowed, 8, grounds) > floors[-1]
    asked = question.about(NoWorseThan(training_accuracy(question), floors[2]))
    with searching_only("regret"):
        assert 5 <= lower_bound(asked, None, 200, QUICK).rows_lower < 9


def test_counts_prove_what_the_copies_do():
    (rows, signs), counts = two_clouds(0, 60, 3, 1.5), np.arange(60) % 3 + 1
    model = {"loss": "logistic", "C": 1}
    asked = {"rows": 3, "effort": "quick", "curve": False, "draws": 0, "metrics": ["accuracy"]}
    with searching_only("regret"):
        counted = breakdown.guarantee(model, rows, signs, counts=counts, **asked)
        copied = breakdown.guarantee(model, rows.repeat(counts, 0), signs.repeat(counts), **asked)
    assert counted.metrics.accuracy.proved == copied.metrics.accuracy.proved > 0.8


def test_a_wrong_rival_proves_less_or_is_refused():
    question = small_question(intercept_scaling=0.0)

    def by(*rival):
        return floor_of(question, 1, [Grounds("regret", {"rivals": [packed(np.array(rival))]})])

    assert by(0.0, *question.fit.beta) > 0.1
    assert by(0.0, *-question.fit.beta) == by(0, 1e25, -1e25, 1) == pytest.approx(0, abs=1e-12)
    for rival in [(1.0, 0, 0, 0), (0, np.nan, 0, 0), (0.0, 1)]:
        with pytest.raises(InvalidProof):
            by(*rival)


@pytest.mark.parametrize(("name", "floor"), [("wdbc", 0.83), ("spambase", 0.65)])
def test_one_flip_in_a_hundred_at_c_1(name, floor):
    rows, signs = binary_table(name)
    kept = np.arange(len(signs)) % 5 != 4
    spec = ModelSpec(LOSSES["logistic"], (1 / (2 * kept.sum()),))
    question = question_of(fit_model(rows[kept], signs[kept], spec, QUICK))
    assert floor_of(replace(question, contamination=LabelFlip()), kept.sum() // 100) >= floor
