"""One fitted scikit-learn model: its parts, its objective and what it predicts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats, Ints
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.errors import InputError, unsupported
from breakdown.estimators.frames import column_names, dense
from breakdown.estimators.own_model import OwnFit
from breakdown.estimators.raw_rows import copied
from breakdown.estimators.specs import TUNE_THEMSELVES, model_for, require_known
from breakdown.model.kernels import Kernel
from breakdown.model.predictor import Predictor
from breakdown.model.scaling import Scaling

_FITS_TO_TUNE = 20


@dataclass
class Parts:
    """A model without the pipelines and searches around it. A fitted search gives its choice."""

    last: Any
    steps: list[Any] = field(default_factory=list)
    searches: list[Any] = field(default_factory=list)
    unknown_pipelines: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, model: Any) -> "Parts":
        parts = cls(model)
        while isinstance(model := parts.last, Pipeline | BaseSearchCV):
            if isinstance(model, Pipeline):
                earlier = (step for _, step in model.steps[:-1])
                parts.steps += [step for step in earlier if step not in (None, "passthrough")]
                parts.unknown_pipelines += [type(model).__name__] * (type(model) is not Pipeline)
                parts.last = model.steps[-1][1]
            else:
                parts.searches.append(model)
                parts.last = getattr(model, "best_estimator_", model.estimator)
        return parts

    def require_supported(self) -> None:
        for step in self.steps:
            if not hasattr(step, "transform"):
                reason = (
                    "it changes the rows. Resample first, and give those rows with the later steps."
                )
                raise unsupported(f"The pipeline's step {type(step).__name__}", reason)
        for search in self.searches:
            if not search.refit:
                reason = "it keeps no best estimator. Set `refit=True`."
                raise unsupported(f"{type(search).__name__}(refit=False)", reason)
        # A search that has not run may yet put another classifier in this one's place.
        if all(hasattr(search, "best_estimator_") for search in self.searches):
            require_known(self.last)

    @property
    def fits_per_training(self) -> int:
        each = [
            len(search.cv_results_["params"]) * search.n_splits_ + 1 for search in self.searches
        ]
        return int(np.prod(each)) * (_FITS_TO_TUNE if isinstance(self.last, TUNE_THEMSELVES) else 1)


class ScikitFit(OwnFit):
    def __init__(self, whole: Any, rows: Any, y: Any, weights: Floats | None, warned: bool) -> None:
        """It was fitted on these rows, and `warned` if its solver said that it stopped early."""
        self.whole, self.parts, self.trained_on = whole, Parts.of(whole), (rows, y, weights)
        self.parts.require_supported()
        last = self.parts.last
        self.classes, self.intercepts = last.classes_, np.ravel(last.intercept_).astype(float)
        coefficients = getattr(last, "coef_", None)
        self.coefficients = None if coefficients is None else np.atleast_2d(dense(coefficients))
        if self.coefficients is not None:
            self.intercepts = np.broadcast_to(self.intercepts, len(self.coefficients))
        self.converged = not (_stopped_early(last) or (warned and not self.parts.searches))
        if isinstance(last, RobustClassifier):
            self.predictor, self.regularization = (
                last.predictors_[0],
                float(last.regularization_[0]),
            )
            self.scaling = Scaling(self.predictor.center, self.predictor.scale)
        elif isinstance(last, SVC) and coefficients is None and self.model.kernel is not None:
            self.predictor = _kernel_function(last, Kernel(**self.model.kernel.model_dump()))

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        return model_for(self.parts.last, *self.trained_on[1:])

    @cached_property
    def names(self) -> list[str] | None:  # type: ignore[override]
        names = column_names(self.trained_on[0])
        for step in self.parts.steps:
            try:
                names = [*map(str, step.get_feature_names_out(names))]
            except (AttributeError, ValueError):
                # It may have reordered the columns, so their old names would be a guess.
                names = None
        fitted = getattr(self.parts.last, "feature_names_in_", None)
        return names if fitted is None else [*map(str, fitted)]

    def seen(self, rows: Any) -> Any:
        rows = copied(rows)
        for step in self.parts.steps:
            try:
                rows = step.transform(rows)
            except ValueError as error:
                if "unknown categor" not in str(error):
                    raise
                detail = f"{type(step).__name__} met a value that no training row has. {error}"
                raise InputError("unseen_category", detail) from None
        return rows

    def scores(self, rows: Any) -> Floats:
        return np.asarray(self.whole.decision_function(copied(rows)), float)

    def predicted(self, rows: Any) -> Ints:
        return np.searchsorted(self.classes, self.whole.predict(copied(rows)))


def _stopped_early(last: Any) -> bool:
    # The count of one that tunes itself is that of its folds.
    steps = None if isinstance(last, TUNE_THEMSELVES) else getattr(last, "n_iter_", None)
    most = getattr(last, "max_iter", None) or -1
    return steps is not None and 0 < most <= np.max(steps)


def _kernel_function(last: SVC, kernel: Kernel) -> Predictor:
    """Our polynomial kernel has no γ, so the coefficients take it."""
    landmarks = dense(last.support_vectors_)
    unit = last._gamma**last.degree if kernel.type == "polynomial" else 1.0
    coefficients, width = unit * np.ravel(dense(last.dual_coef_)), landmarks.shape[1]
    intercept = float(last.intercept_[0])
    return Predictor(np.zeros(width), np.ones(width), kernel, intercept, coefficients, landmarks)
