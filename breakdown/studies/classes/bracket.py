"""A proved lower bound and a witness."""

from dataclasses import replace
from itertools import chain

from breakdown.attack.classes.witness import witnesses
from breakdown.budget import Budget
from breakdown.findings.classes import ClassBracket, ClassRefit, limits_of, settle
from breakdown.proof.classes.criteria import ClassCriterion, Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.classes.refits import EveryRefit
from breakdown.prover.classes import Search, all_refits, gap_searches, searches


def find_bracket(
    question: ClassQuestion,
    criterion: ClassCriterion,
    budget: Budget,
    tolerated: int | None = None,
    proving: bool = True,
) -> ClassBracket:
    """With a number of rows to tolerate, it stops once that is known to be safe or not."""
    if criterion.broken(question.fit.theta):
        return ClassBracket(0, ClassRefit.unchanged(question))
    bracket, search = ClassBracket(), witnesses(question, criterion, budget.part(0.0, 0.5))

    def attack(enough: int) -> ClassBracket:
        found = bracket
        with budget.dispensable():
            while (found.rows_upper or enough + 1) > enough and (witness := next(search, None)):
                if len(witness.corruption) < (found.rows_upper or question.problem.n_rows + 1):
                    found = replace(found, witness=witness)
        return found

    bracket = attack(1 if tolerated is None else question.problem.n_rows)
    goal = min(bracket.rows_upper or question.most_provable, question.most_provable)
    goal = goal if proving else 1
    if tolerated is not None:
        failed = bracket.rows_upper is not None and bracket.rows_upper <= tolerated
        goal = 1 if failed else min(goal, tolerated + 1)
    with budget.dispensable():
        right_angle = isinstance(criterion, Turn) and criterion.limit == 90
        by_gap = gap_searches(question, budget) if right_angle else iter(())
        for proof in chain(by_gap, searches(question, budget)) if goal > 1 else ():
            budget.progress(0.6, "proving")
            bracket = _raised(bracket, question, criterion, proof, goal, budget)
        bracket = _exhausted(bracket, question, criterion, goal, budget)
    if tolerated is not None and bracket.rows_lower <= tolerated:
        bracket = attack(tolerated)
    if bracket.rows_lower > (bracket.rows_upper or bracket.rows_lower):
        raise AssertionError("A witness is smaller than the proved bound.")
    return bracket


def with_possible_rows(
    bracket: ClassBracket, question: ClassQuestion, criterion: ClassCriterion, budget: Budget
) -> ClassBracket:
    """With a witness on the question's levels, if one is found."""
    first, levels, found = bracket.witness, question.levels, None
    if (
        first is None
        or levels is None
        or not len(levels.strays(first.corruption.used_inputs(question)))
    ):
        return bracket
    size = len(first.corruption)
    with budget.dispensable():
        for found in witnesses(question, criterion, budget):
            if len(found.corruption) <= size:
                break
    if found is None:
        return bracket
    if bracket.rows_lower > len(found.corruption):
        raise AssertionError("A witness is smaller than the proved bound.")
    return replace(bracket, witness=found, relaxed=first if size < len(found.corruption) else None)


def _raised(
    bracket: ClassBracket,
    question: ClassQuestion,
    criterion: ClassCriterion,
    search: Search,
    goal: int,
    budget: Budget,
) -> ClassBracket:
    """Gallops up from the count that is safe, then bisects. The goal only stops it."""
    safe, unsafe, best = bracket.rows_lower - 1, question.most_provable, None
    step = max(1, safe // 8)
    while safe + 1 < goal and unsafe - safe > max(1, safe // 25) and not budget.expired():
        m = min(safe + step, (safe + unsafe) // 2)
        if (found := search(m)) and criterion.holds_within(found.limits):
            safe, best, step = m, found, 3 * step
        else:
            unsafe = step = m
    # The number in a result is the checker's, from the hints as they are stored.
    grounds = [] if best is None else [best.grounds()]
    if grounds and criterion.holds_within(limits_of(question, safe, grounds)):
        return replace(bracket, rows_lower=safe + 1, grounds=grounds)
    return bracket


def _exhausted(
    bracket: ClassBracket,
    question: ClassQuestion,
    criterion: ClassCriterion,
    goal: int,
    budget: Budget,
) -> ClassBracket:
    while bracket.rows_lower < goal:
        budget.progress(0.9, "refitting every set of bad rows")
        if (found := all_refits(question, bracket.rows_lower, budget)) is None:
            break
        if criterion.holds_within(found.limits):
            bracket = replace(bracket, rows_lower=bracket.rows_lower + 1, grounds=[found.grounds()])
            continue
        assert isinstance(found.limits, EveryRefit)
        for corruption, theta, doubt in found.limits.refits:
            refit = criterion.broken(theta, doubt) and settle(question, corruption, theta, budget)
            if refit and refit.breaks(criterion):
                return replace(bracket, witness=refit)
        break
    return bracket
