"""What a result says beside its figures: assumptions, why nothing is proved, and warnings."""

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import (
    THREATS,
    SuspectRows,
    rows_in_share,
    whole_rows_in_share,
)
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.metrics import METRICS
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.model.kernels import EXACT_UP_TO_ROWS, KernelFactor
from breakdown.model.problem import classes_of
from breakdown.model.steps import Steps
from breakdown.proof.binary import SparseQuestion
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.grounds import obstacle
from breakdown.proof.question import Question
from breakdown.results.models import is_encoded
from breakdown.results.phrases import TRANSFORMED, suspects, unit, units
from breakdown.solvers.fitting import FOLDS, Fitted
from breakdown.wording import counted, joined, named, quoted


def assumptions_of(
    model: Model,
    question: Question,
    dataset: Dataset,
    on_test_rows: bool = False,
    names_steps: bool = False,
) -> list[Assumption]:
    """`names_steps` says that the request has `steps` of the caller's own training code."""
    steps = question.steps or Steps()
    threat = THREATS[question.contamination.name]
    frozen = model.has_frozen_scaling() and not threat.only_relabels
    messages = {
        "solver_tolerance": bool(question.tolerance)
        and f"Training stops where no entry of its gradient is above {question.tolerance:g}. A "
        "solver that runs out of steps first is not covered.",
        "exact_training": not question.tolerance
        and "Training finds a global minimum of the stated objective. A solver that "
        "stops early, or in a local minimum, is not covered.",
        "retrained_steps": bool(redone := _step_names(steps))
        and f"Training works out {joined(redone)} again from the bad rows. Whatever is proved "
        "holds however that comes out.",
        "frozen_witnesses": names_steps
        and "The witnesses, and every figure that is shown by one, leave the request's `steps` as "
        "they come out on the clean rows. Train your own model on a witness to confirm it.",
        "frozen_fills": not names_steps
        and any(each.missing != 0 for each in steps.imputers)
        and "A witness's refit keeps each imputed value as it is in the clean table.",
        "frozen_scaler": frozen
        and "The spec fixes each feature's centre and scale. Train with those constants: a "
        "pipeline that standardises again is another model, which one extreme row can ruin.",
        "transformed_columns": model.transform is not None
        and "Coefficients, angles and distances are of the columns' "
        f"{TRANSFORMED[model.transform_name()]}, and not of the values in the table. A witness's "
        "new rows are in the table's units."
        + " Train with the spec's constants for them." * (not model.estimates_transform()),
        "frozen_encoding": model.has_frozen_encoding()
        and not threat.only_relabels
        and is_encoded(dataset)
        and "The constants are those of the encoded features, so categories keep their levels, and "
        "missing values their fill.",
        "constant_c": threat.changes_row_count
        and question.problem.regularization > 0
        and not (steps.penalty_per_row or getattr(question.problem, "penalty_on_mean", False))
        and "As the number of rows changes, scikit-learn's C stays as it was, so λ does not.",
        "within_radius": question.asked_radius < float("inf")
        and f"Every bad row lies within {question.asked_radius:.4g} of the mean row, measured "
        "where the model is fitted."
        + " Rows farther out must be rejected before training." * threat.moves_features,
        "within_range": question.contamination.keeps_ranges
        and "Each column of a bad row lies between its least and greatest value in the clean "
        "table. Rows with any other value must be rejected before training.",
        "weighted_rows": dataset.weight_column is not None
        and "A row goes bad whole and keeps its weight. An added row weighs as much as the "
        "heaviest.",
        "weighted_copies": dataset.count_column is not None
        and question.shares.min() < 1
        and "A row of weight w counts as ⌈w⌉ rows that share it equally. Each goes bad alone and "
        "keeps its weight; an added row weighs as much as the heaviest of them.",
        "these_test_rows": on_test_rows
        and "The metrics are for these rows and their labels as given. They say nothing of how "
        "other rows would differ.",
    }
    return [Assumption(code=code, message=text) for code, text in messages.items() if text]


def suspect_assumptions(asked: SuspectRows | None) -> list[Assumption]:
    assert asked is not None
    messages = {
        "trusted_rows": asked.trusts_rows
        and f"Only rows{suspects(asked)} can go bad. Every other row is trusted: if one of those "
        "is wrong, nothing here holds.",
        "whole_groups": asked.by is not None
        and f"A group of {quoted(asked.by)} goes bad whole, and counts and shares are of groups. "
        "Nothing is said of a group that goes bad only in part.",
    }
    return [Assumption(code=code, message=text) for code, text in messages.items() if text]


def _step_names(steps: Steps) -> list[str]:
    names = {
        "the imputed values": steps.imputers,
        "the levels of categories": steps.categories,
        "the scaling of the columns": steps.scalers,
        "the balanced class weights": steps.balanced,
        "the tuned penalty": steps.penalties,
        "the C that keeps λ as it is": steps.penalty_per_row,
    }
    return [name for name, is_redone in names.items() if is_redone]


NOT_ASKED = "No proof was asked for."


def no_proof_reason(question: Question, rows: int, asked: bool, of_guarantee: bool = False) -> str:
    if not asked:
        return NOT_ASKED
    if (
        isinstance(criterion := question.criterion, NoWorseThan)
        and not criterion.metric.states_a_bound
    ):
        title = METRICS[criterion.metric.name].title
        return f"No proof covers {title}, so it can only be attacked."
    if reason := obstacle(question, of_guarantee):
        return reason
    suspects, fewest = question.suspects, question.most_provable
    if suspects.most_rows(rows) > question.most_safe_rows:
        small = f"The smallest class has only {counted(fewest, 'row')}"
        if suspects.groups is not None:
            small = f"One class lies within {counted(fewest, 'group')}"
        elif fewest > question.minority:
            small = f"One class has only {counted(fewest, 'row')}, all of them suspect"
        return f"{small}, and a proof needs every class to remain."
    if isinstance(question, SparseQuestion) and np.any(question.space.scaling.scale != 1):
        return (
            "Standardising makes a sparse table's rare columns so large that single rows decide "
            "them. If your model does not standardise, set `standardize` to false."
        )
    return search_failure(question.problem.regularization) + " So may a lower `tol`." * bool(
        question.tolerance
    )


def search_failure(regularization: float) -> str:
    if regularization == 0:
        return (
            "Without a penalty, a few bad rows may separate the classes or nearly so, and the "
            "search could not rule that out. Raise `effort`, or set `regularization` above 0."
        )
    return (
        "The search could not confine the retrained model tightly enough. A higher `effort`, a "
        "stronger penalty or fewer bad rows may help."
    )


_FEW_ROWS, _SMALL_SHARE = 5, 0.05


NO_BETTER_THAN_MAJORITY = Notice(
    code="no_better_than_majority",
    message="The model is no more accurate on its training rows than always giving one class, so "
    'its robustness is worth little. Lower `regularization`, or set `class_weight` to "balanced".',
)


def fit_warnings(fitted: Fitted) -> list[Notice]:
    warnings = []
    if not fitted.solution.converged:
        warnings.append(not_converged("the fit"))
    warnings += fold_warnings(int(fitted.problem.counts.min())) if fitted.tuning else []
    if isinstance(fitted.space.lift, KernelFactor) and len(fitted.space.rows) > EXACT_UP_TO_ROWS:
        message = (
            f"Past {EXACT_UP_TO_ROWS:,} rows the model is fitted in the span of "
            f"{fitted.problem.dimension:,} sampled rows. Bounds and witnesses allow for the rest."
        )
        warnings.append(Notice(code="low_rank_kernel", message=message))
    return warnings


def rare_class_warnings(dataset: Dataset) -> list[Notice]:
    few = min(_FEW_ROWS, _SMALL_SHARE * dataset.n_rows)
    rare = [entry.value for entry in dataset.classes if entry.count < few]
    if not (rare and dataset.has_several_classes):
        return []
    message = (
        f"The label has {len(dataset.classes)} classes, with fewer than {_FEW_ROWS} rows of "
        f"{named(rare)}. If that is a misspelling, correct it: nothing is proved of as many "
        "bad rows as the smallest class has."
    )
    return [Notice(code="rare_class", message=message, columns=[dataset.label])]


def fold_warnings(fewest: int) -> list[Notice]:
    """For a choice made by cross-validation, given the rows of the smallest class."""
    message = (
        f"One class has only {counted(fewest, 'row')}, so five folds cannot each hold one, and "
        "what cross-validation chooses is unreliable. Add rows, or set `regularization` yourself."
    )
    return [Notice(code="too_few_rows_to_tune", message=message)] * (fewest < FOLDS)


def not_converged(what: str) -> Notice:
    message = (
        f"The solver stopped short of its tolerance on {what}. Standardise the features or raise "
        "`regularization`."
    )
    return Notice(code="not_converged", message=message)


def majority_warnings(question: Question) -> list[Notice]:
    """By the model's own class weights, so that a balanced model is judged as one."""
    problem = question.problem
    predicted = classes_of(problem.scores(question.fit.theta), problem.cut)
    by_majority = np.bincount(problem.labels, problem.weights).max()
    right = problem.weights @ (predicted == problem.labels)
    return [] if np.ptp(predicted) and right > by_majority + 1e-12 else [NO_BETTER_THAN_MAJORITY]


def share_warnings(fraction: float, asked: SuspectRows, dataset: Dataset) -> list[Notice]:
    total, one = asked.units_in(dataset), f"one {unit(asked)}"
    if rows_in_share(fraction, total) == whole_rows_in_share(fraction, total):
        return []
    message = (
        f"{100 * fraction:g}% of {units(total, asked)} is less than {one}, so {one} was tested."
    )
    return [Notice(code="share_under_one_row", message=message)]
