"""A guarantee's curve, one metric at a time, as figures for a report or the terminal."""

from dataclasses import dataclass

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.guarantee import (
    CurveMetric,
    CurvePoint,
    GuaranteeRequest,
    GuaranteeResult,
)
from breakdown.api_schemas.metrics import METRICS, MetricLimits
from breakdown.api_schemas.refits import RandomMetric
from breakdown.reports.tables import GUESSING, metric_titles, point_cell
from breakdown.reports.wording import metric_cell
from breakdown.results.phrases import unit
from breakdown.wording import counted


@dataclass(frozen=True)
class Curve:
    metric: str
    title: str
    unit: str
    clean: float
    points: dict[int, CurveMetric]
    """By count, rising."""
    random: dict[int, RandomMetric]
    sought_proof: bool

    @property
    def proved(self) -> dict[int, float]:
        """Only the bounds that are worth having."""
        points = self.points.items()
        return {n: at.proved for n, at in points if at.beats_guessing and at.proved is not None}

    @property
    def side(self) -> str:
        return "at most" if METRICS[self.metric].lower_is_better else "at least"

    def table(self) -> list[list[str]]:
        """The header, and a row for each count."""
        columns = {f"bad {self.unit}s": [f"{count:,}" for count in (0, *self.points)]}
        clean = metric_cell(self.metric, self.clean)
        if self.sought_proof:
            columns[f"proved {self.side}"] = [
                "–",
                *(point_cell(self.metric, each) for each in self.points.values()),
            ]
        shown = (metric_cell(self.metric, point.shown) for point in self.points.values())
        columns["shown"] = [clean, *shown]
        for part in ("median", "worst") if self.random else ():
            drawn = (getattr(self.random.get(count), part, None) for count in self.points)
            columns[f"random: {part}"] = ["–", *(metric_cell(self.metric, at) for at in drawn)]
        return [[*columns], *map(list, zip(*columns.values(), strict=True))]


def curve_of(
    metric: str, request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> Curve:
    limits: MetricLimits = getattr(result.metrics, metric)
    # A result of an earlier release has the asked count alone.
    last = CurveMetric(shown=limits.shown, proved=limits.proved, beats_guessing=bool(limits.proved))
    points = result.curve or [CurvePoint(rows=result.rows, metrics={metric: last})]
    drawn = {point.rows: point.random or {} for point in points}
    drawn |= {result.rows: result.random.metrics} if result.random else {}
    return Curve(
        metric,
        metric_titles(request, result, dataset)[metric],
        unit(request.contamination),
        limits.clean,
        {point.rows: point.metrics[metric] for point in points if point.rows},
        {count: each[metric] for count, each in drawn.items() if count and metric in each},
        result.method == "proof",
    )


def curves_of(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> list[Curve]:
    """Of the metrics that were asked for, in that order, or else of all that are given."""
    given = metric_titles(request, result, dataset)
    asked = [name for name in dict.fromkeys(request.metrics or ()) if name in given]
    return [curve_of(name, request, result, dataset) for name in asked or given]


def how_to_read(result: GuaranteeResult) -> str:
    """For the curves' tables."""
    sentences = ["A shown figure was reached with at most that count."]
    if result.method == "proof":
        sentences.append(f"A proved one holds for every count up to its own. {GUESSING}")
    if draws := [point.draws for point in result.curve[:-1] if point.random]:
        few = counted(max(draws), "draw")
        sentences.append(f"Before the last count, the random figures are of at most {few} each.")
    return " ".join(sentences)
