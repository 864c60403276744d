"""`python -m benchmarks.hardening [effort]` prints the table of docs/gating.md."""

import sys
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.guarantees import PEERS
from benchmarks.rig.in_process import context_of, run
from benchmarks.rig.tables import binary_table
from breakdown.results.model_names import weighted_name


def hardened(name, flips, effort):
    """Every fifth row is a test row."""
    features, signs = binary_table(name)
    held = np.arange(len(signs)) % 5 == 4
    test = context_of(features[held], signs[held]).table
    return run(
        "harden",
        replace(context_of(features[~held], signs[~held]), given_test=test),
        model={"loss": "logistic", "C": 1, "standardize": "fixed"},
        contamination={"type": "label_flip"},
        tolerate_fraction=(flips + 0.5) / int((~held).sum()),
        test_dataset_id="test",
        effort=effort,
    )


def main(effort):
    print("| table, flips | choice | clean | proved | shown | gradient training | vote | ahead |")
    print("|---" * 8 + "|")
    for (name, flips), peers in PEERS.items():
        with threadpool_limits(1):
            result = hardened(name, flips, effort)
        ours = result.test.guarantee.accuracy
        choice = result.model.model_copy(update={"standardize": None})  # It is fixed in every line.
        cells = [f"{name}, {flips}", weighted_name(choice)]
        cells += [f"{x:.3f}" if x else "" for x in (ours.clean, ours.proved, ours.shown, *peers)]
        cells += ["yes" if round(ours.proved or 0, 3) > max(filter(None, peers)) else "**no**"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "standard")
