"""Reads a fitted statsmodels logistic regression, which brings its own rows, and fits it again."""

import ast
import re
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
from breakdown.estimators.inputs import (
    InputError,
    as_frame,
    column_names,
    is_pandas,
    require_probability,
    unsupported,
)
from breakdown.estimators.own_model import (
    EXACT_MINIMUM,
    SAME_FIT,
    Estimator,
    OwnFit,
    Retraining,
    SolverRule,
    scores_apart,
)
from breakdown.model.columns import Scaling
from breakdown.proof.criteria.outputs import Graded, output_of
from breakdown.results.obstacles import Obstacle
from breakdown.wording import joined, named, quoted

_OUTCOME = "outcome_of_the_bad_rows"
_PASSED_ON = ("maxiter", "tol", "gtol", "ftol", "xtol", "pgtol", "factr", "m", "avextol")
"""The options of a solver that a result remembers."""
_ROW_BY_ROW = {"C", "I", "Q", "Treatment", "Sum", "Helmert", "Diff", "Poly"}
_PLAIN = (ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)


@dataclass(frozen=True)
class Formula:
    """What a formula's right-hand side does to a frame's columns, read from its factors' code."""

    text: str
    environment: dict[str, Any]
    """The user's own names in it, where patsy has kept them."""
    columns: list[Any]
    categories: list[Any]
    """The columns whose levels it works out."""
    stateful: list[str]
    """The factors that may depend on other rows than their own, such as `center(x)`."""
    outcomes: list[Any]
    """The columns that both sides use, as a target encoding does."""

    @classmethod
    def of(cls, model: Any) -> "Formula | None":
        text, data = getattr(model, "formula", None), model.data
        spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        if not isinstance(text, str) or spec is None or not hasattr(data.frame, "columns"):
            return None
        environment: dict[str, Any] = {"np": np}
        if hasattr(spec, "factor_infos"):
            codes = [factor.name() for factor in spec.factor_infos]
            for info in spec.factor_infos.values():
                for namespace in reversed(info.state["eval_env"]._namespaces):
                    environment.update(namespace)
        else:
            codes = [factor.expr for factor in spec.factors]
        frame, trees = data.frame, {code: _parsed(code) for code in codes}
        nodes = [node for tree in trees.values() for node in ast.walk(tree)]
        used, coded = {*map(_column, nodes)}, {*map(_coded_column, nodes)}
        columns = [name for name in frame.columns if name in used]
        categories = [n for n in columns if n in coded or frame[n].dtype.kind not in "iufb"]
        stateful = [code for code, tree in trees.items() if not _is_row_by_row(tree, environment)]
        left, _, right = text.partition("~")
        of_outcome = {*map(_column, ast.walk(_parsed(left)))}
        outcomes = [name for name in columns if name in of_outcome]
        return cls(right, environment, columns, categories, stateful, outcomes)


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
            frame = _rows_used(source)
            self.design.levels = {name: {*frame[name].unique()} for name in formula.categories}
        # Without a penalty, standardising changes no fit. It only frees angles of units.
        self.model = Model(
            loss="logistic",
            regularization=0,
            fit_intercept=centred,
            standardize=centred,
            threshold=threshold,
        )
        self.cut = self.model.cut()
        if centred and self.names:
            self.scaling = Scaling.weighted(self.rows, _counts(source))
        parameters, units = np.asarray(results.params), exog[0, self.constant]
        self.coefficients = np.delete(parameters, self.constant)[None]
        self.intercepts = np.array([parameters[self.constant] @ units])
        self.converged = bool(
            getattr(results, "converged", True)
            and getattr(results, "mle_retvals", {}).get("converged", True)
        )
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
        return output_of(kind, self.scores(rows))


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
        # A family remembers the rows that it was last used with, so each fit gets its own.
        options = (
            {"family": type(source.family)(), "freq_weights": weights} if _is_glm(source) else {}
        )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if self.formula is None:
                model = type(source)(labels, self._with_constant(rows), **options)
            else:
                model = type(source).from_formula(
                    f"{_OUTCOME} ~{self.formula.text}",
                    rows.assign(**{_OUTCOME: labels}, **self._outcome_column(labels)).reset_index(
                        drop=True
                    ),
                    eval_env=self.formula.environment,
                    **options,
                )
            results = model.fit(**self._fit_options())
            fit = StatsFit(results, self.formula, self.clean.model.threshold)
        if results.cov_type != self.results.cov_type and fit.wald_tests is not None:
            # Clusters and lags belong to the clean rows, so such tests cannot be repeated.
            fit.wald_tests = fit.wald_tests[0] * np.nan, fit.wald_tests[1] * np.nan
        return fit

    def _outcome_column(self, labels: Ints) -> dict[str, Any]:
        """If the right side reads it, it must have the bad labels too."""
        assert self.formula is not None and self.classes is not None
        left = self.results.model.formula.partition("~")[0].strip()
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

    def _fit_options(self) -> dict[str, Any]:
        results = self.results
        settings = getattr(results, "mle_settings", {})
        options = {name: settings[name] for name in _PASSED_ON if settings.get(name) is not None}
        options |= {
            "method": _optimiser(results),
            "use_t": results.use_t,
            "disp": 0,
        }
        if results.cov_type.startswith("HC"):
            options["cov_type"] = results.cov_type
        if _is_glm(results.model):
            options |= {"scale": results.model.scaletype}
            if results.method == "IRLS" and not self.clean.converged:
                options["maxiter"] = results.fit_history["iteration"]
        return options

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


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] == "statsmodels"


def read_results(
    results: Any, criterion_type: str | None, threshold: float | None = None
) -> StatsModel:
    if not hasattr(results, "params"):
        raise unsupported(
            f"An unfitted {type(results).__name__}", "give the result of its `fit()`."
        )
    source = results.model
    if source.endog is None:
        raise unsupported("A result after `remove_data()`", "it has no rows. Fit it again.")
    _require_plain_logistic(source)
    if not hasattr(results, "cov_type") or type(results).__name__.startswith("L1"):
        raise _penalised()
    if criterion_type == "significance" and results.cov_type != "nonrobust":
        reason = "the significance criterion uses the plain Wald test. Fit without `cov_type`."
        raise unsupported(f"The covariance {results.cov_type!r}", reason)
    if threshold is not None:
        require_probability(threshold, "A logistic regression")
    formula, outcome = Formula.of(source), np.asarray(source.endog).astype(int)
    clean, classes = StatsFit(results, formula, threshold), _classes(source, outcome)
    if not clean.names:
        raise InputError("no_features", "The model has no column but its constant.")
    own = StatsModel(
        model=clean.model,
        rows=clean.rows,
        y=np.array(classes, object)[outcome],
        sample_weight=_counts(source),
        weights_are_counts=True,
        names=clean.names,
        classes=classes,
        index=source.data.row_labels if is_pandas(source.data.orig_exog) else None,
        row_numbers=_row_numbers(source),
        n_left_out=len(getattr(source.data, "missing_row_idx", None) or ()),
        source_frame=getattr(source.data, "frame", None),
        given=clean.rows if formula is None else _rows_used(source)[formula.columns],
        clean=clean,
        has_steps=formula is not None,
        solver=SolverRule(EXACT_MINIMUM * (_optimiser(results) not in ("newton", "IRLS"))),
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
        raise _penalised()
    return own


def _penalised() -> InputError:
    detail = (
        "The same model, fitted again on its rows, is another than yours. Most likely yours was "
        "penalised or constrained, or its data has changed since. Use a plain `fit()`."
    )
    return InputError("model_mismatch", detail)


def _applies_again(own: StatsModel, outcome: Ints) -> bool:
    """Not if it uses an array from outside its frame, or a function that is no longer known."""
    places = np.append(np.arange(len(outcome)), 0)
    weights = None if own.sample_weight is None else own.sample_weight[places]
    try:
        return own.refit(own.given.iloc[places], outcome[places], weights).names == own.names
    except Exception:  # Each engine of formulas has errors of its own.
        return False


def _optimiser(results: Any) -> str:
    if _is_glm(results.model):
        return results.method
    return getattr(results, "mle_settings", {}).get("optimizer", "newton")


def _is_glm(source: Any) -> bool:
    return type(source).__name__ == "GLM"


def _counts(source: Any) -> Floats | None:
    weights = np.asarray(source.freq_weights if _is_glm(source) else 1, float)
    return None if np.all(weights == 1) else weights


def _row_numbers(source: Any) -> Ints | None:
    """Of the rows that `missing="drop"` has left."""
    missing = getattr(source.data, "missing_row_idx", None) or []
    return np.delete(np.arange(len(source.endog) + len(missing)), missing) if missing else None


def _rows_used(source: Any) -> Any:
    numbers = _row_numbers(source)
    return source.data.frame if numbers is None else source.data.frame.iloc[numbers]


def _classes(source: Any, outcome: Ints) -> list[Any]:
    """The user's own labels for the outcomes 0 and 1.

    A formula makes a boolean or text outcome two columns, and a GLM then models the first level.
    """
    names, given = source.endog_names, source.data.orig_endog
    formula, frame = getattr(source, "formula", None), getattr(source.data, "frame", {})
    if isinstance(formula, str) and hasattr(frame, "columns"):
        written = re.fullmatch(
            r"""\s*(?:[CQ]\(\s*)*["'`]?(.*?)["'`]?\s*\)*\s*""", formula.partition("~")[0]
        )
        if written and written[1] in frame:
            given = _rows_used(source)[written[1]]
    values = np.asarray(given)
    if values.size == len(outcome) and 0 < outcome.sum() < len(outcome):
        labels = [np.ravel(values)[outcome == each][:1].tolist()[0] for each in (0, 1)]
        return [
            int(label) if isinstance(label, float) and label % 1 == 0 else label for label in labels
        ]
    levels = (
        [re.fullmatch(r".*\[(.*)\]", name) for name in names] if isinstance(names, list) else []
    )
    if len(levels) != 2 or not (levels[0] and levels[1]):
        return [0, 1]
    return [
        {"True": True, "False": False}.get(level, level) for level in (levels[1][1], levels[0][1])
    ]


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


def _parsed(code: str) -> ast.AST:
    try:
        return ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        return ast.Name(code)  # A column's own name, which formulaic takes in backticks.


def _called(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name and bool(node.args)


def _column(node: Any) -> object:
    return getattr(node.args[0], "value", None) if _called(node, "Q") else getattr(node, "id", None)


def _coded_column(node: Any) -> object:
    return _column(node.args[0]) if _called(node, "C") else None


def _is_row_by_row(node: ast.AST, environment: dict[str, Any]) -> bool:
    if isinstance(
        node, ast.Name | ast.Constant | ast.operator | ast.unaryop | ast.cmpop | ast.Load
    ):
        return not isinstance(node, ast.MatMult)
    if isinstance(node, ast.Call):
        parts: list[ast.AST] = [*node.args, *node.keywords]
        known = getattr(node.func, "id", None) in _ROW_BY_ROW
        known = known or isinstance(_function(node.func, environment), np.ufunc)
    else:
        parts, known = [*ast.iter_child_nodes(node)], isinstance(node, _PLAIN)
    return known and all(_is_row_by_row(part, environment) for part in parts)


def _function(node: ast.AST, environment: dict[str, Any]) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_function(node.value, environment), node.attr, None)
    return environment.get(getattr(node, "id", ""))
