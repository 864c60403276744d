"""Witnesses for a regression: bad rows that break it, or that leave its coefficient undefined."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from breakdown.arrays import Ints
from breakdown.attack.choices import Choices, with_their_groups, within_reach
from breakdown.attack.exchanges import Exchanges
from breakdown.attack.regression_campaign import Position, openings
from breakdown.budget import Budget
from breakdown.findings.refits import Refit, confirm, confirm_separation, referee
from breakdown.proof.changes import Edit
from breakdown.proof.corruption import Corruption
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.solvers.minima import refit_seconds

_MOST_UNDEFINING_SETS = 4


def regression_witnesses(question: RegressionQuestion, budget: Budget) -> Iterator[Refit | None]:
    """The best so far, after each campaign."""
    refits = budget.pick(0.3, 4, 40) / refit_seconds(question.problem)
    batches = int(np.clip(refits / 50, 2, 24))
    count = int(np.clip(refits / (8 * batches), 3, budget.pick(3, 12, 40)))
    best, most = None, within_reach(question, question.problem.n_rows)
    starts = openings(question, batches, int(np.clip(refits / 8, 6, 4 * count + 20)))
    for index, (campaign, start) in enumerate(islice(starts, count)):
        budget.progress(index / count, "searching for a witness")
        # A little past the best witness, since exchanges then win some back.
        limit, found = within_reach(question, most + most // 8 + 1), start
        for found in () if start.broken else campaign.grown(start, limit, budget):
            if found.broken:
                break
        exchanges = Exchanges(campaign, refits / (2 * count), budget, of_rows=True)
        broken = found if found.broken else None
        if broken is None and best is None:
            broken = exchanges.first(found, limit, _is_broken)
        if broken is not None:
            broken = campaign.pruned(broken, budget)
            if len(broken.corruption) <= most + 1 + most // 50:
                broken = exchanges.fewest(broken, _is_broken)
            if best is None or len(broken.corruption) < most:
                refit = confirm(question, broken.corruption, [question.fit], referee(budget))
                best, most = (refit, len(refit.corruption)) if refit.broken else (best, most)
        yield best
        if budget.expired():
            return


def _is_broken(position: Position) -> bool:
    return position.broken


def undefining_witness(question: RegressionQuestion, most: int, budget: Budget) -> Refit | None:
    """Up to `most` bad rows that leave no fit, or one that does not identify the coefficient."""
    exposed = question.suspects.exposed
    sets = [
        with_their_groups(question, rows, edit)
        for rows, edit in _undefining_sets(question, most, budget)
        if len(rows) and exposed[rows].all()
    ]
    for corruption in sorted(sets, key=len)[:_MOST_UNDEFINING_SETS]:
        if len(corruption) <= most and (refit := confirm_separation(question, corruption)).broken:
            return refit
    return None


def _undefining_sets(
    question: RegressionQuestion, most: int, budget: Budget
) -> Iterator[tuple[Ints, Edit]]:
    problem, edit = question.problem, question.contamination.edit
    free = problem.features[:, problem.stiffness == 0]
    dummies = [column == 1 for column in free.T if np.isin(column, (0, 1)).all()]
    # Where all the outcomes on one side of a dummy are at an end, its coefficient is infinite.
    for end, wrong in zip(problem.loss.outcome_range, (Edit.LOWER, Edit.RAISE), strict=True):
        for side in [True, *dummies, *map(np.logical_not, dummies)] if np.isfinite(end) else ():
            yield np.flatnonzero(side & (problem.outcomes != end)), edit or wrong
    if edit is not Edit.DROP or problem.regularization:
        return
    vectors, taken = question.probes.linear.vectors, Corruption.on(question)
    for column in problem.features[:, vectors[0, 1:] != 0].T:
        yield np.flatnonzero(column != np.median(column)), edit
    # Beside fixed effects it is not so plain which rows hold all that is known of a coefficient.
    projection = question.fit.projection
    while projection.identifies(vectors)[0]:
        shares = projection.influences(vectors)[0] ** 2 / (1 + 1e-9 - projection.leverages)
        count = min(len(taken) // 8 + 1, most - len(taken))
        rows = Choices.free(question, taken, shares).best(count).rows[0]
        if not len(rows) or budget.expired():
            return
        taken = taken.adding(rows, edit)
        projection = taken.as_trained(question).projection(question.fit.scores)
    yield taken.rows, edit
