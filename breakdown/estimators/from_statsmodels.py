"""Reads a fitted statsmodels logit or probit as a classifier, and fits it again."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import Criterion
from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats, Ints
from breakdown.estimators.formulas import Formula
from breakdown.estimators.inputs import (
    InputError,
    as_frame,
    column_names,
    is_pandas,
    require_probability,
)
from breakdown.estimators.own_model import (
    SAME_FIT,
    Estimator,
    OwnFit,
    Retraining,
    scores_apart,
)
from breakdown.estimators.statsmodels_results import (
    OUTCOME,
    classes_of,
    clusters_of,
    counts_of,
    fit_options,
    fresh_family,
    has_converged,
    is_glm,
    loss_of,
    mismatch,
    row_numbers_of,
    rows_used,
    solver_of,
)
from breakdown.model.columns import Scaling
from breakdown.proof.criteria.outputs import Graded, output_of
from breakdown.results.obstacles import Obstacle
from breakdown.wording import joined, named, quoted


@dataclass
class Design:
    """Takes rows as the results' `predict` does, and gives the columns but the constant.

    Users pickle it as a step of `harden`'s estimator, so its name and its module must stay.
    """

    names: list[str]
    kept: list[str]
    formula_results: Any = field(default=None, repr=False)
    levels: dict[Any, set[Any]] | None = None
    """Of each category in the formula. One that an earlier release pickled has none."""

    def __call__(self, rows: Any) -> Floats:
        if self.formula_results is not None and column_names(rows):
            rows = self._applied(rows)
        whole = np.shape(rows)[-1] == len(self.names)
        frame = as_frame(rows, self.names if whole else self.kept)
        if not {*self.kept} <= {*frame.columns}:
            frame = as_frame(frame.to_numpy(), self.names if whole else self.kept)
        return frame.select(self.kept).to_numpy().astype(float)

    def _applied(self, rows: Any) -> Floats:
        levels = self.levels or {}
        for name in levels.keys() & {*rows.columns}:
            values = rows[name].dropna() if is_pandas(rows) else rows[name].drop_nulls()
            for value in (each for each in values.unique() if each not in levels[name]):
                detail = f"{quoted(str(name))} has {quoted(str(value))}, which no training row has."
                raise InputError("unseen_category", detail)
        try:
            # statsmodels has no public way to apply a formula without predicting.
            design = np.asarray(self.formula_results._transform_predict_exog(rows)[0], float)
        except Exception as error:  # Each engine of formulas has errors of its own.
            detail = f"The formula cannot be applied to these rows. {error}"
            raise InputError("invalid_table", detail) from error
        if len(design) < len(rows) or np.isnan(design).any():
            detail = "Some of these rows lack a value that the formula needs. Drop them."
            raise InputError("missing_values", detail)
        return design


class StatsFit(OwnFit):
    def __init__(self, results: Any, formula: Formula | None, threshold: float | None) -> None:
        source = results.model
        exog, names = np.asarray(source.exog, float), [*map(str, source.exog_names)]
        self.constant = np.flatnonzero((np.ptp(exog, axis=0) == 0) & (exog[0] != 0))[:1]
        self.names = [name for at, name in enumerate(names) if at not in self.constant]
        self.rows, centred = np.delete(exog, self.constant, axis=1), bool(len(self.constant))
        self.design = Design(names, self.names, results if hasattr(source, "formula") else None)
        if formula is not None:
            frame = rows_used(source)
            self.design.levels = {name: {*frame[name].unique()} for name in formula.categories}
        self.threshold, self.is_probit = threshold, loss_of(source) == "probit"
        # Without a penalty, standardising changes no fit. It only frees angles of units.
        self.model = Model(
            loss=loss_of(source),
            regularization=0,
            fit_intercept=centred,
            standardize=centred,
            threshold=threshold,
        )
        self.cut = self.model.cut()
        if centred and self.names:
            self.scaling = Scaling.weighted(self.rows, counts_of(source))
        parameters, units = np.asarray(results.params), exog[0, self.constant]
        self.coefficients = np.delete(parameters, self.constant)[None]
        self.intercepts = np.array([parameters[self.constant] @ units])
        self.converged = has_converged(results)
        with np.errstate(all="ignore"):
            errors, p_values = np.asarray(results.bse), np.asarray(results.pvalues)
        self.wald_tests = (
            self._intercept_first(errors, np.abs(units)),
            self._intercept_first(p_values, 1.0),
        )

    def _intercept_first(self, values: Floats, unit: Floats | float) -> Floats:
        first = values[self.constant] * unit if len(self.constant) else [np.nan]
        return np.append(first, np.delete(values, self.constant))

    def seen(self, rows: Any) -> Any:
        return self.design(rows)

    def scores(self, rows: Any) -> Floats:
        assert self.coefficients is not None
        return self.design(rows) @ self.coefficients[0] + self.intercepts[0]

    def predicted(self, rows: Any) -> Ints:
        return (self.scores(rows) > self.cut).astype(int)

    def graded(self, kind: Graded, rows: Any) -> Floats:
        scores = self.scores(rows)
        if kind == "probabilities" and self.is_probit:
            return stats.norm.cdf(np.column_stack([-scores, scores]))
        return output_of(kind, scores)


@dataclass(kw_only=True)
class StatsModel(Estimator):
    clean: StatsFit
    results: Any
    formula: Formula | None
    """With one, X is the frame's own columns. Without, it is the design's."""
    unapplied: bool = False
    """It has a formula, which cannot be applied to other rows."""

    def refit(
        self, rows: Any, labels: Ints, weights: Floats | None, seed: int | None = None
    ) -> OwnFit:
        source = self.results.model
        options = (
            {"family": fresh_family(source), "freq_weights": weights} if is_glm(source) else {}
        )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if self.formula is None:
                model = type(source)(labels, self._with_constant(rows), **options)
            else:
                model = type(source).from_formula(
                    f"{OUTCOME} ~{self.formula.text}",
                    rows.assign(**{OUTCOME: labels}, **self._outcome_column(labels)).reset_index(
                        drop=True
                    ),
                    eval_env=self.formula.eval_env,
                    **options,
                )
            results = model.fit(**fit_options(self.results), **self._test_options())
            fit = StatsFit(results, self.formula, self.clean.threshold)
        if results.cov_type != self.results.cov_type and fit.wald_tests is not None:
            # Clusters and lags belong to the clean rows, so such tests cannot be repeated.
            fit.wald_tests = fit.wald_tests[0] * np.nan, fit.wald_tests[1] * np.nan
        return fit

    def _outcome_column(self, labels: Ints) -> dict[str, Any]:
        """If the right side reads it, it must have the bad labels too."""
        assert self.formula is not None and self.classes is not None
        left = self.formula.left
        return (
            {left: [self.classes[label] for label in labels]}
            if left in self.formula.outcomes
            else {}
        )

    def _with_constant(self, rows: Floats) -> Any:
        import pandas  # statsmodels needs it too.

        source, constant = self.results.model, self.clean.constant
        exog = np.insert(rows, constant, np.asarray(source.exog)[:1, constant], axis=1)
        return pandas.DataFrame(exog, columns=self.clean.design.names)

    def _test_options(self) -> dict[str, Any]:
        kind = self.results.cov_type
        return {"use_t": self.results.use_t} | ({"cov_type": kind} if kind.startswith("HC") else {})

    def step_obstacles(self, threat: Contamination) -> list[Obstacle]:
        formula, cure = self.formula, "To freeze it, compute such columns before you fit."
        if formula is not None and formula.outcomes:
            return [Obstacle.of_step("the columns that the formula makes of the outcome", cure)]
        # Flipping some of a counted row's copies makes it two rows.
        if threat.traits.only_relabels and self.sample_weight is None:
            return []
        if formula is None:
            return [Obstacle.of_step("the formula's columns", cure)] * self.unapplied
        found = [Obstacle.of_step(joined(formula.stateful), cure)] if formula.stateful else []
        # A level that loses its rows leaves a coefficient open, and a proof rules that out itself.
        if formula.categories and threat.traits.moves_features:
            cure = "To freeze them, give the model a column of 0 and 1 for each level."
            levels = f"the levels of {named([*map(str, formula.categories)])}"
            found.append(Obstacle.of_step(levels, cure))
        return found

    def retraining(
        self, threat: Contamination, criterion: Criterion | None, scored: Any
    ) -> Retraining:
        tested = criterion is not None and criterion.type == "significance"
        return Retraining(self.step_obstacles(threat) + self._test_obstacles(threat) * tested)

    def _test_obstacles(self, threat: Contamination) -> list[Obstacle]:
        found = []
        if isinstance(getattr(self.results.model, "scaletype", None), str):
            found.append(
                Obstacle.of_step("the dispersion", "To freeze it, give `scale` as a number.")
            )
        if self.results.use_t and threat.traits.changes_row_count:
            cure = "To do without them, fit with `use_t=False`."
            found.append(Obstacle.of_step("the degrees of freedom of the t test", cure))
        return found

    def stand_in_level(self, level: float) -> float:
        results = self.results
        if results.scale == 1 and not results.use_t:
            return level
        critical = (stats.t(results.df_resid) if results.use_t else stats.norm).isf(level / 2)
        return float(
            np.clip(2 * stats.norm.sf(critical * np.sqrt(results.scale)), 1e-100, 1 - 1e-9)
        )

    def given_row(self, row: dict[str, Any]) -> Any:
        import pandas  # statsmodels needs it too.

        return None if self.clean.design.formula_results is None else pandas.DataFrame([row])

    def deployable(self, classifier: Any, threat: Contamination) -> Any:
        design = FrozenEstimator(FunctionTransformer(self.clean.design))
        return Pipeline([("design", design), ("classifier", classifier)])


def read_results(results: Any, taken: list[str], threshold: float | None = None) -> StatsModel:
    """For a logit or a probit that `is_plain_classifier`."""
    source = results.model
    if threshold is not None:
        require_probability(threshold, "A logit or probit")
    formula, outcome = Formula.of(source), np.asarray(source.endog).astype(int)
    clean, classes = StatsFit(results, formula, threshold), classes_of(source, outcome)
    if not clean.names:
        raise InputError("no_features", "The model has no column but its constant.")
    own = StatsModel(
        model=clean.model,
        rows=clean.rows,
        y=np.array(classes, object)[outcome],
        sample_weight=counts_of(source),
        weights_are_counts=True,
        names=clean.names,
        classes=classes,
        index=source.data.row_labels if is_pandas(source.data.orig_exog) else None,
        row_numbers=row_numbers_of(source),
        n_left_out=len(getattr(source.data, "missing_row_idx", None) or ()),
        source_frame=getattr(source.data, "frame", None),
        has_plain_test=results.cov_type == "nonrobust" and results.scale == 1 and not results.use_t,
        groups=clusters_of(results, taken),
        given=clean.rows if formula is None else rows_used(source)[formula.columns],
        clean=clean,
        has_steps=formula is not None,
        solver=solver_of(results),
        results=results,
        formula=formula,
    )
    if formula is not None and not _applies_again(own, outcome):
        own.formula, own.given, own.has_steps = None, clean.rows, False
    own.unapplied = own.formula is None and hasattr(source, "formula")
    again = own.refit(own.given, outcome, own.sample_weight)
    if (
        clean.converged
        and scores_apart(again.scores(own.given), clean.scores(own.given)) > SAME_FIT
    ):
        raise mismatch()
    return own


def _applies_again(own: StatsModel, outcome: Ints) -> bool:
    """Not if it uses an array from outside its frame, or a function that is no longer known."""
    places = np.append(np.arange(len(outcome)), 0)
    weights = None if own.sample_weight is None else own.sample_weight[places]
    try:
        return own.refit(own.given.iloc[places], outcome[places], weights).names == own.names
    except Exception:  # Each engine of formulas has errors of its own.
        return False
