"""What may be asked of a table with three or more classes and no `positive`."""

from typing import Annotated

from pydantic import Field

from breakdown.api_schemas.contamination import THREATS
from breakdown.api_schemas.criteria import Criterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import RefittedModel, check_refits
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import refusal

MOST_CLASSES = 100
_MOST_FEATURES = 2500
"""Where bad rows can be new points, a model is not narrowed to the span of the rows."""
_CURE = "upload the table again with `positive` set to the class to run against the rest"

WeakestPair = Annotated[
    list[str] | None,
    Field(
        description="With several classes: the two whose boundary gives way first under the "
        "attacks. Of a metric or a prediction, the class that loses rows and then their new class."
    ),
]


def class_sizes(dataset: Dataset) -> list[int]:
    """As a model sees them. Of two, the positive comes first."""
    if dataset.has_several_classes:
        return [entry.count for entry in dataset.classes]
    positives = next(c.count for c in dataset.classes if c.value == dataset.positive)
    return [positives, dataset.n_rows - positives]


def check_table(dataset: Dataset) -> None:
    if len(dataset.classes) > MOST_CLASSES:
        detail = (
            f"The label has {len(dataset.classes):,} classes, and the limit is {MOST_CLASSES}. If "
            f"it is a measurement, upload it with `outcome` set to `number`; else {_CURE}."
        )
        raise refusal("too_many_classes", "dataset_id", detail)


def check_question(request: object, models: list[Model], dataset: Dataset) -> None:
    """Of every kind but `fit`, which takes any model."""
    for model in models:
        if isinstance(model, RefittedModel):
            check_refits(request, model)
    models = [model for model in models if isinstance(model, Model)]
    if not models or not dataset.has_several_classes:
        return
    criterion: Criterion | None = getattr(request, "criterion", None)
    kind, field = criterion and criterion.type, "model" if hasattr(request, "model") else "models"
    kernel = any(model.kernel and model.kernel.type != "linear" for model in models)
    lasso = any(model.is_multinomial() and model.l1_ratio for model in models)
    threat = getattr(getattr(request, "contamination", None), "type", "arbitrary")
    if field == "models":
        threat = getattr(getattr(request, "perturbation", None), "contamination", "label_flip")
    wide = len(dataset.feature_names) > _MOST_FEATURES
    faults = (
        (
            wide and bool(getattr(request, "added_points", None)),
            "added_points",
            f"new rows may have at most {_MOST_FEATURES:,} features. Leave `added_points` out",
        ),
        (
            wide and THREATS[threat].moves_features,
            "contamination",
            f"new rows may have at most {_MOST_FEATURES:,} features. Ask about `label_flip`",
        ),
        (kernel, field, "the kernel must be linear. Leave `kernel` out"),
        (lasso, field, "the logistic loss takes no ℓ1 penalty here. Set `l1_ratio` to 0"),
        (
            kind == "significance",
            "criterion",
            "there is no Wald test. Use the `sign` criterion",
        ),
        (
            getattr(request, "reference_direction", None) is not None,
            "reference_direction",
            "each pair is measured from its own clean fit. Leave `reference_direction` out",
        ),
        (
            getattr(request, "angle_metric", "euclidean") != "euclidean",
            "angle_metric",
            "angles are Euclidean. Leave `angle_metric` out",
        ),
    )
    for found, name, cause in faults:
        if found:
            detail = f"With {len(dataset.classes)} classes {cause}, or {_CURE}."
            raise refusal("needs_two_classes", name, detail)
