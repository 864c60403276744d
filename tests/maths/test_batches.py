"""Refits in batches hold the minimisers that scikit-learn and one-at-a-time refits find."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import breakdown
from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Scaler, Steps
from breakdown.proof.batches import refitting
from breakdown.proof.batches.sets import Sets
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.refits import checked_refits, count_sets
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import refitter
from tests.maths.test_step_ranges import question_on

N = 13


def table(classes=2, n=N, columns=3, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(n) % classes
    return rng.normal(size=(n, columns)) + rng.normal(size=(classes, columns))[labels], labels


def question_for(threat, loss="logistic", classes=2, form=np.asarray, columns=3, **spec):
    rows, labels = table(classes, columns=columns)
    weights = (1.0, 2.5, 0.7)[:classes]
    spec = ModelSpec(LOSSES[loss], (0.03,), class_weight=weights, n_classes=classes, **spec)
    targets = labels if classes > 2 else 2.0 * labels - 1
    fitted = fit_model(form(rows), targets, spec, Budget("quick"))
    return replace(question_of(fitted), contamination=threat)


def one_at_a_time(question, m=2):
    return checked_refits(question, m, refitter(question), in_batches=False)


def assert_encloses(fits, exact):
    errors = (fits.thetas - exact.thetas).reshape(len(fits.thetas), -1, fits.thetas.shape[-1])
    sizes = np.abs(errors[..., 0]), np.linalg.norm(errors[..., 1:], axis=2)
    assert np.all(fits.doubts + exact.doubts >= np.max(sizes, axis=2).T)


MODELS = [
    {},
    {"weights": np.linspace(0.1, 1, N)},
    {"intercept_scaling": 0.0},
    {"loss": "squared_hinge", "intercept_scaling": 2.0},
    {"loss": "squared_hinge", "columns": 20, "form": sparse.csr_array},
    {"loss": "exponential"},
    {"loss": "probit"},
    {"l1_ratio": 0.5},
    {"l1_ratio": 1.0, "intercept_scaling": 1.0},
    {"loss": "hinge"},
    {"loss": "hinge", "l1_ratio": 0.3, "intercept_scaling": 1.0},
    {"classes": 3},
    {"classes": 3, "loss": "modified_huber"},
    {"classes": 3, "loss": "hinge", "intercept_scaling": 1.0},
]


@pytest.mark.parametrize("threat", [LabelFlip, Drop])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: "-".join(model))
def test_rough_fits_hold_the_minimisers_and_give_the_exact_limits(model, threat):
    question, alone = question_for(threat(trusted=np.arange(N) > 5), **model), []
    batched = checked_refits(question, 2, refitter(question), spend=alone.append)
    exact = one_at_a_time(question)
    assert sum(alone) < len(batched.fits) / 4
    assert_encloses(batched.fits, exact.fits)
    leads = question.scores_at(question.space.scaling.apply(question.space.rows))
    assert batched.most_lost(leads, np.ones(N)) == exact.most_lost(leads, np.ones(N))
    assert batched.least(leads) == pytest.approx(exact.least(leads), abs=2e-4)
    assert batched.pair_turns() == pytest.approx(exact.pair_turns(), abs=1e-2)


@pytest.mark.parametrize("threat", [LabelFlip, Drop])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: "-".join(model))
def test_a_poor_descent_only_widens_the_doubt(model, threat, monkeypatch):
    question = question_for(threat(groups=np.arange(N) // 2, trusted=np.arange(N) > 7), **model)
    rng = np.random.default_rng(0)

    def shaken(values):
        sizes = 10 ** rng.uniform(-7, -1.5, (len(values), *[1] * (values.ndim - 1)))
        return values + sizes * rng.normal(size=values.shape) * (values != 0)

    smooth, at_corners = refitting.quasi_newton, refitting.interior_point
    monkeypatch.setattr(refitting, "quasi_newton", lambda *given: shaken(smooth(*given)))
    monkeypatch.setattr(refitting, "interior_point", lambda *given: map(shaken, at_corners(*given)))
    fits = checked_refits(question, 4, refitter(question)).fits
    assert fits.rough.any()
    assert_encloses(fits, one_at_a_time(question, 4).fits)


@pytest.mark.parametrize("metric", ["euclidean", "covariance"])
def test_the_widest_turn_is_that_of_the_worst_refit(metric):
    rows, labels = table()
    fitted = fit_model(rows, 2.0 * labels - 1, ModelSpec(LOSSES["logistic"], (0.1,)), Budget())
    question = replace(question_of(fitted, metric), contamination=LabelFlip())
    refits = checked_refits(question, 2, refitter(question))
    widest = refits.widest_turn()
    assert widest == pytest.approx(
        max(map(question.angle_to, refits.fits.refined.thetas)), abs=1e-3
    )


def test_each_copy_takes_each_new_label_once():
    copies = 1 + np.arange(N) % 3
    question = question_for(LabelFlip(trusted=np.arange(N) > 3), classes=3)
    question = replace(question, problem=question.problem.changed(copies=copies))
    sets = Sets.up_to(question, 3)
    listed = [
        tuple((row, step) for row, count, step in zip(*each, strict=True) if count)
        for each in zip(*sets.changes(np.arange(len(sets))), strict=True)
    ]
    expected = {
        tuple(sorted(zip(rows, steps, strict=True)))
        for size in range(4)
        for rows in itertools.combinations(np.arange(4).repeat(copies[:4]), size)
        for steps in itertools.product((1, 2), repeat=size)
    }
    assert sorted(listed) == sorted(expected) and len(listed) <= count_sets(question, 3)


EXACTLY = {"solver": "newton-cg", "tol": 1e-10}


@pytest.mark.parametrize(
    ("model", "threat", "classes"),
    [
        (LogisticRegression(class_weight="balanced", **EXACTLY), "label_flip", 2),
        (make_pipeline(StandardScaler(), LogisticRegression(**EXACTLY)), "drop", 3),
        (make_pipeline(MinMaxScaler(), LogisticRegression(C=30, **EXACTLY)), "drop", 2),
        (make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-8)), "label_flip", 2),
    ],
)
def test_a_guarantee_has_the_worst_accuracy_of_the_users_own_fits(model, threat, classes):
    rows, labels = table(classes, N + 60, seed=1)
    (X, X_test), (y, y_test), accuracies = np.split(rows, [N]), np.split(labels, [N]), []
    for bad in itertools.combinations_with_replacement(range(N), 2):
        is_bad = np.isin(np.arange(N), bad)
        table_left = (X[~is_bad], y[~is_bad]) if threat == "drop" else (X, y ^ is_bad)
        accuracies.append(clone(model).fit(*table_left).score(X_test, y_test))
    accuracy = breakdown.guarantee(
        model,
        X,
        y,
        rows=2,
        contamination=threat,
        X_test=X_test,
        y_test=y_test,
        effort="quick",
        draws=0,
        curve=False,
    ).metrics.accuracy
    assert accuracy.shown == pytest.approx(min(accuracies))
    # The proof also holds with the steps frozen.
    assert min(accuracies) - 0.05 <= accuracy.proved <= min(accuracies) + 1e-9


def test_retrained_scales_are_those_of_each_set_alone():

    rows, labels = table()
    # One column is constant once two rows go, and another from the start.
    rows = StandardScaler().fit_transform(np.column_stack([rows, np.arange(N) < 2, np.ones(N)]))
    steps = Steps((Scaler("standard", np.arange(5), np.ones(5)),), balanced="weights")
    question = question_on(rows, Drop(), steps, labels, class_weight="balanced")
    fits = checked_refits(question, 2, refitter(question)).fits
    exact = one_at_a_time(question).fits
    assert_encloses(fits, exact)
    assert fits.refined.thetas == pytest.approx(exact.thetas, abs=1e-6)


@pytest.mark.parametrize("threat", ["drop", "label_flip"])
def test_nothing_is_proved_where_a_group_can_empty_a_class(threat):
    X, y, model = table(n=24)[0], 1 * (np.arange(24) < 4), LinearSVC(loss="hinge", max_iter=99999)
    with pytest.raises(ValueError, match="class"):
        clone(model).fit(X[4:], y[4:])
    threat = {"type": threat, "by": "group"}
    asked = {"rows": 1, "contamination": threat, "effort": "quick", "draws": 0, "curve": False}
    whole, split = (
        breakdown.guarantee(model, X + 3 * y[:, None], y, groups=np.arange(24) // size, **asked)
        for size in (4, 2)
    )
    assert whole.metrics.accuracy.proved is None and split.metrics.accuracy.proved > 0.8
