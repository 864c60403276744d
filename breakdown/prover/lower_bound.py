"""The most rows that any argument proves safe for a question's criterion."""

from dataclasses import replace
from itertools import chain

from breakdown.budget import Budget
from breakdown.findings.bracket import LowerBound
from breakdown.findings.gap import Gap
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.question import Question
from breakdown.proof.refits import Refits
from breakdown.proof.sparse.question import SparseQuestion
from breakdown.proof.stopping import where_solvers_stop
from breakdown.prover.limits import (
    Found,
    Search,
    all_refits,
    ball_searches,
    cover_searches,
    refitter,
    region_searches,
)
from breakdown.prover.sparse import affords_a_tree
from breakdown.prover.tree.search import prove

_SHARE_OF_A_COVER = 0.7
_WORK_FOR_EACH_COUNT = 1.0


def lower_bound(question: Question, gap: Gap | None, goal: int, budget: Budget) -> LowerBound:
    """`gap` is for the criterion's half-space, if it is one.

    The goal only stops the search: what is tried, and in which order, does not depend on it.
    """
    bound, searches = LowerBound(), region_searches(question, _WORK_FOR_EACH_COUNT, budget)
    for search in ball_searches(question, len(question.probes), budget, plain=True):
        bound = _raised(bound, question, search, goal, budget)
    if isinstance(question, SparseQuestion):
        return _exhausted(bound, question, goal, budget)
    with_tree = affords_a_tree(question, budget)
    if question.right_angle and not with_tree and bound.rows_lower > 1:
        return bound
    # The tree is the stronger at 90°, where very many rows are bad, and it bounds the gap too.
    tree_first = gap is not None and question.right_angle
    if gap is not None and with_tree and tree_first:
        bound = _by_tree(bound, gap, goal, budget.part(0, 0.7))
    if gap is None:
        searches = chain(searches, cover_searches(question, _SHARE_OF_A_COVER, budget))
    for search in searches:
        bound = _raised(bound, question, search, goal, budget)
    if gap is not None and with_tree and not tree_first and bound.rows_lower < goal:
        bound = _by_tree(bound, gap, goal, budget.part(0.3, 0.9))
    return _exhausted(bound, question, goal, budget)


def _by_tree(bound: LowerBound, gap: Gap, goal: int, budget: Budget) -> LowerBound:
    tree = prove(gap.question, gap.fit, gap.minus, goal, budget)
    return LowerBound(tree.rows_lower, tree) if tree.rows_lower >= bound.rows_lower else bound


def _holds(question: Question, rows: int, found: Found | None) -> bool:
    if found is None:
        return False
    return question.criterion.holds_within(
        question, where_solvers_stop(question, rows, found.limits)
    )


def _raised(
    bound: LowerBound, question: Question, search: Search, goal: int, budget: Budget
) -> LowerBound:
    """Gallops up from the count that is safe, then bisects to within a few in a hundred."""
    safe, best = bound.rows_lower - 1, None
    unsafe, step = question.most_provable, max(1, safe // 10)
    growth = 4 if safe == 0 else 2
    while safe + 1 < goal and unsafe - safe > max(1, safe // 40) and not budget.expired():
        m = min(safe + step, (safe + unsafe) // 2)
        budget.progress(0.0, "proving")
        found = search(m)
        if _holds(question, m, found):
            safe, best, step = m, found, step * growth
        else:
            unsafe = step = m
    return bound if best is None else _checked(bound, question, safe, best.grounds())


def _checked(bound: LowerBound, question: Question, safe: int, grounds: Grounds) -> LowerBound:
    """The number in a result is the checker's, from the hints as they are stored."""
    limits = checked_limits(question, safe, [grounds], refitter(question))
    holds = question.criterion.holds_within(question, limits)
    return replace(bound, rows_lower=safe + 1, grounds=grounds) if holds else bound


def _exhausted(bound: LowerBound, question: Question, goal: int, budget: Budget) -> LowerBound:
    while bound.rows_lower < min(goal, question.most_provable):
        budget.progress(0.9, "refitting every set of bad rows")
        found = all_refits(question, bound.rows_lower, budget)
        if found is None:
            break
        if not _holds(question, bound.rows_lower, found):
            assert isinstance(found.limits, Refits)
            refits = zip(found.limits.corruptions, found.limits.thetas, strict=True)
            broken = (
                rows for rows, theta in refits if question.broken(rows.applied(question), theta)
            )
            return replace(bound, culprit=next(broken, None))
        bound = replace(bound, rows_lower=bound.rows_lower + 1, grounds=found.grounds())
    return bound
