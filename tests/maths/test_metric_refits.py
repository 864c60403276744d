"""Each metric's figures against scikit-learn's refit and score of every set of flipped labels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import breakdown
from breakdown.api_schemas.metrics import METRICS
from breakdown.prover.drivers import searching_only

NAMES = ["precision", "f1", "roc_auc", "log_loss", "brier", "selection_gap"]
CLOSE = 1e-6


@dataclass
class Case:
    n_classes: int = 2
    n: int = 40
    rows: int = 1
    whose: int = 1
    weighted: bool = False
    is_sparse: bool = False
    threshold: float | None = None
    C: float = 0.15
    seed: int = 0

    def __post_init__(self):
        rng, count = np.random.default_rng(self.seed), self.n_classes
        labels = np.arange(self.n + 60) % count
        features = rng.normal(size=(len(labels), 3)) + 1.6 * np.eye(3)[labels]
        # Equal test rows of different classes tie under every model.
        features[-5:] = features[-10:-5]
        self.X, self.X_test = np.split(features, [self.n])
        self.y, self.y_test = np.split(labels, [self.n])
        self.groups = (self.X_test[:, 0] + rng.normal(size=60)).argsort().argsort() // 20
        self.weights = rng.uniform(0.2, 3, 60) if self.weighted else np.ones(60)
        self.estimator = LogisticRegression(C=self.C, solver="newton-cholesky", tol=1e-12)

    def figures(self, model):
        """Of a fitted classifier."""
        chances, truth = model.predict_proba(self.X_test), self.y_test
        predicted = model.predict(self.X_test)
        if self.threshold is not None:
            predicted = 1 * (chances[:, 1] > self.threshold)
        weighted, chosen = {"sample_weight": self.weights}, predicted == self.whose
        ranks = chances if self.n_classes > 2 else chances[:, 1]
        rates = np.bincount(self.groups, self.weights * chosen)
        precision, _, f1, _ = sklearn.precision_recall_fscore_support(
            truth == self.whose, chosen, average="binary", zero_division=0, **weighted
        )
        return {
            "precision": precision,
            "f1": f1,
            "roc_auc": sklearn.roc_auc_score(truth, ranks, multi_class="ovr", **weighted),
            "log_loss": sklearn.log_loss(truth, chances, **weighted),
            "brier": sklearn.brier_score_loss(truth, chances, **weighted),
            "selection_gap": np.ptp(rates / np.bincount(self.groups, self.weights)),
        }

    def refitted(self, labels, estimator=None):
        return self.figures(clone(estimator or self.estimator).fit(self.X, labels))

    def labels_of(self, witness):
        labels = self.y.copy()
        for each in witness.replacements:
            labels[each.row_indices] = int(each.label)
        return labels

    @cached_property
    def worst(self):
        found = []
        for size in range(self.rows + 1):
            moves = product(range(1, self.n_classes), repeat=size)
            for rows, steps in product(combinations(range(self.n), size), moves):
                labels = self.y.copy()
                labels[[*rows]] += np.array(steps, int)
                found.append(self.refitted(labels % self.n_classes))
        return {name: METRICS[name].worst(each[name] for each in found) for name in NAMES}

    def ask(self, call, model=None, **fields):
        form = sparse.csr_array if self.is_sparse else np.asarray
        spec = {"loss": "logistic", "C": self.C, "standardize": False}
        return call(
            model or spec,
            form(self.X),
            self.y,
            X_test=form(self.X_test),
            y_test=self.y_test,
            sample_weight_test=self.weights if self.weighted else None,
            groups_test=self.groups,
            threshold=self.threshold,
            effort="quick",
            **fields,
        )

    def guarantee(self, model=None, metrics=NAMES, draws=0, **fields):
        by = "group" if "selection_gap" in metrics else None
        asked = {"rows": self.rows, "metrics": metrics, "by": by, "class_value": self.whose}
        return self.ask(breakdown.guarantee, model, draws=draws, **asked, **fields)

    def criterion(self, name, limit):
        traits = METRICS[name]
        return {
            "type": "metric",
            "metric": name,
            "at_most" if traits.lower_is_better else "at_least": limit,
            "class_value": self.whose if traits.of_one_class else None,
            "by": "group" if traits.needs_groups else None,
        }


CASES = {
    "plain": Case(),
    "weighted, of the negative class": Case(weighted=True, whose=0, threshold=0.45, seed=1),
    "sparse": Case(is_sparse=True, seed=2),
    "three classes": Case(n_classes=3, n=36, whose=2, weighted=True, C=0.1),
    "three classes, unweighted": Case(n_classes=3, n=60, C=0.04, seed=3),
}


@pytest.mark.parametrize(
    ("key", "argument"),
    [
        *product(["plain", "weighted, of the negative class"], ["refits", "region", "balls"]),
        ("sparse", "balls"),
        ("three classes", "refits"),
        ("three classes, unweighted", "softmax_region"),
    ],
)
def test_the_true_worst_lies_between_proved_and_shown(key, argument):
    case = CASES[key]
    with searching_only(argument):
        result = case.guarantee()
    clean = case.refitted(case.y)
    for name in NAMES:
        found, sign, worst = getattr(result.metrics, name), METRICS[name].sign, case.worst[name]
        replayed = case.refitted(case.labels_of(result.witnesses[name]))[name]
        assert found.clean == pytest.approx(clean[name], abs=CLOSE), name
        assert found.shown == pytest.approx(replayed, abs=CLOSE), name
        assert found.proved is None or sign * found.proved <= sign * worst + 1e-9, name
        assert found.proved is not None or METRICS[name].is_share, name
        assert sign * (found.shown - worst) <= abs(found.clean - worst) / 2 + CLOSE, name
        if argument == "refits":
            # A figure of the scores gives up the room that is left for a solver's error.
            room = CLOSE if METRICS[name].is_share else 10 * CLOSE
            assert found.proved == pytest.approx(worst, abs=room), name


@pytest.mark.parametrize("key", ["plain", "three classes"])
@pytest.mark.parametrize("name", NAMES)
def test_a_gate_turns_at_the_true_worst(name, key):
    case, step = CASES[key], METRICS[name].sign * 1e-4
    for limit, verdict in ((case.worst[name] - step, "pass"), (case.worst[name] + step, "fail")):
        criterion = case.criterion(name, limit)
        gate = case.ask(breakdown.audit, criterion=criterion, tolerate=1 / case.n)
        assert gate.verdict == verdict
    replayed = case.refitted(case.labels_of(gate.witness))[name]
    assert gate.criterion_values.shown == pytest.approx(replayed, abs=CLOSE)
