"""What retrained steps add to the gradient, as far as that does not depend on a box.

They add a sum of δₛ·(baseₛ + rateₛ·τₛ)·Aₛ over a few *sites*, with τₛ = Aₛ·d. A site is a
coordinate, whose δ is the change in its ridge, or a class's total gradient, whose δ is the change
in its weight.
"""

from collections.abc import Iterator

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.rigour import effect_of
from breakdown.proof.steps.drift import balanced_masses
from breakdown.proof.steps.shares import Shares


class Sites(Shares):
    question: BinaryQuestion

    def __init__(
        self, question: BinaryQuestion, m: int, sigma: Floats, penalty: Floats, rising: int | None
    ) -> None:
        super().__init__(question, m, rising)
        problem, self.penalty = question.problem, penalty
        signed = sigma * problem.signs * np.equal.outer([0, 1], problem.labels)
        gradients = np.column_stack([signed.sum(axis=1), signed @ problem.features])
        self.vectors = np.vstack([np.eye(len(penalty))[: self.coordinates], gradients])
        self.base, self.rate = np.ones(len(self.vectors)), np.zeros(len(self.vectors))
        if Part.SCALES in self.parts:
            self.rate[1:-2], self.base[1:-2] = penalty[1:], penalty[1:] * question.fit.beta

    def by_rows(self, rows: slice) -> Iterator[tuple[Ints, Floats]]:
        """Some sites, and what each copy adds to their δs when it goes bad, or a share of that."""
        effect, labels = effect_of(self.question), self.question.problem.labels[rows]
        if self.variances is not None and not effect.keeps:
            yield self.variances.columns + 1, self.variances.of_rows(rows)
        if self.class_totals is not None and not effect.keeps:
            joined = self.by_new_labels[1 - labels] * (effect.flips or effect.adds_point)
            masses = balanced_masses(self.question)[rows, None]
            yield np.array([-2, -1]), masses * (joined - self.by_new_labels[labels])
