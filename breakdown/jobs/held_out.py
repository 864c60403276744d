"""How good a model is on rows that it was not trained on, and what it gives up against another."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_ndtr

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.harden import Candidate
from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table, part_of
from breakdown.model.problem import TrainingProblem, classes_of
from breakdown.model.sparse import sparse_problem
from breakdown.proof.criteria.outputs import Graded, output_of
from breakdown.results.models import mean_of_classes, spec_on
from breakdown.results.posing import metric_on, scored_rows
from breakdown.results.retraining.procedure import OnSample, Procedure
from breakdown.solvers.fitting import held_out_rows, held_out_scores

# A search tries dozens of models, so the usual two would let one through on noise.
_STANDARD_ERRORS = 2.5
_USABLE_SKILL = 0.8
_STRETCHES = 2.0 ** np.arange(-3, 4.1, 0.5)


class Answers(NamedTuple):
    """What a model gives each position of the table, when that is held out."""

    predicted: Ints
    graded: dict[Graded, Floats]


def problem_of(model: Model, table: Table) -> TrainingProblem:
    spec, targets = spec_on(model, table), table.targets()
    if issparse(table.features):
        return sparse_problem(table.features, targets, spec, spec.class_weights(targets))[1]
    return spec.problem(spec.space(table.features), targets, spec.class_weights(targets))


class Folds:
    """Every model is judged on the same five."""

    def __init__(self, table: Table, seed: int, criterion: object = None) -> None:
        self.table, self.seed, self.labels = table, seed, table.labels()
        self.weights = np.ones(len(self.labels)) if table.weights is None else table.weights
        # A model always agrees with itself.
        is_measured = isinstance(criterion, MetricCriterion) and criterion.metric != "agreement"
        # The groups that it compares may be a column of the test table alone.
        is_measured &= getattr(criterion, "by", None) in (None, *(g.column for g in table.groups))
        self.criterion: Any = criterion if is_measured else None

    @cached_property
    def _held(self) -> list[Ints]:
        return held_out_rows(self.labels, self.seed)

    @cached_property
    def _parts(self) -> list[Table]:
        return [part_of(self.table, held) for held in self._held]

    def of_specs(self, models: Sequence[Model]) -> list[Candidate]:
        """The models differ only in λ, the largest first."""
        first, n = models[0], self.table.dataset.n_rows
        grid = [spec_on(model, self.table).grid(n)[0] for model in models]
        problem, found = problem_of(first, self.table), []
        scores = held_out_scores(problem, grid, self.seed)
        for model, strength, own in zip(models, grid, scores, strict=True):
            graded: dict[Graded, Floats] = {"ranking": own}
            usable = False
            if first.is_multinomial() or (first.gives_probabilities() and own.ndim == 1):
                odds = log_ndtr(own) - log_ndtr(-own) if first.loss == "probit" else own
                graded["probabilities"] = output_of("probabilities", odds)
                usable = self._are_usable(odds)
            answers = Answers(classes_of(own, problem.cut), graded)
            changes = {"regularization": strength, "usable_probabilities": usable}
            found.append(self.scored(model, answers, problem.weights).model_copy(update=changes))
        return found

    def of_procedure(self, model: Model, procedure: Procedure) -> Candidate:
        """Raises `MethodError` if it cannot be trained on some fold."""
        table, predicted, graded = self.table, np.zeros_like(self.labels), dict[Graded, Floats]()
        reads = self.criterion and (
            self.criterion.traits.ranks or self.criterion.traits.needs_probabilities
        )
        kinds: tuple[Graded, ...] = getattr(procedure, "grades", ()) if reads else ()
        for held in self._held:
            kept = np.delete(np.arange(len(predicted)), held)
            fit = OnSample(procedure, table, kept, held).clean
            places = np.unique(table.row_indices[held], return_inverse=True)[1]
            predicted[held] = fit.predicted("test")[places]
            for kind in kinds:
                if (own := fit.graded(kind, "test")) is not None:
                    whole = graded.setdefault(kind, np.zeros((len(predicted), *own.shape[1:])))
                    whole[held] = own[places]
        return self.scored(model, Answers(predicted, graded))

    def scored(self, model: Model, answers: Answers, stakes: Floats | None = None) -> Candidate:
        """`stakes` weigh the rows when it must beat a constant. Without, each class is even."""
        labels, sizes, classes = self.labels, self.weights, self.table.n_classes
        right, chance = answers.predicted == labels, 1 / classes
        balanced = mean_of_classes(right, labels, sizes)
        # The spread of the balanced accuracy of predictions that ignore the label.
        spread = np.std(answers.predicted) if classes == 2 else math.sqrt(chance * (1 - chance))
        variances = np.bincount(labels, sizes**2) / np.bincount(labels, sizes) ** 2
        is_useful = balanced - chance > _STANDARD_ERRORS * chance * spread * math.sqrt(
            variances.sum()
        )
        if stakes is not None:
            is_useful &= stakes @ right > np.bincount(labels, stakes).max() + 1e-12
        return Candidate(
            model=model,
            regularization=0.0,
            cv_accuracy=round(float(np.average(right, weights=sizes)), 11),
            cv_balanced_accuracy=round(balanced, 11),
            cv_metric=self.criterion and self._metric(answers),
            better_than_majority=bool(is_useful),
            effort="quick",
        )

    def _metric(self, answers: Answers) -> float | None:
        """The mean over the folds where it is defined. Two folds' scores need not share a scale."""
        criterion, values = self.criterion, []
        whose = criterion.watched_class(self.table.dataset)

        def output(held: Ints, kind: Graded) -> Floats:
            return answers.graded[kind][held]

        for held, part in zip(self._held, self._parts, strict=True):
            rows = scored_rows(part, answers.predicted[held], partial(output, held), criterion.by)
            metric = metric_on(criterion.metric, rows, part, whose)
            if metric is not None and metric.reads in ("classes", *answers.graded):
                values.append(metric.clean)
        return round(float(np.mean(values)), 11) if values else None

    def _are_usable(self, odds: Floats) -> bool:
        """Whether they keep most of the Brier skill that these log-odds have at their best scale.

        A strong penalty keeps the order of the rows, and squeezes every probability to one value.
        """
        truth = np.eye(self.table.n_classes)[self.labels]
        shares = np.average(truth, 0, self.weights)
        prior = np.log(shares) if odds.ndim > 1 else np.log(shares[1] / shares[0])

        def skill(scores: Floats) -> float:
            gains = (shares - truth) ** 2 - (output_of("probabilities", scores) - truth) ** 2
            return float(self.weights @ gains.sum(axis=1))

        centred = odds - np.average(odds, 0, self.weights)
        centred /= centred.std() or 1.0
        best = max(skill(prior + stretch * centred) for stretch in _STRETCHES)
        return skill(odds) > max(_USABLE_SKILL * best, 0)

    def cost(self, candidate: Candidate, own: Candidate) -> float:
        """A `max_drop` is taken from each model's own figure, so a fall in that counts too."""
        falls, criterion = (
            [own.cv_balanced_accuracy - candidate.cv_balanced_accuracy],
            self.criterion,
        )
        is_relative = criterion is not None and criterion.change is not None
        if is_relative and own.cv_metric is not None and candidate.cv_metric is not None:
            falls.append(criterion.traits.sign * (own.cv_metric - candidate.cv_metric))
        return round(max(falls), 11) + 0.0
