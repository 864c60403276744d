"""What a model is called, in a sentence and as a label."""

from collections.abc import Sequence

from breakdown.api_schemas.models import Model
from breakdown.wording import quoted

_KERNELS = {"gaussian": "Gaussian", "polynomial": "polynomial"}


def _loss(model: Model) -> str:
    capped = model.rho is not None and model.rho < 1
    return model.loss.replace("_", " ") + (f" (ρ = {model.rho:g})" if capped else "")


def _kernel(model: Model) -> str | None:
    return _KERNELS.get(model.kernel.type) if model.kernel else None


def model_name(model: Model) -> str:
    """Goes before a noun."""
    return f"{kernel}-kernel {_loss(model)}" if (kernel := _kernel(model)) else _loss(model)


def short_name(model: Model) -> str:
    kernel = _kernel(model)
    return model.name or _loss(model) + (f", {kernel} kernel" if kernel else "")


def full_name(model: Model) -> str:
    if model.C is not None:
        return f"{short_name(model)}, C = {model.C:g}"
    if model.regularization is not None:
        return f"{short_name(model)}, λ = {model.regularization:.3g}"
    return f"{short_name(model)}, λ tuned"


def weighted_name(model: Model) -> str:
    """With the intercept and the class weights, and without the user's own name for it."""
    name, weights = full_name(model.model_copy(update={"name": None})), model.class_weight
    name += "" if model.fit_intercept else ", no intercept"
    name += ", fixed scaling" * model.has_frozen_scaling()
    if isinstance(weights, dict):
        return ", ".join([name, *(f"weight {w:g} on {quoted(c)}" for c, w in weights.items())])
    return f"{name}, {weights}" if weights else name


def distinct_names(models: Sequence[Model]) -> list[str]:
    """The shortest names that tell the models apart."""
    for naming in (short_name, full_name):
        names = [naming(model) for model in models]
        if len(set(names)) == len(names):
            return names
    return [f"{place}. {name}" for place, name in enumerate(names, 1)]
