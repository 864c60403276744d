"""The metrics that can be asked about: what each is called, what it needs, and its result.

A metric has an entry in `METRICS`, a field in `GuaranteedMetrics`, and a class of the same name in
`breakdown.proof`. Requests, sentences, reports, flags and the page read the table.
"""

from collections.abc import Iterable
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
    lower_is_better: bool = False
    is_share: bool = True
    """Sentences give it in percent. Otherwise they give it as a number."""
    needs_probabilities: bool = False
    ranks: bool = False
    """It reads the order of the scores, and with several classes that of the probabilities."""
    needs_groups: bool = False
    """It compares the groups of the test rows' column `by`."""

    @property
    def sign(self) -> int:
        """Times this, a higher figure is a better one."""
        return -1 if self.lower_is_better else 1

    def worst(self, figures: Iterable[float]) -> float:
        return min(figures, key=lambda figure: self.sign * figure)

    def is_worse(self, figure: float, other: float) -> bool:
        return self.sign * figure < self.sign * other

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
    "precision": MetricTraits(
        "precision", "the share of the rows given one class that belong to it", of_one_class=True
    ),
    "f1": MetricTraits(
        "F1", "the harmonic mean of one class's precision and recall", of_one_class=True
    ),
    "roc_auc": MetricTraits(
        "AUC",
        "the chance that a row of a class scores above a row of another",
        needs_every_class=True,
        is_share=False,
        ranks=True,
    ),
    "log_loss": MetricTraits(
        "log loss",
        "the mean negative logarithm of the probability of a row's own class",
        lower_is_better=True,
        is_share=False,
        needs_probabilities=True,
    ),
    "brier": MetricTraits(
        "Brier score",
        "the mean squared error of the probabilities",
        lower_is_better=True,
        is_share=False,
        needs_probabilities=True,
    ),
    "selection_gap": MetricTraits(
        "selection gap",
        "the widest difference between groups in the share of rows that are given one class",
        of_one_class=True,
        lower_is_better=True,
        needs_groups=True,
    ),
}


class MetricLimits(ResponseBody):
    clean: float
    shown: float = Field(description="The worst that one refitted witness did.")
    proved: float | None = Field(description="No bad rows can make it worse. Null without a proof.")


class GuaranteedMetrics(ResponseBody):
    """A metric is null if it was not asked for, or the test rows lack a class that it needs."""

    # Stored results lack the metrics that were added after them, so those need the default.
    accuracy: MetricLimits
    balanced_accuracy: MetricLimits | None = None
    recall: MetricLimits | None = None
    agreement: MetricLimits
    precision: MetricLimits | None = None
    f1: MetricLimits | None = None
    roc_auc: MetricLimits | None = None
    log_loss: MetricLimits | None = None
    brier: MetricLimits | None = None
    selection_gap: MetricLimits | None = None


if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]

ALWAYS_GIVEN = [name for name, metric in METRICS.items() if metric.given == "always"]
GIVEN_BY_DEFAULT = [name for name, metric in METRICS.items() if metric.given != "on request"]
OF_ONE_CLASS = [name for name, metric in METRICS.items() if metric.of_one_class]
BY_DEFAULT_WITHOUT_A_CLASS = [name for name in GIVEN_BY_DEFAULT if name not in OF_ONE_CLASS]


def metrics_asked(request: object) -> list[str]:
    """Those that any kind of request names: in a guarantee's list, or in its criterion."""
    of_criterion = getattr(getattr(request, "criterion", None), "metric", None)
    return [*(getattr(request, "metrics", None) or ()), *filter(None, [of_criterion])]


def needing_probabilities(request: object, several_classes: bool) -> list[str]:
    """Of the metrics that it names."""
    return [
        name
        for name in metrics_asked(request)
        if METRICS[name].needs_probabilities or (METRICS[name].ranks and several_classes)
    ]


def any_of(names: list[str]) -> str:
    """Their titles, as in "accuracy or agreement"."""
    return " or ".join(METRICS[name].title for name in names)
