"""The searches for proofs about a regression. Their checkers need no hints but how much to work."""

from collections.abc import Iterator
from functools import partial

from breakdown.budget import Budget
from breakdown.proof.regression.drops import DropLimits
from breakdown.proof.regression.hat import Hat, factor_among_features
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.searches import Attempt, Found, Search, Task


class Hats(Search[RegressionQuestion]):
    name = "hat"

    def attempts(self, task: Task[RegressionQuestion], budget: Budget) -> Iterator[Attempt]:
        question, products = task.question, budget.pick(4e6, 4e7, 4e8)
        for dummies in (False, True)[: 1 + (factor_among_features(question.problem) is not None)]:
            yield partial(self._closed, Hat.of(question, products, dummies), dummies)

    @staticmethod
    def _closed(hat: Hat, dummies: bool, rows: int) -> Found | None:
        try:
            limits = DropLimits(hat, hat.question.suspects.units_within(rows))
        except InvalidProof:
            return None
        return Found(limits, lambda: {"products": hat.products, "dummies": dummies})
