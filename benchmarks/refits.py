"""What a search by refits finds for models with no proof, beside as many random draws."""

import argparse
import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.rig.tables import binary_table
from breakdown.api_schemas.contamination import THREATS, rows_in_share
from breakdown.api_schemas.estimators import OwnEstimator
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.budget import Budget
from breakdown.data.table import table_from_arrays
from breakdown.jobs import refitting
from breakdown.jobs.refitting.search import refits_for
from breakdown.jobs.running import LocalContext
from breakdown.results.retraining.estimators import EstimatorProcedure

MODELS = {
    "boosting": HistGradientBoostingClassifier(max_iter=40, learning_rate=0.2, random_state=0),
    "forest": RandomForestClassifier(50, random_state=0),
    "tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "svm": make_pipeline(StandardScaler(), SVC()),
}
SHARE = 0.02


def split(name):
    """Every fifth row is a test row."""
    features, signs = binary_table(name)
    held = np.arange(len(signs)) % 5 == 4
    return [table_from_arrays(features[part], signs[part]) for part in (~held, held)]


def answer(model, table, test, threat, effort, seed, draws):
    request = GuaranteeRequest(
        kind="guarantee",
        dataset_id="training",
        test_dataset_id="test",
        model=OwnEstimator(),
        contamination={"type": threat},
        rows=rows_in_share(SHARE, table.dataset.n_rows),
        effort=effort,
        seed=seed,
        draws=draws,
        curve=False,
    )
    procedure = EstimatorProcedure(MODELS[model], table, test, seed)
    return refitting.run(request, LocalContext(table, given_test=test), procedure)


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks refits", description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["pima", "wdbc", "ionosphere"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["boosting", "forest"])
    parser.add_argument("--threats", nargs="+", choices=THREATS, default=["label_flip"])
    parser.add_argument("--effort", choices=["quick", "standard", "thorough"], default="quick")
    parser.add_argument("--seeds", type=int, default=3, help="of the search and of the draws")
    chosen = parser.parse_args(arguments)
    refits = refits_for(Budget(chosen.effort))
    print(f"| table | model | bad rows | clean | worst of {refits} draws | search | seconds |")
    print("|---|---|---|---|---|---|---|")
    for name in chosen.tables:
        table, test = split(name)
        for model in chosen.models:
            for threat in chosen.threats:
                started = time.process_time()
                results = [
                    answer(model, table, test, threat, chosen.effort, seed, refits)
                    for seed in range(chosen.seeds)
                ]
                print(line(name, model, threat, results, time.process_time() - started), flush=True)
    return 0


def line(name, model, threat, results, seconds):
    drawn = ", ".join(f"{each.random.metrics['accuracy'].worst:.3f}" for each in results)
    shown = ", ".join(f"{each.metrics.accuracy.shown:.3f}" for each in results)
    rows, clean = f"{results[0].rows} {THREATS[threat].noun}s", results[0].metrics.accuracy.clean
    cells = name, model, rows, f"{clean:.3f}", drawn, shown, f"{seconds / len(results):.0f}"
    return f"| {' | '.join(cells)} |"
