"""Names, numbers and the terms of a question, as reports, plots and the terminal write them."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import cast

from breakdown.api_schemas import criteria
from breakdown.api_schemas.contamination import THREATS as THREATS
from breakdown.api_schemas.contamination import Contamination, OutcomeContamination, Threat
from breakdown.api_schemas.criteria import Criterion, MetricName
from breakdown.api_schemas.datasets import Cell, Dataset
from breakdown.api_schemas.estimators import NamedEstimator, OwnEstimator, RefittedModel, Vote
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, CriterionValues
from breakdown.api_schemas.kinds.harden import HardenRequest
from breakdown.api_schemas.metrics import METRICS
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement, Witness
from breakdown.data.encoding import named_entries
from breakdown.results.phrases import (
    at_threshold,
    on_rows,
    past_limit,
    suspects,
    threshold_of,
    to_safe_side,
)
from breakdown.results.sentences import model_name
from breakdown.wording import clipped, counted, joined, listed, quoted
from breakdown.wording import share as share

USUAL_THREATS = ("label_flip", "bounded", "arbitrary")
BROKEN = (
    "A model is broken once retraining turns it by 90° or more, so that nothing is left of the "
    "direction it learnt from the clean rows."
)
TRUNCATED = "The time limit cut a search short. The answer is valid, and may be weaker for it."
NO_PROOF = "no proof"
_LEAD_IN = 4
NOT_PROMISED = (
    "Nothing is said of other kinds of bad row, of another table, or of other model settings.",
    "This is the worst case. Rows that go wrong at random usually do far less.",
    "It does not say that any row is wrong now. The table as uploaded counts as clean.",
)
NOT_PROMISED_BY_REFITS = (
    "No figure is a floor. A search can miss the worst bad rows, so others may do worse.",
    NOT_PROMISED[0],
    NOT_PROMISED[2],
)
ONLY_THE_TURN = (
    "It does not say that the model stays useful: accuracy and recall can be ruined long before a "
    "turn by 90°. To protect those, ask about a metric."
)
NO_HARM = (
    "A gate with no criterion asks for more: no attack may take five points off accuracy or a "
    "class's recall, and the model must beat always giving the majority class."
)
ONLY_ATTACKED = (
    "Accuracy and recall were only attacked, and worse rows may exist. For a proved floor on "
    "those, ask about a metric."
)
_MOST_POINTS, _MOST_FEATURES = 3, 10


def printable(text: str, most: int = 2000) -> str:
    """Control characters are spelt out, so that they cannot act on a terminal or a page."""
    shown = "".join(
        char if char.isprintable() or char in "\xa0\u200c\u200d" else repr(char)[1:-1]
        for char in text[:most]
    )
    return shown if len(text) <= most else shown + "…"


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value + 0.0:.4g}"


def p_cell(p_value: float | None) -> str:
    return "–" if p_value is None else f"{p_value:.3g}"


def floor_share(fraction: float) -> str:
    """The 1e-6 keeps a sum such as 0.8999999999999999 at 90.0%."""
    return f"{int(1000 * fraction + 1e-6) / 10:.1f}%"


def span(lower: int, upper: int | None) -> str:
    if upper is None:
        return f"at least {lower:,}"
    return f"exactly {upper:,}" if lower >= upper else f"{lower:,} to {upper:,}"


def metric_cell(metric: str, value: float | None, more_places: int = 0) -> str:
    """Unlike a sentence, a column keeps its trailing zeros."""
    if value is None:
        return "–"
    if METRICS[metric].is_share:
        return f"{value:.{1 + more_places}%}" if more_places else share(value)
    return f"{value:.{3 + more_places}f}"


def proved_cell(metric: str, proved: float | None) -> str:
    """A stored result may give a floor of 0 where nothing was proved."""
    if proved is None or not (proved or METRICS[metric].lower_is_better):
        return NO_PROOF
    return metric_cell(metric, to_safe_side(metric, proved))


def rows_of(count: int, n_rows: int, n_groups: int | None = None) -> str:
    """With `n_groups`, the count is of groups."""
    return (
        f"{counted(count, 'group' if n_groups else 'row')} ({share(count / (n_groups or n_rows))})"
    )


def counted_in(threat: Threat) -> str:
    """For an axis or a column of counts."""
    return threat.traits.name if threat.by is None else f"bad groups of {clipped(threat.by)}"


def threat_meaning(threat: Threat | None) -> str:
    assert threat is not None
    sentences = [threat.traits.meaning]
    if isinstance(threat, OutcomeContamination):
        low = "the least observed" if threat.low is None else f"{threat.low:g}"
        high = "the greatest observed" if threat.high is None else f"{threat.high:g}"
        sentences.append(f"It runs from {low} to {high}.")
    if threat.trusts_rows:
        sentences.append(f"That happens only to rows{suspects(threat)}; the others are trusted.")
    if threat.by is not None:
        sentences.append(
            f"A group of {quoted(threat.by)} goes bad whole, and counts are of groups."
        )
    return " ".join(sentences)


def proved_safe(result: BreakdownResult) -> int:
    """`rows_lower` itself may break the model; only fewer cannot."""
    return max(result.rows_lower - 1, 0)


def rows_of_harm(result: BreakdownResult) -> int:
    """The most that a set behind `harm` may have."""
    if result.rows_tolerated is not None:
        return result.rows_tolerated
    return max((harm.bad_rows.n_units for harm in result.harm), default=0)


def class_names(dataset: Dataset | None) -> dict[bool, str]:
    """By whether the class is the positive one."""
    if dataset is None or dataset.positive is None:
        return {True: "positive", False: "negative"}
    others = [entry.value for entry in dataset.classes if entry.value != dataset.positive]
    negative = others[0] if len(others) == 1 else f"not {dataset.positive}"
    return {True: f"class {dataset.positive}", False: f"class {negative}"}


def feature_names(dataset: Dataset | None, count: int) -> list[str]:
    return dataset.feature_names if dataset else [f"feature {at}" for at in range(count)]


def row_heading(dataset: Dataset | None, has_ids: bool) -> str:
    if not has_ids:
        return "row number (the first data row is 0)"
    return (dataset and dataset.id_column) or "id"


def row_names(
    indices: Sequence[int], ids: Sequence[str] | None, counts: Sequence[int] | None
) -> list[str]:
    """With the number of a weighted row's copies."""
    names = [str(name) for name in ids or indices]
    return [f"{name} (×{n:,})" for name, n in zip(names, counts, strict=True)] if counts else names


def table_line(dataset: Dataset) -> str:
    features = counted(len(dataset.feature_names), "feature")
    rows = counted(dataset.n_rows, "row")
    if dataset.count_column is not None:
        rows += f" (the copies of {dataset.n_weighted_rows:,}, counted by {dataset.count_column})"
    elif dataset.weight_column is not None:
        rows += f" (weighted by {dataset.weight_column})"
    role = "outcome" if dataset.outcome == "number" else "label"
    line = f"{rows}, {features}, {role} {dataset.label}"
    return line if dataset.positive is None else f"{line} (positive: {dataset.positive})"


def distinct_labels(names: Sequence[str], most: int) -> list[str]:
    """A long name keeps its start, and its end or else the part where it differs from the rest."""
    whole = [printable(name) for name in names]
    ends = [_shortened(name, len(name), most) for name in whole]
    labels = [
        label if ends.count(label) == 1 else _shortened(name, _shared(name, whole) - _LEAD_IN, most)
        for name, label in zip(whole, ends, strict=True)
    ]
    return [
        label if labels.count(label) == 1 else f"{label} ({place})"
        for place, label in enumerate(labels, 1)
    ]


def _shared(name: str, names: Sequence[str]) -> int:
    """The longest start that it has in common with another."""
    pairs = (zip(name, other, strict=False) for other in names if other != name)
    return max((len([*takewhile(lambda two: two[0] == two[1], p)]) for p in pairs), default=0)


def _shortened(name: str, resume_at: int, most: int) -> str:
    if len(name) <= most:
        return name
    head = most // 3
    room = most - head - 1
    start = max(head, min(resume_at, len(name) - room))
    rest = name[start:] if len(name) - start <= room else f"{name[start : start + room - 1]}…"
    return f"{name[:head]}{'…' * (start > head)}{rest}"


def metric_title(
    metric: MetricName, asker: object, dataset: Dataset | None, model: object = None
) -> str:
    """A heading. `asker` is a request, a criterion or a harm: whatever has the class and `by`."""
    traits, title = METRICS[metric], METRICS[metric].title
    if traits.of_one_class:
        whose = getattr(asker, "class_value", None)
        name = dataset and dataset.positive if whose is None else str(whose)
        title += f" of class {clipped(str(name))}" if name else " of the positive class"
    if traits.needs_groups and (by := getattr(asker, "by", None)):
        title += f" by {clipped(by)}"
    return title + at_threshold(metric, model)


def coefficient_title(
    criterion: criteria.SignCriterion | criteria.SignificanceCriterion, dataset: Dataset | None
) -> str:
    name = f"coefficient of {clipped(criterion.feature)}"
    if criterion.type == "significance":
        return name
    name += "" if criterion.minus is None else f" less that of {clipped(criterion.minus)}"
    whose = criterion.whose(dataset)
    return name if whose is None else f"{name} for class {clipped(whose)}"


def no_estimate(witness: Witness) -> str | None:
    """A clause, if its bad rows leave no coefficient to read."""
    if witness.unidentified:
        return "the rows that are left do not determine the coefficient"
    return "some outcomes are predicted perfectly, so no fit exists" if witness.separated else None


def broken_meaning(
    criterion: Criterion | None, dataset: Dataset | None, rows: str, model: object = None
) -> str:
    """`rows` says where a metric is taken."""
    match criterion:
        case criteria.AngleCriterion(degrees=degrees) if degrees < 90:
            event = f"turns it by {degrees:g}° or more from the direction it learnt from clean rows"
        case criteria.SignCriterion(value=value) if value:
            event = f"takes the {coefficient_title(criterion, dataset)} to {value:g} or past it"
        case criteria.SignCriterion():
            event = (
                f"makes the {coefficient_title(criterion, dataset)} zero or gives it the other sign"
            )
        case criteria.SignificanceCriterion(feature=feature, level=level):
            event = (
                f"moves the p-value of {clipped(feature)} (a two-sided Wald test) across {level:g}"
            )
        case criteria.PredictionCriterion(row=row):
            cells = listed([clipped(_cell_words(name, cell)) for name, cell in row.items()], 6)
            event = f"gives another class to the row with {cells}"
        case criteria.MetricCriterion(metric=metric):
            title = metric_title(metric, criterion, dataset, model)
            event = f"takes its {title} {rows} {past_limit(criterion)}"
            return f"A model is broken once retraining {event}. {METRICS[metric].definition()}"
        case _:
            return BROKEN
    return f"A model is broken once retraining {event}."


def _cell_words(name: str, cell: Cell) -> str:
    return f"{name} blank" if cell in (None, "") else f"{name} = {cell}"


def broken_in(request: BreakdownRequest | HardenRequest, dataset: Dataset | None = None) -> str:
    if asks_about_harm_alone(request):
        return (
            "A model is broken once retraining takes five points off its accuracy or a class's "
            f"recall {on_rows(request)}."
        )
    if request.reference_direction is None:
        # A search judges its candidates on the training rows, whatever else it reports.
        rows = "on the training rows" if request.kind == "harden" else on_rows(request)
        return broken_meaning(request.criterion, dataset, rows, request.model)
    degrees = getattr(request.criterion, "degrees", 90)
    return f"A model is broken once it is {degrees:g}° or more from the reference direction."


def asks_about_harm_alone(request: BreakdownRequest | HardenRequest) -> bool:
    """A model that can only be refitted has no direction to turn from."""
    return request.criterion is None and isinstance(request.model, RefittedModel)


def asks_about_the_turn(request: BreakdownRequest) -> bool:
    return criteria.is_right_angle(request.criterion) and not request.refitted


def asks_for_no_harm(request: BreakdownRequest) -> bool:
    """Beside the turn."""
    is_gate = request.tolerate_fraction is not None
    return is_gate and request.criterion is None and not request.refitted


def terms_of(request: BreakdownRequest, dataset: Dataset | None = None) -> str:
    """What a bad row is here, and what broken means."""
    terms = f"{threat_meaning(request.contamination)} {broken_in(request, dataset)}"
    return f"{terms} {NO_HARM}" if asks_for_no_harm(request) else terms


def watched(
    request: BreakdownRequest, values: CriterionValues, dataset: Dataset | None
) -> tuple[str, str, str, str]:
    """What the criterion watches, with its clean value, its limit and its witness's value."""
    figures = (values.clean, values.limit, values.shown)
    match criterion := request.criterion:
        case criteria.MetricCriterion(metric=metric):
            name = f"{metric_title(metric, criterion, dataset, request.model)} {on_rows(request)}"
            alike = metric_cell(metric, values.shown) == metric_cell(metric, values.limit)
            clean, limit, shown = (metric_cell(metric, each, 2 * alike) for each in figures)
            return name, clean, limit, shown
        case criteria.SignCriterion():
            name = coefficient_title(criterion, dataset)
        case criteria.SignificanceCriterion(feature=feature):
            name = f"p-value of {clipped(feature)}"
        case criteria.PredictionCriterion():
            name = "score of the row"
        case _:
            name = "turn in degrees"
    return name, number(values.clean), number(values.limit), number(values.shown)


def measured_on(test_id: str | None, test: Dataset | None) -> str:
    if test_id is None:
        return (
            "Metrics are taken on the clean training rows, which flatters a model: expect less on "
            "new rows."
        )
    if test is None:
        return "Metrics are taken on a test table, which has since been deleted."
    classes = listed([f"{entry.count:,} of class {clipped(entry.value)}" for entry in test.classes])
    return f"Metrics are taken on {held_out(test)}: {classes}."


def held_out(test: Dataset) -> str:
    name = f" ({clipped(test.file_name)})" if test.file_name else ""
    return f"a test table of {counted(test.n_rows, 'row')}{name}"


def tables_line(name: str | None, dataset: Dataset, test: Dataset | None) -> str:
    """Under a report's title. A job that the page submits is named after its file."""
    tested = f"with {held_out(test)}" if test else None
    parts = [name, dataset.file_name, table_line(dataset), tested]
    return " · ".join(dict.fromkeys(filter(None, parts)))


def unless_in(summary: str, reason: str | None) -> str | None:
    """A reason is given once, and the summary stands first."""
    return "The summary above says why." if reason and reason in summary else reason


def model_words(model: Model, own_estimator: bool = False) -> str:
    if (threshold := threshold_of(model)) is None:
        return _training_words(model, own_estimator)
    what = "probability" if isinstance(model, Model) and model.gives_probabilities() else "score"
    what = "probability or score" if own_estimator else what
    what = "probability" if isinstance(model, NamedEstimator) else what
    rule = f"A row is positive if its {what} is above the threshold of {threshold:g}."
    return f"{_training_words(model, own_estimator)} {rule}"


def _vote_words(parts: int) -> str:
    return (
        f"a vote of {parts:,} {'copy' if parts == 1 else 'copies'}, each trained only on the rows "
        "that hash to its part. A tie goes to the class that sorts first, and a part that lacks a "
        "second class casts no vote. Its scores are shares of the votes, and no probabilities."
    )


def _training_words(model: Model, own_estimator: bool) -> str:
    if isinstance(model, Vote):
        each = model_words(cast(Model, model.vote)).replace(", in the order of its rows", "")
        each = each.replace("The model:", "Each copy:", 1)
        return f"The model: {_vote_words(model.parts)} {each}"
    if isinstance(model, OwnEstimator) and model.parts:
        return f"The model: your own {model.title}, {_vote_words(model.parts)}"
    if isinstance(model, NamedEstimator):
        return (
            f"The model: scikit-learn's {model.call()}, on the table's encoded features, in the "
            "order of its rows."
        )
    if isinstance(model, RefittedModel):
        return (
            f"The model: your own {model.title}, with every step and choice of its `fit` run "
            "again at each training."
        )
    weights = model.class_weight
    own = weights.items() if isinstance(weights, dict) else ()
    traits = [
        *(f"a weight of {weight:g} on class {clipped(name)}" for name, weight in own),
        "each class weighted to count the same" * (weights == "balanced"),
        f"a share of {model.l1_ratio:g} of the penalty as a lasso" * bool(model.l1_ratio),
        "no intercept" * (not model.fit_intercept),
        "a penalised intercept" * (model.intercept_scaling is not None),
        _transform_words(model),
        scaling_words(model),
    ]
    name = f"{model.name}, {model_name(model)} loss" if model.name else f"{model_name(model)} loss"
    terms = f"{name}, {penalty_words(model)}, with {joined([*filter(None, traits)])}"
    if own_estimator:
        return (
            "The model: your own estimator, with every step and choice of its `fit` run again at "
            f"each training. On the clean rows, its classifier has: {terms}."
        )
    return f"The model: {terms}."


def penalty_words(model: Model) -> str:
    if model.C is not None:
        return f"a penalty on large coefficients of C = {model.C:g} (lower is stronger)"
    if model.regularization == 0:
        return "no penalty on large coefficients"
    strength = "a tuned λ" if model.regularization is None else f"λ = {model.regularization:.3g}"
    return f"a penalty on large coefficients of {strength} (higher is stronger)"


def _transform_words(model: Model) -> str:
    if model.transform is None:
        return ""
    when = "worked out again at each training" if model.estimates_transform() else "held fixed"
    if model.transform_name() == "rank":
        return f"each value replaced by its rank, on a scale that is {when}"
    return f"each column clipped to limits that are {when}"


def coefficient_units(model: object) -> str:
    """As in "in the table's units"."""
    name = model.transform_name() if isinstance(model, Model) else None
    if name == "rank":
        return "of each column's rank, from 0 to 1"
    return "of the clipped columns, " * (name == "clip") + "in the table's units"


def scaling_words(model: Model) -> str:
    if model.standardize is False:
        return "no scaling" if model.transform else "the columns as they are"
    if model.standardize == "fixed":
        return "the scaling fixed at the clean rows' means and standard deviations"
    if model.has_frozen_scaling():
        return "the scaling fixed at given constants"
    robust = model.has_bounded_loss()
    by = "median and a robust spread" if robust else "mean and standard deviation"
    return f"the columns scaled again at each training, by their {by}"


def what_was_tested(
    model: Model, threat: Contamination, radius: float | None, own_estimator: bool = False
) -> list[str]:
    units = "the units that the classifier sees" if own_estimator else "the table's units"
    if isinstance(model, RefittedModel):
        units = "the columns' standard deviations"
    elif model.standardize is not False:
        units = "the clean model's scaling"
    units += ", after the transform" * bool(getattr(model, "transform", None))
    within = f" The radius is {number(radius)}, in {units}." if radius else ""
    return [
        f"{model_words(model, own_estimator)} It is retrained on the table with the bad rows "
        "in it.",
        f"The bad rows: {threat_meaning(threat)}{within}",
    ]


def replaced_names(changes: Sequence[Replacement]) -> list[str]:
    """In the order of the table, and each row once, whatever becomes of its copies."""
    names, counts = dict[int, str](), Counter[int]()
    for one in changes:
        names.update(
            zip(one.row_indices, row_names(one.row_indices, one.row_ids, None), strict=True)
        )
        counts.update(dict(zip(one.row_indices, one.counts or [], strict=False)))
    rows = sorted(names)
    return row_names(rows, [names[row] for row in rows], [counts[row] for row in rows if counts])


def new_points(bad: BadRows, dataset: Dataset | None) -> list[str]:
    """In the user's own columns, the most used first."""
    changes: list[Replacement | Insertion] = [*bad.replacements, *bad.inserted]
    points = sorted((one for one in changes if one.features), key=lambda one: -one.count)
    lines = []
    for point in points[:_MOST_POINTS]:
        features, places = point.features or [], point.feature_indices
        names = feature_names(dataset, places[-1] + 1 if places else len(features))
        if places or (dataset and dataset.stored_entries is not None):
            entries = named_entries(names, features, places).items()
            row = dict[str, Cell](sorted(entries, key=lambda pair: -abs(pair[1])))
        else:
            row = point.row or dict(zip(names, features, strict=True))
        cells = [
            f"{clipped(name)} " + (f"“{clipped(at)}”" if isinstance(at, str) else number(at or 0))
            for name, at in row.items()
        ]
        how = "added" if isinstance(point, Insertion) else "replaced"
        lines.append(
            f"{counted(point.count, 'row')} {how} with the label “{point.label}”, at "
            f"{listed(cells, _MOST_FEATURES)}."
        )
    if rest := sum(point.count for point in points[_MOST_POINTS:]):
        lines.append(f"And {counted(rest, 'more new row')}, in the job's rows.csv.")
    return lines
