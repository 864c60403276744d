"""A chosen model as a fitted estimator that takes what the user's own takes."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.models import Model
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.labels import label_text
from breakdown.estimators.raw_rows import indexable, taken
from breakdown.library.own_jobs import threat_of
from breakdown.library.tables import Tables


def fitted_estimator(model: Model, tables: Tables, request: JobRequest) -> Any:
    own, dataset = tables.own, tables.training.dataset
    fields = model.model_dump(exclude_defaults=True, exclude={"name"})
    fields |= (
        {"kernel": model.kernel.type, **model.kernel.model_dump(exclude={"type"})}
        if model.kernel
        else {}
    )
    y = np.array(np.ravel(own.y)[tables.origins].tolist())
    against_the_rest = len(dataset.classes) > 2 and not dataset.has_several_classes
    if against_the_rest:
        y = tables.training.signs() > 0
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
