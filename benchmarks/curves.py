"""What a guarantee's curve costs, beside the same job at its last count alone. At most twice."""

import time

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from benchmarks.rig.measuring import add_effort, parser_of, print_table
from benchmarks.rig.tables import binary_table, messages, with_test_rows

LOGISTIC = {"loss": "logistic", "C": 1}
SCALED = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
COLUMNS = ["job", "counts", "most proved", "last count alone, s", "with the curve, s", "ratio"]


def _table(name):
    if name != "sms":
        return with_test_rows(*binary_table(name))
    texts, labels = messages()
    return with_test_rows(TfidfVectorizer().fit_transform(texts), labels)


def _line(effort, job, model, table, rows, threat="label_flip"):
    def answered(**fields):
        started = time.process_time()
        result = breakdown.guarantee(model, **split, contamination=threat, **fields)
        return time.process_time() - started, result

    split = _table(table)
    # The first call loads the kernels.
    answered(rows=0, effort="quick", prove=False)
    alone, _ = answered(rows=rows, effort=effort, curve=False)
    seconds, result = answered(rows=rows, effort=effort)
    proved = [point.rows for point in result.curve if point.metrics["accuracy"].beats_guessing]
    counts = " ".join(str(point.rows) for point in result.curve)
    return f"{table}, {job}", counts, max(proved, default=0), alone, seconds, seconds / alone


def _print(effort, *jobs):
    print_table(COLUMNS, (_line(effort, *job) for job in jobs))


def small(effort):
    _print(
        effort,
        ("proved", LOGISTIC, "pima", 4),
        ("past its proof", LOGISTIC, "pima", 60),
        ("no proof is possible", LOGISTIC, "pima", 20, "arbitrary"),
    )


def large(effort):
    _print(
        effort,
        ("proved", {"loss": "logistic", "regularization": 0.1}, "spambase", 36),
        ("no proof is found", LOGISTIC, "spambase", 36),
        ("sparse", LOGISTIC | {"standardize": False}, "sms", 20),
    )


def pipelines(effort):
    _print(
        effort,
        ("a pipeline", SCALED, "wdbc", 20),
        ("its scaler trained again", SCALED, "wdbc", 20, "drop"),
        ("only refitted", DecisionTreeClassifier(max_depth=5, random_state=0), "pima", 20),
    )


def others(effort):
    tuned = {"loss": "logistic", "regularization_grid": [0.03, 0.1, 0.3]}
    _print(
        effort,
        ("a tuned λ", tuned, "wdbc", 40),
        ("sigmoid", {"loss": "sigmoid", "standardize": "fixed"}, "swiss_banknote", 20, "arbitrary"),
    )


def main(arguments):
    parser = parser_of("curves", [small, large, pipelines, others])
    add_effort(parser)
    chosen = parser.parse_args(arguments)
    for part in chosen.parts:
        part(chosen.effort)
    return 0
