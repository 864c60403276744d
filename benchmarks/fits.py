"""The time of one fit, beside scikit-learn's quickest solver for the same model."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import LinearSVC

from benchmarks.rig.in_process import run
from benchmarks.rig.measuring import Comparison, print_comparisons, speedup, timed
from benchmarks.rig.tables import two_clouds
from benchmarks.wide import sparse_words
from breakdown.budget import Budget
from breakdown.data.table import table_from_arrays
from breakdown.jobs.running import LocalContext
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.solvers.fitting import fit_model
from breakdown.sparse_rows import canonical

ROWS, STRENGTH, ACCURACY = 100_000, 0.001, 1e-6
C = 1 / (2 * ROWS * STRENGTH)
FORMULAS = {"logistic": lambda u: np.logaddexp(0, -u), "hinge": lambda u: np.maximum(1 - u, 0)}
DENSE_PEERS = {
    "logistic": {
        f"LogisticRegression ({solver})": [
            LogisticRegression(C=C, solver=solver, tol=tolerance, max_iter=1000)
            for tolerance in (1e-2, 1e-3, 3e-4, 1e-4, 1e-5)
        ]
        for solver in ("lbfgs", "newton-cholesky", "newton-cg")
    },
    # LinearSVC penalises the intercept, less so as `intercept_scaling` grows. SVC takes minutes.
    "hinge": {
        "LinearSVC": [
            LinearSVC(C=C, loss="hinge", intercept_scaling=scaling, tol=tolerance, max_iter=10**5)
            for tolerance, scaling in ((0.3, 10), (0.1, 10), (0.03, 10), (0.01, 10), (0.001, 30))
        ],
        "SGDClassifier": [SGDClassifier(alpha=2 * STRENGTH, average=True, random_state=0)],
    },
}
SPARSE_PEERS = {
    "logistic": [
        LogisticRegression(solver="liblinear", dual=dual, random_state=0) for dual in (False, True)
    ],
    "squared_hinge": [LinearSVC(dual=dual, random_state=0) for dual in (False, True)],
}


def dense() -> Iterator[Comparison]:
    features, signs = two_clouds(0, n=ROWS, dimension=50)
    yield from (_dense_fit(loss, features, signs) for loss in DENSE_PEERS)


def _dense_fit(loss, features, signs) -> Comparison:
    def objective(intercept, beta):
        return FORMULAS[loss](signs * (intercept + features @ beta)).mean() + STRENGTH * beta @ beta

    spec = ModelSpec(LOSSES[loss], (STRENGTH,), standardize=False)
    ours, fitted = timed(lambda: fit_model(features, signs, spec, Budget()), repeats=5)
    predictor = fitted.space.predictor(fitted.solution.theta)
    minimum, accurate = objective(predictor.intercept, predictor.coefficients), []
    for name, ever_tighter in DENSE_PEERS[loss].items():
        for peer in ever_tighter:
            with warnings.catch_warnings(action="ignore"):
                seconds, _ = timed(lambda peer=peer: peer.fit(features, signs), repeats=3)
            excess = objective(peer.intercept_[0], peer.coef_[0]) - minimum
            if excess <= ACCURACY:
                accurate.append((seconds, name, excess))
                break
    theirs, name, excess = min(accurate, default=(np.nan, "none came within 1e-6", np.nan))
    return Comparison(
        work=f"one {loss} fit, 100,000 × 50",
        peer=f"{name}, at the loosest tolerance that comes within 1e-6",
        measured=f"{speedup(ours, theirs)}; the peer's objective is {excess:+.0e} from ours",
    )


def sparse() -> Iterator[Comparison]:
    yield from (_sparse_fit(loss, spread) for spread in ("even", "Zipf") for loss in SPARSE_PEERS)


def _sparse_fit(loss, spread) -> Comparison:
    rows, signs = sparse_words(spread)
    rows = canonical(rows)
    spec = ModelSpec(LOSSES[loss], (), 1.0, standardize=False, intercept_scaling=1.0)
    ours, fitted = timed(lambda: fit_model(rows, signs, spec, Budget()), repeats=3)
    runs = [timed(partial(peer.fit, rows, signs), repeats=3) for peer in SPARSE_PEERS[loss]]
    theirs, peer = min(runs, key=lambda run: run[0])
    excess = fitted.problem.objective(np.append(peer.intercept_, peer.coef_))
    excess -= fitted.solution.objective
    return Comparison(
        work=f"one {loss} fit, sparse 100,000 × 50,000, 50 entries a row, {spread} columns",
        peer="the quicker of liblinear's primal and dual solvers, at its default tolerance",
        measured=f"{speedup(ours, theirs)}; the peer's objective is {excess:+.0e} from ours",
    )


def multinomial() -> Iterator[Comparison]:
    rows, labels = load_digits(return_X_y=True)
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)
    context = LocalContext(table_from_arrays(rows, labels))
    model = {"loss": "logistic", "C": 1, "standardize": False}
    ours, result = timed(lambda: run("fit", context, model=model), 3)
    peer = LogisticRegression(solver="newton-cg", tol=1e-8)
    theirs = timed(lambda: peer.fit(rows, labels), 3)[0]
    apart = np.abs(result.fit.class_coefficients - peer.coef_).max()
    yield Comparison(
        work="a multinomial `fit` of digits, C = 1",
        peer="scikit-learn's newton-cg",
        measured=f"{speedup(ours, theirs)}; coefficients at most {apart:.0e} apart",
    )


def main(arguments: list[str]) -> int:
    return print_comparisons("fits", [dense, sparse, multinomial], arguments)
