"""Whether a request is about a classifier or a regression, and which Wald test it asks for."""

from typing import Any

from breakdown.api_schemas.criteria import SignificanceCriterion, WaldOptions
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Model

THREATS_TO_TWO_OUTCOMES = ("drop", "label_flip")
"""Those that a regression takes if its label has two classes."""


def wald_options(request: object) -> WaldOptions:
    """A criterion's, or else the request's own."""
    holders = (getattr(request, "criterion", None), request)
    return next((each for each in holders if isinstance(each, WaldOptions)), WaldOptions())


def has_wald_test(model: object, dataset: Dataset) -> bool:
    return isinstance(model, Model) and model.has_wald_test() and not dataset.has_several_classes


def is_regression(request: Any, dataset: Dataset) -> bool:
    """Any other logit or probit is a classifier, which has metrics and takes every threat."""
    model, test = getattr(request, "model", None), wald_options(request)
    if dataset.is_for_regression:
        return True
    if not isinstance(model, Model):
        return False
    if model.fixed_effects or test.is_robust_or_t():
        return True
    # Only a regression's proofs bound a probit's standard errors.
    return model.loss == "probit" and (
        test.expected_information
        or isinstance(test, SignificanceCriterion)
        or (
            bool(getattr(request, "features", None))
            and request.contamination.type in THREATS_TO_TWO_OUTCOMES
        )
    )
