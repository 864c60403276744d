"""`harden` for a user's model: its candidates are ours, but its own line must be its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from api_schemas.kinds.harden import Candidate, Floor, Floors, HardenRequest, HardenResult, Judged
from api_schemas.witnesses import Assumption
from breakdown.answers.hardening.judging import gate_request, guarantee_request, judged
from breakdown.answers.hardening.wording import summary
from breakdown.answers.retraining.bad_tables import sides_of
from breakdown.answers.retraining.samples import OnSample
from breakdown.errors import MethodError
from breakdown.library.procedure import OwnProcedure
from breakdown.library.retraining import obstacles_of
from breakdown.solvers.fitting import held_out_rows

FROZEN_IN_THE_CHOICE = Assumption(
    code="frozen_preprocessing",
    message="The choice's proof needs your earlier steps to stay as they were fitted on the clean "
    "rows. `estimator` has each in a FrozenEstimator.",
)


def with_own_model(
    request: HardenRequest, result: HardenResult, procedure: OwnProcedure, ask: Callable[[Any], Any]
) -> HardenResult:
    """`ask` answers a request about the user's model. The job's own candidate was its stand-in."""
    stand_in = next((each for each in result.candidates if each.own), None)
    differs = bool(obstacles_of(procedure.own, request.contamination, request.criterion))
    if stand_in is not None and (differs or request.criterion is not None):
        found = _judged(request.model_copy(update={"effort": stand_in.effort}), ask)
        if differs or (stand_in.verdict == "pass" and found.verdict != "pass"):
            # The stand-in stays in the running, as one more model to train instead.
            stand_in.own = False
            figures = {"own": True, "chosen": False, "on_frontier": False, "model": request.model}
            result.candidates.append(
                _cross_validated(stand_in, procedure, request.seed).model_copy(
                    update=dict(found) | figures
                )
            )
        elif stand_in.verdict != "pass":
            stand_in.bracket, stand_in.verdict = found.bracket, found.verdict
        if result.own_test is not None:
            on_test = {"test_dataset_id": request.test_dataset_id}
            result.own_test = judged(
                ask(gate_request(request, request.model).model_copy(update=on_test)), request.effort
            )
        if stand_in.chosen and stand_in.own and result.own_test and result.test:
            result.test = result.own_test.model_copy(update={"guarantee": result.test.guarantee})
            result.verdict = result.own_test.verdict
    result.summary = summary(request, result)
    return result


def _judged(request: HardenRequest, ask: Callable[[Any], Any]) -> Judged:
    if request.criterion is not None:
        return judged(ask(gate_request(request, request.model)), request.effort)
    share = {"rows": None, "fraction": request.tolerate_fraction}
    metrics = ask(guarantee_request(request, request.model).model_copy(update=share)).metrics
    floors = {name: getattr(metrics, name) for name in Floors.model_fields}
    each = {name: limits and Floor(**dict(limits)) for name, limits in floors.items()}
    return Judged(effort=request.effort, guarantee=Floors.model_validate(each))


def _cross_validated(candidate: Candidate, procedure: OwnProcedure, seed: int) -> Candidate:
    """With the user's own figures on the candidates' folds, if it can be trained on each."""
    table = procedure.tables.training
    sides = table.class_index if table.dataset.has_several_classes else table.signs() > 0
    right, weights = np.zeros(len(table.dataset.classes)), np.zeros(len(table.dataset.classes))
    for held in held_out_rows(sides, seed):
        sample = OnSample(procedure, table, np.delete(np.arange(len(sides)), held), held)
        try:
            predicted = sample.clean.predicted("test")
        except MethodError:
            return candidate
        test = sample.tables["test"]
        np.add.at(right, sides_of(test), test.row_weights() * (predicted == sides_of(test)))
        np.add.at(weights, sides_of(test), test.row_weights())
    figures = float(right.sum() / weights.sum()), float(np.mean(right / weights))
    return candidate.model_copy(
        update={"cv_accuracy": round(figures[0], 11), "cv_balanced_accuracy": round(figures[1], 11)}
    )
