"""How much test accuracy is proved for logistic regression, with its steps, and once hardened.

Every fifth row is a test row, but for adult, which has a test file, and the simulated clouds.
"""

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.class_weight import compute_class_weight

import breakdown
from benchmarks.rig import tables
from benchmarks.rig.measuring import add_effort, parser_of, print_table
from benchmarks.rig.tables import LABELS, binary_table, with_test_rows
from breakdown.api_schemas.kinds.harden import MAX_COST
from breakdown.results.sentences import weighted_name

DEFAULT = {"C": 1}
PENALTIES = [
    ("pima", 6, DEFAULT),
    ("pima", 12, DEFAULT),
    ("pima", 12, {"regularization": 0.1}),
    ("wdbc", 4, DEFAULT),
    ("wdbc", 4, {"regularization": 0.01}),
    ("wdbc", 4, {"regularization": 0.1}),
    ("wdbc", 9, {"regularization": 0.1}),
    ("spambase", 36, {"regularization": 0.1}),
]
ACCURACIES = ["clean", "proved", "row by row", "ceiling", "shown"]


def _accuracies(split, flips: int, fields: dict, effort: str) -> list[float]:
    """The ceiling is the share of test rows that are right and that no attack changed."""
    result = breakdown.guarantee({"loss": "logistic"} | fields, **split, rows=flips, effort=effort)
    scores, accuracy = result.scores(), result.metrics.accuracy
    right = (scores["score"].to_numpy() > 0) == (split["y_test"] > 0)
    status = scores["status"].to_numpy()
    alone, ceiling = (np.mean(right & kept) for kept in (status == "proved", status != "changed"))
    return [accuracy.clean, accuracy.proved or 0.0, alone, ceiling, accuracy.shown]


def penalties(effort: str) -> None:
    def line(name, flips, penalty):
        ((field, value),) = penalty.items()
        figures = _accuracies(with_test_rows(*binary_table(name)), flips, penalty, effort)
        return name, flips, f"C={value}" if field == "C" else str(value), *figures

    print_table(["table", "flips", "λ", *ACCURACIES], (line(*case) for case in PENALTIES))


def one_percent(effort: str) -> None:
    def line(name):
        split = with_test_rows(*binary_table(name))
        flips = max(1, len(split["y"]) // 100)
        return name, flips, *_accuracies(split, flips, DEFAULT, effort)

    print_table(["table", "flips", *ACCURACIES], map(line, sorted(LABELS)))


def training(effort: str) -> None:
    """Accuracy on the training rows, once 1% of them go bad."""
    spec = {"loss": "logistic"} | DEFAULT
    models = {
        "logistic": spec,
        "hinge": spec | {"loss": "hinge"},
        "scaler, `LogisticRegression()`": make_pipeline(StandardScaler(), LogisticRegression()),
    }

    def line(name, model, threat):
        split = with_test_rows(*binary_table(name))
        asked = {"fraction": 0.01, "contamination": threat, "effort": effort, "draws": 0}
        result = breakdown.guarantee(models[model], split["X"], split["y"], **asked, curve=False)
        accuracy = result.metrics.accuracy
        return name, model, threat, accuracy.clean, accuracy.proved or 0.0, accuracy.shown

    logistic, _, pipeline = models
    cases = [("wdbc", model, "label_flip") for model in models]
    cases += [("wdbc", pipeline, threat) for threat in ("drop", "insert")]
    cases += [("spambase", logistic, threat) for threat in ("label_flip", "drop")]
    columns = ["table", "model", "bad rows", "clean", "proved", "shown"]
    print_table(columns, (line(*case) for case in cases))


def adult(effort: str) -> None:
    """As in a pipeline that standardises the numbers, and leaves the categories at 0 and 1."""
    features, signs, held = tables.adult()
    numeric = features.max(axis=0) > 1
    numbers = features[~held][:, numeric]
    features[:, numeric] = (features[:, numeric] - numbers.mean(axis=0)) / numbers.std(axis=0)
    split, fields = with_test_rows(features, signs, held), DEFAULT | {"standardize": False}
    rows = ([flips, *_accuracies(split, flips, fields, effort)] for flips in (5, 10, 33))
    print_table(["flips", *ACCURACIES], rows)


def clouds(effort: str) -> None:
    def line(rows, flips):
        parts = (*tables.clouds("clouds at ±1", rows, 0), *tables.clouds("clouds at ±1", 1000, 1))
        split = dict(zip(("X", "y", "X_test", "y_test"), parts, strict=True))
        return rows, flips, *_accuracies(split, flips, DEFAULT, effort)

    cases = [(4000, 8), (4000, 14), (4000, 30), (10_000, 50)]
    print_table(["rows", "flips", *ACCURACIES], (line(*case) for case in cases))


def hardened(effort: str) -> None:
    model = {"loss": "logistic", "standardize": "fixed"} | DEFAULT

    def line(name, flips, cost):
        split = with_test_rows(*binary_table(name))
        share = (flips + 0.5) / len(split["y"])
        result = breakdown.harden(model, **split, tolerate=share, max_cost=cost, effort=effort)
        accuracy = result.test.guarantee.accuracy
        # The scaling is fixed in every line, so the name need not say so.
        choice = weighted_name(result.model).replace(", fixed scaling", "")
        figures = accuracy.clean, accuracy.proved or 0.0, accuracy.shown
        return name, flips, str(cost), choice, *figures

    cases = [*dict.fromkeys((name, flips, None) for name, flips, _ in PENALTIES)]
    cases += [("wdbc", 4, MAX_COST), ("spambase", 36, MAX_COST)]
    columns = ["table", "flips", "max_cost", "choice", "clean", "proved", "shown"]
    print_table(columns, (line(*case) for case in cases))


def retrained(effort: str) -> None:
    """1% of the rows go bad, and a pipeline's step is trained again or frozen."""

    def line(name, strength, step):
        split, last = with_test_rows(*binary_table(name)), LogisticRegression(C=strength)
        scaler, threat = StandardScaler() if step == "balanced" else step, "drop"
        fixed = [FrozenEstimator(clone(scaler).fit(split["X"])), last]
        if step == "balanced":
            weights = compute_class_weight(step, classes=np.array([-1, 1]), y=split["y"])
            fixed[1] = clone(last).set_params(class_weight={-1: weights[0], 1: weights[1]})
            last, threat = clone(last).set_params(class_weight=step), "label_flip"
        asked = {"fraction": 0.01, "contamination": threat, "effort": effort, "draws": 0}
        own, frozen = (
            breakdown.guarantee(make_pipeline(*steps), **split, **asked).metrics.accuracy
            for steps in ([scaler, last], fixed)
        )
        return name, strength, str(step), own.clean, frozen.proved or 0, own.proved or 0, own.shown

    strengths = [("pima", 1), ("pima", 0.01), ("wdbc", 0.1), ("wdbc", 0.01)]
    steps = [StandardScaler(), RobustScaler(), "balanced"]
    cases = [(*case, step) for case in strengths for step in steps]
    cases += [(name, 1, MinMaxScaler()) for name in ("pima", "wdbc")]
    columns = ["table", "C", "step", "clean", "proved frozen", "proved", "shown"]
    print_table(columns, (line(*case) for case in cases))


def main(arguments: list[str]) -> int:
    parser = parser_of(
        "guarantees", [penalties, one_percent, training, adult, clouds, retrained, hardened]
    )
    add_effort(parser)
    chosen = parser.parse_args(arguments)
    for part in chosen.parts:
        part(chosen.effort)
    return 0
