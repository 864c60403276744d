"""The procedure of an estimator or a vote that a request names."""

import importlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import PredictionCriterion
from breakdown.api_schemas.estimators import NamedEstimator, Vote
from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table
from breakdown.results.models import sorted_places
from breakdown.results.retraining.copies import Learner
from breakdown.results.retraining.estimators import EstimatorProcedure, Refitting, added_threshold
from breakdown.results.retraining.named_votes import TableVoting, spec_learner
from breakdown.results.retraining.readings import grades_read_by
from breakdown.results.retraining.scikit import Scored, fit_quietly, fresh_copy


def named_procedure(
    model: NamedEstimator | Vote, request: Any, table: Table, test: Table
) -> Refitting:
    """Of a resolved request. It trains as the caller would on table.csv or witness.csv."""
    if isinstance(model, Vote):
        return named_vote(model, request, table, test)
    row, codes = _criterion_row(request, table), sorted_places(table)
    procedure = EstimatorProcedure(
        _estimator(model, table), table, test, request.seed, row, codes, model.threshold
    )
    procedure.grades = grades_read_by(request, table)
    procedure.name = f"the {model.title} model"
    return procedure


def named_vote(vote: Vote, request: Any, table: Table, test: Table) -> TableVoting:
    if isinstance(vote.vote, Model):
        learn = spec_learner(vote.vote, table, request)
    else:
        learn = _learner(vote.vote, table, request.seed)
    threat = getattr(request, "contamination", None)
    return TableVoting(vote, learn, (table, test), _criterion_row(request, table), threat)


def _criterion_row(request: Any, table: Table) -> Floats | None:
    criterion = getattr(request, "criterion", None)
    return table.encode_row(criterion.row) if isinstance(criterion, PredictionCriterion) else None


def _estimator(model: NamedEstimator, table: Table) -> Any:
    """Of labels that are `sorted_places`."""
    params = model.params.model_dump()
    if isinstance(given := params.get("class_weight"), dict):
        params["class_weight"] = {
            code: given.get(table.class_name(label), 1.0)
            for label, code in enumerate(sorted_places(table).tolist())
        }
    return getattr(importlib.import_module(model.module), model.estimator)(**params)


def _learner(model: NamedEstimator, table: Table, seed: int) -> Learner:
    estimator = _estimator(model, table)
    threshold = added_threshold(model.threshold, sorted_places(table))

    def learn(rows: Any, labels: Ints, weights: Floats | None) -> tuple[Any, bool]:
        copy = fresh_copy(estimator, seed)
        options = {} if weights is None else {"sample_weight": weights}
        converged = not fit_quietly(copy, rows, labels, options, seed)
        if threshold is None:
            return copy, converged
        scored = Scored(copy, np.arange(2), seed, converged, threshold)
        return SimpleNamespace(predict=scored.predicted), converged

    return learn
