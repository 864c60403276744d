"""A region's limits, where steps are trained again, against refits of scikit-learn's pipelines."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Category, Imputer, Scaler, Steps
from breakdown.proof.contamination import Bounded, Drop, Insert, LabelFlip
from breakdown.prover.drivers import find_grounds, searching_only
from breakdown.solvers.fitting import fit_model

N, NUMBERS = 36, ["a", "b"]
SCALERS = {"standard": StandardScaler, "robust": RobustScaler, "min_max": MinMaxScaler}
LOGISTIC = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-12)


def table(n, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": rng.lognormal(0, 0.8, n), "b": rng.normal(size=n)})
    rows["site"] = np.resize(["m", "n", "p"], n)
    y = (np.log(rows["a"]) + rows["b"] + (rows["site"] == "m") + rng.normal(size=n) > 1) * 1
    rows.loc[::5, "b"] = np.nan
    return rows, y.to_numpy()


@dataclass
class Case:
    threat: object
    last: object = LOGISTIC
    scaler: str = "standard"
    fill: str = "mean"
    drop: str | None = None
    scales_levels: bool = False
    tolerance: float = 0.0
    n: int = N

    def __post_init__(self):
        self.X, self.y = table(self.n, 0)
        self.test = table(12, 1)[0]
        encoder = OneHotEncoder(drop=self.drop, handle_unknown="ignore", sparse_output=False)
        if not self.drop:
            self.test.loc[0, "site"] = "a"
        numbers, scaler = SimpleImputer(strategy=self.fill), SCALERS[self.scaler]()
        numbers = numbers if self.scales_levels else make_pipeline(numbers, scaler)
        columns = make_column_transformer((numbers, NUMBERS), (encoder, ["site"]))
        self.model = make_pipeline(columns, *[scaler] * self.scales_levels, self.last)
        self.seen = clone(self.model).fit(self.X, self.y)[:-1].transform

    def question(self):
        inputs, last = self.seen(self.X), self.last
        loss = {LogisticRegression: "logistic", RidgeClassifier: "square", SVC: "hinge"}
        scaling = 1.0 if isinstance(last, LinearSVC) else np.inf
        spec = ModelSpec(
            LOSSES[loss.get(type(last), "squared_hinge")],
            inverse_strength=getattr(last, "C", None) or 1 / (2 * last.alpha),
            class_weight=last.class_weight or (1.0, 1.0),
            standardize=False,
            intercept_scaling=scaling if getattr(last, "fit_intercept", True) else 0.0,
        )
        fitted = fit_model(inputs, 2.0 * self.y - 1, spec, Budget(), whole=True)
        blank = self.seen(self.X[:1].assign(a=np.nan, b=np.nan))[0]
        scaled = np.arange(inputs.shape[1] if self.scales_levels else 2)
        steps = Steps(
            (Scaler(self.scaler, scaled, np.ones(len(scaled))),),
            tuple(
                Imputer(self.fill, at, blank[at], int(self.X[name].isna().sum()))
                for at, name in enumerate(NUMBERS)
            ),
            (Category(np.arange(2, inputs.shape[1]), bool(self.drop)),),
            "rows" if last.class_weight else None,
        )
        asked = {"contamination": self.threat, "steps": steps, "tolerance": self.tolerance}
        return replace(question_of(fitted), **asked)

    def bad_tables(self, question):
        X, y = self.X, self.y
        if not self.threat.places:
            for at in range(N):
                flips = isinstance(self.threat, LabelFlip)
                yield (X, y ^ (np.arange(N) == at)) if flips else (X.drop(at), np.delete(y, at))
            return
        cells = itertools.product([np.nan, 3.5], [np.nan, -1.5], "ampz", [0, 1])
        for *row, label in cells:
            new = pd.DataFrame([row], columns=X.columns)
            near = np.linalg.norm(self.seen(new) - question.mean_input) <= question.radius
            if near:
                kept = np.arange(self.n) != (-1 if self.threat.inserts else X["a"].argmax())
                yield pd.concat([X[kept], new]), np.append(y[kept], label)

    def margins(self, question, effort="quick"):
        """By how much every refit's test scores stay within the limits."""
        probes = question.scores_at(self.seen(self.test))

        def tighten(limits, part):
            limits.least(probes[:2], np.full(2, np.inf))

        with searching_only("region"):
            proposed = find_grounds(question, 1, Budget(effort), len(probes), tighten)
        limits = proposed.checked(question, 1)
        low, high = limits.least(probes), -limits.least(-probes)
        scores = [
            clone(self.model).fit(*bad).decision_function(self.test)
            for bad in self.bad_tables(question)
        ]
        assert len(scores) > 10
        return np.minimum(np.min(scores, axis=0) - low, high - np.max(scores, axis=0))


def balanced(last):
    return clone(last).set_params(class_weight="balanced")


CASES = {
    "drops": lambda: Case(Drop()),
    "drops, robust": lambda: Case(Drop(), scaler="robust", fill="median", drop="first"),
    "drops, min-max": lambda: Case(Drop(), scaler="min_max", fill="median"),
    "drops, balanced": lambda: Case(Drop(), balanced(LOGISTIC), scales_levels=True),
    "drops, no intercept": lambda: Case(Drop(), clone(LOGISTIC).set_params(fit_intercept=False)),
    "drops, liblinear": lambda: Case(Drop(), LinearSVC(C=0.02, tol=1e-12)),
    "drops, early stop": lambda: Case(Drop(), LogisticRegression(C=0.1, tol=2e-3), tolerance=2e-3),
    "flips, balanced": lambda: Case(LabelFlip(), balanced(LOGISTIC)),
    "flips, balanced ridge": lambda: Case(LabelFlip(), balanced(RidgeClassifier(20))),
    "inserts, balanced": lambda: Case(Insert(), balanced(LOGISTIC), n=60),
    "inserts, ridge": lambda: Case(Insert(), RidgeClassifier(150), n=100),
    "inserts, first level": lambda: Case(Insert(), drop="first", n=200),
    "replacements, scaled levels": lambda: Case(Bounded(), drop="first", scales_levels=True, n=150),
}


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("name", CASES)
def test_every_refit_of_the_pipeline_is_within_the_limits(name):
    case = CASES[name]()
    margins = case.margins(case.question(), "standard" if name == "drops" else "quick")
    assert margins.min() > 0
    # Only the row whose level is unknown may have no limits, and only where a new row can share it.
    assert np.isfinite(margins[int(case.threat.places and not case.drop) :]).all()
    assert np.median(margins) < 1


@pytest.mark.parametrize("name", ["drops", "drops, min-max"])
def test_limits_with_the_steps_frozen_would_be_false(name):
    case = CASES[name]()
    assert case.margins(replace(case.question(), steps=None)).min() < 0


def test_a_search_over_the_penalty_is_held_to_each_candidate():
    case, strengths = Case(Drop()), (0.01, 0.1, 0.5)
    question = case.question()
    penalties = tuple((1 / (2 * N * each), 0.0) for each in strengths)
    tuned = replace(question, steps=replace(question.steps, penalties=penalties))
    for each in (strengths[0], strengths[-1]):
        case.model.steps[-1] = ("last", clone(LOGISTIC).set_params(C=each))
        assert 0 < case.margins(tuned).min() < 0.3
    assert case.margins(question).min() < 0
