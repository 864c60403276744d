"""Asks about a stand-in for the user's model, and restates the answer for that model itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import Criterion, MetricCriterion, SignificanceCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.jobs import retrained_influence as influence
from breakdown.jobs.plane import redrawn
from breakdown.jobs.retraining import strengthened
from breakdown.library.matching import NOT_CONVERGED, compare_fits
from breakdown.library.procedure import OwnProcedure
from breakdown.results.certificates import CertificateFile
from breakdown.results.freezing import balanced_weights, constants_of
from breakdown.results.retraining import brackets, guarantees
from breakdown.results.retraining.procedure import Obstacle
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.specs import collinear_obstacles
from breakdown.results.table_forms import Columns

StandInScores = Callable[[Model, Floats], Floats]
"""Of these features, under that spec's fit on the training table."""


def obstacles_of(
    procedure: OwnProcedure, threat: Contamination, criterion: Criterion | None
) -> list[Obstacle]:
    """Those that the model itself shows, before anything of ours is fitted."""
    own, table = procedure.own, procedure.tables.training
    found = [*own.step_obstacles(threat), *own.classifier_obstacles(threat, criterion)]
    found += collinear_obstacles(own.model, threat, table)
    return [
        *found,
        *filter(None, [own.solver.obstacle if procedure.clean.converged else NOT_CONVERGED]),
    ]


def stand_in_for(procedure: OwnProcedure) -> Model:
    """The spec with the clean fit's objective, in which nothing is worked out again."""
    fit, model, changes = procedure.own.clean, procedure.own.model, dict[str, Any]()
    assert fit is not None
    if model.standardize in (None, True) and fit.scaling is not None:
        changes["standardize"] = constants_of(fit.scaling.center, fit.scaling.scale)
    if model.regularization_grid:
        changes |= {"regularization": fit.regularization, "regularization_grid": None}
    if model.class_weight == "balanced":
        changes["class_weight"] = balanced_weights(procedure.tables.training)
    return model.model_copy(update=changes)


@dataclass
class Retraining:
    """One `audit`, `guarantee` or `influence` of the user's model."""

    request: Any
    procedure: OwnProcedure
    our_scores: StandInScores
    notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        procedure, tables = self.procedure, self.procedure.tables
        criterion = getattr(self.request, "criterion", None)
        self.model = stand_in_for(procedure).resolved(tables.training.dataset)
        self.readings = Readings(
            self.request, tables.training, tables.test or tables.training, procedure
        )
        procedure.obstacles = obstacles_of(procedure, self.request.contamination, criterion)
        if not procedure.obstacles and self.request.kind != "influence":
            found = compare_fits(self.model, tables.training, procedure.clean, self._scores)
            procedure.obstacles = [found] if isinstance(found, Obstacle) else []
            self.notices += [found] if isinstance(found, Notice) else []

    def _scores(self, features: Floats) -> Floats:
        return self.our_scores(self.model, features)

    def stand_in_request(self) -> Any:
        changes: dict[str, Any] = {"model": self.model}
        if self.request.kind != "influence":
            changes["prove"] = self.request.prove and not self.procedure.obstacles
            changes["tol"] = self.request.tol or self.procedure.own.solver.tol
        criterion = getattr(self.request, "criterion", None)
        if isinstance(criterion, MetricCriterion):
            changes["criterion"] = self._metric_for_stand_in(criterion, changes["prove"])
        if isinstance(criterion, SignificanceCriterion):
            level = self.procedure.own.stand_in_level(criterion.level)
            changes["criterion"] = criterion.model_copy(update={"level": level})
        return self.request.model_copy(update=changes)

    def _metric_for_stand_in(self, criterion: MetricCriterion, proving: bool) -> MetricCriterion:
        """Where the two predict otherwise, a proof needs the user's limit, and an attack the user's
        distance from it."""
        readings, test = self.readings, self.readings.test
        if not proving:
            drop = min(max(readings.clean_reading - readings.limit, 0.0), 1.0)
            return criterion.model_copy(update={"at_least": None, "max_drop": drop})
        scores = self._scores(test.features[test.first_copies()])
        predicted = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        if np.array_equal(predicted, readings.clean_predictions):
            return criterion
        lost = 1 - readings.metric("agreement", predicted) if criterion.metric == "agreement" else 0
        at_least = min(max(readings.limit + lost, 0.0), 1.0)
        if readings.limit + lost > 1:
            self.procedure.obstacles = [_OTHER_SIDE]
        return criterion.model_copy(update={"at_least": at_least, "max_drop": None})

    def restated(self, result: Any, files: dict[str, bytes], budget: Budget) -> Any:
        """`files` are the stand-in's attachments, and become this result's."""
        request, readings = self.request, self.readings
        files.pop("report", None)
        result.warnings += [*self.notices, *self.procedure.own.warnings]
        if request.kind == "influence":
            return influence.restated(request, result, readings, budget)
        if any(each.code == "solver_tolerance" for each in result.assumptions):
            self.procedure.caveat = ""
        result.assumptions = self._without_our_freezing(result.assumptions)
        certificate = CertificateFile.model_validate_json(files.pop("certificate"))
        attacks = [shot.bad_rows for shot in certificate.shots]
        if certificate.columns is not None:
            columns = Columns(np.array(certificate.columns), readings.table.features.shape[1])
            attacks = [*map(columns.widened, attacks)]
        if request.kind == "breakdown":
            return self._bracket(request, result, attacks, files, budget)
        scores = Scores.model_validate_json(files["scores"])
        result, scores = guarantees.restated(request, result, scores, attacks, readings, budget)
        files["scores"] = scores.model_dump_json().encode()
        return result

    def _bracket(
        self,
        request: BreakdownRequest,
        found: BreakdownResult,
        attacks: Any,
        files: dict[str, bytes],
        budget: Budget,
    ) -> BreakdownResult:
        procedure, readings = self.procedure, self.readings
        if not procedure.obstacles and not self._starts_alike(found):
            procedure.obstacles = [_OTHER_SIDE]
        result = brackets.restated(request, found, attacks, readings, budget, strengthened)
        # Each was run on the stand-in's columns, so it is of use only while those stay as they are.
        steady = not procedure.obstacles and result.verdict == found.verdict
        result.recommendations = result.recommendations if steady else []
        if plane := redrawn(result, readings.table):
            files["plane"] = plane.model_dump_json().encode()
        elif procedure.obstacles or not result.witness or result.rows_upper != found.rows_upper:
            files.pop("plane", None)
        return result

    def _starts_alike(self, found: BreakdownResult) -> bool:
        """A proof keeps the stand-in's own sign, prediction or significance."""
        values, readings = found.criterion_values, self.readings
        if values is None or readings.criterion.type in ("angle", "metric"):
            return True
        if readings.table.dataset.has_several_classes:
            row = readings.table.encode_row(readings.criterion.row)[None]  # type: ignore[union-attr]
            return bool(self._scores(row).argmax() == readings.clean.predicted("criterion")[0])
        return (values.clean > values.limit) == (readings.clean_reading > readings.limit)

    def _without_our_freezing(self, assumptions: Sequence[Assumption]) -> list[Assumption]:
        theirs = self.procedure.own.model.has_frozen_scaling()
        return [each for each in assumptions if theirs or not each.code.startswith("frozen_")]


_OTHER_SIDE = Obstacle(
    "Your fit is so near the criterion's limit that the exact minimum, which a proof would be "
    "about, lies on its other side. Lower the solver's `tol`."
)
