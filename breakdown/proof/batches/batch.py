"""Many problems that each differ from the clean one in a few rows, and their derivatives.

Objectives are sums over the rows. A θ is outputs × width, with one output for two classes and one
for each class of a multinomial model. Arrays have the problems along their first axis, which has
length 1 where all share the values.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.losses import LOSSES, Loss
from breakdown.model.problem import TrainingProblem
from breakdown.sparse_rows import as_array


@dataclass(frozen=True)
class Shared:
    """What no set of bad rows changes."""

    design: Floats
    """Each row's z = (1, x), with 0 in place of 1 if there is no intercept."""
    labels: Ints
    masses: Floats
    """Each row's weight before its class's, for all its copies."""
    loss: Loss
    outputs: int
    stiffness: Floats
    """The ridge is ½ Σ stiffness·θ²."""
    lasso: Floats
    """The factor on the size of each entry of θ."""
    gauge: Floats
    """The softmax ignores the sum of the classes' θ. Where no ridge fixes it, ½ Σ gauge·sum²
    does, which picks the minimiser whose sum is 0."""

    @classmethod
    def of(cls, problem: TrainingProblem, labels: Ints, masses: Floats, outputs: int) -> Self:
        ones, scaling = np.ones(problem.dimension), problem.intercept_scaling
        constant = np.full(problem.n_distinct, float(problem.has_intercept))
        design = np.column_stack([constant, as_array(problem.features)])
        units = np.append(1 / (scaling or np.inf), ones)
        stiffness = 2 * problem.n_rows * problem.ridge * units**2
        lasso = problem.n_rows * problem.lasso * units
        # An intercept that is held at 0 meets no row, so any stiffness keeps it there.
        stiffness[0] += not problem.has_intercept
        gauge = (stiffness == 0) * (outputs > 1) * (masses @ design**2) / outputs**3
        return cls(design, labels, masses, problem.loss, outputs, stiffness, lasso, gauge)

    def scores(self, thetas: Floats) -> Floats:
        """problems × outputs × rows"""
        flat = thetas.reshape(-1, thetas.shape[2]) @ self.design.T
        return flat.reshape(len(thetas), self.outputs, -1)

    def slopes(self, scores: Floats, labels: Ints) -> Floats:
        """Of the loss in each score. It may overwrite the scores."""
        labels = labels[..., None, :]
        if self.outputs > 1:
            chances = softmax_of(scores)
            chances -= (labels == np.arange(self.outputs)[:, None]).astype(scores.dtype)
            return chances
        if self.loss != LOSSES["logistic"]:
            signs = 2.0 * labels - 1
            return signs * self.loss.slope(signs * scores)
        # This is several times quicker than the loss's own table, and most of a descent's work.
        np.exp(np.negative(scores, out=scores), out=scores)
        scores += 1
        np.reciprocal(scores, out=scores)
        scores -= labels.astype(scores.dtype)
        return scores

    def matrix(self, curvatures: Floats, stiffness: Floats) -> Floats:
        """A Hessian over θ as one long vector. `curvatures` are outputs × outputs × rows."""
        count, width = self.outputs, len(stiffness)
        matrix = np.zeros((count, width, count, width))
        for j in range(count):
            for k in range(j + 1):
                block = (self.design.T * curvatures[j, k]) @ self.design
                block[np.diag_indices(width)] += self.gauge + stiffness * (j == k)
                matrix[j, :, k] = matrix[k, :, j] = block
        return matrix.reshape(count * width, -1)


def softmax_of(scores: Floats) -> Floats:
    """Along the second axis. It overwrites the scores."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def softmax_curvatures(chances: Floats) -> Floats:
    """Σ pⱼpₖ(eⱼ − eₖ)(eⱼ − eₖ)ᵀ over the pairs, from … × classes × rows. No p need sum to 1."""
    same = np.eye(chances.shape[-2])[:, :, None]
    links = chances[..., None, :] * chances[..., None, :, :] * (1 - same)
    return same * links.sum(axis=-2, keepdims=True) - links


@dataclass(frozen=True)
class Batch:
    shared: Shared
    rows: Ints
    """problems × changes"""
    lost: Floats
    """The mass that each change takes from its row."""
    labels: Ints
    gained: Floats
    """The mass that it puts back, under that new label."""
    class_weights: Floats
    """problems × classes"""
    scales: Floats
    """problems × width: the penalty is on θ times these."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Ints | Bools) -> Self:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        own = {name: each[places] for name, each in arrays.items() if len(each) == len(self)}
        return replace(self, **own)

    def in_single_precision(self) -> Self:
        """For a rough descent, which it makes three times as quick."""

        def shortened(whole: Any) -> Any:
            arrays = {each.name: getattr(whole, each.name) for each in fields(whole)}
            own = {k: v for k, v in arrays.items() if getattr(v, "dtype", None) == np.float64}
            return replace(whole, **{name: each.astype(np.float32) for name, each in own.items()})

        return replace(shortened(self), shared=shortened(self.shared))

    def keys(self) -> list[bytes]:
        """Problems with the same key are the same."""
        arrays = (getattr(self, each.name) for each in fields(self)[1:])
        shaped = [np.broadcast_to(each, (len(self), each.shape[1])) for each in arrays]
        return [row.tobytes() for row in np.hstack(shaped)]

    @cached_property
    def weights(self) -> Floats:
        """Of each row, before the changes."""
        return self.class_weights[:, self.shared.labels] * self.shared.masses

    @cached_property
    def changed_weights(self) -> tuple[Floats, Floats]:
        """What each change takes, and what it puts back."""
        old, new = self.shared.labels[self.rows], self.labels
        old_weights, new_weights = (
            np.take_along_axis(self.class_weights, y, 1) for y in (old, new)
        )
        return old_weights * self.lost, new_weights * self.gained

    @cached_property
    def _changed_scores(self) -> Ints:
        """problems × outputs × changes: their places among all the scores."""
        firsts = np.arange(len(self) * self.shared.outputs) * len(self.shared.labels)
        return firsts.reshape(len(self), -1, 1) + self.rows[:, None]

    @cached_property
    def stiffness(self) -> Floats:
        return self.shared.stiffness * self.scales**2

    @cached_property
    def lasso(self) -> Floats:
        return self.shared.lasso * self.scales

    def written_out(self) -> tuple[Ints, Floats]:
        """Each row's label and weight in each problem. A flip must take all of a row's copies."""
        shared, problems = self.shared, np.arange(len(self))[:, None]
        labels = np.tile(shared.labels, (len(self), 1))
        weights = np.tile(shared.masses, (len(self), 1))
        changes = (self.labels - shared.labels[self.rows]) * (self.gained > 0)
        np.add.at(labels, (problems, self.rows), changes)
        np.add.at(weights, (problems, self.rows), self.gained - self.lost)
        return labels, np.maximum(weights, 0) * np.take_along_axis(self.class_weights, labels, 1)

    def gradient(self, thetas: Floats, scores: Floats | None = None) -> Floats:
        """Without any ℓ1 penalty. It overwrites the `scores`."""
        shared, (taken, put) = self.shared, self.changed_weights
        scores = shared.scores(thetas) if scores is None else scores
        at_changes = scores.ravel()[self._changed_scores]
        changes = put[:, None] * shared.slopes(at_changes.copy(), self.labels)
        changes -= taken[:, None] * shared.slopes(at_changes, shared.labels[self.rows])
        slopes = shared.slopes(scores, shared.labels)
        slopes *= self.weights[:, None]
        np.add.at(flat := slopes.ravel(), self._changed_scores.ravel(), changes.ravel())
        gradient = (flat.reshape(-1, slopes.shape[2]) @ shared.design).reshape(thetas.shape)
        gradient += self.stiffness[:, None] * thetas
        if shared.gauge.any():
            gradient += shared.gauge * thetas.sum(axis=1, keepdims=True)
        return gradient

    def shortest(self, gradient: Floats, thetas: Floats) -> Floats:
        """The shortest subgradient, once the ℓ1 penalty's is added."""
        if not self.shared.lasso.any():
            return gradient
        lasso = self.lasso[:, None]
        return gradient + np.where(
            thetas, lasso * np.sign(thetas), np.clip(-gradient, -lasso, lasso)
        )
