"""What a proof takes for granted, and why there is none where there is none."""

import numpy as np

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.proof.changes import Edit
from breakdown.proof.grounds import obstacle
from breakdown.proof.question import AnyQuestion
from breakdown.proof.sparse.question import SparseQuestion
from breakdown.results.freezing import is_encoded
from breakdown.wording import counted


def assumptions_of(
    model: Model, question: AnyQuestion, dataset: Dataset, on_test_rows: bool = False
) -> list[Assumption]:
    contamination = question.contamination
    relabels_only = contamination.edit is Edit.FLIP and not contamination.places
    resizes = contamination.inserts or contamination.edit is Edit.DROP
    frozen = model.has_frozen_scaling() and not relabels_only
    messages = {
        "solver_tolerance": bool(question.tolerance)
        and f"Training stops where no entry of its gradient is above {question.tolerance:g}. A "
        "solver that runs out of steps first is not covered.",
        "exact_training": not question.tolerance
        and "Training finds a global minimum of the stated objective. A solver that "
        "stops early, or in a local minimum, is not covered.",
        "frozen_scaler": frozen
        and "The spec fixes each feature's centre and scale. Train with those constants: a "
        "pipeline that standardises again is another model, which one extreme row can ruin.",
        "frozen_encoding": frozen
        and is_encoded(dataset)
        and "The constants are those of the encoded features, so categories keep their levels, and "
        "missing values their fill.",
        "constant_c": resizes
        and question.problem.regularization > 0
        and "As the number of rows changes, scikit-learn's C stays as it was, so λ does not.",
        "within_radius": question.radius < float("inf")
        and f"Every bad row lies within {question.radius:.4g} of the mean row, measured where "
        "the model is fitted. Rows farther out must be rejected before training.",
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


NOT_ASKED = "No proof was asked for."


def no_proof_reason(question: AnyQuestion, rows: int, asked: bool = True) -> str:
    if not asked:
        return NOT_ASKED
    if reason := obstacle(question):
        return reason
    if rows >= question.most_provable:
        return (
            f"The smallest class has only {counted(question.most_provable, 'row')}, and a proof "
            "needs every class to remain."
        )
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
