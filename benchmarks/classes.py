"""`python -m benchmarks.classes [effort]` prints a table of docs/brackets.md."""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.rig.in_process import run
from breakdown.data.table import table_from_arrays
from breakdown.jobs.local import LocalContext

FLIPS = {"contamination": {"type": "label_flip"}}
MODELS = [
    {"loss": "logistic", "C": 1},
    {"loss": "logistic", "regularization": 0.01},
    {"loss": "logistic", "regularization": 0.1},
    {"loss": "hinge", "regularization": 0.1},
    {"loss": "square", "regularization": 0.1},
]


def measure():
    rows, labels = load_digits(return_X_y=True)
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)
    context = LocalContext(table_from_arrays(rows, labels))
    model = {"loss": "logistic", "C": 1, "standardize": False}
    ours, result = timed(lambda: run("fit", context, model=model), 3)
    peer = LogisticRegression(solver="newton-cg", tol=1e-8)
    theirs = timed(lambda: peer.fit(rows, labels), 3)[0]
    same = np.allclose(result.fit.class_coefficients, peer.coef_, atol=1e-4)
    work = "a multinomial `fit` of digits, C = 1"
    yield Comparison(
        work,
        "scikit-learn's newton-cg",
        "at least ½×, coefficients within 1e-4",
        speedup(ours, theirs),
        same and ours <= 2 * theirs,
    )


def line(name, model, effort):
    """Every fifth row is a test row of the guarantee, which is for two flips."""
    rows, labels = (load_iris if name == "iris" else load_digits)(return_X_y=True)
    if name == "digits/16":
        rows, model = rows / 16, model | {"standardize": False}
    held, start = np.arange(len(labels)) % 5 == 4, time.process_time()
    asked = {"model": model, "effort": effort, **FLIPS}
    bracket = run("breakdown", LocalContext(table_from_arrays(rows, labels)), **asked)
    middle = time.process_time()
    training, test = (table_from_arrays(rows[part], labels[part]) for part in (~held, held))
    context = LocalContext(training, given_test=test)
    found = run("guarantee", context, rows=2, test_dataset_id="test", **asked)
    accuracy, strength = found.metrics.accuracy, model.get("regularization")
    return [
        f"{name}, {model['loss']}, {f'λ = {strength:g}' if strength else 'C = 1'}",
        f"{bracket.rows_lower}–{bracket.rows_upper}",
        ", ".join(bracket.weakest_pair),
        f"{middle - start:.1f}",
        *(f"{value:.3f}" for value in (accuracy.clean, accuracy.shown, accuracy.proved or 0)),
        f"{time.process_time() - middle:.1f}",
    ]


def main(effort):
    print("| table, model | flips to 90° | pair | seconds | clean | shown | proved | seconds |")
    print("|---" * 8 + "|")
    for name, models in (("iris", MODELS), ("digits", MODELS), ("digits/16", MODELS[:3])):
        for model in models:
            with threadpool_limits(1):
                print(f"| {' | '.join(line(name, model, effort))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "standard")
