"""Draws the README's picture: `python scripts/draw_bracket.py docs/images/bracket.png`."""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

import breakdown
from breakdown.api_schemas.contamination import THREATS
from breakdown.reports.drawing import Bar, bracket_plot, save_sheet
from breakdown.reports.wording import USUAL_THREATS

TITLES = {"logistic": "Logistic regression", "sigmoid": "The bounded sigmoid loss"}

X, benign = load_breast_cancer(return_X_y=True)
plots = []
for loss, title in TITLES.items():
    model = {"loss": loss, "regularization": 0.01, "standardize": "fixed"}
    bars = [
        Bar.of(breakdown.audit(model, X, 1 - benign, threat).job.result, THREATS[threat].name)
        for threat in USUAL_THREATS
    ]
    unit = f"the fewest that break it, of {len(X)} rows (WDBC)"
    plots.append(bracket_plot(f"{title}, λ = 0.01", bars, unit))
save_sheet(plots, Path(sys.argv[1]), columns=2)
