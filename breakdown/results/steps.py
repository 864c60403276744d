"""From the steps that a request names to those that a proof allows for."""

import numpy as np

from breakdown.api_schemas import steps as asked
from breakdown.data.table import Table
from breakdown.model.space import Space
from breakdown.model.steps import Category, Imputer, Scaler, Steps


def posed_steps(steps: asked.Steps, space: Space, table: Table) -> Steps:
    """In the space's standardised inputs."""
    center, scale = space.scaling.center, space.scaling.scale
    scalers = (
        Scaler(
            one.by,
            np.array(one.features),
            np.array(one.units) / scale[one.features],
            one.centres,
            one.scales,
            one.quantiles,
            one.weighted,
        )
        for one in steps.scalers
    )
    imputers = (
        Imputer(one.by, at, float((one.fill - center[at]) / scale[at]), one.missing)
        for one in steps.imputers
        for at in [one.feature]
    )
    categories = (Category(np.array(one.features), one.drops_one) for one in steps.categories)
    penalties = (
        (1 / (table.total_weight * one.C * (2 - one.l1_ratio)), one.l1_ratio)
        for one in steps.penalties
    )
    return Steps(
        tuple(scalers),
        tuple(imputers),
        tuple(categories),
        steps.balanced,
        steps.penalty_per_row,
        tuple(penalties),
    )
