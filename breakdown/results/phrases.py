"""The phrases that sentences share: a metric's name and figures, and which rows are bad."""

import math
from decimal import Context

from breakdown.api_schemas.contamination import OutcomeContamination, SuspectRows, Threat
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.metrics import METRICS
from breakdown.wording import counted, joined, plural, quoted, share

TRANSFORMED: dict[str | None, str] = {"rank": "ranks", "clip": "clipped values"}
_MOST_VALUES = 4


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}".removesuffix(".0") + "%"


def figure(metric: str, value: float) -> str:
    """As in "82.5%" for a share, and "0.825" for any other metric."""
    return percent(value) if METRICS[metric].is_share else f"{value:.3f}"


def to_safe_side(metric: str, value: float) -> float:
    """To three places. The 1e-6 keeps a sum such as 0.8999999999999999 at 0.9."""
    sign = METRICS[metric].sign
    return sign * math.floor(1000 * sign * value + 1e-6) / 1000


def rounded(value: float, rounding: str, digits: int = 4) -> float:
    """To significant digits, in the direction that weakens a proved figure."""
    return float(Context(digits, rounding).create_decimal(repr(value)))


def bound(metric: str, value: float) -> str:
    """A proved figure is a promise, so rounding may only weaken it."""
    return figure(metric, to_safe_side(metric, value))


def worse_than(metric: str) -> str:
    return "above" if METRICS[metric].lower_is_better else "below"


def stays(metric: str, proved: float) -> str:
    """As in "stays at or above 82.5%"."""
    side = "below" if METRICS[metric].lower_is_better else "above"
    return f"stays at or {side} {bound(metric, proved)}"


def on_rows(request: object) -> str:
    """Where the request's metrics are taken."""
    return f"on the {'test' if getattr(request, 'test_dataset_id', None) else 'training'} rows"


def threshold_of(model: object) -> float | None:
    """A model that is only refitted may have no such field."""
    return getattr(model, "threshold", None)


def at_threshold(metric: str, model: object) -> str:
    """To follow a metric's name. Only the shares count predictions, which a threshold moves."""
    threshold = threshold_of(model) if METRICS[metric].is_share else None
    return "" if threshold is None else f" at a threshold of {threshold:g}"


def metric_name(
    metric: str, whose: object = None, model: object = None, by: str | None = None
) -> str:
    """As in "precision of 'yes' at a threshold of 0.3". It leaves out what does not apply."""
    traits = METRICS[metric]
    name = traits.title
    if traits.of_one_class and whose is not None:
        name += f" {'for' if traits.needs_groups else 'of'} {quoted(str(whose))}"
    if traits.needs_groups and by is not None:
        name += f" between the groups of {quoted(by)}"
    return name + at_threshold(metric, model)


def criterion_name(
    criterion: MetricCriterion, dataset: Dataset | None, model: object = None
) -> str:
    whose = criterion.class_value if dataset is None else criterion.watched_class(dataset)
    return metric_name(criterion.metric, whose, model, criterion.by)


def past_limit(criterion: MetricCriterion, briefly: bool = False) -> str:
    """Where the metric must not go, as it was asked: "below 80%", "up by more than 0.02"."""
    is_share, change = criterion.traits.is_share, criterion.change
    if change is None:
        limit = criterion.limit(0.0)
        amount = f"{100 * limit:.6g}%" if is_share else f"{limit:g}"
        return f"{worse_than(criterion.metric)} {amount}"
    by, points = ("", "points") if briefly else ("by more than ", "percentage points")
    amount = f"{100 * change:.6g} {points}" if is_share else f"{change:g}"
    return f"{'up' if criterion.traits.lower_is_better else 'down'} {by}{amount}"


def suspects(asked: SuspectRows) -> str:
    """To follow "rows", as in " of the class '1' where 'vendor' is 'b'". Empty if any can be."""
    words = "" if asked.from_class is None else f" of the class {quoted(str(asked.from_class))}"
    if asked.only is None:
        return words
    if asked.only.is_mask:
        return f"{words} among the suspect rows"
    values = [quoted(str(value)) for value in asked.only.values]
    return f"{words} where {quoted(asked.only.column)} is {joined(values, 'or', _MOST_VALUES)}"


def unit(asked: SuspectRows) -> str:
    """What every count is of."""
    return "row" if asked.by is None else "group"


def units(count: int, asked: SuspectRows) -> str:
    """As in "12 rows" or "2 groups"."""
    return counted(count, unit(asked))


def _groups(count: int, column: str, n_groups: int | None) -> str:
    some = f"{count:,} of the {n_groups:,} groups" if n_groups else counted(count, "group")
    return f"{some} of {quoted(column)}"


def bad_rows(count: int, threat: Threat | None, n_groups: int | None = None, lead: str = "") -> str:
    """A noun phrase, with a `lead` such as "any " before its count.

    As in "3 flipped labels where 'vendor' is 'b'", or "flipped labels throughout 2 of the 40 groups
    of 'site'".
    """
    assert threat is not None
    if threat.by is None:
        return f"{lead}{counted(count, threat.traits.noun)}{suspects(threat)}"
    groups = _groups(count, threat.by, n_groups)
    return f"{threat.traits.noun}s{suspects(threat)} throughout {lead}{groups}"


def bad_share(count: int, threat: Threat, total: int, lead: str = "") -> str:
    """With their share of the `total` rows or groups."""
    rows, part = bad_rows(count, threat, total, lead), share(count / total)
    if threat.by is not None:
        return f"{rows} ({part})"
    if threat.trusts_rows:
        return f"{rows} ({part} of all {total:,} rows)"
    return f"{rows} of {total:,} ({part})"


def bad_sets(threat: Threat) -> str:
    """To follow "set of"."""
    rows = f"{threat.traits.noun}s{suspects(threat)}"
    return rows if threat.by is None else f"{rows} in whole groups of {quoted(threat.by)}"


def gone_bad(count: int, threat: Threat, n_groups: int | None = None, lead: str = "") -> str:
    """A clause, with a `lead` such as "up to " before its count.

    As in "3 labels are wrong, all of them where 'vendor' is 'b'", or "every label in 2 of the 40
    groups of 'site' is wrong".
    """
    noun, fate = "label" if threat.traits.only_relabels else "row", threat.traits.fate
    noun = "outcome" if isinstance(threat, OutcomeContamination) else noun
    if threat.by is not None:
        groups = _groups(count, threat.by, n_groups)
        return f"every {noun}{suspects(threat)} in {lead}{groups} is {fate}"
    if count == 1:
        return f"{lead}1 {noun}{suspects(threat)} is {fate}"
    which = f", all of them{suspects(threat)}" * threat.trusts_rows
    return f"{lead}{count:,} {plural(count, noun)} are {fate}{which}"
