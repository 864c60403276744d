"""The answer to a breakdown question: a proved lower bound and a witness.

The maxbias curve is the largest turn that is found with each smaller number of bad rows.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from breakdown.attack.campaign import advance, openings
from breakdown.attack.choices import is_narrowed, within_reach
from breakdown.attack.harm import attacks_on
from breakdown.attack.witness import separating_witness, witnesses
from breakdown.budget import Budget
from breakdown.findings.bracket import Bracket, LowerBound, certified_gap
from breakdown.findings.gap import Gap, gap_of
from breakdown.findings.refits import Refit, confirm, confirm_separation, referee
from breakdown.model.problem import Solution
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.prover.drivers import lower_bound
from breakdown.solvers.minima import descent
from breakdown.studies.exhaustion import smaller_witness


def find_bracket(
    question: Question,
    turn: Gap | None,
    budget: Budget,
    tolerated: int | None = None,
    proving: bool = True,
) -> Bracket:
    """With a number of rows to tolerate, it stops once that is known to be safe or not.

    `turn` is the gap at 90°. It is needed at 90°, and guides the attack on other criteria.
    """
    gap = turn if question.right_angle else None
    if question.already_broken:
        unchanged = Refit.clean(question, broken=True)
        return Bracket(question, LowerBound(0), unchanged, gap)
    own = gap
    if own is None and isinstance(question, BinaryQuestion) and question.boundary is not None:
        own = gap_of(question, budget)

    guide = turn if question.half_space is None else own
    search = witnesses(question, guide, budget.part(0.0, 0.4))
    witness = None
    with budget.dispensable():
        witness = next(search, None)
    witness = _smallest(search, witness, 1 if tolerated is None else None, budget)
    if isinstance(question.criterion, Angle) or witness is None:
        witness = _or_separating(question, witness, _size(witness, question) - 1, budget)
    bound, upper = LowerBound(), _size(witness, question)
    # Where one row is enough, only a bounded loss's certified gap is left to prove.
    settled = upper == 1 and question.problem.loss.convex
    if proving and not settled and (tolerated is None or upper > tolerated):
        goal = upper if tolerated is None else tolerated + 1
        with budget.dispensable():
            bound = lower_bound(question, own, goal, budget.part(0.4, 1.0))
    if bound.culprit is not None and len(bound.culprit) <= upper:
        with budget.dispensable():
            found = confirm(question, bound.culprit, [question.fit], referee(budget))
            witness = found if found.broken else witness
    if witness is None or witness.undefined:
        witness = _or_culprit(question, witness, bound, _size(witness, question) - 1)
    if tolerated is not None and bound.rows_lower <= tolerated < _size(witness, question):
        witness = _smallest(search, witness, tolerated, budget)
        if _size(witness, question) > tolerated:
            witness = _or_culprit(question, witness, bound, tolerated)
        if _size(witness, question) > tolerated and not isinstance(question.criterion, Angle):
            witness = _or_separating(question, witness, tolerated, budget)
    size = _size(witness, question)
    if tolerated is None or size > tolerated:
        counts = range(bound.rows_lower, size if tolerated is None else tolerated + 1)
        with budget.dispensable():
            witness = smaller_witness(question, witness, counts, budget)

    if bound.rows_lower > _size(witness, question):
        raise AssertionError("A witness is smaller than the proved bound.")
    if gap is None:
        return Bracket(question, bound, witness)
    if not question.problem.loss.convex:
        for theta in (bound.suspect, witness.solution.theta if witness else None):
            gap = gap if theta is None else gap.improved_by(theta)
    return Bracket(question, bound, witness, gap, certified_gap(gap.question, gap.fit, bound.floor))


def with_possible_rows(
    bracket: Bracket, question: Question, turn: Gap | None, budget: Budget
) -> Bracket:
    """With a witness on the question's levels, if one is found."""
    first, levels = bracket.witness, question.levels
    if first is None or levels is None or not first.corruption.points:
        return bracket
    if not len(levels.strays(np.array([point.inputs for point in first.corruption.points]))):
        return bracket
    size, found = len(first.corruption), None
    with budget.dispensable():
        gap = turn and replace(turn, question=replace(turn.question, levels=levels))
        if (
            isinstance(question, BinaryQuestion)
            and question.half_space is not None
            and not question.right_angle
        ):
            gap = gap_of(question, budget)
        found = _smallest(witnesses(question, gap, budget), None, size, budget)
    if found is None:
        return bracket
    if bracket.rows_lower > len(found.corruption):
        raise AssertionError("A witness is smaller than the proved bound.")
    gap = bracket.gap
    if gap is not None and not question.problem.loss.convex:
        gap = gap.improved_by(found.solution.theta)
    relaxed = first if size < len(found.corruption) else None
    return replace(bracket, witness=found, gap=gap, relaxed=relaxed)


def _size(witness: Refit | None, question: Question) -> int:
    return question.problem.n_rows + 1 if witness is None else len(witness.corruption)


def _smallest(
    search: Iterator[Refit | None], witness: Refit | None, enough: int | None, budget: Budget
) -> Refit | None:
    """Runs more campaigns, until one has a witness of `enough` rows. None runs no more."""
    if enough is None or (witness is not None and len(witness.corruption) <= enough):
        return witness
    with budget.dispensable():
        for found in filter(None, search):
            if witness is None or len(found.corruption) <= len(witness.corruption):
                witness = found
                if len(witness.corruption) <= enough:
                    break
    return witness


def _or_separating(
    question: Question, witness: Refit | None, most: int, budget: Budget
) -> Refit | None:
    """A model with no fit has no direction. Of other criteria, a real change says more."""
    return separating_witness(question, most, budget) or witness


def _or_culprit(
    question: Question, witness: Refit | None, bound: LowerBound, most: int
) -> Refit | None:
    """The rows that stopped a regression's proof, if they leave its coefficient undefined."""
    culprit = bound.culprit
    if culprit is None or len(culprit) > most or not isinstance(question, RegressionQuestion):
        return witness
    return found if (found := confirm_separation(question, culprit)).broken else witness


@dataclass(frozen=True)
class Bias:
    rows: int
    angle_degrees: float
    clean_error: float
    refit: Refit


def maxbias_curve(question: Question, turn: Gap | None, budget: Budget) -> list[Bias]:
    """A lower bound on the true curve, since an attack may miss the worst rows.

    `turn` is the gap at 90°, which two classes have.
    """
    clean = _bias(question, 0, Corruption(), question.fit)
    witness = next(witnesses(question, turn, budget.part(0.0, 0.3)), None)
    found = [clean]
    # If nothing breaks the model, the curve goes as far as the smallest class is large.
    last = within_reach(question, question.minority) if witness is None else len(witness.corruption)
    levels = sorted({1, *np.linspace(0, last, budget.pick(7, 11, 21)).round().astype(int).tolist()})
    between, tracing = levels[1:], budget.part(0.3, 1.0)
    if witness is not None:
        found.append(_bias(witness.question, between.pop(), witness.corruption, witness.solution))
    with budget.dispensable():
        if turn:
            found += _by_campaigns(turn, between, tracing)
        if not turn or is_narrowed(question):
            found += _by_attacks(question, between, tracing)

    curve = []
    for level in levels:
        worst = max((b for b in found if b.rows <= level), key=lambda bias: bias.angle_degrees)
        curve.append(replace(worst, rows=level))
    return curve


def _by_campaigns(turn: Gap, levels: list[int], budget: Budget) -> Iterator[Bias]:
    """Each heads for a target beyond 90°, and passes every level on its way."""
    count = budget.pick(3, 4, 6)
    for index, (campaign, position) in enumerate(itertools.islice(openings(turn, budget), count)):
        budget.progress(index / count, "tracing the maxbias curve")
        for level in levels:
            if budget.expired():
                return
            position = advance(campaign, position, level, budget.pick(2, 5, 10))
            yield _bias(campaign.question, level, position.corruption, position.best)


def _by_attacks(question: Question, levels: list[int], budget: Budget) -> Iterator[Bias]:
    """Afresh at each level, since the pair of classes that turns most changes on the way."""
    for index, level in enumerate(levels):
        if budget.expired():
            return
        budget.progress(index / len(levels), "tracing the maxbias curve")
        attacks = attacks_on(question, level, budget, budget.pick(24, 60, 200))
        attacks.attack([question.criterion])
        worst = attacks.strongest()
        refit = descent(worst.corruption.as_trained(attacks.question), worst.best)
        yield _bias(attacks.question, level, worst.corruption, refit)


def _bias(question: Question, rows: int, corruption: Corruption, refit: Solution) -> Bias:
    angle = question.angle_to(refit.theta) if rows else 0.0
    return Bias(rows, angle, question.error(refit.theta), Refit(question, corruption, refit, False))
