"""`python -m benchmarks.brackets [effort]` prints the table of docs/brackets.md."""

import itertools
import sys
from concurrent.futures import ProcessPoolExecutor

from threadpoolctl import threadpool_limits

from breakdown.errors import MethodError
from tests.maths.jobs import context_of, run
from tests.shared_data import LABELS, binary_table

STRENGTHS = (0.1, 0.01)
COLUMNS = [
    ("sigmoid", "arbitrary"),
    ("sigmoid", "label_flip"),
    ("truncated_hinge", "arbitrary"),
    ("logistic", "label_flip"),
    ("logistic", "bounded"),
    ("hinge", "label_flip"),
    ("hinge", "bounded"),
]
GOAL = 2


def bracket(name, strength, loss, contamination, effort):
    model, threat = {"loss": loss, "regularization": strength}, {"type": contamination}
    try:
        with threadpool_limits(1):
            context = context_of(*binary_table(name))
            result = run("breakdown", context, model=model, contamination=threat, effort=effort)
    except MethodError:
        return None
    return result.rows_lower, result.rows_upper


def _cell(found):
    if found is None:
        return "constant"
    text = f"{found[0]}–{found[1]}"
    return text if found[1] <= GOAL * found[0] else f"*{text}*"


def main(effort):
    lines = [*itertools.product(sorted(LABELS), STRENGTHS), ("wdbc", 0.001)]
    cases = [(*line, *column, effort) for line in lines for column in COLUMNS]
    heads = [f"{loss}, {contamination}".replace("_", " ") for loss, contamination in COLUMNS]
    print(f"| table | λ | {' | '.join(heads)} |\n{'|---' * (len(heads) + 2)}|")
    table = []
    with ProcessPoolExecutor() as pool:
        answers = pool.map(bracket, *zip(*cases, strict=True))
        for name, strength in lines:
            table.append(list(itertools.islice(answers, len(COLUMNS))))
            print(f"| {name} | {strength} | {' | '.join(map(_cell, table[-1]))} |", flush=True)
    columns = [[found for found in column if found] for column in zip(*table, strict=True)]
    tallies = [f"{sum(b <= GOAL * a for a, b in one)} of {len(one)}" for one in columns]
    print(f"| **within {GOAL}×** | | {' | '.join(tallies)} |")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "standard")
