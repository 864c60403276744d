"""A user's class values as the text that requests and results use."""

from collections.abc import Mapping
from typing import Any

from breakdown.api_schemas.models import Model
from breakdown.data.spelling import spelling
from breakdown.estimators.errors import as_input_errors


def label_text(value: Any) -> str:
    return spelling(str(value))


def parsed_model(spec: Mapping[str, Any] | Model) -> Model:
    """Its class weights may be keyed by the classes themselves."""
    if isinstance(spec, Model):
        return spec
    fields = dict(spec)
    if isinstance(weights := fields.get("class_weight"), Mapping):
        fields["class_weight"] = {label_text(value): each for value, each in weights.items()}
    with as_input_errors(fields):
        return Model.model_validate(fields)
