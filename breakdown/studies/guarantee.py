"""What a fixed number of bad rows can do: proved limits, and the worst that witnesses did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.findings.refits import Refit
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Trained
from breakdown.proof.criteria.predictions import Metric, classed_as
from breakdown.proof.grounds import Grounds
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.sparse.question import SparseQuestion
from breakdown.prover.limits import all_refits, ball_searches, cover_searches, region_searches
from breakdown.studies.harm import Barrage, worst_of

_WORK_ON_MULTIPLIERS = 7.0


@dataclass(frozen=True)
class Watched:
    """The quantities of a guarantee, besides the angle and the coefficients."""

    metrics: dict[str, Metric]
    copies: Ints | int = 1
    """Of each test row."""

    @property
    def predictions(self) -> Metric:
        """The test rows, each with the sign of its clean prediction."""
        return self.metrics["agreement"]


def _coefficients(question: Question) -> Probes:
    linear = question.space.kernel.type == "linear"
    return question.coefficients_at(range(question.space.rows.shape[1] * linear))


def find_witnesses(
    question: Question, watched: Watched, rows: int, part: tuple[int, int], budget: Budget
) -> list[Refit]:
    """`part` is (i, k): every k-th test row, coefficient and metric, from the i-th on."""
    share, barrage = slice(part[0], None, part[1]), Barrage(question, rows, budget)
    turning = [Angle()] if question.reference.any() else []
    criteria = [*watched.metrics.values(), *turning][share]
    coefficients = _coefficients(barrage.question)
    # The largest first, as the refits may not last for all.
    order = np.argsort(-np.abs(coefficients.vectors @ barrage.question.fit.theta), kind="stable")
    vectors = coefficients[order[share][: barrage.most_stretched]].dense()
    vectors = np.stack([vectors, -vectors], axis=1).reshape(-1, vectors.shape[1])
    probes = watched.predictions.probes(barrage.question)[share]
    signs = watched.predictions.signs[share]

    budget.progress(0.0, "attacking the metrics")
    if criteria:
        barrage.attack(criteria)
    budget.progress(0.3, "attacking each coefficient and prediction")
    barrage.stretch(vectors)
    barrage.overturn(probes, signs, part[1])
    if criteria:
        barrage.polish(criteria)
    budget.progress(0.8, "refitting the witnesses")
    places, counts = np.unique(barrage.overturned_by(probes, signs), return_counts=True)
    overturning = [barrage.positions[at] for at in places[np.argsort(-counts)] if at >= 0]
    thetas = np.array([position.best.theta for position in barrage.positions])
    stretching = [barrage.positions[at] for at in np.argmin(thetas @ vectors.T, axis=0)]
    return barrage.settled([*map(barrage.worst_for, criteria), *overturning, *stretching])


def find_grounds(
    question: Question,
    watched: Watched,
    rows: int,
    changed: Bools | None,
    budget: Budget,
    part: tuple[int, int] = (0, 1),
) -> list[Grounds]:
    """No work is spent on predictions that a witness has `changed`, or on other parts'.

    With None for `changed`, it is spent on the metrics alone.
    """
    first = part[0] == 0
    if first and (exact := all_refits(question, rows, budget)):
        return [exact.grounds()]
    probes = len(watched.predictions.signs) if changed is not None else question.problem.n_rows
    balls = (search(rows) for search in ball_searches(question, probes, budget)) if first else ()
    grounds = [found.grounds() for found in balls if found]
    if isinstance(question, SparseQuestion):
        return grounds
    for search in region_searches(question, _WORK_ON_MULTIPLIERS, budget, plain=first):
        budget.progress(len(grounds) / 3, "proving")
        if found := search(rows):
            _ask_everything(question, watched, found.limits, changed, part)
            grounds.append(found.grounds())
    for search in cover_searches(question, 1.0, budget) if first else ():
        if found := search(rows):
            _ask_everything(question, watched, found.limits, changed, (0, 1))
            grounds.append(found.grounds())
    return grounds


def _ask_everything(
    question: Question,
    watched: Watched,
    limits: Limits,
    changed: Bools | None,
    part: tuple[int, int],
) -> None:
    """The most useful first, since a search's work may run out."""
    if not limits.improves:
        return
    share = slice(part[0], None, part[1])
    for metric in [*watched.metrics.values()][share]:
        limits.most_lost(metric.probes(question), metric.stakes)
    if changed is None:
        return
    if part[0] == part[1] - 1:
        limits.widest_turn()
    coefficients = _coefficients(question)[share]
    values = coefficients.vectors @ question.fit.theta
    toward_zero = coefficients.signed(np.where(values < 0, -1.0, 1.0))
    predictions = watched.predictions.probes(question)[share]
    limits.least(predictions, np.where(changed[share], -math.inf, 0))
    limits.least(toward_zero, np.zeros(len(values)))
    for side in (toward_zero, -toward_zero):
        limits.least(side, np.full(len(values), math.inf))


@dataclass(frozen=True)
class Shown:
    """The worst of the witnesses."""

    angle_degrees: float
    coefficients: tuple[Floats, Floats]
    metrics: dict[str, tuple[float, Refit]]
    changed: Bools


def changed_by(question: Question, watched: Watched, refits: Sequence[Refit]) -> Bools:
    predictions = watched.predictions
    probes, changed = predictions.probes(question), np.zeros(len(predictions.signs), bool)
    for refit in refits:
        same = refit.question.space is question.space
        rows = probes if same else predictions.probes(refit.question)
        scores = rows.vectors @ refit.solution.theta
        near = np.flatnonzero(~changed & (scores <= 0))
        best = scores[near] + refit.doubt.of(rows[near])
        changed[near] = ~classed_as(best, predictions.signs[near])
    return changed


def shown_by(question: Question, watched: Watched, refits: Sequence[Refit]) -> Shown:
    clean, angle = Refit(question, Corruption(), question.fit, False), 0.0
    values = [_coefficients(one.question).vectors @ one.solution.theta for one in [clean, *refits]]
    for refit in refits if question.reference.any() else ():
        model = Trained(refit.question.problem, refit.solution.theta)
        angle = max(angle, Angle.turns(refit.question.with_true_angles(), model)[0])
    return Shown(
        angle,
        (np.min(values, axis=0), np.max(values, axis=0)),
        {name: worst_of(metric, clean, refits) for name, metric in watched.metrics.items()},
        changed_by(question, watched, refits),
    )


@dataclass(frozen=True)
class Proved:
    """Infinite where nothing is known. The coefficients are for the standardised columns."""

    angle_degrees: float
    coefficients: tuple[Floats, Floats]
    metrics: dict[str, float]
    scores: tuple[Floats, Floats]


def proved_metrics(question: Question, watched: Watched, limits: Limits) -> dict[str, float]:
    return {
        name: round(max(0.0, 1 - limits.most_lost(metric.probes(question), metric.stakes)), 11)
        for name, metric in watched.metrics.items()
    }


def proved_by(question: Question, watched: Watched, limits: Limits) -> Proved:
    def ends(probes: Probes) -> tuple[Floats, Floats]:
        return limits.least(probes), -limits.least(-probes)

    metrics = proved_metrics(question, watched, limits)
    scores = ends(question.scores_at(watched.predictions.inputs))
    return Proved(limits.widest_turn(), ends(_coefficients(question)), metrics, scores)
