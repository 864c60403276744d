"""`harden` for a user's model: its candidates are ours, but its own line must be its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.harden import (
    Candidate,
    Floor,
    Floors,
    HardenRequest,
    HardenResult,
    Judged,
)
from breakdown.api_schemas.witnesses import Assumption
from breakdown.errors import MethodError
from breakdown.jobs.hardening.judging import gate_request, guarantee_request, judged
from breakdown.jobs.hardening.wording import summary
from breakdown.library.procedure import OwnProcedure
from breakdown.library.retraining import obstacles_of
from breakdown.results.retraining.bad_tables import sides_of
from breakdown.results.retraining.samples import OnSample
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
    if stand_in := next((each for each in result.candidates if each.own), None):
        found = _judged(request.model_copy(update={"effort": stand_in.effort}), ask)
        own = stand_in.model_copy(update=dict(found))
        differs = obstacles_of(procedure, request.contamination, request.criterion)
        if differs or (_will_do(stand_in) and not _will_do(own)):
            # The stand-in stays in the running, as one more model to train instead.
            stand_in.own, own.chosen, own.on_frontier, own.model = (
                False,
                False,
                False,
                request.model,
            )
            result.candidates.append(_cross_validated(own, procedure, request.seed))
        else:
            result.candidates[result.candidates.index(stand_in)] = own
        _on_test_rows(request, result, own, ask)
    result.summary = summary(request, result)
    return result


def _will_do(candidate: Candidate) -> bool:
    return candidate.verdict == "pass" if candidate.bracket else candidate.proved() > 0


def _on_test_rows(
    request: HardenRequest, result: HardenResult, own: Candidate, ask: Callable[[Any], Any]
) -> None:
    def on_test_rows(question: Any) -> Any:
        return ask(question.model_copy(update={"test_dataset_id": request.test_dataset_id}))

    if result.own_test is not None:
        result.own_test = _judged(request, on_test_rows)
    if own.chosen and result.test is not None:
        floors = _judged(request.model_copy(update={"criterion": None}), on_test_rows)
        result.test = (result.own_test or floors).model_copy(update={"guarantee": floors.guarantee})
        result.verdict = result.test.verdict or result.verdict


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
