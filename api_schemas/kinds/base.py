"""What the requests and results of all job kinds share."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from breakdown.api_schemas.base import Notice, RequestBody, ResponseBody
from breakdown.api_schemas.classes import check_table
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.problems import refusal

DatasetId = Annotated[str, Field(min_length=1, max_length=100)]
TestDatasetId = Annotated[
    DatasetId | None,
    Field(
        description="The rows that metrics are taken on: an upload with `like` set to the "
        "training dataset. Default: the clean training rows."
    ),
]


class JobRequestBase(RequestBody):
    seed: int = Field(default=0, ge=0, le=2**32 - 1)
    name: str | None = Field(default=None, max_length=200, description="The caller's own tag.")
    effort: Literal["quick", "standard", "thorough"] = "standard"
    time_limit_s: float | None = Field(
        default=None,
        gt=0,
        le=7 * 24 * 3600,
        description="A backstop: a search cut short returns its best valid answer, `truncated`.",
    )

    def resolved(self, dataset: Dataset | None) -> Self:
        """This request with its defaults filled in; raises a 422 if it cannot run on `dataset`."""
        return self

    def submission_warnings(self) -> list[Notice]:
        """Warnings about what the caller left out. Asked before `resolved`."""
        return []

    def shard_count(self) -> int:
        """Asked after `resolved`; 0 for a job that runs as one unit."""
        return 0


class DatasetOrScenarioRequest(JobRequestBase):
    dataset_id: DatasetId | None = None
    scenario: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.dataset_id is None) == (self.scenario is None):
            raise ValueError("Give exactly one of `dataset_id` and `scenario`.")
        return self


class JobResultBase(ResponseBody):
    summary: str = Field(description="The finding in plain language.")
    warnings: list[Notice] = Field(default_factory=list)
    truncated: bool = Field(default=False, description="`time_limit_s` cut a search short.")


def replication_shards(replications: int, usual: int, affordable: float) -> int:
    """Up to 100 shards of the `usual` size, and more if a shard can afford fewer replications."""
    few = min(math.ceil(replications / usual), 100)
    return max(few, math.ceil(replications / max(1, math.floor(affordable))))


def classified(dataset: Dataset | None) -> Dataset:
    """The dataset, for a job that takes two classes or several."""
    if dataset is None:
        raise refusal("dataset_required", "dataset_id", "This job needs a `dataset_id`.")
    if dataset.has_several_classes:
        check_table(dataset)
    return dataset


def binary(dataset: Dataset | None) -> Dataset:
    """The dataset, if it names a positive class."""
    if dataset is None or dataset.positive is not None:
        return classified(dataset)
    raise refusal(
        "positive_required",
        "dataset_id",
        f"The label has {len(dataset.classes)} classes and this job compares two. Upload the "
        "table again with `positive` set to the class to run against the rest.",
    )
