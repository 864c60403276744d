"""Stands in for any job that runs as one unit."""

import os
import time
from pathlib import Path

from breakdown.jobs.kinds.behaviour import behave

from breakdown.api_schemas.kinds.fit import FitResult
from breakdown.api_schemas.models import Fit


def warm():
    while (gate := os.environ.get("STAND_IN_WARM_GATE")) and not Path(gate).exists():
        time.sleep(0.01)


def run(request, context):
    summary = behave(request, context)
    fit = Fit(
        intercept=0,
        coefficients=None,
        standardized_intercept=0,
        standardized_coefficients=None,
        objective=0,
        training_error=0,
        balanced_error=0,
        norm=0,
        regularization=0,
        converged=True,
    )
    return FitResult(
        summary=summary,
        truncated=time.monotonic() >= context.deadline,
        fit=fit,
        center=context.table.features.mean(axis=0).tolist(),
        scale=[],
    )
