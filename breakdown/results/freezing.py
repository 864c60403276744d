"""Specs whose steps are constants, so that a proof about them covers retraining."""

import numpy as np

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Model, ScalingConstants
from breakdown.arrays import Floats
from breakdown.data.table import Table
from breakdown.model.scaling import Scaling
from breakdown.model.sparse import SparseScaling
from breakdown.results.models import spec_on


def constants_of(center: Floats, scale: Floats) -> ScalingConstants:
    return ScalingConstants(center=center.tolist(), scale=scale.tolist())


def is_encoded(dataset: Dataset) -> bool:
    """Whether the upload worked out levels or imputed values from the rows."""
    imputes = any(warning.code == "values_imputed" for warning in dataset.warnings)
    return imputes or bool(dataset.indicator_features)


def with_constants(model: Model, table: Table) -> Model:
    """With this table's means and standard deviations in place of "fixed"."""
    if model.standardize != "fixed":
        return model
    weights = spec_on(model, table).weights
    if table.dataset.stored_entries is None:
        scaling = Scaling.weighted(table.features, weights)
        constants = constants_of(scaling.center, scaling.scale)
    else:
        of_entries = SparseScaling.of(table.features, True, weights)
        constants = constants_of(of_entries.mean, of_entries.scale)
    return model.model_copy(update={"standardize": constants})


def as_proved(model: Model, threat: Contamination | None, table: Table) -> Model:
    """The spec that a proof is about. Where the number of rows changes, proofs hold C fixed."""
    model = with_constants(model, table)
    if threat is None or threat.type not in ("drop", "insert") or not model.regularization:
        return model
    strength = 1 / (table.total_weight * model.regularization * (2 - model.l1_ratio))
    in_c = {"C": strength, "regularization": None}
    return model.model_copy(update=in_c) if 1e-12 <= strength <= 1e12 else model


def with_fixed_steps(model: Model, threat: Contamination, table: Table) -> Model:
    """A spec with one λ, in which the steps that these bad rows would change stay as they are."""
    if model.class_weight == "balanced":
        model = model.model_copy(update={"class_weight": balanced_weights(table)})
    if threat.type == "label_flip" or model.has_frozen_scaling():
        return model
    if model.standardize is not False:
        return model.model_copy(update={"standardize": "fixed"})
    if not is_encoded(table.dataset):
        return model
    # Constants belong to the encoded features, so even these freeze the encoding.
    width = table.features.shape[1]
    return model.model_copy(update={"standardize": constants_of(np.zeros(width), np.ones(width))})


def frozen(model: Model, threat: Contamination, table: Table) -> Model:
    """Likewise, and ready to train on any rows."""
    return as_proved(with_fixed_steps(model, threat, table), threat, table)


def balanced_weights(table: Table) -> dict[str, float]:
    """To four digits. Against one positive class, the rest count as one."""
    dataset, places = table.dataset, table.first_copies()
    totals = np.bincount(table.class_index[places], table.row_weights(), len(dataset.classes))
    share = totals.sum() / (len(totals) if dataset.has_several_classes else 2)
    if not dataset.has_several_classes:
        positive = np.array(dataset.class_values) == dataset.positive
        totals = np.where(positive, totals, totals[~positive].sum())
    weights = [float(f"{weight:.4g}") for weight in np.clip(share / totals, 1e-6, 1e6)]
    return dict(zip(dataset.class_values, weights, strict=True))
