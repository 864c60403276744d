"""Ever smaller confirmed witnesses: bad rows whose refit is broken."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from breakdown.attack.ascent import ascents, first_gradients, sensitivity_at
from breakdown.attack.campaign import Campaign, Position, leading_count, openings
from breakdown.attack.choices import with_their_groups, within_reach
from breakdown.attack.class_witness import class_witnesses
from breakdown.attack.exchanges import Exchanges
from breakdown.attack.moves import Far, far_point, middle_point
from breakdown.attack.regression_witness import regression_witnesses, undefining_witness
from breakdown.budget import Budget
from breakdown.findings.gap import Gap
from breakdown.findings.refits import Refit, confirm, confirm_separation, referee
from breakdown.model.problem import Solution
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Edit, Point
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.solvers.fitting import exact_columns

_COMFORTABLE_CELLS = 400_000
_MOST_CONFIRMATIONS = 12
_MOST_CELLS = 400_000


def witnesses(question: Question, gap: Gap | None, budget: Budget) -> Iterator[Refit | None]:
    """The best witness so far, after each campaign, if there is one.

    `gap` is for the criterion's half-space or else, where a jump may beat small steps, for 90°.
    """
    if isinstance(question, ClassQuestion):
        return class_witnesses(question, budget)
    if isinstance(question, RegressionQuestion):
        return regression_witnesses(question, budget)
    assert isinstance(question, BinaryQuestion)
    return _binary_witnesses(question, gap, budget)


def _binary_witnesses(
    question: BinaryQuestion, gap: Gap | None, budget: Budget
) -> Iterator[Refit | None]:
    convex, best = question.problem.loss.convex, None
    if (
        gap is not None
        and convex
        and _linear_and_arbitrary(question)
        and not gap.question.normal[0]
    ):
        best = _judged_by(question, _single_outlier(gap, budget), budget)
        if best is not None:
            yield best
            return
    best = _with_one_class(question, budget)
    if gap is not None and question.half_space is None:
        turned = next(witnesses(gap.question, gap, budget))
        best = _better(best, _judged_by(question, turned, budget))
    affordable = math.sqrt(min(1.0, _COMFORTABLE_CELLS / question.problem.features.size))
    count = max(1, round(budget.pick(3, 6, 16) * affordable)) * leading_count(question)
    starts = itertools.islice(_openings(question, gap, budget), count)
    for index, (campaign, position) in enumerate(starts):
        budget.progress(index / count, "searching for a witness")
        most = question.problem.n_rows if best is None else len(best.corruption)
        best = _better(best, _run(campaign, position, question, most, affordable, budget))
        yield best
        if budget.expired():
            return


def _openings(
    question: BinaryQuestion, gap: Gap | None, budget: Budget
) -> Iterator[tuple[Campaign, Position]]:
    """A right angle is so far off that only a target beyond it shows the way."""
    by_target = openings(gap, budget) if gap and question.half_space is not None else iter(())
    by_ascent = iter(()) if question.right_angle else _ascent_openings(question, budget)
    pairs = itertools.zip_longest(by_ascent, by_target)
    return (opening for pair in pairs for opening in pair if opening is not None)


def _ascent_openings(
    question: BinaryQuestion, budget: Budget
) -> Iterator[tuple[Campaign, Position]]:
    every, leading = ascents(question, budget.seed), leading_count(question)
    wider = every[0].question
    clean = sensitivity_at(wider.problem, wider.fit.theta)
    for gradient, ascent in itertools.product(first_gradients(wider, clean), every[:leading]):
        yield ascent, ascent.opening(clean, gradient)
    yield from ((ascent, ascent.opening(clean)) for ascent in every[leading:])


def _judged_by(question: BinaryQuestion, refit: Refit | None, budget: Budget) -> Refit | None:
    """Another criterion's witness, if it breaks this one too."""
    if refit is None or refit.question.criterion is question.criterion:
        return refit
    wider, corruption = refit.corruption.placed_in(question)
    start = moved(refit.solution, refit.question, wider)
    again = confirm(wider, corruption, [start], referee(budget))
    return again if again.broken else None


def _better(best: Refit | None, found: Refit | None) -> Refit | None:
    return found if found is not None and (best is None or _rank(found) < _rank(best)) else best


def _rank(refit: Refit) -> tuple[int, bool]:
    return len(refit.corruption), refit.solution.constant


def _linear_and_arbitrary(question: BinaryQuestion) -> bool:
    return question.space.kernel.type == "linear" and question.reaches_anywhere


def _with_one_class(question: BinaryQuestion, budget: Budget) -> Refit | None:
    """With one class left, the fit is the constant classifier. Its trusted rows stay, though."""
    signs, suspects = question.problem.signs, question.suspects.counts
    majority = math.copysign(1, signs.sum())
    # A flipped row may lie outside the radius; the middle point never does.
    edit = question.contamination.edit if question.radius == math.inf else None
    for left in () if question.contamination.inserts else (majority, -majority):
        change = edit or Point(middle_point(question), np.empty(0), int(left > 0))
        if not len(rows := np.flatnonzero((signs != left) * suspects)):
            continue
        corruption = with_their_groups(question, rows, change, suspects[rows])
        if (refit := confirm(*corruption.placed_in(question), [], referee(budget))).broken:
            return refit
    return None


def _single_outlier(gap: Gap, budget: Budget) -> Refit | None:
    """Moves one point out, under either label, until the refit is broken and turns no further."""
    question, problem = gap.question, gap.question.problem
    favour = problem.loss.value(problem.margins(gap.minus.theta))
    favour = favour - problem.loss.value(problem.margins(gap.fit.theta))
    row = np.argmax(np.where(question.suspects.counts, favour, -np.inf), keepdims=True)
    # Nearer than this, one row's gradient cannot match that of the rest.
    distance = problem.n_rows * gap.value / float(gap.fit.theta @ question.normal)
    distance = max(distance / (8 * max(question.class_weights)), 1e-300) ** (
        1 if problem.loss.lipschitz else 0.3
    )
    best, best_cosine = None, 0.0
    for _ in range(40):
        trials = [
            confirm(question, with_their_groups(question, row, point), [gap.minus], budget)
            for point in (far_point(question, distance, sign) for sign in (1.0, -1.0))
        ]
        previous = best
        for trial in trials:
            cosine = question.cosine(trial.solution.beta)
            if trial.broken and (best is None or cosine < 1.2 * best_cosine):
                best, best_cosine = trial, cosine
        if previous is not None and best is previous:
            break
        distance *= 3
    return best


def _run(
    campaign: Campaign,
    position: Position,
    asked: BinaryQuestion,
    most: int,
    affordable: float,
    budget: Budget,
) -> Refit | None:
    batches = max(2, round(budget.pick(4, 10, 20) * affordable))
    rounds = max(2, round(budget.pick(4, 12, 30) * affordable))
    # A little past the best witness, since trading rows then wins some back.
    limit = min(most + most // 3 + 1, campaign.question.problem.n_rows)
    limit = within_reach(campaign.question, limit)
    exchanges = Exchanges(campaign, budget.pick(30, 100, 400) * affordable**2, budget)
    broken = _until_broken(campaign, position, limit, batches, budget)
    broken = broken or exchanges.first(position, limit, _is_broken)
    if broken is None:
        return None
    position = exchanges.fewest(_smallest(campaign, broken, rounds, budget), _is_broken)
    fit = campaign.question.fit
    for attempt in range(_MOST_CONFIRMATIONS):
        if len(position.corruption) > most:
            return None
        # Confirmed in the space that a verifier would build from the witness alone.
        question, corruption = position.corruption.placed_in(asked)
        starts = [
            moved(start, campaign.question, question)
            for start in (position.best, position.target, fit)
        ]
        refit = confirm(question, corruption, starts, referee(budget))
        if refit.broken:
            return _nearest(refit, campaign, fit, budget)
        # The refit knows a better model than the campaign did: go on against that one.
        position = campaign.refit(
            position.corruption,
            moved(refit.solution, question, campaign.question),
            position.target,
        )
        step = (
            1 if attempt < 3 else math.ceil(len(position.corruption) * 0.01 * 1.6 ** (attempt - 3))
        )
        further = campaign.grown(position, limit, batches, step)
        broken = (
            None if further is None else _until_broken(campaign, further, limit, batches, budget)
        )
        if broken is None:
            return None
        position = broken
    return None


def _is_broken(position: Position) -> bool:
    return position.broken


def moved(solution: Solution, source: Question, target: Question) -> Solution:
    if source.space is target.space:
        return solution
    return replace(solution, theta=target.space.projected(solution.theta, source.space))


def _until_broken(
    campaign: Campaign, position: Position, most: int, batches: int, budget: Budget
) -> Position | None:
    # Where each new point is soon fitted, the next always seems to be the last.
    hasty = campaign.question.problem.absorbs_points and campaign.question.contamination.places
    while not position.broken:
        fewest = max(1, len(position.corruption) * hasty // batches)
        further = None if budget.expired() else campaign.grown(position, most, batches, fewest)
        if further is None:
            return None
        position = further
    return position


def _smallest(campaign: Campaign, position: Position, rounds: int, budget: Budget) -> Position:
    finest = len(position.corruption) // (300 if campaign.question.right_angle else 1000)
    drop = min(campaign.spare(position), len(position.corruption) // 2 + 1)
    while drop > finest and len(position.corruption) > drop and not budget.expired():
        trial = campaign.repicked(campaign.shrunk(position, drop), rounds)
        if trial.broken:
            position = trial
        else:
            drop //= 2
    return position


def _nearest(refit: Refit, campaign: Campaign, fit: Solution, budget: Budget) -> Refit:
    """Brings far points in as far as still works, so that other software can refit them too."""
    if not isinstance(campaign.move, Far):
        return refit
    question, distance = campaign.question, campaign.move.distance
    position, nearer = Position(refit.corruption, refit.solution, refit.solution), []
    while distance > question.distances.mean() and not budget.expired():
        distance /= 4
        points = tuple(far_point(question, distance, p.sign) for p in refit.corruption.points)
        deeper = replace(campaign, depth=campaign.depth * campaign.move.distance / distance / 4)
        position = deeper.refit(replace(refit.corruption, points=points), fit, position.best)
        if not position.broken:
            break
        nearer.append(position)
    # The very nearest breaks by the thinnest margin.
    for position in nearer[-2:-4:-1]:
        trial = confirm(question, position.corruption, [position.best, fit], referee(budget))
        if trial.broken:
            return trial
    return refit


def separating_witness(question: Question, most: int, budget: Budget) -> Refit | None:
    """Bad rows that separate the classes, and so leave an unpenalised model with no fit at all.

    They are the rows on the wrong side of the best hyperplane found, if those are at most `most`.
    """
    if isinstance(question, RegressionQuestion):
        return undefining_witness(question, most, budget)
    problem = question.problem
    if (
        not isinstance(question, BinaryQuestion)
        or problem.regularization
        or not problem.loss.never_zero
    ):
        return None
    if question.contamination.inserts or problem.features.size > _MOST_CELLS:
        return None
    # Imported late: most fits are penalised and never ask.
    from breakdown.separation.design import Design
    from breakdown.separation.upper_bounds import approximate_counts

    space, signs = question.space, question.problem.signs
    design = Design.of(exact_columns(space, space.rows), signs)
    suspects, edit = question.suspects, question.contamination.edit
    # A trusted row costs more than all the others, so the hyperplane keeps it on its own side.
    costs = np.where(suspects.counts, suspects.counts, problem.n_rows + 1)
    design = replace(design, weights=np.bincount(design.places, costs).astype(np.int64))
    reached = approximate_counts(design, Budget("quick", budget.seed, budget.deadline)).values()
    removed = min((each.overlap for each in reached), key=lambda removal: removal.count).removed
    wrong = np.flatnonzero(removed[design.places])
    if edit is None or not suspects.counts[wrong].all():
        return None
    corruption = with_their_groups(question, wrong, edit, suspects.counts[wrong])
    if not 0 < len(corruption) <= most:
        return None
    # A flip would put the rest of a group on the wrong side.
    spoils = len(corruption.rows) > len(wrong) and edit is Edit.FLIP
    if spoils or not corruption.permitted(question):
        # A copy of a row that is on its right side does as well as a flip.
        row = int(np.argmin(np.where(removed[design.places], np.inf, question.distances)))
        inputs = space.scaling.apply(space.rows[row])
        point = Point(inputs, space.embed(inputs), int(signs[row] > 0))
        corruption = with_their_groups(question, wrong, point, suspects.counts[wrong])
    found = confirm_separation(question, corruption)
    return found if found.broken and corruption.permitted(question) else None
