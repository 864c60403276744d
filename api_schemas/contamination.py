"""What a corrupted row may be, and how the model's turn is measured."""

import math
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from breakdown.api_schemas.base import RequestBody

AngleMetric = Literal["euclidean", "covariance"]


class ArbitraryContamination(RequestBody):
    """Any features and any label."""

    type: Literal["arbitrary"]


class BoundedContamination(RequestBody):
    """Any label, and features within `radius` of the mean row, where the model is fitted."""

    type: Literal["bounded"]
    radius: float | None = Field(
        default=None, gt=0, le=1e15, description="Default: that of the farthest clean row."
    )


class LabelFlipContamination(RequestBody):
    """The same row with the other label."""

    type: Literal["label_flip"]


class DropContamination(RequestBody):
    """The row is left out. scikit-learn's C stays as it was."""

    type: Literal["drop"]


class InsertContamination(RequestBody):
    """An added row, with any label, within `radius` of the mean row. C stays as it was."""

    type: Literal["insert"]
    radius: float | None = Field(
        default=None, gt=0, le=1e15, description="Default: that of the farthest clean row."
    )


Contamination = Annotated[
    ArbitraryContamination
    | BoundedContamination
    | LabelFlipContamination
    | DropContamination
    | InsertContamination,
    Field(discriminator="type"),
]


def whole_rows_in_share(fraction: float, n_rows: int) -> int:
    """In decimal arithmetic, so that 0.29 of 100 rows is 29."""
    return math.floor(Decimal(repr(fraction)) * n_rows)


def rows_in_share(fraction: float, n_rows: int) -> int:
    """A share above 0 is at least one row, or nothing would be tested."""
    return max(whole_rows_in_share(fraction, n_rows), int(fraction > 0))
