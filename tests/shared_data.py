"""The public tables beside the checkout. Tests that need one skip without it."""

import pytest

from benchmarks.rig import tables
from benchmarks.rig.tables import DATA
from benchmarks.rig.tables import LABELS as LABELS
from benchmarks.rig.tables import LEAKS as LEAKS


def shared_file(name):
    path = DATA / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{path.name} is not in ../shared/data")
    return path


def binary_table(name):
    shared_file(name)
    return tables.binary_table(name)
