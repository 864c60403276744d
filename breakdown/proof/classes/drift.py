"""What steps that are trained again do to the multinomial objective, and to its gradient."""

import math
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import centred, probabilities, score_slopes
from breakdown.model.kernels import squared_lengths
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.drift import balanced_masses, drift_of, moved_cells, penalty_scales
from breakdown.proof.steps.shares import Shares
from breakdown.proof.steps.statistics import Range, beyond_radius


class ClassDrift:
    """After up to so many bad rows. With no steps, every factor is 1 and nothing moves."""

    def __init__(self, question: ClassQuestion, rows: int) -> None:
        drift, frozen = drift_of(question, rows), question.problem.class_weights[:, 1]
        self.question, self.rows, self.theta = question, rows, centred(question.fit.theta)
        self.factors, self.weights = drift.weights, Range(*(frozen * end for end in drift.weights))
        self.scales = Range(*(np.append(1.0, end) for end in penalty_scales(question, drift)))
        """Of each entry of a class's θ."""
        if not np.isfinite(self.scales.high).all():
            raise InvalidProof("So many bad rows leave a scale unbounded.")
        self.moved, self.point_move = moved_cells(question, drift), beyond_radius(drift.fills)
        self.most_change = float(np.abs(np.append(self.factors, np.square(self.scales)) - 1).max())

    @cached_property
    def forces(self) -> "ClassForces | None":
        return ClassForces(self.question, self.rows, self.theta) if self.most_change else None


class ClassForces:
    """At the fit, the gradient gains a term for each column and each class, times its δ.

    A bad row's share of that sum, u, depends on its new label.
    """

    def __init__(self, question: ClassQuestion, rows: int, theta: Floats) -> None:
        self.question, self.shares = question, Shares(question, rows)
        problem, effect, shares = question.problem, effect_of(question), self.shares
        count, width = problem.shape
        slopes = score_slopes(problem, probabilities(problem, theta))
        members = (problem.labels == label for label in range(count))
        of_classes = [slopes[own].T @ problem.design[own] for own in members]
        of_columns = np.eye(width)[: shares.coordinates, None] * (theta * problem.stiffness)
        self._terms = np.concatenate([of_columns, of_classes]).reshape(-1, theta.size)
        low, high = shares.rest
        self._middles, self._halves = (high + low) / 2, (high - low) / 2 * (1 + ROUNDING)

        joining = np.zeros((count, count)) if shares.class_totals is None else shares.by_new_labels
        self._inserting = joining * effect.keeps
        self._relabelling = joining * (effect.flips or effect.adds_point) - joining[:, None]
        """old labels × new labels × classes: what a row of mass 1 adds to the classes' δs."""
        self._masses = balanced_masses(question)
        self._variances = None
        if shares.variances is not None and not effect.keeps:
            self._variances = shares.variances.of_rows(slice(None))

    def _by_points(self, values: Floats) -> Floats:
        """The variances' part of u at a new point is a blend of these, given each term's value."""
        if (variances := self.shares.variances) is None or not effect_of(self.question).adds_point:
            return np.zeros((1, values.shape[1]))
        values = values[variances.columns + 1] / variances.least_mass
        far = values * (variances.reach**2 / variances.clean)[:, None]
        return np.vstack([far, np.zeros(values.shape[1])]) - values.sum(axis=0)

    def lengths(self, axes: Floats) -> tuple[float, Floats, float]:
        """Times `axes`: of the rest, of u for each row and new label, and of a new point's u."""
        terms, shares = self._terms @ axes, self.shares
        middle, sides = self._middles @ terms, self._halves[:, None] * terms
        rest = np.abs(sides @ sides.T).sum() + 2 * np.abs(sides @ middle).sum() + middle @ middle
        of_classes, labels = terms[shares.coordinates :], self.question.problem.labels
        of_rows = _lengths(self._relabelling, of_classes)[labels] * self._masses[:, None]
        if shares.variances is not None and self._variances is not None:
            of_rows += _lengths(self._variances, terms[shares.variances.columns + 1])[:, None]
        if shares.extremes is not None:
            of_rows += (shares.extremes @ np.sqrt(squared_lengths(terms)))[:, None]
        of_point = math.sqrt(squared_lengths(self._by_points(terms)).max())
        return math.sqrt(rest), of_rows, of_point + _lengths(self._inserting, of_classes).max()

    def overlaps(self, axes: Floats) -> Floats:
        """For each row and new label, u's product with (e_old − e_new) ⊗ z, both times `axes`."""
        problem = self.question.problem
        images = self._terms[self.shares.coordinates :] @ axes @ axes.T
        scores = np.tensordot(problem.design, images.reshape(-1, *problem.shape), (1, 2))
        gaps = scores[np.arange(problem.n_distinct), :, problem.labels, None] - scores
        products = np.einsum("ikc,ick->ik", self._relabelling[problem.labels], gaps)
        return products * self._masses[:, None]

    def falls(self, steps: Floats) -> tuple[Floats, Floats, Floats]:
        """For each v, the most of −v·rest, of −v·u (new labels × rows), and at a point (labels)."""
        along, shares = -steps @ self._terms.T, self.shares
        rest = np.abs(along) @ self._halves + along @ self._middles
        of_classes, labels = along[:, shares.coordinates :], self.question.problem.labels
        relabelled = np.maximum(np.einsum("vc,ykc->vky", of_classes, self._relabelling), 0)
        of_rows = relabelled[:, :, labels] * self._masses
        if shares.variances is not None and self._variances is not None:
            of_columns = along[:, shares.variances.columns + 1]
            of_rows += np.maximum(of_columns @ self._variances.T, 0)[:, None]
        if shares.extremes is not None:
            of_rows += (np.maximum(-along, 0) @ shares.extremes.T)[:, None]
        of_point = np.maximum(of_classes @ self._inserting.T, 0)
        return rest, of_rows, of_point + self._by_points(along.T).max(axis=0, initial=0)[:, None]


def _lengths(blends: Floats, vectors: Floats) -> Floats:
    """At least those of blends @ vectors, which may be too large to form."""
    products = vectors @ vectors.T
    products += ROUNDING * np.diag(products.diagonal())
    return np.sqrt(np.abs(((blends @ products) * blends).sum(axis=-1)))
