"""The searches for proofs about a regression. Their checkers need no hints but how much to work."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from breakdown.budget import Budget
from breakdown.proof.changes import Edit
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import OneProbe
from breakdown.proof.regression.hat import Hat, factor_among_features
from breakdown.proof.regression.moves import limits_of
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.regression.sorting import Cells, SortedLimits
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.searches import Attempt, Found, Search, Task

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
        question, hats = task.question, dict[bool, Hat]()
        drops = question.contamination.edit is Edit.DROP
        has_dummies = drops and factor_among_features(question.problem) is not None
        for products in _PRODUCTS[: budget.pick(1, 2, 3)]:
            for dummies in (False, True)[: 1 + has_dummies]:
                if budget.expired():
                    return
                if (before := hats.get(dummies)) and before.most_columns >= len(before.units):
                    continue
                hat = before or Hat.of(question, products, dummies)
                hats[dummies] = replace(hat, products=products, expired=budget.expired)
                yield partial(self._closed, hats[dummies], dummies)

    @staticmethod
    def _closed(hat: Hat, dummies: bool, rows: int) -> Found | None:
        try:
            limits = limits_of(hat, hat.question.suspects.units_within(rows))
        except InvalidProof:
            return None
        return Found(limits, lambda: {"products": hat.products, "dummies": dummies})
