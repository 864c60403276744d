"""Switches off each argument in turn, and prints what is no longer proved without it."""

import argparse
from collections import Counter
from collections.abc import Iterator
from unittest.mock import patch

from benchmarks.recorded import Figures, differences, run
from benchmarks.recorded_jobs import (
    ACCURACY,
    ARBITRARY,
    AT_C_1,
    BOUNDED,
    DROP,
    ELASTIC_NET,
    FLIP,
    GAUSSIAN,
    HINGE,
    INSERT,
    LOGISTIC,
    SIGMOID,
    SQUARE,
    TEXT,
    UNPENALISED,
    UNSCALED,
    Job,
    bracket,
    degrees,
    guarantee,
    model,
    prediction,
)
from benchmarks.rig.measuring import print_table
from breakdown.prover import drivers

SIGN = {"type": "sign", "feature": "x1"}
SIGNIFICANCE = {"type": "significance", "feature": "x0"}
NO_INTERCEPT = LOGISTIC | {"fit_intercept": False}

QUESTIONS = {
    "90°, pima, logistic, flips": bracket("pima", AT_C_1, FLIP),
    "90°, pima, logistic, flips, standard": bracket("pima", AT_C_1, FLIP, effort="standard"),
    "90°, wdbc, logistic, flips": bracket("wdbc", AT_C_1, FLIP),
    "90°, wdbc, logistic, drops": bracket("wdbc", AT_C_1, DROP),
    "90°, wdbc, hinge, flips": bracket("wdbc", HINGE, FLIP),
    "90°, haberman, logistic, drops": bracket("haberman", AT_C_1, DROP),
    "90°, banknote, hinge, drops, standard": bracket(
        "swiss_banknote", HINGE, DROP, effort="standard"
    ),
    "90°, pima, elastic net, flips": bracket("pima", ELASTIC_NET, FLIP),
    "90°, pima, no intercept, flips": bracket("pima", NO_INTERCEPT, FLIP),
    "90°, banknote, Gaussian kernel, flips": bracket("swiss_banknote", GAUSSIAN, FLIP),
    "90°, wdbc, logistic, bounded rows": bracket("wdbc", LOGISTIC, BOUNDED),
    "90°, pima, hinge, inserts": bracket("pima", HINGE, INSERT),
    "90°, banknote, sigmoid, arbitrary rows": bracket("swiss_banknote", SIGMOID, ARBITRARY),
    "90°, banknote, sigmoid, flips": bracket("swiss_banknote", SIGMOID, FLIP),
    "90°, sms, sparse, flips": bracket("sms", TEXT, FLIP),
    "sign, pima, no penalty, drops": bracket("pima", UNPENALISED, DROP, SIGN),
    "significance, pima, no penalty, drops": bracket("pima", UNPENALISED, DROP, SIGNIFICANCE),
    "prediction, haberman, logistic, flips": bracket(
        "haberman", AT_C_1, FLIP, prediction(50, 62, 4)
    ),
    "20°, pima, logistic, inserts": bracket("pima", LOGISTIC, INSERT, degrees(20)),
    "accuracy, wdbc, logistic, flips": bracket("wdbc", LOGISTIC, FLIP, ACCURACY),
    "6 flips, pima, logistic": guarantee("pima", AT_C_1, FLIP, 6),
    "1 flip, wdbc, logistic": guarantee("wdbc", AT_C_1, FLIP, 1),
    "4 drops, wdbc, hinge": guarantee("wdbc", model("hinge", 0.5), DROP, 4),
    "4 drops, wdbc, hinge, standard": guarantee(
        "wdbc", model("hinge", 0.5), DROP, 4, effort="standard"
    ),
    "2 inserts, pima, elastic net": guarantee("pima", ELASTIC_NET, INSERT, 2),
    "2 arbitrary rows, banknote, sigmoid": guarantee("swiss_banknote", SIGMOID, ARBITRARY, 2),
    "2 arbitrary rows, banknote, Gaussian kernel": guarantee(
        "swiss_banknote", GAUSSIAN, ARBITRARY, 2
    ),
    "3 flips, sms, sparse": guarantee("sms", TEXT, FLIP, 3),
    "90°, iris, multinomial, flips": bracket("iris", LOGISTIC, FLIP),
    "90°, digits, multinomial, flips": bracket("digits", UNSCALED, FLIP),
    "90°, wine, multinomial at C = 1, drops": bracket("wine", AT_C_1, DROP),
    "90°, embedded digits, multinomial at C = 1, flips": bracket("embedded digits", TEXT, FLIP),
    "3 drops, wine, multinomial": guarantee("wine", LOGISTIC, DROP, 3),
    "2 flips, iris, one against the rest": guarantee("iris", SQUARE, FLIP, 2),
}
"""A bracket's name begins with its criterion, and a guarantee's with its bad rows."""

_TELLING = ("proved rows", "proved accuracy", "proved unchanged", "proved angle")


def _with_every_argument(job: Job) -> tuple[Figures, float, list[str]]:
    """The figures, the processor seconds, and the arguments that were searched for."""
    searched, choose = [], drivers.searches_for

    def noting(task):
        chosen = choose(task)
        searched.extend(search.name for search in chosen)
        return chosen

    with patch.object(drivers, "searches_for", noting):
        figures, seconds = run(job)
    return figures, seconds, [name for name in drivers.SEARCHES if name in searched]


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.3g}" if isinstance(value, float) else f"{value:,}"


def _rows(names: list[str], tried: Counter[str], won: Counter[str]) -> Iterator[list[str]]:
    for name in names:
        figures, seconds, searched = _with_every_argument(QUESTIONS[name])
        if not all(tried[argument] for argument in searched):
            # An argument's first run also loads its kernels.
            seconds = run(QUESTIONS[name])[1]
        telling = {key: figures[key] for key in _TELLING if key in figures}
        for argument in searched:
            with drivers.searching_only(*drivers.SEARCHES.keys() - {argument}):
                without, time_without = run(QUESTIONS[name])
            changes = [*differences(telling, without)]
            tried[argument] += 1
            won[argument] += any(change.verdict == "worse" for change in changes)
            words = (
                f"{one.figure.split()[1]} {_number(one.recorded)} → {_number(one.current)}"
                for one in changes
            )
            times = f"{seconds:.1f} → {time_without:.1f}"
            yield [name, f"`{argument}`", "; ".join(words) or "the same", times]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks arguments", description=__doc__)
    parser.add_argument("words", nargs="*", help="ask only the questions that have one of these")
    words = parser.parse_args(arguments).words or [""]
    names = [name for name in QUESTIONS if any(word in name for word in words)]
    if not names:
        parser.error(f"no question has such a name. They are: {'; '.join(QUESTIONS)}")
    tried, won = Counter[str](), Counter[str]()
    print_table(["question", "without", "proved", "seconds"], _rows(names, tried, won))
    totals = ([f"`{name}`", tried[name], won[name]] for name in drivers.SEARCHES)
    print_table(["argument", "questions searched", "proves more than the rest"], totals)
    return 0
