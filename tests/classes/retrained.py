"""A scikit-learn pipeline as a question with steps, and its refits on every bad row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Category, Imputer, Scaler, Steps
from breakdown.proof.contamination import CONTAMINATIONS
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.prover.drivers import SEARCHES
from breakdown.prover.searches import Task
from breakdown.solvers.fitting import fit_model

NEW_LEVEL = 99
LIBLINEAR = ModelSpec(LOSSES["squared_hinge"], intercept_scaling=1.0)


def logistic(C, **options):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-11, **options)


def linear_svc(C):
    return LinearSVC(C=C, class_weight="balanced", dual=False, tol=1e-10)


def clouds(sizes, far=0.0, missing=0, apart=2):
    """Two numbers and a level. The first row is `far` out, and some rows lack the first number."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    numbers = apart * np.eye(3)[labels, :2] + rng.normal(size=(len(labels), 2))
    numbers[0, 0] += far
    numbers[1 + rng.permutation(len(labels) - 1)[:missing], 0] = np.nan
    return np.column_stack([numbers, rng.integers(3, size=len(labels))]), labels


@dataclass
class Case:
    """It imputes and may scale the numbers, and encodes the level."""

    raw: np.ndarray
    labels: np.ndarray
    classifier: object
    threat: str
    scaled: bool = True
    sparse_rows: bool = False
    spec: ModelSpec = ModelSpec(LOSSES["logistic"])  # noqa: RUF009  It is frozen.

    def fitted(self, raw, labels):
        numbers = make_pipeline(SimpleImputer(), *[StandardScaler()] * self.scaled)
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        columns = make_column_transformer((numbers, [0, 1]), (levels, [2]))
        return make_pipeline(columns, clone(self.classifier)).fit(raw, labels)

    @cached_property
    def clean(self):
        return self.fitted(self.raw, self.labels)

    def inputs(self, raw):
        rows = self.clean[0].transform(raw)
        return sparse.csr_array(rows) if self.sparse_rows else rows

    @cached_property
    def units(self):
        return 1 / self.clean[0].transformers_[0][1][-1].scale_ if self.scaled else np.ones(2)

    @cached_property
    def question(self):
        count, last = self.labels.max() + 1, self.clean[-1]
        balanced = self.classifier.get_params().get("class_weight") == "balanced"
        weights = len(self.labels) / count / np.bincount(self.labels) if balanced else [1.0] * count
        spec = replace(self.spec, inverse_strength=last.C, standardize=False, n_classes=count)
        spec = replace(spec, class_weight=tuple(weights))
        targets = self.labels if count > 2 else 2.0 * self.labels - 1
        fitted = fit_model(self.inputs(self.raw), targets, spec, Budget("quick"), whole=True)
        fill, missing = self.clean[0].transform([[np.nan, 0, 0]])[0, 0], np.isnan(self.raw).sum()
        steps = Steps(
            (Scaler("standard", np.arange(2), self.units),) * self.scaled,
            (Imputer("mean", 0, fill, int(missing)),) * bool(missing),
            (Category(np.arange(2, 5)),),
            "weights" if balanced else None,
        )
        threat = CONTAMINATIONS[self.threat]()
        return replace(question_of(fitted), contamination=threat, steps=steps)

    def new_rows(self):
        """At the radius, with a known level or a new one, and perhaps with a missing cell."""
        question, found = self.question, []
        middle = np.nanmean(self.raw[:, :2], axis=0)
        for level, turn in zip([0, NEW_LEVEL] * 4, np.arange(8) * np.pi / 4, strict=True):
            left = self.clean[0].transform([[*middle, level]])[0] - question.mean_input
            length = np.sqrt(question.radius**2 - left @ left) * (1 - 1e-9)
            row = middle + length * np.array([np.cos(turn), np.sin(turn)]) / self.units
            found.append([*row, level])
        return found + [[np.nan, *found[2][1:]]] * bool(question.steps.imputers)

    def bad_tables(self):
        """With one bad row: every flip or drop, or new rows in place of the first and the last."""
        raw, labels, count = self.raw, self.labels, self.labels.max() + 1
        places = np.arange(len(labels))
        if self.threat == "drop":
            return [(raw[places != at], labels[places != at]) for at in places]
        if self.threat == "label_flip":
            steps = [step * (places == at) for at in places for step in range(1, count)]
            return [(raw, (labels + step) % count) for step in steps]
        kept = [places] if self.threat == "insert" else [places[1:], places[:-1]]
        return [
            (np.vstack([raw[rows], row]), np.append(labels[rows], label))
            for rows in kept
            for row in self.new_rows()
            for label in range(count)
        ]

    @cached_property
    def refits(self):
        return [self.fitted(*table) for table in self.bad_tables()]

    def coefficients(self, pipeline):
        """Of the clean inputs, for a pipeline that scales."""
        scales = pipeline[0].transformers_[0][1][-1].scale_ * self.units
        return pipeline[-1].coef_[:, :5] / np.append(scales, np.ones(3))

    def limits(self, method, frozen=False):
        """The checker's, for one bad row."""
        question = replace(self.question, steps=None) if frozen else self.question
        found = next(SEARCHES[method].attempts(Task(question, 1.0), Budget("quick")))(1)
        return checked_limits(question, 1, [Grounds(method, found.hints())], None)

    @cached_property
    def probed(self):
        """Near the rows and far from them, with a missing cell, and with a new level."""
        grid = [[x, y, 1] for x in (-30, -3, 0, 1, 3, 30) for y in (-30, -2, 0, 2, 30)]
        lacking = [[np.nan, y, 2] for y in (-2, 0, 2)] * bool(self.question.steps.imputers)
        return np.array([*grid, *lacking, [0, 0, NEW_LEVEL]])

    def _leads(self, pipeline):
        """For each class in turn, its score less the best other on each probed row."""
        scores = pipeline.decision_function(self.probed)
        if scores.ndim == 1:
            return np.append(-scores, scores)
        classes = range(scores.shape[1])
        return np.concatenate([scores[:, k] - np.delete(scores, k, 1).max(axis=1) for k in classes])

    def shares_used(self, method, frozen=False):
        """Of the room that the limits leave each lead, the most that a refit takes."""
        rows, count = self.probed, self.labels.max() + 1
        inputs, classes = self.inputs(np.tile(rows, (count, 1))), np.arange(count).repeat(len(rows))
        leads, clean = self.question.leads_at(inputs, classes), self._leads(self.clean)
        assert np.allclose(leads.at(self.question.fit.theta), clean, atol=1e-4)
        lowest = np.min([*map(self._leads, self.refits)], axis=0)
        rooms = clean - self.limits(method, frozen).least(leads)
        return ((clean - lowest) / rooms).reshape(count, -1).max(axis=0)
