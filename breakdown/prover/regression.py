"""The searches for proofs about a regression. Their checkers need no hints but how much to work."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from breakdown.budget import Budget
from breakdown.model.outcomes import LeastSquares
from breakdown.model.regression import RegressionProblem
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import OneProbe, Sign
from breakdown.proof.regression.errors import limits_of
from breakdown.proof.regression.hat import Hat, layouts_of
from breakdown.proof.regression.question import RegressionQuestion, space_of
from breakdown.proof.regression.sorting import Cells, SortedLimits
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.searches import Attempt, Found, Search, Task
from breakdown.solvers.regression import solve_regression

_PRODUCTS = (4e6, 4e7, 4e8)
_MOST_TIES = 4
"""How many counts a witness tries, where the best set only brings its probe to 0."""


class Sorting(Search[RegressionQuestion]):
    name = "sorting"

    def attempts(self, task: Task[RegressionQuestion], budget: Budget) -> Iterator[Attempt]:
        cells = Cells.of(task.question)

        def attempt(rows: int) -> Found:
            limits = SortedLimits(cells, min(rows, task.question.problem.n_rows))
            return Found(limits, dict, partial(self._culprit, cells, limits.m))

        yield attempt

    @staticmethod
    def _culprit(cells: Cells, m: int) -> Corruption | None:
        """The rows that lower the criterion's probe most, or else a cell that it needs."""
        question, clean = cells.question, Corruption.on(cells.question)
        if not isinstance(question.criterion, OneProbe):
            return None
        probes, vector = question.probes, question.probes.linear.vectors[0]
        needed = probes.at(question.fit.theta)[0] + cells.doubt(probes)[0]
        for count in range(m, m + _MOST_TIES):
            fall, rows = cells.fall(vector, count)
            if fall > needed:
                return clean.adding(rows, Edit.DROP)
        lost = np.flatnonzero(cells.emptiable(m) & (cells.weights(vector) != 0))
        smallest = min((cells.suspects[at] for at in lost), key=len, default=None)
        return None if smallest is None else clean.adding(smallest, Edit.DROP)


class Hats(Search[RegressionQuestion]):
    name = "hat"

    def attempts(self, task: Task[RegressionQuestion], budget: Budget) -> Iterator[Attempt]:
        """Each effort begins with the attempts of the lower ones, so it never proves less."""
        question, hats = task.question, dict[int, Hat]()
        count = len(layouts_of(question))
        for products in _PRODUCTS[: budget.pick(1, 2, 3)]:
            for layout in range(count):
                if budget.expired():
                    return
                if (before := hats.get(layout)) and before.most_columns >= len(before.units):
                    continue
                hat = before or Hat.of(question, products, layout)
                hats[layout] = replace(hat, products=products, expired=budget.expired)
                yield partial(self._closed, hats[layout], layout)

    @staticmethod
    def _closed(hat: Hat, layout: int, rows: int) -> Found | None:
        try:
            limits = limits_of(hat, hat.question.suspects.units_within(rows))
        except InvalidProof:
            return None
        return Found(limits, lambda: {"products": hat.products, "layout": layout})


def warm_hats() -> None:
    """Loads the kernels that a regression's proof calls."""
    rows, ones = np.linspace(-1, 1, 12)[:, None], np.ones(12)
    problem = RegressionProblem(rows, rows[:, 0] ** 3, ones, LeastSquares(), 0 * ones)
    fit, criterion = solve_regression(problem), Sign(0, 1.0)
    question = RegressionQuestion(
        space_of(problem), problem, fit, criterion=criterion, contamination=Drop()
    )
    limits_of(Hat.of(question, _PRODUCTS[0]), 1)
