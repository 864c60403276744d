"""`python -m benchmarks.brackets [effort]` prints the tables of docs/brackets.md, or a part."""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

from threadpoolctl import threadpool_limits

from benchmarks.rig.in_process import context_of, run
from benchmarks.rig.tables import LABELS, MORE_LABELS, binary_table
from breakdown.errors import MethodError
from breakdown.separation import is_separated

PENALTIES = {
    "0.1": {"regularization": 0.1},
    "0.01": {"regularization": 0.01},
    "0.001": {"regularization": 0.001},
    "C=1": {"C": 1},
    "0": {"regularization": 0},
}
TABLES = sorted(LABELS | MORE_LABELS)
PARTS = {
    "penalised": (
        [*itertools.product(sorted(LABELS), ["0.1", "0.01"]), ("wdbc", "0.001")],
        [
            ("sigmoid", "arbitrary"),
            ("sigmoid", "label_flip"),
            ("truncated_hinge", "arbitrary"),
            *itertools.product(["logistic", "hinge"], ["label_flip", "bounded"]),
        ],
    ),
    "defaults": (
        [*itertools.product(TABLES, ["C=1", "0"])],
        [*itertools.product(["logistic", "hinge"], ["label_flip", "drop"])],
    ),
}
"""Each part's lines and columns."""
GOAL = 2


def bracket(name, penalty, loss, contamination, effort):
    """The two counts, or the code of the reason why the model has no answer."""
    model = {"loss": loss, "standardize": "fixed"} | PENALTIES[penalty]
    threat = {"type": contamination}
    features, signs = binary_table(name)
    # The hinge has minimisers even then, but no bounded set of them.
    if penalty == "0" and is_separated(features, signs):
        return "separated_data"
    try:
        with threadpool_limits(1):
            context = context_of(features, signs)
            result = run("breakdown", context, model=model, contamination=threat, effort=effort)
    except MethodError as error:
        return error.code
    # The proofs cover points off the levels too, so they are measured against those.
    if relaxed := result.relaxed_witness:
        return result.rows_lower, sum(one.count for one in relaxed.replacements)
    return result.rows_lower, result.rows_upper


def _meets_goal(found):
    return found[1] is not None and found[1] <= GOAL * found[0]


def _cell(found):
    if isinstance(found, str):
        return {"degenerate_fit": "constant", "separated_data": "separated"}.get(found, found)
    text = f"{found[0]}–{found[1] or ''}"
    return text if _meets_goal(found) else f"*{text}*"


def print_part(lines, columns, effort, pool):
    cases = [(*line, *column, effort) for line in lines for column in columns]
    heads = [f"{loss}, {contamination}".replace("_", " ") for loss, contamination in columns]
    print(f"\n| table | λ | {' | '.join(heads)} |\n{'|---' * (len(heads) + 2)}|")
    table, answers = [], pool.map(bracket, *zip(*cases, strict=True))
    for name, penalty in lines:
        table.append(list(itertools.islice(answers, len(columns))))
        print(f"| {name} | {penalty} | {' | '.join(map(_cell, table[-1]))} |", flush=True)
    counted = [
        [one for one in column if isinstance(one, tuple)] for column in zip(*table, strict=True)
    ]
    tallies = [f"{sum(map(_meets_goal, column))} of {len(column)}" for column in counted]
    print(f"| **within {GOAL}×** | | {' | '.join(tallies)} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.brackets")
    parser.add_argument(
        "effort", nargs="?", default="standard", choices=["quick", "standard", "thorough"]
    )
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--penalties", nargs="+", default=PENALTIES, choices=PENALTIES)
    parser.add_argument("--losses", nargs="+")
    parser.add_argument("--contaminations", nargs="+")
    parser.add_argument("--processes", type=int)
    chosen = parser.parse_args()
    with ProcessPoolExecutor(chosen.processes) as pool:
        for lines, columns in map(PARTS.get, chosen.parts):
            lines = [
                line for line in lines if line[0] in chosen.tables and line[1] in chosen.penalties
            ]
            columns = [
                (loss, contamination)
                for loss, contamination in columns
                if loss in (chosen.losses or [loss])
                and contamination in (chosen.contaminations or [contamination])
            ]
            if lines and columns:
                print_part(lines, columns, chosen.effort, pool)


if __name__ == "__main__":
    main()
