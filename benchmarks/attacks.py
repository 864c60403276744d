"""How often the witnesses on small tables are the worst that there are.

The truth comes from refitting every set of bad rows with the solvers here, which share nothing with
the product's. A case counts only if every one of its figures of that kind equals the truth.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.svm import SVC

import breakdown
from benchmarks.rig.measuring import print_table

KINDS = ("metrics", "coefficients", "predictions", "brackets")
_LOSSES = [
    ("logistic", 2),
    ("squared_hinge", 2),
    ("hinge", 2),
    ("logistic", 3),
    ("squared_hinge", 3),
]
_TEST_ROWS, _MOST_SETS, _MOST_BY_SVC = 42, 12_000, 1000
_SAME = 1e-4


class Case(NamedTuple):
    model: dict
    threat: str
    bad: int
    rows: np.ndarray
    labels: np.ndarray
    test_rows: np.ndarray
    test_labels: np.ndarray


class Truth(NamedTuple):
    """Each has a first axis of sets, which starts with the empty one."""

    sizes: np.ndarray
    coefficients: np.ndarray
    predictions: np.ndarray


def drawn(seed: int) -> Case:
    rng = np.random.default_rng([seed, 24])
    (loss, classes), threat = _LOSSES[seed % 5], ("label_flip", "drop")[seed // 5 % 2]
    n, width, bad = rng.choice([18, 18, 30, 60]), rng.integers(2, 6), int(rng.integers(1, 4))
    ways = classes - 1 if threat == "label_flip" else 1
    while comb(n, bad) * ways**bad > (_MOST_BY_SVC if loss == "hinge" else _MOST_SETS):
        bad -= 1
    labels = np.arange(n + _TEST_ROWS) % classes
    rows = rng.normal(size=(classes, width))[labels] + rng.standard_t(6, (len(labels), width))
    model = {"loss": loss, "C": rng.choice([0.1, 1, 10]), "standardize": bool(rng.integers(2))}
    return Case(model, threat, bad, rows[:n], labels[:n], rows[n:], labels[n:])


def every_table(case: Case) -> Iterator[tuple[int, np.ndarray]]:
    """The size of each set, and the labels that it leaves. A dropped row's is −1."""
    classes = case.labels.max() + 1
    for size in range(case.bad + 1):
        for chosen in map(list, itertools.combinations(range(len(case.labels)), size)):
            flips = itertools.product(range(1, classes), repeat=size)
            for steps in flips if case.threat == "label_flip" else [None]:
                labels = case.labels.copy()
                labels[chosen] = -1 if steps is None else (labels[chosen] + steps) % classes
                yield size, labels


def truth_of(case: Case) -> Truth:
    sizes, labels = map(np.array, zip(*every_table(case), strict=True))
    there, classes, rows = labels >= 0, case.labels.max() + 1, case.rows
    scales = np.ones((len(sizes), rows.shape[1]))
    if case.model["standardize"]:
        shares = there / there.sum(axis=1, keepdims=True)
        scales = np.sqrt(shares @ rows**2 - (shares @ rows) ** 2)
    if case.model["loss"] == "logistic" and classes > 2:
        thetas = _newton(case, np.eye(classes)[labels].swapaxes(1, 2), there, scales)
    else:
        solve = _by_svc if case.model["loss"] == "hinge" else _newton
        sides = range(classes) if classes > 2 else [1]
        thetas = np.hstack([solve(case, (labels == k)[:, None], there, scales) for k in sides])
    scores = thetas[..., :1] + thetas[..., 1:] @ case.test_rows.T
    predictions = scores.argmax(axis=1) if classes > 2 else 1 * (scores[:, 0] > 0)
    return Truth(sizes, thetas[..., 1:].reshape(len(sizes), -1), predictions)


def _newton(case: Case, targets, there, scales):
    """sets × outputs × (1 + columns). `targets` are sets × outputs × rows, and 0 or 1."""
    design = np.column_stack([np.ones(len(case.rows)), case.rows])
    (count, outputs, _), width = targets.shape, design.shape[1]
    squares = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    ridge = np.tile(np.pad(scales**2, ((0, 0), (1, 0))), outputs) / case.model["C"]
    thetas, signs = np.zeros((count, outputs, width)), 2.0 * targets - 1
    for attempt in range(200):
        scores = thetas @ design.T
        if case.model["loss"] == "squared_hinge":
            short = np.maximum(1 - signs * scores, 0)
            slopes, bends = -2 * signs * short, 2.0 * (short > 0)[:, None]
        else:
            chances = softmax(scores, axis=1) if outputs > 1 else expit(scores)
            slopes = chances - targets
            bends = chances[:, None] * (np.eye(outputs)[..., None] - chances[:, :, None])
        gradient = ((slopes * there[:, None]) @ design).reshape(count, -1)
        gradient += ridge * thetas.reshape(count, -1)
        if np.abs(gradient).max() < 1e-8:
            return thetas
        blocks = (bends * there[:, None, None]).reshape(-1, len(design)) @ squares
        hessians = blocks.reshape(count, outputs, outputs, width, width).swapaxes(2, 3)
        hessians = hessians.reshape(count, outputs * width, -1)
        hessians += (ridge[:, None] + 1e-6) * np.eye(outputs * width)
        steps = np.linalg.solve(hessians, gradient[..., None]).reshape(thetas.shape)
        # Whole steps can cycle, so the later ones are shortened.
        thetas -= steps * (1 if attempt < 15 else 0.4)
    raise ArithmeticError("Newton's method did not converge.")


def _by_svc(case: Case, targets, there, scales):
    thetas = []
    for target, kept, scale in zip(targets[:, 0], there, scales, strict=True):
        fit = SVC(C=case.model["C"], kernel="linear", tol=1e-6)
        fit.fit(case.rows[kept] / scale, target[kept])
        thetas.append([np.append(fit.intercept_, fit.coef_[0] / scale)])
    return np.array(thetas)


def matches(case: Case, truth: Truth, **options) -> dict[str, bool]:
    """Whether the witnesses do as badly as the worst set. A case may have no bracket."""
    tables = case.model, case.rows, case.labels
    asked = {"X_test": case.test_rows, "y_test": case.test_labels, "draws": 0, **options}
    asked["contamination"] = case.threat
    result = breakdown.guarantee(*tables, rows=case.bad, curve=False, **asked)
    clean, right = truth.predictions[0], truth.predictions == case.test_labels
    accuracies, agreements = right.mean(axis=1), (truth.predictions == clean).mean(axis=1)
    worst = {"accuracy": accuracies.min(), "agreement": agreements.min()}
    ends = np.array([[each.shown_low, each.shown_high] for each in result.coefficients]).T
    shortfalls = ends[0] - truth.coefficients.min(axis=0), truth.coefficients.max(axis=0) - ends[1]
    found = {
        "metrics": all(getattr(result.metrics, name).shown < worst[name] + _SAME for name in worst),
        "coefficients": np.max(shortfalls) < _SAME * np.abs(truth.coefficients).max(),
        "predictions": result.predictions.changed >= (truth.predictions != clean).any(axis=0).sum(),
    }
    sizes = []
    if accuracies.min() < accuracies[0]:
        limit = accuracies.min() + 0.5 / _TEST_ROWS
        sizes += [({"type": "metric", "metric": "accuracy", "at_least": limit}, accuracies < limit)]
    turned = truth.coefficients * truth.coefficients[0] < 0
    if case.labels.max() == 1 and turned.any():
        column = int(turned.any(axis=0).argmax())
        sizes += [({"type": "sign", "feature": f"x{column}"}, turned[:, column])]
    for criterion, is_broken in sizes:
        upper = breakdown.audit(*tables, criterion=criterion, **asked).rows_upper or np.inf
        found["brackets"] = found.get("brackets", True) and upper <= truth.sizes[is_broken].min()
    return found


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks attacks")
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--first", type=int, default=100, help="the first case's seed")
    parser.add_argument("--effort", default="quick", choices=["quick", "standard", "thorough"])
    chosen, counts = parser.parse_args(arguments), defaultdict(list)
    for case in map(drawn, range(chosen.first, chosen.first + chosen.cases)):
        truth = truth_of(case)
        for prove in (False, True):
            for kind, equal in matches(case, truth, prove=prove, effort=chosen.effort).items():
                counts[kind, prove].append(equal)
    shares = {key: f"{sum(each)} of {len(each)}" for key, each in counts.items()}
    print_table(
        ["figures", "the attack alone", "the job, which also proves"],
        ([kind, shares.get((kind, False)), shares.get((kind, True))] for kind in KINDS),
    )
    return 0
