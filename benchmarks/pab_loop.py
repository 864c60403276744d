"""PAB on Example 1 over HTTP, against the loop that a user would write with scikit-learn."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from benchmarks.comparison import Comparison, speedup, timed
from breakdown.client import Client
from breakdown.service.private import private_service
from breakdown.studies.scenarios import SIMULATIONS

TARGET, REPLICATIONS = 100, 100
GRID, LEVELS = np.logspace(0, -4, 9), range(0, 275, 25)
REQUEST = {
    "kind": "pab",
    "scenario": "example1",
    "models": [{"loss": "logistic"}, {"loss": "hinge"}],
    "replications": REPLICATIONS,
}
PEERS = [
    lambda strength: LogisticRegression(C=strength, solver="newton-cholesky"),
    lambda strength: SVC(C=strength, kernel="linear"),
]


def scikit_learn_loop() -> np.ndarray:
    """PAB by model and level, on the very rows that the service draws."""
    broken = np.zeros((len(PEERS), len(LEVELS)))
    for number in range(REPLICATIONS):
        split = SIMULATIONS["example1"](50, 50, np.random.default_rng([0, number]))
        for place, level in enumerate(LEVELS):
            rows = split.with_outliers(level, 1) if level else split.train.features
            for which, peer in enumerate(PEERS):
                fits = [
                    peer(1 / (200 * strength)).fit(rows, split.train.signs) for strength in GRID
                ]
                best = min(fits, key=lambda fit: _error(fit, split.tune))
                _error(best, split.test)
                broken[which, place] += best.coef_[0, :2].sum() <= 0
    return broken / REPLICATIONS


def _error(fit, rows) -> float:
    return np.mean((rows.features @ fit.coef_[0] + fit.intercept_ > 0) != (rows.signs > 0))


def measure() -> list[Comparison]:
    with private_service(workers=1) as url, Client(url) as client:
        ours, result = timed(lambda: client.run(REQUEST).result, repeats=3)
    with warnings.catch_warnings(action="ignore"):
        theirs, expected = timed(scikit_learn_loop)
    shares = np.array([[point.pab for point in curve.points] for curve in result.curves])
    apart = np.abs(shares - expected).max()
    return [
        Comparison(
            work=f"PAB on Example 1: logistic and hinge, 11 levels, 9 λ, {REPLICATIONS} "
            "replications, over HTTP, one worker",
            peer="a loop over LogisticRegression (newton-cholesky) and SVC",
            target=f"at least {TARGET}×",
            measured=f"{speedup(ours, theirs)}; PAB at most {apart:.2f} apart",
            met=theirs >= TARGET * ours,
        )
    ]
