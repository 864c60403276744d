"""An `influence` result in plain words."""

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.influence import (
    InfluenceRequest,
    InfluenceResult,
    InfluentialGroup,
)
from breakdown.results.model_names import model_name
from breakdown.wording import listed, plural


def summary(request: InfluenceRequest, result: InfluenceResult, dataset: Dataset) -> str:
    row, groups = result.rows[0], result.groups
    name = f"Row {row.row_index}" if row.row_id is None else f"Row {row.row_id}"
    reach = (
        "The influence of an added row is bounded, however far out it lies."
        if result.influence_bounded
        else "The influence of an added row is unbounded: it can grow with the row's distance."
    )
    left_out = "one copy of it" if dataset.count_column else "it"
    return (
        f"{name} has the most influence: leaving {left_out} out turns the "
        f"{model_name(request.model)} model by {row.angle_degrees:.3g}°. {_together(groups)}{reach}"
    )


def _together(groups: list[InfluentialGroup]) -> str:
    if not groups:
        return ""
    group = groups[0]
    names = group.row_ids or [*map(str, group.row_indices)]
    rows = f"{plural(len(names), 'row')} {listed(names, 8)}"
    like = f"{group.size:,} copies of {rows}" if group.counts else f"like {rows}"
    return (
        f"The {like} matter only together: leaving them all out turns it by "
        f"{group.angle_degrees:.3g}°, and one of them by {group.alone_degrees:.3g}°. "
    )
