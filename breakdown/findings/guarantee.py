"""The figures of a guarantee: the worst that witnesses show, and what checked limits prove."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.metrics import Metric, ShareRight
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question, Trained


@dataclass(frozen=True)
class Watched:
    """The quantities of a guarantee, besides the angle and the coefficients."""

    metrics: dict[str, Metric]
    copies: Ints | int = 1
    """Of each test row."""

    @property
    def predictions(self) -> ShareRight:
        """The test rows, each with its clean prediction as its right class."""
        return self.metrics["agreement"].share_right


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


def shown_by(question: Question, watched: Watched, refits: Sequence[Refit]) -> Shown:
    coefficients = coefficient_probes(question)
    values = [coefficients.at(question.fit.theta)]
    for refit in refits:
        same = refit.question.space is question.space
        own = coefficients if same else coefficient_probes(refit.question)
        values.append(own.at(refit.solution.theta))
    return Shown(
        max(map(turn_of, refits), default=0.0) if question.fit.beta.any() else 0.0,
        (np.min(values, axis=0), np.max(values, axis=0)),
        {name: worst_of(metric, question, refits) for name, metric in watched.metrics.items()},
        changed_by(question, watched, refits),
    )


def turn_of(refit: Refit) -> float:
    question = refit.question.with_true_angles()
    return float(question.turns(Trained(question.problem, refit.solution.theta))[0].max())


def worst_of(metric: Metric, question: Question, refits: Sequence[Refit]) -> tuple[float, Refit]:
    """The worst value that the clean fit or a refit surely has, and the first that has it."""
    every = [Refit.clean(question), *refits]
    values = [metric.value(*each) for each in _each_model(metric, question, every)]
    # Stored results name the refit that this picks among ties, so it must stay as it is.
    ranked = np.round(values, 11) if question.several_classes else np.array(values)
    place = int(np.argmin(metric.sign * ranked))
    return round(values[place], 11), every[place]


def changed_by(question: Question, watched: Watched, refits: Sequence[Refit]) -> Bools:
    agreement = watched.predictions
    changed = np.zeros(len(agreement.classes), bool)
    for each in _each_model(agreement, question, refits):
        changed |= agreement.predicted(*each) != agreement.classes
    return changed


def _each_model(
    metric: Metric, clean: Question, refits: Sequence[Refit]
) -> Iterator[tuple[Question, Probes, Trained]]:
    probes = metric.probes(clean)
    for refit in refits:
        question = refit.question
        own = probes if question.space is clean.space else metric.probes(question)
        yield question, own, refit.on_clean_rows


@dataclass(frozen=True)
class Proved:
    """Infinite where nothing is known. The coefficients are for the standardised columns."""

    angle_degrees: float
    coefficients: tuple[Floats, Floats]
    metrics: dict[str, float | None]
    """None where nothing is known."""
    scores: tuple[Floats, Floats]


def proved_limit(
    metric: Metric, question: Question, limits: Limits, wanted: float | None = None
) -> float | None:
    """No model within the limits is worse. None if that is true of any model at all."""
    bound = round(metric.bound(question, metric.probes(question), limits, wanted), 11)
    return bound if metric.sign * (bound - metric.worst_possible) > 1e-9 else None


def proved_by(question: Question, watched: Watched, limits: Limits) -> Proved:
    def ends(probes: Probes) -> tuple[Floats, Floats]:
        return limits.least(probes), -limits.least(-probes)

    metrics = {name: proved_limit(one, question, limits) for name, one in watched.metrics.items()}
    scores = ends(question.scores_at(watched.predictions.rows.inputs))
    return Proved(limits.widest_turn(), ends(coefficient_probes(question)), metrics, scores)
