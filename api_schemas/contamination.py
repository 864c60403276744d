"""What a corrupted row may be, and how the model's turn is measured."""

from typing import Annotated, Literal

from pydantic import Field

from api_schemas.base import RequestBody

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


Contamination = Annotated[
    ArbitraryContamination | BoundedContamination | LabelFlipContamination,
    Field(discriminator="type"),
]
