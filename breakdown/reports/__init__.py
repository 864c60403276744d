"""Self-contained HTML reports. Importing this package alone loads no plotting library."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.jobs import Job

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@dataclass(frozen=True)
class Subject:
    """A job that succeeded, with what else its report draws on."""

    job: Job
    dataset: Dataset | None
    """None for a scenario, and once the dataset is deleted."""
    plane: bytes | None = None
    scores: bytes | None = None
    test_dataset: Dataset | None = None
    own_estimator: bool = False
    """Whether the figures are those of a user's estimator, for which the spec only stands in."""
    cells: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """As `witness_cells` gives them."""
