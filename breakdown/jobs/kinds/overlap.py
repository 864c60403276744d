"""The `overlap` job, with the bracket of removed rows that the `depth` job also reports."""

from collections import defaultdict
from decimal import Decimal
from statistics import NormalDist

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.overlap import (
    ExactHyperplane,
    HiddenLogistic,
    HiddenLogisticFit,
    InfiniteCoefficient,
    MethodCounts,
    OverlapRequest,
    OverlapResult,
    RemovalBracket,
    ScoredRow,
)
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.jobs.context import Context, budget_for
from breakdown.separation.counts import RemovalBounds
from breakdown.separation.design import Design
from breakdown.separation.enumeration import enumerated
from breakdown.separation.logistic import HiddenFit
from breakdown.separation.overlap import Overlap, analyze_overlap
from breakdown.wording import counted, joined, plural

_DESCRIPTIONS = {
    "minority": "Remove the smaller class.",
    "feature": "The best threshold on one feature.",
    "b": "The direction of the logistic fit.",
    "lda": "The direction of linear discriminant analysis.",
    "svm": "The direction of the linear SVM with C = 10⁵/predictors.",
    "h": "A local search from the logistic fit.",
    "B": "Directions through random subsets of the rows.",
    "sigmoid": "Descent on a sharpened sigmoid, with restarts.",
    "enumeration": "Every way to split the rows: exact.",
}
_LIMITS = {1: "+∞", -1: "−∞", 0: "either sign"}
_WALD = NormalDist().inv_cdf(0.975)


def warm() -> None:
    """Only the sweep: HiGHS must not start its threads before the worker forks."""
    corners = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    enumerated(Design.of(corners, np.array([1.0, -1, -1, 1])), 2, 2, Budget())


def run(request: OverlapRequest, context: Context) -> OverlapResult:
    table, budget = context.table, budget_for(request, context)
    names, signs = table.dataset.feature_names, table.signs()
    found = analyze_overlap(table.features, signs, budget, table.weights)
    result = OverlapResult(
        summary="",
        warnings=_warnings(found, names, budget.truncated),
        truncated=budget.truncated,
        n_rows=len(signs),
        feature_names=names,
        separation=found.separation,
        mle_exists=found.separation == "none",
        infinite_coefficients=[
            InfiniteCoefficient(feature=names[column - 1], sign=sign)
            for column, sign in found.infinite.items()
            if column
        ],
        infinite_intercept=found.infinite.get(0),
        n_separated=found.n_separated,
        separating_features=[names[j] for j in found.separating_features],
        rank=found.rank,
        aliased_features=[names[j] for j in found.aliased_features],
        n_complete=removal_bracket(found.counts.complete, table, signs),
        n_overlap=removal_bracket(found.counts.overlap, table, signs),
        methods=[
            MethodCounts(
                method=method, description=_DESCRIPTIONS[method], n_complete=strict, n_overlap=weak
            )
            for method, (strict, weak) in found.counts.methods.items()
        ],
        hidden_logistic=HiddenLogistic(
            mel=_hidden_fit(found.hidden.mel),
            wemel=_hidden_fit(found.hidden.wemel),
            leverage_features=[names[j] for j in found.hidden.leverage_features],
        ),
    )
    sentences = _finding(result) if result.mle_exists else _failure(result, _pure_baselines(table))
    result.summary = " ".join(sentences)
    if result.aliased_features:
        result.summary += (
            f" The design is {'' if result.mle_exists else 'also '}collinear (rank {result.rank} "
            f"of {len(names) + 1:,} columns): the others determine "
            f"{joined(result.aliased_features)}."
        )
    return result


def _finding(result: OverlapResult) -> list[str]:
    weak = result.n_overlap
    sentences = [
        "The classes overlap, so the logistic maximum likelihood estimate exists.",
        f"Of the {result.n_rows:,} rows, its existence hangs on {span(weak)}{named_rows(weak)}.",
    ]
    used = [name for name, c in zip(result.feature_names, weak.coefficients, strict=True) if c]
    if weak.n_on_hyperplane and 0 < len(used) <= 3:
        sentences.append(f"Without those, {joined(used)} would separate the classes, up to ties.")
    sentences.append(f"The best hyperplane misclassifies {span(result.n_complete)}.")
    if weak.upper <= result.rank:
        sentences.append("With so little overlap, compare the estimate with `hidden_logistic`.")
    return sentences


def _pure_baselines(table: Table) -> list[str]:
    """Categories whose first level has one class. That level has no feature to be named by."""
    indicators, levels = set(table.dataset.indicator_features), defaultdict(list)
    for position, name in enumerate(table.dataset.feature_names):
        if name in indicators:
            levels[name.partition("=")[0]].append(position)
    signs = table.signs()
    return [
        column
        for column, positions in levels.items()
        if len(np.unique(signs[~table.features[:, positions].any(axis=1)])) == 1
    ]


def _failure(result: OverlapResult, pure_baselines: list[str]) -> list[str]:
    kind = result.separation.replace("_", "-")
    sentences = [
        f"The classes are {kind}ly separated, so the logistic maximum likelihood estimate does "
        "not exist."
    ]
    if result.separating_features:
        each = "each of " * (len(result.separating_features) > 1)
        sentences.append(f"On its own, {each}{joined(result.separating_features)} separates them.")
    elif result.rank == result.n_rows:
        sentences.append("With so few rows for so many features, any labels would be separated.")
    if pure_baselines:
        sentences.append(f"The baseline level of {joined(pure_baselines)} has one class only.")
    ordered = sorted(result.infinite_coefficients, key=lambda entry: entry.sign == 0)
    if limits := [f"{entry.feature} ({_LIMITS[entry.sign]})" for entry in ordered]:
        sentences.append(f"The estimate is infinite for {joined(limits)}.")
    if result.separation == "quasi_complete":
        sentences.append(
            f"The fitted probability runs to 0 or 1 for {counted(result.n_separated, 'row')} of "
            f"{result.n_rows:,}, and the best hyperplane misclassifies {span(result.n_complete)}."
        )
    return [*sentences, "Use the finite estimates in `hidden_logistic`, or a penalised fit."]


def _warnings(found: Overlap, names: list[str], truncated: bool) -> list[Notice]:
    notices = rounding_warnings("n_complete", found.counts.complete)
    notices += rounding_warnings("n_overlap", found.counts.overlap)
    if aliased := [names[j] for j in found.aliased_features]:
        message = (
            f"The intercept and earlier features determine {joined(aliased)}. All "
            "coefficients and counts here belong to the model without them."
        )
        notices.append(Notice(code="collinear_features", message=message, columns=aliased))
    accounted = np.union1d(found.aliased_features, found.hidden.fitted_features)
    if nearly := [names[j] for j in np.setdiff1d(np.arange(len(names)), accounted)]:
        message = (
            f"Earlier features determine {joined(nearly)} up to rounding. The counts take those "
            "last digits at face value, and `hidden_logistic` leaves such features out. If they "
            "were computed from the others, exclude them."
        )
        notices.append(Notice(code="nearly_collinear_features", message=message, columns=nearly))
    if not len(found.hidden.leverage_features):
        message = (
            "WEMEL equals MEL here: its weights need continuous features, and at least twice as "
            "many rows as there are such features."
        )
        if truncated:
            message = "WEMEL equals MEL here: the time limit came before its weights were found."
        notices.append(Notice(code="wemel_unweighted", message=message))
    if not (found.hidden.mel.converged and found.hidden.wemel.converged):
        message = "Hidden logistic regression did not converge. Check for extreme values."
        notices.append(Notice(code="not_converged", message=message))
    return notices


def _hidden_fit(fit: HiddenFit) -> HiddenLogisticFit:
    slopes, errors = fit.estimates[1:], fit.standard_errors[1:]
    with np.errstate(over="ignore"):
        odds, low, high = (np.exp(slopes + k * errors) for k in (0, -_WALD, _WALD))
    return HiddenLogisticFit(
        intercept=fit.estimates[0],
        coefficients=slopes.tolist(),
        intercept_standard_error=_finite(fit.standard_errors)[0],
        standard_errors=_finite(errors),
        odds_ratios=_finite(odds),
        odds_ratios_low=_finite(low),
        odds_ratios_high=_finite(high),
        converged=fit.converged,
        n_downweighted=fit.n_downweighted,
    )


def _finite(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


_MOST_DRAWN = 500
_MOST_NAMED = 8


def removal_bracket(bracket: RemovalBounds, table: Table, signs: Floats | Ints) -> RemovalBracket:
    witness = bracket.witness
    removed = np.flatnonzero(witness.removed)
    n = len(signs)
    # Every removed row if they are few, and a fixed random sample of the others.
    priority = np.random.default_rng(0).random(n) - witness.removed * (len(removed) <= 100)
    drawn = np.sort(np.argsort(priority)[:_MOST_DRAWN])
    scores = np.nan_to_num(witness.scores) + 0.0
    intercept, *coefficients = witness.hyperplane
    indices, ids, counts = table.named(removed)
    return RemovalBracket(
        lower=bracket.lower,
        upper=bracket.upper,
        lower_method=bracket.proof,
        row_indices=indices,
        row_ids=ids,
        counts=counts,
        intercept=float(intercept),
        coefficients=[float(value) for value in coefficients],
        exact=ExactHyperplane(
            intercept=f"{intercept:f}", coefficients=[f"{value:f}" for value in coefficients]
        ),
        n_on_hyperplane=int(((witness.sides == 0) & ~witness.removed).sum()),
        sample=[
            ScoredRow(
                row_index=index, score=scores[i], positive=signs[i] > 0, removed=witness.removed[i]
            )
            for i, index in zip(drawn, table.indices_of(drawn), strict=True)
        ],
    )


def rounding_warnings(name: str, bracket: RemovalBounds) -> list[Notice]:
    if all(Decimal(repr(float(value))) == value for value in bracket.witness.hyperplane):
        return []
    message = (
        f"The hyperplane of {name} needs more digits than a float has. Check the rows against "
        "`exact`; its `intercept` and `coefficients` are rounded."
    )
    return [Notice(code="hyperplane_rounded", message=message)]


def span(bracket: RemovalBracket) -> str:
    if bracket.lower == bracket.upper:
        return f"exactly {counted(bracket.upper, 'row')}"
    return f"between {bracket.lower:,} (proved) and {bracket.upper:,} (found) rows"


def named_rows(bracket: RemovalBracket) -> str:
    """The removed rows in brackets, if they are few."""
    if not 0 < bracket.upper <= _MOST_NAMED:
        return ""
    of = "the copies of " * (bracket.upper > len(bracket.row_indices))
    if bracket.row_ids is not None:
        return f" ({of}{plural(len(bracket.row_ids), 'id')} {joined(bracket.row_ids)})"
    indices = joined([str(index) for index in bracket.row_indices])
    word = "indices" if len(bracket.row_indices) > 1 else "index"
    return f" ({of}{word} {indices}, counting from 0)"
