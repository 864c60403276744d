"""A small panel as a Stata file, whose names and labels are awkward."""

import numpy as np
import pandas as pd

from tests.reports.tables import MARKUP

STATES = [MARKUP, *(f"state {number}" for number in range(1, 12))]


def write_panel(path):
    """12 states in 10 years. Returns the rows as a researcher's own code reads them."""
    rng, state, year = np.random.default_rng(3), np.repeat(range(12), 10), np.tile(range(10), 12)
    law, income = rng.normal(size=(2, 120))
    people = rng.integers(50, 200, 120)
    frame = pd.DataFrame(
        {
            "code": [f"<b>{at}" for at in range(120)],
            "state": np.array(STATES)[state],
            "year": 1990 + year,
            "law": law,
            "income": income,
            "people": people,
            "wage": 0.4 * law + 0.2 * income + state / 4 + year / 10 + rng.normal(size=120),
            "crimes": rng.poisson(people * np.exp(0.1 * law - 3)),
            "won": (law + rng.logistic(size=120) > 0).astype(int),
        }
    )
    frame.to_stata(path, write_index=False, version=118)
    return pd.read_stata(path)
