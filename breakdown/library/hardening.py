"""What the library adds to a search for a better model.

The candidates are our own models, so the line of the user's model is judged again by training that
model itself. The choice is handed back as a fitted estimator.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from breakdown.api_schemas.contamination import ArbitraryContamination, Contamination
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.harden import (
    Candidate,
    Floor,
    Floors,
    HardenRequest,
    HardenResult,
    Judged,
)
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.errors import MethodError
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.inputs import label_text
from breakdown.estimators.raw_rows import indexable, taken
from breakdown.library.procedure import OwnProcedure
from breakdown.library.tables import Tables
from breakdown.results.choices import gate_request, guarantee_request, judged
from breakdown.results.retraining.procedure import OnSample
from breakdown.results.study_sentences import harden_summary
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
        if result.own_test is not None:
            result.own_test = _judged(request, _on_test_rows(request, ask))
        retraining = procedure.retraining(request)
        differs = retraining.obstacles or retraining.covered
        passes = all(each.verdict == "pass" for each in (own, result.own_test) if each)
        if not passes and (differs or (stand_in.will_do() and not own.will_do())):
            # The stand-in stays in the running, as one more model to train instead.
            stand_in.own = own.chosen = own.on_frontier = False
            own.model = request.model
            result.candidates.append(_cross_validated(own, procedure, request.seed))
        else:
            own = _cross_validated(own, procedure, request.seed) if differs else own
            result.candidates[result.candidates.index(stand_in)] = own
        if own.chosen and result.test is not None:
            floors = _judged(
                request.model_copy(update={"criterion": None}), _on_test_rows(request, ask)
            )
            result.test = (result.own_test or floors).model_copy(
                update={"guarantee": floors.guarantee}
            )
            result.verdict = result.test.verdict or result.verdict
    result.summary = harden_summary(request, result)
    return result


def _on_test_rows(request: HardenRequest, ask: Callable[[Any], Any]) -> Callable[[Any], Any]:
    test = {"test_dataset_id": request.test_dataset_id}
    return lambda question: ask(question.model_copy(update=test))


def _judged(request: HardenRequest, ask: Callable[[Any], Any]) -> Judged:
    if request.criterion is not None:
        return judged(ask(gate_request(request, request.model)), request.effort)
    metrics = ask(guarantee_request(request, request.model)).metrics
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
        np.add.at(right, test.row_labels(), test.row_weights() * (predicted == test.row_labels()))
        np.add.at(weights, test.row_labels(), test.row_weights())
    figures = float(right.sum() / weights.sum()), float(np.mean(right / weights))
    return candidate.model_copy(
        update={"cv_accuracy": round(figures[0], 11), "cv_balanced_accuracy": round(figures[1], 11)}
    )


def threat_of(request: Any) -> Contamination:
    """`loss_design` names none, and is about arbitrary rows."""
    return getattr(request, "contamination", None) or ArbitraryContamination(type="arbitrary")


def fitted_estimator(model: Model, tables: Tables, request: JobRequest) -> Any:
    """The chosen model, fitted, in a form that takes what the user's own takes."""
    own, dataset = tables.own, tables.training.dataset
    y = np.array(np.ravel(own.y)[tables.origins].tolist())
    against_the_rest = len(dataset.classes) > 2 and not dataset.has_several_classes
    if against_the_rest:
        y = tables.training.signs() > 0
    elif label_text(np.unique(y).tolist()[-1]) != dataset.positive:
        model = model.for_other_class()
    fields = model.model_dump(exclude_defaults=True, exclude={"name"})
    if model.kernel:
        fields |= {"kernel": model.kernel.type, **model.kernel.model_dump(exclude={"type"})}
    if isinstance(model.class_weight, dict):
        weights = model.class_weight
        names = {value: label_text(value) for value in np.unique(y).tolist()}
        if against_the_rest:
            names = {True: dataset.positive or "", False: tables.training.label_of(-1)}
        fields["class_weight"] = {value: weights.get(name, 1.0) for value, name in names.items()}
    classifier = RobustClassifier(**fields, effort=request.effort, seed=request.seed)
    if not tables.encoder.changes_nothing:
        encoder = FrozenEstimator(FunctionTransformer(tables.encoder))
        classifier.fit(tables.training.features, y, tables.training.weights)
        return Pipeline([("encoder", encoder), ("classifier", classifier)])
    rows = own.rows if own.sample_weight is None else taken(indexable(own.rows), tables.origins)
    return own.deployable(classifier.fit(rows, y, tables.training.weights), threat_of(request))
