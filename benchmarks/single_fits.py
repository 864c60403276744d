"""One fit on 100,000 × 50, against the quickest scikit-learn solver that reaches the minimum."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import LinearSVC

from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.rig.tables import two_clouds
from breakdown.budget import Budget
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.solvers.fitting import fit_model

ROWS, STRENGTH, ACCURACY = 100_000, 0.001, 1e-6
C = 1 / (2 * ROWS * STRENGTH)
TARGETS = {"logistic": 1.5, "hinge": 1}
FORMULAS = {"logistic": lambda u: np.logaddexp(0, -u), "hinge": lambda u: np.maximum(1 - u, 0)}
PEERS = {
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


def _compare(loss, features, signs) -> Comparison:
    def objective(intercept, beta):
        return FORMULAS[loss](signs * (intercept + features @ beta)).mean() + STRENGTH * beta @ beta

    spec = ModelSpec(LOSSES[loss], (STRENGTH,), standardize=False)
    ours, fitted = timed(lambda: fit_model(features, signs, spec, Budget()), repeats=5)
    predictor = fitted.space.predictor(fitted.solution.theta)
    minimum, accurate = objective(predictor.intercept, predictor.coefficients), []
    for name, ever_tighter in PEERS[loss].items():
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
        target=f"at least {TARGETS[loss]:g}×, objective within 1e-6",
        measured=f"{speedup(ours, theirs)}; the peer's objective is {excess:+.0e} from ours",
        met=TARGETS[loss] * ours <= theirs and excess >= -ACCURACY,
    )


def measure() -> list[Comparison]:
    features, signs = two_clouds(0, n=ROWS, dimension=50)
    return [_compare(loss, features, signs) for loss in PEERS]
