"""`python -m benchmarks.guarantees [part …]` prints docs/brackets.md's guarantees."""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.rig import mixed_tables
from benchmarks.rig.in_process import context_of, run
from benchmarks.rig.tables import LABELS, binary_table
from breakdown.api_schemas.kinds.guarantee import Scores

# As measured with each peer's settings chosen on the test rows: Abstract Gradient Training, a vote.
PEERS = {
    ("pima", 6): (0.529, 0.595),
    ("pima", 12): (0.418, 0.569),
    ("wdbc", 4): (0.912, 0.938),
    ("wdbc", 9): (0.903, 0.850),
    ("spambase", 36): (0.373, None),
}
C_IS_1 = {"C": 1}
SPLITS = [
    ("pima", 6, C_IS_1),
    ("pima", 12, C_IS_1),
    ("pima", 12, {"regularization": 0.1}),
    ("wdbc", 4, C_IS_1),
    ("wdbc", 4, {"regularization": 0.01}),
    ("wdbc", 4, {"regularization": 0.1}),
    ("wdbc", 9, {"regularization": 0.1}),
    ("spambase", 36, {"regularization": 0.1}),
]
SIGNS = [
    (mixed_tables.birthwt, "drop", ["smoke", "ht"]),
    (mixed_tables.birthwt, "label_flip", ["smoke", "ht"]),
    (mixed_tables.pima, "drop", ["blood_pressure", "pregnancies", "bmi"]),
    (mixed_tables.pima, "label_flip", ["bmi", "age"]),
    (mixed_tables.wells, "drop", ["assoc", "educ", "dist", "arsenic"]),
]
_ACCURACIES = "clean | proved | row by row | ceiling | shown"


def accuracies(features, signs, held, rows, penalty, effort="standard"):
    """The ceiling is the share of test rows that are right and that no attack changed."""
    context = context_of(features[~held], signs[~held])
    context.given_test = context_of(features[held], signs[held]).table
    result = run(
        "guarantee",
        context,
        model={"loss": "logistic", **penalty},
        contamination={"type": "label_flip"},
        rows=rows,
        test_dataset_id="test",
        effort=effort,
    )
    scores, accuracy = (
        Scores.model_validate_json(context.attachments["scores"]),
        result.metrics.accuracy,
    )
    right, status = (np.array(scores.scores) > 0) == scores.positive, np.array(scores.status)
    alone, ceiling = (np.mean(right & kept) for kept in (status == "proved", status != "changed"))
    return accuracy.clean, accuracy.proved or 0.0, alone, ceiling, accuracy.shown


def _every_fifth(name):
    features, signs = binary_table(name)
    return features, signs, np.arange(len(signs)) % 5 == 4


def _line(*cells):
    texts = ["" if c is None else f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def _head(columns):
    print(f"\n| {columns} |\n{'|---' * (columns.count('|') + 1)}|")


def peers():
    _head(f"table | flips | penalty | {_ACCURACIES} | gradient training | vote")
    for name, rows, penalty in SPLITS:
        ((field, value),) = penalty.items()
        figures = accuracies(*_every_fifth(name), rows, penalty)
        _line(name, rows, f"{'C' if field == 'C' else 'λ'} = {value}", *figures, *PEERS[name, rows])


def one_percent():
    _head(f"table | flips | {_ACCURACIES}")
    for name in sorted(LABELS):
        features, signs, held = _every_fifth(name)
        rows = max(1, int((~held).sum()) // 100)
        _line(name, rows, *accuracies(features, signs, held, rows, C_IS_1))


def adult():
    """As in a pipeline that standardises the numbers, and leaves the categories at 0 and 1."""
    _head(f"flips | {_ACCURACIES}")
    features, signs, held = mixed_tables.adult()
    numeric = features.max(axis=0) > 1
    training = features[~held][:, numeric]
    features[:, numeric] = (features[:, numeric] - training.mean(axis=0)) / training.std(axis=0)
    for rows in (5, 10):
        _line(rows, *accuracies(features, signs, held, rows, C_IS_1 | {"standardize": False}))


def sign_bracket(features, signs, column, contamination, effort="standard"):
    return run(
        "breakdown",
        context_of(features, signs),
        model={"loss": "logistic", "regularization": 0, "standardize": "fixed"},
        contamination={"type": contamination},
        criterion={"type": "sign", "feature": f"x{column}"},
        effort=effort,
    )


def signs():
    _head("table | bad rows | brackets")
    for table, contamination, asked in SIGNS:
        features, labels, names = table()
        found = (sign_bracket(features, labels, names.index(name), contamination) for name in asked)
        cells = [
            f"{name} {r.rows_lower}–{r.rows_upper}" for name, r in zip(asked, found, strict=True)
        ]
        _line(table.__name__, f"`{contamination}`", ", ".join(cells))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, one_percent, signs, adult)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
