"""Reads a fitted statsmodels logistic regression, which brings its own rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from api_schemas.models import Model
from breakdown.arrays import Floats
from breakdown.estimators.errors import InputError, unsupported
from breakdown.estimators.own_model import OwnModel
from breakdown.frames import as_frame, column_names, is_pandas


@dataclass
class Design:
    """Takes rows as the results' `predict` does, and gives the columns but the constant."""

    names: list[str]
    kept: list[str]
    formula_results: Any = field(default=None, repr=False)

    def __call__(self, rows: Any) -> Floats:
        if self.formula_results is not None and column_names(rows):
            # statsmodels has no public way to apply a formula without predicting.
            rows = np.asarray(self.formula_results._transform_predict_exog(rows)[0])
        whole = np.shape(rows)[-1] == len(self.names)
        frame = as_frame(rows, self.names if whole else self.kept)
        if not {*self.kept} <= {*frame.columns}:
            frame = as_frame(frame.to_numpy(), self.names if whole else self.kept)
        return frame.select(self.kept).to_numpy().astype(float)


@dataclass
class StatsModel(OwnModel):
    design: Any = None
    converged: bool = True

    def seen(self, rows: Any) -> Any:
        return self.design(rows)

    def seen_row(self, row: dict[str, Any]) -> Any:
        if self.design.formula_results is None:
            return None
        import pandas  # statsmodels needs it too.

        return self.design(pandas.DataFrame([row]))

    def deployable(self, classifier: Any) -> Any:
        return Pipeline([("design", FunctionTransformer(self.design)), ("classifier", classifier)])

    def solver_fault(self) -> str | None:
        if self.converged:
            return "it was penalised, constrained or stopped early. Use a plain `fit()`"
        return "its solver stopped early. Raise `maxiter`"


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] == "statsmodels"


def read_results(results: Any, criterion_type: str | None) -> StatsModel:
    if not hasattr(results, "params"):
        raise unsupported(
            f"An unfitted {type(results).__name__}", "give the result of its `fit()`."
        )
    source = results.model
    _require_plain_logistic(source)
    if (
        criterion_type == "significance"
        and getattr(results, "cov_type", "nonrobust") != "nonrobust"
    ):
        reason = "the significance criterion uses the plain Wald test. Fit without `cov_type`."
        raise unsupported(f"The covariance {results.cov_type!r}", reason)
    exog, names = np.asarray(source.exog, float), [*map(str, source.exog_names)]
    constant = np.flatnonzero((np.ptp(exog, axis=0) == 0) & (exog[0] != 0))[:1]
    kept = [name for at, name in enumerate(names) if at not in constant]
    if not kept:
        raise InputError("no_features", "The model has no column but its constant.")
    # Without a penalty, standardising changes no fit. It only frees angles of the columns' units.
    centred = bool(len(constant))
    weights = np.asarray(getattr(source, "freq_weights", 1))
    return StatsModel(
        Model(loss="logistic", regularization=0, fit_intercept=centred, standardize=centred),
        rows=np.delete(exog, constant, axis=1),
        y=np.asarray(source.endog).astype(int),
        sample_weight=None if np.all(weights == 1) else weights,
        weights_are_counts=True,
        names=kept,
        classes=[0, 1],
        scores=exog @ np.asarray(results.params),
        index=source.data.row_labels if is_pandas(source.data.orig_exog) else None,
        design=Design(names, kept, results if getattr(source, "formula", None) else None),
        converged=getattr(results, "converged", None) is not False
        and getattr(results, "mle_retvals", {}).get("converged", True),
    )


def _require_plain_logistic(source: Any) -> None:
    name = type(source).__name__
    if name == "GLM":
        name = f"GLM({type(source.family).__name__}, {type(source.family.link).__name__})"
    if name not in ("Logit", "GLM(Binomial, Logit)"):
        raise unsupported(name, "use Logit, or a binomial GLM with the logit link.")
    for term, neutral in (("offset", 0), ("exposure", 0), ("var_weights", 1), ("n_trials", 1)):
        values = getattr(source, term, None)
        if values is not None and np.any(np.asarray(values) != neutral):
            reason = "give one row for each trial, or count copies with `freq_weights`."
            raise unsupported(f"{name} with {term}", reason if neutral else "fit it without.")
    if not np.isin(source.endog, (0, 1)).all():
        raise unsupported(f"{name} on proportions", "give one row for each trial, labelled 0 or 1.")
