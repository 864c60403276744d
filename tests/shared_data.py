"""The public tables beside the checkout. Tests that need one skip without it."""

import csv
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

LABELS = {
    "birthwt": "low",
    "endometrial": "HG",
    "foodstamp": "participation",
    "haberman": "survival_status",
    "ionosphere": "class",
    "pima": "diabetes",
    "remission": "remiss",
    "spambase": "type",
    "swiss_banknote": "counterfeit",
    "vaso": "Y",
    "wdbc": "diagnosis",
}
LEAKS = {"birthwt": "bwt"}


def shared_file(name):
    path = DATA / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{path.name} is not in ../shared/data")
    return path


def binary_table(name):
    """Features without constant or leaking columns, and signs with +1 for the greater class."""
    with shared_file(name).open() as lines:
        rows = list(csv.DictReader(lines))
    columns = [column for column in rows[0] if column not in (LABELS[name], LEAKS.get(name))]
    features = np.array([[float(row[column]) for column in columns] for row in rows])
    labels = np.array([row[LABELS[name]] for row in rows])
    varying = np.ascontiguousarray(features[:, np.ptp(features, axis=0) > 0])
    return varying, np.where(labels == max(labels), 1.0, -1.0)
