"""A regression's coefficients, curves and specification, as text for a report or the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from breakdown.api_schemas.coefficients import USUAL_LEVEL, CoefficientEstimate, CurveCoefficient
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.routing import wald_options
from breakdown.reports.tables import proved_ceiling, proved_range
from breakdown.reports.wording import (
    coefficient_title,
    counted_in,
    number,
    p_cell,
    penalty_words,
    scaling_words,
)
from breakdown.wording import capitalized, clipped, counted, joined, listed

HOW_TO_READ = (
    "A shown figure is that of a refit with at most that count. A proved one holds for every "
    "count up to its own, whichever rows go bad."
)
_MODELS = {"logistic": "logit", "poisson": "Poisson", "least_squares": "least squares"}
_MOST_REGRESSORS = 30


def is_about_coefficients(result: object) -> bool:
    """Of a regression, or of a bracket on one coefficient of an unpenalised logit or probit."""
    fit = getattr(result, "fit", None)
    is_regression = isinstance(fit, Fit) and fit.training_error is None
    return is_regression or getattr(result, "coefficient", None) is not None


@dataclass(frozen=True)
class CoefficientCurve:
    title: str
    counted_in: str
    clean: CoefficientEstimate
    points: dict[int, CurveCoefficient]
    """By count, rising."""
    limit: float
    """What the coefficient, or for a test its interval, must not cross."""
    level: float
    shown_p: dict[int, float]
    """Empty unless the question is about the test."""
    proved_p: dict[int, float]

    @property
    def interval(self) -> str:
        return f"{100 * (1 - self.level):g}% interval"

    @property
    def proved(self) -> dict[int, CurveCoefficient]:
        points = self.points.items()
        return {n: at for n, at in points if (at.proved_low, at.proved_high) != (None, None)}

    @property
    def proved_clear(self) -> list[int]:
        """The counts at which it is proved not to reach the limit."""
        return [
            count
            for count, at in self.points.items()
            if (at.proved_low is not None and at.proved_low > self.limit)
            or (at.proved_high is not None and at.proved_high < self.limit)
        ]

    def tables(self) -> dict[str, list[list[str]]]:
        """By title: a header, and a row for each count."""
        rows = [[self.counted_in, "proved within", "shown", f"its {self.interval}"]]
        rows.append(["0", "–", number(self.clean.value), _interval_cell(self.clean)])
        for count, at in self.points.items():
            proved = proved_range(at.proved_low, at.proved_high)
            rows.append([f"{count:,}", proved, number(at.shown.value), _interval_cell(at.shown)])
        if self.clean.interval_low is None:
            rows = [row[:-1] for row in rows]
        tests = [
            [self.counted_in, "shown", "proved at most"],
            ["0", p_cell(self.clean.p_value), "–"],
        ]
        for count, shown in self.shown_p.items():
            tests.append([f"{count:,}", p_cell(shown), proved_ceiling(self.proved_p.get(count))])
        tests = [row[: 3 if self.proved_p else 2] for row in tests]
        return {capitalized(self.title): rows} | ({"Its p-value": tests} if self.shown_p else {})


def _interval_cell(estimate: CoefficientEstimate) -> str:
    if estimate.interval_low is None:
        return "–"
    return f"{number(estimate.interval_low)} to {number(estimate.interval_high)}"


def _proved_p(points: dict[int, CurveCoefficient]) -> dict[int, float]:
    tests = ((count, at.p_value) for count, at in points.items())
    return {count: p.proved_high for count, p in tests if p and p.proved_high is not None}


def bracket_curve(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> CoefficientCurve | None:
    """None if it has no point beyond the clean fit."""
    criterion: Any = request.criterion
    points = {at.rows: at.coefficients[criterion.feature] for at in result.curve if at.rows}
    if (clean := result.coefficient) is None or not points:
        return None
    assert request.contamination is not None
    level, is_test = getattr(criterion, "level", USUAL_LEVEL), criterion.type == "significance"
    shown = {n: at.shown.p_value for n, at in points.items() if at.shown.p_value is not None}
    # A ceiling says nothing for a test that bad rows must not make significant.
    is_significant = is_test and (clean.p_value or 0) < level
    return CoefficientCurve(
        coefficient_title(criterion, dataset),
        counted_in(request.contamination),
        clean,
        points,
        getattr(criterion, "value", 0.0),
        level,
        shown if is_test else {},
        _proved_p(points) if is_significant else {},
    )


def guarantee_curves(request: GuaranteeRequest, result: GuaranteeResult) -> list[CoefficientCurve]:
    """Of the coefficients that the result leads with."""
    limits, curves = {each.feature: each for each in result.coefficients}, []
    for name in result.curve[-1].coefficients if result.curve and result.rows else ():
        points = {at.rows: at.coefficients[name] for at in result.curve if at.rows}
        curves.append(
            CoefficientCurve(
                f"coefficient of {clipped(name)}",
                counted_in(request.contamination),
                limits[name].clean_estimate(),
                points,
                0.0,
                USUAL_LEVEL,
                {count: at.p_value.shown_high for count, at in points.items() if at.p_value},
                _proved_p(points),
            )
        )
    return curves


def estimate_table(request: Any, fit: Fit, names: Sequence[str]) -> list[list[str]]:
    """The header, and a row for each term, in the table's order."""
    values = [fit.intercept, *(fit.coefficients or ())]
    columns = {"feature": ["(intercept)", *names], "coefficient": [*map(number, values)]}
    if fit.standard_errors and fit.p_values:
        errors = [fit.intercept_standard_error, *fit.standard_errors]
        columns["coefficient"] = [
            "undetermined" if error is None else number(value)
            for value, error in zip(values, errors, strict=True)
        ]
        columns["standard error"] = [*map(number, errors)]
        columns["p-value"] = [*map(p_cell, [fit.intercept_p_value, *fit.p_values])]
    intercept, *rows = map(list, zip(*columns.values(), strict=True))
    has_intercept = fit.intercept is not None and request.model.fit_intercept
    own = [row for row in rows if not _is_absorbed(row[0], request.model.fixed_effects)]
    return [[*columns], *own, *[intercept] * has_intercept]


def _is_absorbed(feature: str, effects: Sequence[str]) -> bool:
    return any(feature == column or feature.startswith(f"{column}=") for column in effects)


def model_title(request: Any) -> str:
    model = request.model
    name = model.name or _MODELS.get(model.loss, model.loss)
    return name + " with a ridge" * (model.regularization != 0)


def specification(request: Any, fit: Fit, dataset: Dataset | None) -> list[str]:
    """What someone needs to find the same estimate with their own software."""
    model = request.model
    terms = _MODELS.get(model.loss, model.loss)
    if dataset is not None:
        names = [n for n in dataset.feature_names if not _is_absorbed(n, model.fixed_effects)]
        positive = f" = {clipped(dataset.positive)}" if dataset.positive is not None else ""
        terms += f" of {clipped(dataset.label)}{positive} on "
        terms += listed([*map(clipped, names)], _MOST_REGRESSORS)
    if not model.fixed_effects:
        terms += f", with {'an' if model.fit_intercept else 'no'} intercept"
    sentences = [f"The model: {terms}."]
    if model.fixed_effects:
        effects = [_with_count(column, dataset, "level") for column in model.fixed_effects]
        sentences.append(f"Fixed effects: {joined(effects, most=len(effects))}.")
    if model.regularization != 0:
        sentences.append(f"It has {penalty_words(model)}, with {scaling_words(model)}.")
    if getattr(model, "class_weight", None):
        sentences.append("Its rows are weighted by their outcome, as `class_weight` says.")
    if dataset is not None:
        sentences += _beside_the_features(dataset)
    return [*sentences, _errors(request, fit, dataset)]


def _with_count(column: str, dataset: Dataset | None, noun: str) -> str:
    count = dataset.group_counts.get(column) if dataset else None
    return clipped(column) + (f" ({counted(count, noun)})" if count else "")


def _beside_the_features(dataset: Dataset) -> list[str]:
    roles = {
        "Weights: {}. A row goes bad whole.": dataset.weight_column,
        "Frequencies: {}. Each copy of a row can go bad alone.": dataset.count_column,
        "Offset: {}.": dataset.offset_column,
        "Exposure: {}, whose logarithm is an offset.": dataset.exposure_column,
        "Trials: {}, among which the outcome counts successes.": dataset.trials_column,
    }
    given = [words.format(clipped(column)) for words, column in roles.items() if column]
    return given if dataset.weighted_by else ["Weights: none.", *given]


def _errors(request: Any, fit: Fit, dataset: Dataset | None) -> str:
    if fit.standard_errors is None:
        return "Standard errors: none, since this fit has no Wald test."
    test, df = wald_options(request), fit.degrees_of_freedom
    kind = "classical" if test.cov_type == "nonrobust" else f"robust, statsmodels' {test.cov_type}"
    if test.cluster is not None:
        kind = f"clustered by {_with_count(test.cluster, dataset, 'cluster')}"
        kind += ", with no correction for size" * (not test.use_correction)
    kind += ", from the expected information" * test.expected_information
    by = "the normal distribution" if df is None else f"t with {df:,.0f} degrees of freedom"
    return f"Standard errors: {kind}. Intervals and p-values are two-sided, from {by}."
