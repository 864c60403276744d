"""Asks about the stand-in of a user's model, and restates the answer for the model itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, softmax

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import (
    MetricCriterion,
    PredictionCriterion,
    SignificanceCriterion,
)
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.fit import FitRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.estimators.inputs import InputError
from breakdown.estimators.own_model import SAME_FIT, Retraining, scores_apart
from breakdown.jobs import retrained_influence as influence
from breakdown.jobs.bracketing import strengthened
from breakdown.jobs.plane import redrawn
from breakdown.library.places import Place, Tell
from breakdown.library.procedure import NOT_CONVERGED, OwnProcedure
from breakdown.model.columns import constant_columns
from breakdown.model.kernels import EXACT_UP_TO_ROWS
from breakdown.model.problem import classes_of
from breakdown.results.certificates import CertificateFile
from breakdown.results.obstacles import Obstacle
from breakdown.results.retraining.draws import Draws, other_seeds, seed_spread
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.restating import restated_bracket, restated_guarantee
from breakdown.results.sentences import by_seed
from breakdown.results.table_forms import Columns
from breakdown.wording import joined, named

_OTHER_SIDE = Obstacle(
    "Your fit is so near the criterion's limit that the exact minimum, which a proof would be "
    "about, lies on its other side. Lower the solver's `tol`."
)
_MOST_ROWS = 2000
_SOLVER_NOISE = 0.05
"""The root mean square difference of the scores, over their spread."""
_PROBABILITY_NOISE = 0.05


class StandIn:
    """Writes the request about a procedure's stand-in, and restates the answer."""

    def __init__(self, asked: Any, procedure: OwnProcedure, place: Place, tell: Tell) -> None:
        self.asked, self.procedure, self.place, self.tell = asked, procedure, place, tell
        self.model, self.notices = procedure.stand_in, list[Notice]()
        tables = procedure.tables
        self.readings = Readings(asked, tables.training, tables.tested, procedure)
        self.retraining = Retraining() if asked.kind == "influence" else procedure.retraining(asked)
        procedure.obstacles, procedure.covered = self.retraining.obstacles, self.retraining.covered
        if procedure.covered and asked.steps is not None:
            detail = (
                "`steps` is read from your estimator, which has some of its own. Leave it out, "
                "and put every step in a Pipeline."
            )
            raise InputError("invalid_steps", detail)
        if asked.kind != "influence" and self._may_prove:
            self._check_columns()
        if asked.kind != "influence" and self._may_prove:
            self._compare_fits()

    @property
    def _may_prove(self) -> bool:
        """A proof for fewer rows than are asked about is of use too, as in a guarantee's curve."""
        return all(each.harmless_rows for each in self.procedure.obstacles)

    def _obstruct(self, obstacle: Obstacle) -> None:
        self.procedure.obstacles = [*self.procedure.obstacles, obstacle]

    def _check_columns(self) -> None:
        """New rows alone would set a constant column's scale. A service leaves such columns out."""
        table, places = self.procedure.tables.training, self.retraining.steps.features()
        if self.place.trail.on_service:
            places = [*range(table.features.shape[1])]
        if not self.asked.contamination.traits.moves_features or issparse(table.features):
            return
        if constant := np.compress(constant_columns(table.features[:, places]), places).tolist():
            names = named([table.dataset.feature_names[at] for at in constant])
            steps = joined([each.name for each in self.retraining.covered] or ["a coefficient"])
            reason = f"No proof covers working out {steps} from new values in the constant {names}."
            self._obstruct(Obstacle(f"{reason} Leave such columns out."))

    def _compare_fits(self) -> None:
        """The user's own, and then each that their search may choose in its place."""
        procedure, table = self.procedure, self.procedure.tables.training
        found = _compare_fits(self.model, table, procedure.clean.scores("training"), self._scores)
        self.notices += [found] if isinstance(found, Notice) else []
        for fit in self.retraining.candidates:
            if isinstance(found, Obstacle) or not self.asked.prove:
                break
            penalty = fit.model.model_dump(include={"C", "regularization", "l1_ratio"})
            theirs = fit.scores(procedure.own.rows)[procedure.rows["training"][1]]
            model = self.model.model_copy(update=penalty)
            found = (
                _compare_fits(model, table, theirs, self._scores)
                if fit.converged
                else NOT_CONVERGED
            )
            if isinstance(found, Obstacle):
                choice = f"C = {model.C:g}" if model.C else f"λ = {model.regularization:g}"
                found = Obstacle(f"Your search may choose {choice}. {found.reason}")
        if isinstance(found, Obstacle):
            self._obstruct(found)

    def _scores(self, features: Floats, model: Model | None = None) -> Floats:
        """Under our own fit of the stand-in, or of another model."""
        asked, tables, model = self.asked, self.procedure.tables, model or self.model
        # A RobustClassifier's search has an effort and a seed of its own.
        search = {"effort": asked.effort, "seed": asked.seed} | tables.own.search
        fit = FitRequest(kind="fit", dataset_id=asked.dataset_id, model=model, **search)
        return self.place.scores(fit, tables, lambda _, stage: self.tell(0.0, stage), features)

    def request(self) -> Any:
        changes: dict[str, Any] = {"model": self.model}
        if self.asked.kind == "guarantee":
            # The random draws are of the user's own model alone.
            changes["draws"] = 0
            most = [
                self.asked.prove_up_to,
                *(one.harmless_rows for one in self.procedure.obstacles),
            ]
            changes["prove_up_to"] = min(filter(None, most), default=None)
        if self.asked.kind != "influence":
            changes["prove"] = self.asked.prove and self._may_prove
            changes["tol"] = self.asked.tol or self.procedure.own.solver.tol
            if changes["prove"] and self.retraining.covered:
                changes["steps"] = self.retraining.steps
        criterion = getattr(self.asked, "criterion", None)
        if isinstance(criterion, MetricCriterion):
            changes["criterion"] = self._metric_for_stand_in(criterion, changes["prove"])
        if isinstance(criterion, SignificanceCriterion):
            level = self.procedure.own.stand_in_level(criterion.level)
            changes["criterion"] = criterion.model_copy(update={"level": level})
        return self.asked.model_copy(update=changes)

    def _metric_for_stand_in(self, criterion: MetricCriterion, proving: bool) -> MetricCriterion:
        """Where the two predict otherwise, a proof needs the user's limit, and an attack the user's
        distance from it."""
        readings, test, traits = self.readings, self.readings.test, criterion.traits
        if not proving:
            return criterion.with_change(traits.sign * (readings.clean_reading - readings.limit))
        if not traits.is_share:
            return criterion.with_limit(readings.limit)
        scores = self._scores(test.features[test.first_copies()])
        differ = classes_of(scores, self.model.cut()) != readings.clean_predictions
        if not differ.any():
            return criterion
        lost = float(np.average(differ, weights=test.row_weights()))
        limit = readings.limit + lost * (criterion.metric == "agreement")
        if limit > 1 and not traits.lower_is_better:
            self._obstruct(_OTHER_SIDE)
        return criterion.with_limit(limit)

    def restated(self, result: Any, files: dict[str, bytes], budget: Budget) -> Any:
        """`files` are the stand-in's attachments, and become this result's."""
        request, readings = self.asked, self.readings
        files.pop("report", None)
        result.warnings += [*self.notices, *self.procedure.own.warnings]
        if request.kind == "influence":
            return influence.restated(request, result, readings, budget)
        if any(each.code == "solver_tolerance" for each in result.assumptions):
            self.procedure.caveat = ""
        result.assumptions = self._without_our_freezing(result.assumptions)
        certificate = CertificateFile.model_validate_json(files.pop("certificate"))
        attacks = certificate.attacks
        if certificate.columns is not None:
            columns = Columns(np.array(certificate.columns), readings.table.features.shape[1])
            attacks = [*map(columns.widened, attacks)]
        if request.kind == "breakdown":
            return self._with_seeds(self._bracket(request, result, attacks, files, budget), budget)
        scores = Scores.model_validate_json(files["scores"])
        result, scores = restated_guarantee(request, result, scores, attacks, readings, budget)
        files["scores"] = scores.model_dump_json().encode()
        return self._with_seeds(result, budget)

    def _with_seeds(self, result: Any, budget: Budget) -> Any:
        """What chance does with no bad rows, so that it is not taken for their harm."""
        if self.procedure.own.steps_draw:
            draws, seeds = Draws(self.readings, 0), other_seeds(self.readings, budget)
            result.seed_spread, _ = seed_spread(draws, (), seeds, budget.part(1.0, 1.0))
            result.summary += by_seed(result.seed_spread, "accuracy")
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
        if self._may_prove and not self._starts_alike(found):
            self._obstruct(_OTHER_SIDE)
        result = restated_bracket(request, found, attacks, readings, budget, strengthened)
        # Each was run on the stand-in's columns, so it is of use only while those stay as they are.
        steady = procedure.trains_as_stand_in and result.verdict == found.verdict
        result.recommendations = result.recommendations if steady else []
        # A curve is drawn from the replays' tests, and a classifier's cannot repeat clusters.
        tests = result.witness and result.witness.fit.p_values
        result.curve = [] if tests and all(each is None for each in tests) else result.curve
        same = procedure.trains_as_stand_in and result.rows_upper == found.rows_upper
        if plane := redrawn(result, readings.table, readings.clean):
            files["plane"] = plane.model_dump_json().encode()
        elif not (same and result.witness):
            files.pop("plane", None)
        return result

    def _starts_alike(self, found: BreakdownResult) -> bool:
        """A proof keeps the stand-in's own sign, prediction or significance."""
        values, readings = found.criterion_values, self.readings
        if values is None or readings.criterion.type in ("angle", "metric"):
            return True
        if not isinstance(readings.criterion, PredictionCriterion):
            return (values.clean > values.limit) == (readings.clean_reading > readings.limit)
        ours = int(values.clean > values.limit)
        if readings.table.dataset.has_several_classes:
            row = readings.table.encode_row(readings.criterion.row)[None]
            ours = int(self._scores(row).argmax())
        return bool(ours == readings.clean.predicted("criterion")[0])

    def _without_our_freezing(self, assumptions: Sequence[Assumption]) -> list[Assumption]:
        theirs = self.procedure.own.model.has_frozen_scaling()
        kept = [each for each in assumptions if each.code != "frozen_witnesses"]
        return [each for each in kept if theirs or not each.code.startswith("frozen_")]


def _compare_fits(
    model: Model, table: Table, theirs: Floats, our_scores: Callable[[Floats, Model], Floats]
) -> Obstacle | Notice | None:
    """Whether the stand-in is the model that the user's code trains.

    It gives an obstacle if they really differ, and a warning if a solver's tolerance explains it.
    """
    places = table.first_copies()
    sample = slice(None, None, len(places) // _MOST_ROWS + 1)
    ours, theirs = our_scores(table.features[places[sample]], model), theirs[sample]
    several = table.dataset.has_several_classes
    multinomial = several and model.is_multinomial()
    if multinomial:
        ours, theirs = (scores - scores.mean(axis=1, keepdims=True) for scores in (ours, theirs))
    free = model.fit_intercept and model.intercept_scaling is None
    if model.loss == "hinge" and free and not several:
        ours = _shifted(ours, theirs, table.signs()[places[sample]])
    if (apart := scores_apart(ours, theirs)) <= SAME_FIT:
        return None
    size = f"Its scores differ by {apart:.1%} of their spread"
    # A solver is rightly careless of rows far from the boundary, so their scores are squashed.
    large = scores_apart(2 * np.tanh(ours / 2), 2 * np.tanh(theirs / 2)) > _SOLVER_NOISE
    if model.is_multinomial():
        chances = partial(softmax, axis=1) if multinomial else expit
        widest = float(np.abs(chances(ours) - chances(theirs)).max())
        size += f", and its probabilities by up to {widest:.2g}"
        large = (large and not multinomial) or widest > _PROBABILITY_NOISE
    if not large:
        message = f"Your fit is near the exact minimum, which any proof here is about. {size}."
        return Notice(code="fit_differs", message=message)
    cause = "Lower its `tol`, or scale the columns."
    if not model.is_linear() and len(places) > EXACT_UP_TO_ROWS:
        cause = f"Past {EXACT_UP_TO_ROWS:,} rows our kernel is of low rank, and yours is not."
    return Obstacle(f"Your fit is not the minimum that a proof would be about. {size}. {cause}")


def _shifted(ours: Floats, theirs: Floats, signs: Floats) -> Floats:
    """Our scores with their intercept, since several tie while no row crosses the hinge's kink."""
    shifted = ours + np.mean(theirs - ours)
    crosses = np.abs(np.sign(signs * shifted - 1) - np.sign(signs * ours - 1)) == 2
    clearly = np.minimum(np.abs(signs * shifted - 1), np.abs(signs * ours - 1)) > 2e-3
    return ours if np.any(crosses & clearly) else shifted
