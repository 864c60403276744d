"""How tight the brackets are on the public tables: `rows_lower`–`rows_upper`."""

import multiprocessing
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product

from sklearn.datasets import load_digits, load_iris

import breakdown
from benchmarks.rig.measuring import add_effort, parser_of, print_table
from benchmarks.rig.tables import LABELS, MORE_LABELS, binary_table, named_table, with_test_rows
from breakdown.separation import is_separated

TABLES = sorted(LABELS | MORE_LABELS)
PENALTIES = {
    "0.1": {"regularization": 0.1},
    "0.01": {"regularization": 0.01},
    "0.001": {"regularization": 0.001},
    "C=1": {"C": 1},
    "0": {"regularization": 0},
}
NO_BRACKET = {"degenerate_fit": "constant", "separated_data": "separated"}
SIGNS = [
    ("birthwt", "drop", ["smoke", "ht"]),
    ("birthwt", "label_flip", ["smoke", "ht"]),
    ("pima", "drop", ["blood_pressure", "pregnancies", "bmi"]),
    ("pima", "label_flip", ["bmi", "age"]),
    ("wells", "drop", ["assoc", "educ", "dist", "arsenic"]),
]
SIGNIFICANT = [("haberman", "drop", ["positive_nodes"]), ("wells", "drop", ["educ"])]
STEPS = {"scaling": {"standardize": True}, "weights": {"class_weight": "balanced"}}
RETRAINED = [
    ("wdbc", "0.01", "sigmoid", "arbitrary", "scaling"),
    ("pima", "C=1", "logistic", "drop", "scaling"),
    ("pima", "0.01", "logistic", "bounded", "scaling"),
    ("pima", "C=1", "logistic", "label_flip", "weights"),
]
CLASS_MODELS = [
    ("logistic", "C=1"),
    ("logistic", "0.01"),
    ("logistic", "0.1"),
    ("hinge", "0.1"),
    ("square", "0.1"),
]


def defaults(chosen: Namespace) -> None:
    """Turning by 90°, at scikit-learn's default and with no penalty."""
    lines = [*product(TABLES, ["C=1", "0"])]
    _print_angles(lines, [*product(["logistic", "hinge"], ["label_flip", "drop"])], chosen)


def penalised(chosen: Namespace) -> None:
    """Turning by 90°, with a stronger penalty."""
    columns = [
        ("sigmoid", "arbitrary"),
        ("sigmoid", "label_flip"),
        ("truncated_hinge", "arbitrary"),
        *product(["logistic", "hinge"], ["label_flip", "bounded"]),
    ]
    _print_angles([*product(sorted(LABELS), ["0.1", "0.01"]), ("wdbc", "0.001")], columns, chosen)


def _print_angles(lines, columns, chosen: Namespace) -> None:
    lines = _narrowed(lines, chosen.tables, chosen.penalties)
    columns = _narrowed(columns, chosen.losses, chosen.contaminations)
    if not (cases := [(*line, *column, chosen.effort) for line in lines for column in columns]):
        return
    heads = [f"{loss}, {contamination}".replace("_", " ") for loss, contamination in columns]
    # A fork hangs once this process has used polars, as the library does.
    with ProcessPoolExecutor(chosen.processes, multiprocessing.get_context("spawn")) as pool:
        cells = pool.map(_right_angle, *zip(*cases, strict=True))
        rows = ([*line, *islice(cells, len(columns))] for line in lines)
        print_table(["table", "λ", *heads], rows)


def _narrowed(cases, *wanted):
    """The cases whose first entries are among those wanted. None stands for any."""
    return [
        case
        for case in cases
        if all(names is None or entry in names for entry, names in zip(case, wanted, strict=False))
    ]


def _right_angle(table: str, penalty: str, loss: str, contamination: str, effort: str) -> str:
    model = {"loss": loss, "standardize": "fixed"} | PENALTIES[penalty]
    features, labels = binary_table(table)
    # The hinge has minimisers even then, but no bounded set of them.
    if penalty == "0" and is_separated(features, labels):
        return NO_BRACKET["separated_data"]
    try:
        return _ends(breakdown.audit(model, features, labels, contamination, effort=effort))
    except breakdown.InputError as error:
        return NO_BRACKET.get(error.problem.code, error.problem.code)


def retrained(chosen: Namespace) -> None:
    """Turning by 90°, with the scaling or the class weights worked out again on the bad rows."""

    def line(table, penalty, loss, contamination, step):
        model = {"loss": loss, "standardize": "fixed"} | PENALTIES[penalty] | STEPS[step]
        start = time.process_time()
        found = breakdown.audit(model, *binary_table(table), contamination, effort=chosen.effort)
        seconds = f"{time.process_time() - start:.0f}"
        return table, penalty, loss, f"`{contamination}`", step, _ends(found), seconds

    wanted = chosen.tables, chosen.penalties, chosen.losses, chosen.contaminations
    if cases := _narrowed(RETRAINED, *wanted):
        columns = ["table", "λ", "loss", "bad rows", "step", "bracket", "seconds"]
        print_table(columns, (line(*case) for case in cases))


def _ends(result) -> str:
    # The proofs cover points off a category's levels too, so they are measured against those.
    if relaxed := result.relaxed_witness:
        return f"{result.rows_lower}–{sum(one.count for one in relaxed.replacements)}"
    return f"{result.rows_lower}–{result.rows_upper or ''}"


def signs(chosen: Namespace) -> None:
    """Changing a coefficient's sign, in unpenalised logistic regression."""
    _print_coefficients("sign", SIGNS, chosen)


def significance(chosen: Namespace) -> None:
    """Ending a coefficient's significance, likewise."""
    _print_coefficients("significance", SIGNIFICANT, chosen)


def _print_coefficients(kind: str, cases, chosen: Namespace) -> None:
    model = {"loss": "logistic", "regularization": 0, "standardize": "fixed"}

    def line(table, contamination, asked):
        features, labels, names = named_table(table)
        cells = []
        for name in asked:
            criterion = {"type": kind, "feature": f"x{names.index(name)}"}
            found = breakdown.audit(
                model, features, labels, contamination, criterion, effort=chosen.effort
            )
            cells.append(f"{name} {_ends(found)}")
        return table, f"`{contamination}`", ", ".join(cells)

    if cases := _narrowed(cases, chosen.tables, chosen.contaminations):
        print_table(["table", "bad rows", "brackets"], (line(*case) for case in cases))


def classes(chosen: Namespace) -> None:
    """With several classes: the flips that turn by 90°, and the test accuracy under two flips."""
    cases = [(table, *model) for table in ("iris", "digits") for model in CLASS_MODELS]
    cases += [("digits/16", *model) for model in CLASS_MODELS[:3]]
    columns = ["table", "loss", "λ", "flips to 90°", "seconds", "clean", "proved", "shown"]
    if cases := _narrowed(cases, chosen.tables, chosen.losses, chosen.penalties):
        print_table([*columns, "seconds"], (_class_line(*case, chosen.effort) for case in cases))


def _class_line(table: str, loss: str, penalty: str, effort: str) -> list[object]:
    rows, labels = (load_iris if table == "iris" else load_digits)(return_X_y=True)
    model = {"loss": loss} | PENALTIES[penalty]
    if table == "digits/16":
        rows, model = rows / 16, model | {"standardize": False}
    start = time.process_time()
    bracket = breakdown.audit(model, rows, labels, effort=effort)
    middle = time.process_time()
    found = breakdown.guarantee(model, **with_test_rows(rows, labels), rows=2, effort=effort)
    accuracy = found.metrics.accuracy
    return [
        *(table, loss, penalty, _ends(bracket), f"{middle - start:.1f}"),
        *(accuracy.clean, accuracy.proved or 0.0, accuracy.shown),
        f"{time.process_time() - middle:.1f}",
    ]


def main(arguments: list[str]) -> int:
    parser = parser_of("brackets", [defaults, penalised, retrained, signs, significance, classes])
    add_effort(parser)
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, "iris", "digits", "digits/16"])
    parser.add_argument("--penalties", nargs="+", choices=PENALTIES)
    parser.add_argument("--losses", nargs="+")
    parser.add_argument("--contaminations", nargs="+")
    parser.add_argument("--processes", type=int)
    chosen = parser.parse_args(arguments)
    for part in chosen.parts:
        part(chosen)
    return 0
