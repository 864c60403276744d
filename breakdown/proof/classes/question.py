"""What is asked of a linear model of several classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.model.levels import Levels
from breakdown.model.space import Space
from breakdown.proof.contamination import Contamination
from breakdown.proof.question import Question, direction_of


@dataclass(frozen=True)
class ClassQuestion:
    space: Space
    """It holds every minimiser: where bad rows can be new points, it is not narrowed."""
    problem: ClassProblem
    fit: ClassFit
    contamination: Contamination
    levels: Levels | None = None
    """As in `Question`."""

    def side(self, place: int) -> Question:
        """That class against the rest. One bad row here is at most one there."""
        problem, (rest, own) = self.problem.side(place), self.problem.class_weights[place].tolist()
        fit = self.fit.sides[place] if self.fit.sides else problem.at(self.fit.theta[place])
        direction = direction_of(problem, fit.beta, "euclidean")
        return Question(
            self.space,
            problem,
            (rest, own),
            fit,
            fit.beta,
            direction,
            "euclidean",
            self.contamination,
            levels=self.levels,
        )

    @cached_property
    def geometry(self) -> Question:
        """For what the classes share: the mean row, the distances and the radius."""
        return self.side(0)

    def vectors_at(self, inputs: Floats) -> Floats:
        """For each standardised row the z whose product with a class's θ is that class's score."""
        ones = np.full(len(inputs), self.problem.intercept_scaling > 0)
        return np.column_stack([ones, self.space.embed(inputs)])

    @property
    def coefficient_vectors(self) -> Floats:
        """Likewise for each standardised column's coefficient."""
        columns = self.space.rows.shape[1]
        axes = np.eye(columns) if self.space.rotation is None else self.space.rotation
        return np.pad(axes, ((0, 0), (1, 0)))

    def point_odds(self, theta: Floats) -> Floats:
        """For each class, at least the log odds against it at any point that a bad row may take."""
        middle, radius = self.geometry.point_ball
        gaps = theta[None] - theta[:, None]
        highest = gaps @ np.append(1, middle) + radius * np.linalg.norm(gaps[..., 1:], axis=2)
        np.fill_diagonal(highest, -np.inf)
        return np.logaddexp.reduce(highest, axis=1)

    @property
    def most_provable(self) -> int:
        """The largest `rows_lower`: the proofs need every class to remain."""
        problem = self.problem
        return problem.n_rows + 1 if self.contamination.inserts else int(problem.counts.min())
