"""What is learnt of a model by training it again: on random bad rows, and under other seeds."""

from typing import Annotated, Literal

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.witnesses import BadRows

DRAWS, MOST_DRAWS = 59, 10_000

Method = Annotated[
    Literal["proof", "refits"],
    Field(description="`proof` if a bound was attempted; `refits` if the model was only refitted."),
]


class RandomMetric(ResponseBody):
    """Over the draws that gave a model."""

    median: float
    worst: float


class RandomDraws(ResponseBody):
    """Bad rows that fall at random. A new row is a copy of a training row, with another class."""

    draws: int
    rows: int = Field(description="The bad rows in each draw.")
    metrics: dict[str, RandomMetric] = Field(description="Empty if no draw gave a model.")
    share: float = Field(
        description="With that `confidence`, this share of such tables gives a model that does at "
        "least as well as `worst`, for each metric separately."
    )
    confidence: float
    failed: int = Field(default=0, description="The draws that gave no model. They lower `share`.")
    broken: int | None = Field(
        default=None, description="Of a `breakdown` job: the draws that broke the model."
    )


class Range(ResponseBody):
    low: float
    high: float


class SeedSpread(ResponseBody):
    """With no bad rows, over the model's own seed and some others. A fall within it is noise."""

    seeds: int
    metrics: dict[str, Range]


class FailedTraining(ResponseBody):
    cause: str
    bad_rows: BadRows


Spread = Annotated[SeedSpread | None, Field(description="Null unless training draws at random.")]
FailedTrainings = Annotated[
    list[FailedTraining],
    Field(description="The first sets of bad rows that gave no model. A warning counts them all."),
]
