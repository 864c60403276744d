"""The metrics that can be asked about: what each is called, what it needs, and its result.

A metric has an entry in `METRICS`, a field in `GuaranteedMetrics`, and a class of the same name in
`breakdown.proof.criteria.metrics`. Requests, sentences, reports, flags and the page read the table.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody


@dataclass(frozen=True)
class MetricTraits:
    title: str
    """As in the middle of a sentence."""
    meaning: str
    """It follows the title and "is"."""
    given: Literal["always", "by default", "on request"] = "on request"
    """When a guarantee has it."""
    of_one_class: bool = False
    """It is of the class that `class_value` names, and the test rows must hold that class."""
    needs_every_class: bool = False
    """The test rows must hold each class that the model tells apart."""

    def definition(self) -> str:
        return f"{self.title[0].upper()}{self.title[1:]} is {self.meaning}."


METRICS = {
    "accuracy": MetricTraits(
        "accuracy", "the share of rows that the model classes correctly", given="always"
    ),
    "balanced_accuracy": MetricTraits(
        "balanced accuracy",
        "the mean of the classes' recalls",
        given="by default",
        needs_every_class=True,
    ),
    "recall": MetricTraits(
        "recall",
        "the share of one class's rows that the model finds",
        given="by default",
        of_one_class=True,
    ),
    "agreement": MetricTraits(
        "agreement", "the share of predictions that stay as they are", given="always"
    ),
}


class MetricLimits(ResponseBody):
    clean: float
    shown: float = Field(description="The worst that one refitted witness did.")
    proved: float | None = Field(description="No bad rows can take it lower. Null without a proof.")


class GuaranteedMetrics(ResponseBody):
    """A metric is null if it was not asked for, or the test rows lack a class that it needs."""

    # Stored results lack the metrics that were added after them, so those need the default.
    accuracy: MetricLimits
    balanced_accuracy: MetricLimits | None = None
    recall: MetricLimits | None = None
    agreement: MetricLimits


if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]

ALWAYS_GIVEN = [name for name, metric in METRICS.items() if metric.given == "always"]
GIVEN_BY_DEFAULT = [name for name, metric in METRICS.items() if metric.given != "on request"]
OF_ONE_CLASS = [name for name, metric in METRICS.items() if metric.of_one_class]


def any_of(names: list[str]) -> str:
    """Their titles, as in "accuracy or agreement"."""
    return " or ".join(METRICS[name].title for name in names)
