"""The procedure of an estimator that a request names."""

import importlib
from typing import Any

from breakdown.api_schemas.criteria import PredictionCriterion
from breakdown.api_schemas.estimators import NamedEstimator
from breakdown.data.table import Table
from breakdown.results.models import sorted_places
from breakdown.results.retraining.estimators import EstimatorProcedure
from breakdown.results.retraining.readings import grades_read_by


def named_procedure(
    model: NamedEstimator, request: Any, table: Table, test: Table
) -> EstimatorProcedure:
    """Of a resolved request. It trains as the caller would on table.csv or witness.csv."""
    params, codes = model.params.model_dump(), sorted_places(table)
    if isinstance(given := params.get("class_weight"), dict):
        params["class_weight"] = {
            code: given.get(table.class_name(label), 1.0)
            for label, code in enumerate(codes.tolist())
        }
    estimator = getattr(importlib.import_module(model.module), model.estimator)(**params)
    criterion, row = getattr(request, "criterion", None), None
    if isinstance(criterion, PredictionCriterion):
        row = table.encode_row(criterion.row)
    procedure = EstimatorProcedure(
        estimator, table, test, request.seed, row, codes, model.threshold
    )
    procedure.grades = grades_read_by(request, table)
    procedure.name = f"the {model.title} model"
    return procedure
