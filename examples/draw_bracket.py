"""Redraw the README's picture: `python examples/draw_bracket.py docs/images/bracket.png`."""

import sys
from pathlib import Path

from breakdown.client import Client
from breakdown.reports.drawing import Bar, bracket_plot, save_sheet
from breakdown.reports.wording import THREATS, USUAL_THREATS
from breakdown.service.private import private_service

TITLES = {"logistic": "Logistic regression", "sigmoid": "The bounded sigmoid loss"}

with private_service() as url, Client(url) as client:
    dataset = client.sample("wdbc")
    requests = [
        {
            "kind": "breakdown",
            "dataset_id": dataset.id,
            "model": {"loss": loss, "regularization": 0.01, "standardize": "fixed"},
            "contamination": {"type": threat},
        }
        for loss in TITLES
        for threat in USUAL_THREATS
    ]
    batch = client.wait_batch(client.submit_batch(requests).id)
    jobs = client.batch_results(batch.id)

plots = [
    bracket_plot(
        f"{title}, λ = 0.01",
        [
            Bar.of(job.result, THREATS[job.request.contamination.type])
            for job in jobs
            if job.request.model.loss == loss
        ],
        f"the fewest that break it, of {dataset.n_rows} rows (WDBC)",
    )
    for loss, title in TITLES.items()
]
save_sheet(plots, Path(sys.argv[1]), columns=2)
