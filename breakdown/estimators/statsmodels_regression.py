"""Reads a fitted statsmodels result as a regression, and repeats its call on other rows."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.models import BINOMIAL_LOSSES, Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats, Ints
from breakdown.estimators.formula_effects import FREEZE, FormulaEffects
from breakdown.estimators.formulas import Formula
from breakdown.estimators.inputs import InputError, is_pandas, name_of, unsupported
from breakdown.estimators.own_model import SAME_FIT, scores_apart
from breakdown.estimators.own_regression import (
    Obstacles,
    OwnEstimates,
    OwnRegression,
    Sample,
    informative_columns,
    seconds_to_fit,
)
from breakdown.estimators.statsmodels_results import (
    OUTCOME,
    classes_of,
    clusters_of,
    counts_of,
    fit_options,
    fresh_family,
    has_converged,
    has_two_classes,
    is_glm,
    loss_of,
    mismatch,
    per_row,
    row_numbers_of,
    solver_of,
)
from breakdown.results.obstacles import Obstacle

_COV_TYPES = {"nonrobust": "nonrobust", "hc0": "HC0", "hc1": "HC1", "cluster": "cluster"}
_COVERED = "nonrobust, HC0, HC1 and one-way clustered errors are covered."
_FROZEN_WEIGHTS = Assumption(
    code="frozen_weights", message="Each row keeps the weight that you gave it."
)
_FROZEN_COLUMNS = Assumption(
    code="frozen_preprocessing",
    message="Part of the formula cannot be applied again here, so each refit keeps the columns "
    "that it gave on the clean rows.",
)


@dataclass(kw_only=True)
class StatsRegression(OwnRegression):
    results: Any
    formula: Formula | None
    effects: FormulaEffects | None
    constant: Ints
    """The design's column for the intercept, if it has one."""
    keeps_left: bool = True
    """Whether a refit works the outcome out as the formula says."""
    is_frozen: bool = False
    """Whether a refit takes something as given that the user's call would work out again."""
    cov_type: str = "nonrobust"
    is_own_test: bool = True
    """False if the request names other options than the result has."""
    has_test: bool = True
    """False if its standard errors cannot be repeated on other rows, and then none are given."""
    clusters: Ints | None = None
    of_test: list[Obstacle] = field(default_factory=list)
    of_correction: list[Obstacle] = field(default_factory=list)
    """To the test, under drops alone."""

    def refit(self, sample: Sample) -> OwnEstimates:
        return self.estimates(self._fitted(sample))

    def _fitted(self, sample: Sample) -> Any:
        source, clusters = self.results.model, self.clusters
        given = _offsets(source).items()
        arrays = {name.removesuffix("s"): each[sample.rows] for name, each in given}
        if sample.weights is not None:
            weighs = "var_weights" if is_glm(source) else "weights"
            arrays["freq_weights" if self.weights_are_counts else weighs] = sample.weights
        outcomes = self._outcomes(sample)
        family = {"family": fresh_family(source)} if is_glm(source) else {}
        clusters = None if clusters is None else clusters[sample.rows]
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if self.formula is None:
                import pandas  # statsmodels needs it too.

                design = pandas.DataFrame(source.exog[sample.rows], columns=source.exog_names)
                model = type(source)(outcomes, design, **arrays, **family)
            else:
                model, clusters = self._by_formula(sample, outcomes, clusters, arrays, family)
            return model.fit(**fit_options(self.results), **self._test_options(clusters))

    def _outcomes(self, sample: Sample) -> Floats:
        """Two columns for a binomial's counts."""
        trials = per_row(self.results.model, "n_trials", 1)
        own = self.results.model.endog if trials is None else np.asarray(self.y)
        found = own[sample.rows] if sample.outcomes is None else sample.outcomes
        return found if trials is None else np.column_stack([found, trials[sample.rows] - found])

    def _by_formula(
        self, sample: Sample, outcomes: Floats, clusters: Any, arrays: Any, family: Any
    ) -> tuple[Any, Any]:
        """The rows that lack a value are given too, since they count towards a mean or a level."""
        assert self.formula is not None and self.effects is not None
        formula, used = self.formula, self.effects.used
        places = np.append(np.flatnonzero(used)[sample.rows], np.flatnonzero(~used))
        order = np.argsort(places, kind="stable")

        def spread(values: Floats) -> Floats:
            return np.append(values, np.full((~used).sum(), np.nan))[order]

        frame, left = self.effects.frame.iloc[places[order]].reset_index(drop=True), formula.left
        if sample.outcomes is not None or not self.keeps_left:
            columns = np.reshape(outcomes, (len(outcomes), -1)).T
            named = {f"{OUTCOME}_{at}": spread(each) for at, each in enumerate(columns)}
            if left in formula.outcomes:
                labels = outcomes if self.classes is None else np.take(self.classes, outcomes > 0)
                own = frame[left].to_numpy(float if self.classes is None else None, copy=True)
                own[order < len(labels)] = labels[order[order < len(labels)]]
                frame[left] = own
            frame, left = frame.assign(**named), " + ".join(named)
        arrays = {name: spread(each) for name, each in arrays.items()}
        model = type(self.results.model).from_formula(
            f"{left} ~{formula.text}", frame, eval_env=formula.eval_env, **arrays, **family
        )
        if clusters is None:
            return model, None
        missing = getattr(model.data, "missing_row_idx", None) or []
        return model, np.nan_to_num(np.delete(spread(clusters), missing), nan=-1).astype(int) + 1

    def _test_options(self, clusters: Ints | None) -> dict[str, Any]:
        options = {"cov_type": self.cov_type, "use_t": self.test["use_t"]}
        if clusters is None:
            return options
        settings = {name: self.test[name] for name in ("use_correction", "df_correction")}
        return options | {"cov_kwds": {"groups": clusters, **settings}}

    def estimates(self, results: Any) -> OwnEstimates:
        source, parameters = results.model, np.asarray(results.params)
        places = {str(name): at for at, name in enumerate(source.exog_names)}
        constants = [places[str(self.results.model.exog_names[at])] for at in self.constant]
        df = getattr(results, "df_resid_inference", results.df_resid) if results.use_t else np.inf
        # A discrete model counts its columns for its rank, so only the others can tell.
        rank = getattr(source, "rank", None) or (source.df_model + 1) * is_glm(source)
        has_errors = self.has_test and results.normalized_cov_params is not None
        return OwnEstimates(
            parameters=parameters,
            design=source.exog,
            places=np.array([places.get(name, -1) for name in self.names or ()]),
            intercept=float(parameters[constants] @ source.exog[0, constants]),
            converged=has_converged(results),
            may_lack_rank=rank < len(parameters),
            covariance=np.asarray(results.cov_params()) if has_errors else None,
            df=float(df),
        )

    def obstacles(self, threat: Contamination, feature: str) -> Obstacles:
        found, formula = Obstacles(), self.effects and self.effects.formula
        if threat.type == "drop":
            if self.effects is not None:
                found = self.effects.obstacles(self.results.model.exog_names.index(feature))
            if formula and formula.has_stateful_outcome:
                found.to_all.append(Obstacle.of_step(f"the outcome {formula.left}", FREEZE))
            found.to_test += self.of_correction
        elif formula and formula.has_stateful_outcome:
            reason = "each wrong outcome would change the others. Compute it before you fit."
            raise unsupported(f"`{threat.type}` with the outcome {formula.left}", reason)
        elif formula and formula.left in formula.outcomes:
            step = "the columns that the formula makes of the outcome"
            found.to_all.append(Obstacle.of_step(step, FREEZE))
        if self.is_frozen and threat.type == "drop":
            found.to_all.append(Obstacle.of_step("the formula's columns", FREEZE))
        found.to_test += self.of_test
        return found

    def tested_as(self, asked: Mapping[str, Any], taken: Collection[str], is_needed: bool) -> None:
        """Takes the result's own test, but for what is `asked`. `is_needed` for a significance."""
        results, settings = self.results, getattr(self.results, "cov_kwds", None) or {}
        own, groups = _COV_TYPES.get(results.cov_type.lower()), settings.get("groups", 0)
        name = f"The covariance {results.cov_type!r}"
        if own == "cluster" and np.ndim(groups) > 1:
            own, name = None, "Two-way clustering"
        kind = asked.get("cov_type", own)
        if kind is None:
            self.untested(name, is_needed)
        self.cov_type = kind = kind or "nonrobust"
        is_linear = self.model.loss == "least_squares" and not is_glm(results.model)
        test = {"use_t": bool(results.use_t) if kind == own else is_linear and kind == "nonrobust"}
        if kind == "cluster":
            test["use_correction"] = bool(settings.get("use_correction", True)) or own != kind
            test["df_correction"] = bool(settings.get("adjust_df", True)) or own != kind
        # statsmodels' own IRLS alone takes the expected information, and only for plain errors.
        if self.model.loss == "probit" and is_glm(results.model) and results.method == "IRLS":
            test["expected_information"] = kind == "nonrobust"
        self.is_own_test = kind == own and all(
            each == test.get(name) for name, each in asked.items() if name != "cov_type"
        )
        self.test = test | dict(asked)
        self.test["cov_type"] = "HC0" if kind == "HC1" and not is_linear else kind
        if clusters := clusters_of(results, taken):
            self.groups |= clusters
            self.test = ({"cluster": next(iter(clusters))} if kind == own else {}) | self.test
        if kind == "cluster" and self.test["use_correction"]:
            self._count_columns(taken)
        self._find_test_obstacles()

    def untested(self, name: str, is_needed: bool) -> None:
        if is_needed:
            raise unsupported(name, f"{_COVERED} Fit with one, or name one as `cov_type`.")
        message = f"{name} cannot be repeated, so no standard errors are given: {_COVERED}"
        self.has_test = False
        self.warnings.append(Notice(code="no_standard_errors", message=message))

    def _count_columns(self, taken: Collection[str]) -> None:
        counted: list[tuple[str, Ints]] = []
        if self.effects is not None:
            counted, self.of_correction = self.effects.column_levels()
        self.test["design_columns"] = self.results.model.exog.shape[1]
        self.test["design_levels"] = [self.group_for(*each, taken) for each in counted]

    def group_for(self, code: str, levels: Ints, taken: Collection[str]) -> str:
        """The name of a group column with these levels."""
        name = code if code.startswith("C(") else f"C({code})"
        assert self.effects is not None
        cells = self.effects.named(code, levels)
        if not np.array_equal(self.groups.get(name, ()), cells):
            self.groups[name := name_of(None, name, [*taken, *self.groups])] = cells
        return name

    def _find_test_obstacles(self) -> None:
        scale = getattr(self.results.model, "scaletype", None)
        is_usual = self.model.loss == "least_squares" and str(scale).lower() == "x2"
        if scale is not None and self.cov_type == "nonrobust" and not is_usual:
            reason = "No proof covers a test with `scale`. Leave it out, or use robust errors."
            self.of_test.append(Obstacle(reason))
        weights = np.ones(1) if self.sample_weight is None else self.sample_weight
        if not weights.all() or (self.weights_are_counts and (weights % 1).any()):
            reason = (
                "statsmodels counts rows of weight 0, and fractions of `freq_weights`, in its "
                "tests, and no proof covers that. Leave such rows out, or use `var_weights`."
            )
            self.of_test.append(Obstacle(reason))

    def fit_clean(self, clusters: Ints | None, needs_test: bool) -> None:
        """The same call on the same rows must give the user's own figures."""
        self.clusters = clusters
        again, results = self._repeated(), self.results
        before, after = (each.model.exog @ np.asarray(each.params) for each in (results, again))
        if has_converged(results) and scores_apart(before, after) > SAME_FIT:
            raise mismatch()
        if self.is_own_test and self.has_test:
            self.clean = self.estimates(results)
            if not _same_tests(self.clean, self.estimates(again)):
                self.untested("A test with options that a result does not keep", needs_test)
        self.clean = self.estimates(results if self.is_own_test else again)

    def _repeated(self) -> Any:
        """With as much of the formula as can be applied again."""
        source = self.results.model
        for keeps_left in (True, False) if self.formula is not None else ():
            self.keeps_left = keeps_left
            try:
                again = self._fitted(self.whole())
            except Exception:  # Each engine of formulas has errors of its own.
                continue
            if again.model.exog_names == source.exog_names and len(again.model.exog) == len(self.y):
                assert self.formula is not None
                self._freeze(not keeps_left and self.formula.has_stateful_outcome)
                return again
        self.formula = None
        self._freeze(hasattr(source, "formula"))
        return self._fitted(self.whole())

    def _freeze(self, is_frozen: bool) -> None:
        self.is_frozen = is_frozen
        self.assumptions += [_FROZEN_COLUMNS] * is_frozen


def _same_tests(first: OwnEstimates, second: OwnEstimates) -> bool:
    if first.covariance is None or second.covariance is None or not first.converged:
        return True
    own, again = (np.abs(each.diagonal()) for each in (first.covariance, second.covariance))
    # A column of zeros, or one that collinearity leaves open, has only rounding for a variance.
    alike = np.isclose(own, again, rtol=1e-3, atol=0, equal_nan=True)[first.places]
    return first.df == second.df and bool(
        alike.mean() > 0.5 if first.may_lack_rank else alike.all()
    )


def effects_of(source: Any) -> FormulaEffects | None:
    formula = Formula.of(source)
    if formula is None or formula.terms[-1].span.stop != source.exog.shape[1]:
        return None
    frame, numbers = source.data.frame, row_numbers_of(source)
    every = np.arange(len(frame))
    used = np.isin(every, every if numbers is None else numbers)
    # An array from outside the frame must lose the same rows.
    outside = {
        name: np.asarray(each)
        for name, each in formula.environment.items()
        if getattr(each, "shape", None) == (len(frame),) and name not in frame.columns
    }
    return FormulaEffects(formula, source.exog, frame.assign(**outside), used)


def read_regression(
    results: Any, features: Collection[str], taken: list[str], as_number: bool
) -> StatsRegression:
    """`features` are those that the request names, and `taken` the names of its group columns.

    With `as_number`, an outcome of 0 or 1 is the successes in one trial, and no class.
    """
    source, effects = results.model, effects_of(results.model)
    design, names = np.asarray(source.exog, float), [*map(str, source.exog_names)]
    asked = [at for at, name in enumerate(names) if name in features]
    constant = np.flatnonzero((np.ptp(design, axis=0) == 0) & (design[0] != 0))[:1]
    absorbed = [] if effects is None else effects.absorbed(asked)
    # An intercept that is asked about is a feature like any other.
    constant = np.setdiff1d(constant, asked).astype(int)
    has_intercept = bool(len(constant) or absorbed)
    kept = informative_columns(design, has_intercept)
    for term in absorbed:
        kept = kept[(kept < term.span.start) | (kept >= term.span.stop)]
    if not len(kept):
        raise InputError("no_features", "The model has no column but its constant or its effects.")
    weights, counts = _weights(source), counts_of(source)
    y, classes, quantities = _outcome(source, as_number)
    loss = loss_of(source)
    own = StatsRegression(
        model=Model(loss=loss, regularization=0, fit_intercept=has_intercept, standardize=False),
        rows=design[:, kept],
        y=y,
        sample_weight=weights if counts is None else counts,
        weights_are_counts=counts is not None,
        names=[names[at] for at in kept],
        classes=classes,
        quantities=quantities,
        index=source.data.row_labels if is_pandas(source.data.orig_exog) else None,
        row_numbers=row_numbers_of(source),
        n_left_out=len(getattr(source.data, "missing_row_idx", None) or ()),
        source_frame=getattr(source.data, "frame", None),
        solver=solver_of(results),
        assumptions=[_FROZEN_WEIGHTS] * (weights is not None),
        work=seconds_to_fit(design.shape, loss != "least_squares" or is_glm(source)),
        results=results,
        formula=effects.formula if effects else None,
        effects=effects,
        constant=constant,
    )
    for code in (term.factors[0].code for term in absorbed):
        assert effects is not None
        own.model.fixed_effects.append(own.group_for(code, effects.levels[code], taken))
    return own


def _weights(source: Any) -> Floats | None:
    weights = per_row(source, "var_weights" if is_glm(source) else "weights", 1)
    if weights is not None and counts_of(source) is not None:
        reason = "repeat each row as often as it counts, and give only `var_weights`."
        raise unsupported("A GLM with both `freq_weights` and `var_weights`", reason)
    return weights


def _offsets(source: Any) -> dict[str, Floats]:
    offsets, logs = per_row(source, "offset", 0), per_row(source, "exposure", 0)
    given = {"offsets": offsets, "exposures": None if logs is None else np.exp(logs)}
    return {name: each for name, each in given.items() if each is not None}


def _outcome(source: Any, as_number: bool) -> tuple[Any, list[Any] | None, dict[str, Floats]]:
    """y, its classes if it has two, and the table's other quantities."""
    import pandas  # statsmodels needs it too.

    y, quantities = np.asarray(source.endog, float), _offsets(source)
    if has_two_classes(source) and not as_number:
        classes = classes_of(source, y.astype(int))
        return np.array(classes, object)[y.astype(int)], classes, quantities
    if loss_of(source) in BINOMIAL_LOSSES:
        trials = per_row(source, "n_trials", 1)
        quantities["trials"] = np.ones(len(y)) if trials is None else trials
        y = y if trials is None else np.round(y * trials, 9)
    return pandas.Series(y, name=str(np.ravel(source.endog_names)[0])), None, quantities
