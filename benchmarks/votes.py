"""What is proved and shown of a vote of the user's own estimator."""

import argparse
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from benchmarks.rig.tables import binary_table, with_test_rows
from breakdown.api_schemas.contamination import CLASS_THREATS, THREATS

MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "tree": DecisionTreeClassifier(max_depth=4),
}
PARTS = {"spambase": 361, "wdbc": 41}


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks votes", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--threats", nargs="+", choices=CLASS_THREATS, default=["label_flip"])
    chosen = parser.parse_args(arguments)
    print("| table, parts | model | bad rows | alone | vote | shown | proved | by row | seconds |")
    print("|---" * 9 + "|")
    for name in chosen.tables:
        for model in chosen.models:
            for threat in chosen.threats:
                print(line(name, model, threat), flush=True)
    return 0


def line(name, model, threat):
    rows, started = with_test_rows(*binary_table(name)), time.process_time()
    vote = breakdown.VoteClassifier(MODELS[model], PARTS[name])
    result = breakdown.guarantee(
        vote, fraction=0.01, contamination=threat, draws=0, curve=False, **rows
    )
    seconds, scores = time.process_time() - started, result.scores()
    is_right = (np.asarray(scores["score"]) > 0) == (rows["y_test"] > 0)
    by_row = np.mean(is_right & (np.asarray(scores["status"]) == "proved"))
    whole = breakdown.VoteClassifier(MODELS[model], 1).fit(rows["X"], rows["y"])
    figures = whole.score(rows["X_test"], rows["y_test"]), *dict(result.metrics.accuracy).values()
    cells = [f"{name}, {PARTS[name]}", model, f"{result.rows} {THREATS[threat].noun}s"]
    cells += [f"{each:.3f}" for each in (*figures, by_row)]
    return f"| {' | '.join(cells)} | {seconds:.0f} |"
