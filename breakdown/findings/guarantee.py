"""The figures of a guarantee: the worst that witnesses show, and what checked limits prove."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.findings.refits import Refit
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Trained
from breakdown.proof.criteria.predictions import Metric, classed_as
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question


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


def coefficient_probes(question: Question) -> Probes:
    linear = question.space.kernel.type == "linear"
    return question.coefficients_at(range(question.space.rows.shape[1] * linear))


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
    values = [
        coefficient_probes(one.question).vectors @ one.solution.theta for one in [clean, *refits]
    ]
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
    return Proved(limits.widest_turn(), ends(coefficient_probes(question)), metrics, scores)


def worst_of(metric: Metric, clean: Refit, refits: Sequence[Refit]) -> tuple[float, Refit]:
    """The lowest value that a refit surely has, and that refit."""
    watched = clean.question.watching(metric)

    def value(refit: Refit) -> float:
        same = refit.question.space is watched.space
        question = watched if same else refit.question.watching(metric)
        return metric.value(question, Trained(question.problem, refit.solution.theta, refit.doubt))

    return min(((value(refit), refit) for refit in [clean, *refits]), key=lambda pair: pair[0])
