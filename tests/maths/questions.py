"""Small questions, and refits of their corruptions by scikit-learn."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.criteria.metrics import Accuracy, ScoredRows
from breakdown.solvers.fitting import fit_model
from breakdown.sparse_rows import as_array
from tests.maths.reference import two_clouds


def small_question(
    loss="logistic", regularization=0.05, contamination=None, n=40, dimension=3, **spec
):
    rows, signs = two_clouds(3, n, dimension, 0.6)
    fitted = fit_model(rows, signs, ModelSpec(LOSSES[loss], (regularization,), **spec), Budget())
    return replace(question_of(fitted, "euclidean"), contamination=contamination or LabelFlip())


def training_accuracy(question):
    problem, inputs = question.problem, question.space.inputs
    weights, predictions = question.shares * problem.row_copies, question.clean_predictions(inputs)
    return Accuracy(
        ScoredRows(problem.labels, weights, problem.n_classes, predictions, None, inputs)
    )


def accuracy_nearby(question):
    """On test rows that are the training rows, each moved a little."""
    own = training_accuracy(question)
    inputs = as_array(own.rows.inputs)
    inputs = inputs + 0.2 * np.random.default_rng(0).normal(size=inputs.shape)
    rows = replace(own.rows, inputs=inputs, clean_predictions=question.clean_predictions(inputs))
    return replace(own, rows=rows)


def logistic_refit(question, corruption):
    """θ, from the rows as a user would have them, with C as it was."""
    kept = np.delete(np.arange(len(corruption.labels(question.problem))), corruption.dropped)
    rows = question.space.embed(corruption.inputs(question.space.inputs))[kept]
    signs = 2.0 * corruption.labels(question.problem)[kept] - 1
    if np.ptp(signs) == 0:
        return np.append(50 * signs[0], np.zeros(rows.shape[1]))
    strength = 2 * question.problem.n_rows * question.problem.regularization
    weights = dict(zip((-1, 1), question.class_weights, strict=True))
    model = LogisticRegression(
        C=1 / strength if strength else np.inf,
        class_weight=weights,
        solver="newton-cholesky",
        tol=1e-12,
    ).fit(rows, signs)
    return np.append(model.intercept_, model.coef_)
