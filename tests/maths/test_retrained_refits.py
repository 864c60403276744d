"""Refits under steps give the limits that scikit-learn's own pipeline reaches."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from breakdown.model.steps import Imputer, Scaler, Steps
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.refits import Refits, checked_refits, count_sets
from breakdown.solvers.minima import refitter
from tests.maths.test_step_ranges import question_on

SCALERS = {
    "standard": StandardScaler,
    "robust": RobustScaler,
    "min_max": MinMaxScaler,
    "max_abs": MaxAbsScaler,
}


def table(classes=2):
    labels = np.arange(14) % classes
    rows = np.random.default_rng(0).standard_t(3, (14, 2)) + np.outer(labels, [2, -1])
    rows[[0, 5, 7], 0] = np.nan
    return rows, labels


def refits_of(question, m=1):
    return Refits(checked_refits(question, m, refitter(question)).fits.refined)


@pytest.mark.parametrize(
    ("by", "fill", "classes", "form"),
    [
        ("standard", "mean", 2, "dense"),
        ("standard", "mean", 3, "folded"),
        ("robust", "mean", 2, "folded"),
        ("min_max", "median", 3, "dense"),
        ("max_abs", "mean", 2, "sparse"),
    ],
)
def test_each_drop_is_refitted_as_the_pipeline_would_be(by, fill, classes, form):
    distinct, labels = table(classes)
    copies = 1 + (np.arange(14) % 4 == 1) * (form == "folded")
    origins = np.arange(14).repeat(copies)
    steps = make_pipeline(SimpleImputer(strategy=fill), SCALERS[by]()).fit(distinct[origins])
    zero, one = steps.transform([[0, 0], [1, 1]])
    inputs, missing = steps.transform(distinct), int(copies[[0, 5, 7]].sum())
    scaler = Scaler(by, np.arange(2), one - zero, centres=by != "max_abs")
    question = question_on(
        sparse.csr_array(inputs) if form == "sparse" else inputs,
        Drop(),
        Steps((scaler,), (Imputer(fill, 0, inputs[0, 0], missing),), balanced="weights"),
        labels,
        shares=np.ones(14),
        copies=copies if form == "folded" else None,
        class_weight=tuple(copies.sum() / classes / np.bincount(labels, copies)),
    )
    refits = refits_of(question)
    strength = 1 / (2 * 0.1 * copies.sum())
    for row in range(14):
        left = np.delete(origins, np.searchsorted(origins, row))
        model = LogisticRegression(
            C=strength, class_weight="balanced", solver="newton-cg", tol=1e-10
        )
        pipeline = make_pipeline(SimpleImputer(strategy=fill), SCALERS[by](), model)
        pipeline.fit(distinct[left], labels[left])
        points = question.space.origin + np.eye(3, 2, k=-1)
        scores = pipeline.decision_function(steps[1].inverse_transform(points))
        expected = np.concatenate([scores[:1], scores[1:] - scores[0]]).T
        own = [row in refits.fits.corruption(at).rows for at in range(len(refits.fits))]
        errors = np.abs(refits.fits.thetas[own] - expected).reshape(sum(own), -1).max(axis=1)
        assert errors[1:].min() < 1e-6 < errors[0]


def imputed(missing):
    rows, labels = table()
    fill = np.nanmedian(rows[:, 0])
    steps = Steps(imputers=(Imputer("median", 0, fill, missing),))
    return question_on(np.nan_to_num(rows, nan=fill), Drop(), steps, labels)


@pytest.mark.parametrize(("missing", "guesses"), [(0, 1), (3, 4), (None, 16)])
def test_each_guess_at_the_missing_cells_is_counted(missing, guesses):
    """Three cells are missing, and the median of the others is one of them."""
    question = imputed(missing)
    assert count_sets(question, 1) == 1 + 14 * (1 + guesses)
    assert len(refits_of(question).fits.thetas) <= count_sets(question, 1)


def test_a_set_that_changes_no_step_is_refitted_once():
    assert len(refits_of(imputed(0)).fits.thetas) == 15


def test_standard_errors_are_those_of_the_rebalanced_weights():
    rng = np.random.default_rng(1)
    labels = (np.arange(30) < 10).astype(int)
    rows = rng.normal(size=(30, 1)) + 0.5 * labels[:, None]
    steps = Steps(balanced="weights")
    question = question_on(rows, LabelFlip(), steps, labels, class_weight="balanced")
    question = replace(question, problem=question.problem.changed(regularization=0.0))
    design, errors = np.column_stack([np.ones(30), rows]), []
    for row, frozen in itertools.product(range(30), (True, False)):
        flipped = labels ^ (np.arange(30) == row)
        weights = (15 / np.bincount(labels if frozen else flipped))[flipped]
        model = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10)
        chances = model.fit(rows, flipped, weights).predict_proba(rows).prod(axis=1)
        errors.append(np.linalg.inv(design.T * (weights * chances) @ design)[1, 1] ** 0.5)
    found = refits_of(question).standard_errors(np.array([0.0, 1.0]))
    assert found == pytest.approx((min(errors), max(errors)), rel=1e-4)
