"""A guarantee's curve and witnesses, from the figures at each count of bad rows."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import entr

from breakdown.api_schemas.kinds.guarantee import CurveMetric, CurvePoint, GuaranteeRequest
from breakdown.api_schemas.metrics import METRICS
from breakdown.api_schemas.witnesses import Witness
from breakdown.data.table import Table
from breakdown.proof.criteria.metrics import Metric

Floors = Mapping[int, Mapping[str, float | None]]
"""For each count of a curve, what the checker proved of each metric there."""
Figures = Sequence[tuple[int, Mapping[str, float]]]
"""Some refits' counts of bad rows, and their metrics."""

_EVERY_COUNT_UP_TO, _STRETCHES = 8, 5
_EQUAL = 1e-9
_MOST_COEFFICIENTS = 2000
_COEFFICIENTS = (
    "coefficients",
    "standardized_coefficients",
    "class_coefficients",
    "standardized_class_coefficients",
    "standard_errors",
    "p_values",
)


def counts_of(
    request: GuaranteeRequest, table: Table, needed: Sequence[int] = (), cheap: Sequence[int] = ()
) -> list[int]:
    rows = request.bad_rows(table.dataset)
    return counts_up_to(rows, needed, cheap) if request.curve else [rows]


def counts_up_to(rows: int, needed: Sequence[int] = (), cheap: Sequence[int] = ()) -> list[int]:
    """The counts of a curve: the `needed`, and others spread between, the `cheap` ones first."""
    if rows <= _EVERY_COUNT_UP_TO:
        return [*range(1, rows), rows]
    counts, least = {1, rows, *needed}, min(needed, default=rows)
    below = [count for count in cheap if least / 5 <= count <= 4 * least / 5][-1:]
    below = below or [(least + 1) // 2] * (least < rows / 2)
    spread = [round(rows * step / _STRETCHES) for step in (2, 4, 3, 1)]
    if 3 * (proved := max(needed, default=rows)) <= spread[0]:
        # Most of the fall would lie between the last proof and the next count.
        spread.insert(1, round(math.sqrt(proved * spread[0])))
    for place, count in enumerate([*spread[:2], *below, *spread[2:]]):
        # However many metrics need a count of their own, the rest of the curve gets two.
        has_room = place < 2 or len(counts) < _EVERY_COUNT_UP_TO - 1
        if has_room and all(abs(count - other) > count / 8 for other in counts):
            counts.add(count)
    return sorted(counts)


def guessing(metrics: Mapping[str, Metric]) -> dict[str, float]:
    """What each metric is for a guess that knows only how common the classes are."""
    rows = metrics["accuracy"].rows
    weights = rows.weights / rows.weights.sum()
    shares = np.bincount(rows.labels, weights, rows.n_classes)
    named = 0.0 if rows.named is None else weights @ rows.named
    known = {
        "accuracy": shares.max(),
        "balanced_accuracy": 1 / rows.n_classes,
        # Always naming the class finds all of it, so this guess names it as often as it occurs.
        "recall": named,
        "agreement": np.bincount(rows.clean_predictions, weights).max(),
        "precision": named,
        "f1": 2 * named / (1 + named),
        "roc_auc": 0.5,
        "log_loss": entr(shares).sum(),
        "brier": (1 - shares @ shares) / (2 if rows.n_classes == 2 else 1),
    }
    # Of a metric that a guess does well on, such as a gap, any bound within its range is of use.
    return {
        name: round(float(known.get(name, METRICS[name].lower_is_better)), 11) for name in metrics
    }


def beats(name: str, figure: float | None, other: float) -> bool:
    return figure is not None and METRICS[name].sign * (figure - other) > _EQUAL


def curve_of(floors: Floors, figures: Figures, guesses: Mapping[str, float]) -> list[CurvePoint]:
    """A witness with fewer rows counts at more, and a proof for more rows holds for fewer.

    The `figures` include the clean model's, at no rows.
    """

    def at(rows: int, name: str) -> CurveMetric:
        traits = METRICS[name]
        bounds = (each.get(name) for count, each in floors.items() if count >= rows)
        proved = max(
            (each for each in bounds if each is not None),
            key=lambda each: traits.sign * each,
            default=None,
        )
        return CurveMetric(
            shown=traits.worst(each[name] for count, each in figures if count <= rows),
            proved=proved,
            beats_guessing=beats(name, proved, guesses[name]),
        )

    return [
        CurvePoint(rows=rows, metrics={name: at(rows, name) for name in guesses})
        for rows in sorted(floors)
    ]


def is_refuted(curve: Sequence[CurvePoint]) -> bool:
    """Whether a witness does worse than what is proved for its count."""
    figures = (each for point in curve for each in point.metrics.items())
    return any(beats(name, each.proved, each.shown) for name, each in figures)


def brief(witness: Witness, table: Table) -> Witness:
    """A wide model's coefficients would be most of the result, once for each metric."""
    listed = len(table.dataset.feature_names) * (table.n_classes - 1)
    if table.dataset.stored_entries is None and listed <= _MOST_COEFFICIENTS:
        return witness
    fit = witness.fit.model_copy(update=dict.fromkeys(_COEFFICIENTS))
    return witness.model_copy(update={"fit": fit})
