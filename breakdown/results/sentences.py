"""Models, brackets and guarantees in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from breakdown.api_schemas import criteria
from breakdown.api_schemas.contamination import Threat, rows_in_share, whole_rows_in_share
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import RefittedModel, Vote
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, CriterionValues
from breakdown.api_schemas.metrics import METRICS
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.refits import RandomDraws, SeedSpread
from breakdown.data.suspects import most_bad
from breakdown.data.table import Table
from breakdown.results.phrases import (
    TRANSFORMED,
    bad_rows,
    bad_sets,
    bad_share,
    criterion_name,
    figure,
    on_rows,
    past_limit,
    percent,
    threshold_of,
    unit,
    units,
    worse_than,
)
from breakdown.wording import capitalized, counted, quoted, share

_KERNELS = {"gaussian": "Gaussian", "polynomial": "polynomial"}


def _loss(model: Model) -> str:
    capped = model.rho is not None and model.rho < 1
    name = model.loss.replace("_", " ").replace("poisson", "Poisson")
    return name + (f" (ρ = {model.rho:g})" if capped else "")


def _kernel(model: Model) -> str | None:
    return _KERNELS.get(model.kernel.type) if model.kernel else None


def model_name(model: Model) -> str:
    """Goes before a noun."""
    name = f"{kernel}-kernel {_loss(model)}" if (kernel := _kernel(model)) else _loss(model)
    return {None: "", "rank": "rank-based ", "clip": "clipped-input "}[
        model.transform_name()
    ] + name


def short_name(model: Model) -> str:
    if isinstance(model, RefittedModel):
        return model.title
    kernel, transform = _kernel(model), model.transform_name()
    name = _loss(model) + (f" on {TRANSFORMED[transform]}" if transform else "")
    return model.name or name + (f", {kernel} kernel" if kernel else "")


def full_name(model: Model) -> str:
    if isinstance(model, RefittedModel):
        return model.title
    if model.C is not None:
        return f"{short_name(model)}, C = {model.C:g}"
    if model.regularization is not None:
        return f"{short_name(model)}, λ = {model.regularization:.3g}"
    return f"{short_name(model)}, λ tuned"


def weighted_name(model: Model) -> str:
    """With the intercept and the class weights, and without the user's own name for it."""
    if isinstance(model, Vote):
        return f"vote of {model.parts:,} copies: {weighted_name(cast(Model, model.vote))}"
    if isinstance(model, RefittedModel):
        return model.call() + _threshold(model)
    name, weights = full_name(model.model_copy(update={"name": None})), model.class_weight
    name += "" if model.fit_intercept else ", no intercept"
    name += ", fixed scaling" * model.has_frozen_scaling()
    name += _threshold(model)
    if isinstance(weights, dict):
        return ", ".join([name, *(f"weight {w:g} on {quoted(c)}" for c, w in weights.items())])
    return f"{name}, {weights}" if weights else name


def _with_params(model: Model) -> str:
    if isinstance(model, Vote):
        return weighted_name(model)
    name = model.call() if isinstance(model, RefittedModel) else full_name(model)
    return name + _threshold(model)


def _threshold(model: Model) -> str:
    return "" if (threshold := threshold_of(model)) is None else f", threshold {threshold:g}"


def _owned(thing: str, model: str) -> str:
    """A vote's name ends in a plural, which takes no "'s"."""
    return f"the {thing} of {model}" if model.endswith("copies") else f"{model}'s {thing}"


def distinct_names(models: Sequence[Model]) -> list[str]:
    """The shortest names that tell the models apart."""
    for naming in (short_name, full_name, _with_params):
        names = [naming(model) for model in models]
        if len(set(names)) == len(names):
            return names
    return [f"{place}. {name}" for place, name in enumerate(names, 1)]


STOPPED_EARLY = (
    "The search stopped as soon as the verdict was known, so a full one may prove more or find "
    "fewer rows."
)


def coefficient_name(criterion: criteria.SignCriterion, dataset: Dataset | None) -> str:
    name, whose = " less that of ".join(map(quoted, criterion.features)), criterion.whose(dataset)
    return name if whose is None else f"{name} for the class {quoted(whose)}"


def crossing(criterion: criteria.SignCriterion, dataset: Dataset | None, ending: str = "") -> str:
    """What breaks it, as a verb phrase. `ending` conjugates the verb."""
    name = coefficient_name(criterion, dataset)
    if criterion.minus is None and not criterion.value:
        return f"change{ending} the sign of {name}"
    return f"take{ending} the coefficient of {name} to {criterion.value:.15g} or past it"


@dataclass(frozen=True)
class Wording:
    request: BreakdownRequest
    result: BreakdownResult
    dataset: Dataset
    suspects: int
    """How many rows or groups can go bad."""

    @classmethod
    def on(cls, request: BreakdownRequest, result: BreakdownResult, table: Table) -> "Wording":
        assert request.contamination is not None
        return cls(request, result, table.dataset, most_bad(request.contamination, table))

    @property
    def rows(self) -> str:
        return on_rows(self.request)

    @property
    def survives_all(self) -> bool:
        """Whether it is proved that no set of them breaks the model."""
        return self.result.rows_lower > self.suspects and not self.threat.traits.adds_rows

    @property
    def _values(self) -> CriterionValues:
        assert self.result.criterion_values is not None
        return self.result.criterion_values

    @property
    def threat(self) -> Threat:
        assert self.request.contamination is not None
        return self.request.contamination

    @property
    def total(self) -> int:
        """The rows or groups that a share is taken of."""
        return self.threat.units_in(self.dataset)

    @property
    def tolerated(self) -> str:
        """A gate's bad rows, with the share that they come from."""
        fraction, total, threat = self.request.tolerate_fraction or 0, self.total, self.threat
        asked = f"{100 * fraction:g}% of {total:,}"
        if threat.trusts_rows and threat.by is None:
            asked = f"{100 * fraction:g}% of all {total:,} rows"
        if whole_rows_in_share(fraction, total) != rows_in_share(fraction, total):
            asked += f" is under one {unit(threat)}, so one is tested"
        if rows_in_share(fraction, total) > self.suspects:
            asked += " is more than can go bad"
        return f"{bad_rows(self.result.rows_tolerated or 0, threat)} ({asked})"

    def count(self, count: int) -> str:
        """A bare number is of rows, so one of groups says so."""
        return f"{count:,}" if self.threat.by is None else units(count, self.threat)

    def _metric(self, criterion: criteria.MetricCriterion, model: str) -> str:
        name = criterion_name(criterion, self.dataset, self.request.model)
        return f"{_owned(name, model)} {self.rows}"

    def _past_limit(self, criterion: criteria.MetricCriterion) -> str:
        """A limit that was given is repeated to its last digit."""
        if criterion.change is None:
            return past_limit(criterion)
        metric = criterion.metric
        return f"{worse_than(metric)} {figure(metric, max(self._values.limit, 0))}"

    def breaking(self, model: str) -> str:
        """What bad rows do to the model when they break it, as a verb phrase."""
        criterion, values = self.request.criterion, self._values
        if criterion is None or isinstance(criterion, criteria.AngleCriterion):
            return f"turn {model} by {values.limit:g}°"
        if isinstance(criterion, criteria.SignCriterion):
            return f"{crossing(criterion, self.dataset)} in {model}"
        if isinstance(criterion, criteria.SignificanceCriterion):
            outcome = "not significant" if values.clean < values.limit else "significant"
            return f"make {quoted(criterion.feature)} {outcome} at {criterion.level:g} in {model}"
        if isinstance(criterion, criteria.PredictionCriterion):
            return f"change {_owned('prediction', model)} for the given row"
        return f"take {self._metric(criterion, model)} {self._past_limit(criterion)}"

    def already(self, model: str) -> str:
        criterion, values = self.request.criterion, self._values
        if isinstance(criterion, criteria.MetricCriterion):
            clean = figure(criterion.metric, values.clean)
            figures = f"{clean}, already {self._past_limit(criterion)}"
            state = f"{self._metric(criterion, model)} is {figures}"
        elif isinstance(criterion, criteria.SignCriterion):
            name = coefficient_name(criterion, self.dataset)
            value = f"{criterion.value:.15g}" if criterion.value else "zero"
            state = f"the coefficient of {name} in {model} is already {value}"
        elif self.request.reference_direction is not None:
            state = f"{model} is already {values.limit:g}° or more from the reference direction"
        else:
            state = f"{model} already fails the criterion"
        return f"With no bad rows, {state}."

    def can(self, breaks: str, is_exact: bool = False) -> str:
        """What the witness does, as a sentence with no full stop."""
        upper = self.result.rows_upper or 0
        lead = "just " if upper == 1 else "exactly " * is_exact
        return capitalized(f"{bad_share(upper, self.threat, self.total, lead)} can {breaks}")

    def none_can(self, breaks: str) -> str:
        return f"No set of {bad_sets(self.threat)} was found that can {breaks}."

    def summary(self) -> str:
        model = f"the {model_name(self.request.model)} model"
        if self.result.rows_upper == 0:
            return self.already(model)
        return self.bracket(model, self.breaking(model))

    def bracket(self, model: str, breaks: str) -> str:
        result = self.result
        lower, upper = result.rows_lower, result.rows_upper
        if self.survives_all:
            return (
                f"It is proved that no set of {bad_sets(self.threat)} can {breaks}, up to all "
                f"{self.count(self.suspects)} that can go bad."
            )
        proved = f"It is proved that fewer than {self.count(lower)} ({share(lower / self.total)})"
        if upper is None:
            rest = f"{proved} cannot." if lower > 1 else "No number is proved safe."
            return f"{self.none_can(breaks)} {rest}"
        if separated := bool(result.witness and result.witness.separated):
            how = "separate the classes and " * (self.dataset.outcome == "class")
            breaks = f"{how}leave {model} with no fit"
        if unidentified := bool(result.witness and result.witness.unidentified):
            breaks = f"leave that coefficient of {model} undetermined"
        shown = self.can(breaks, lower == upper)
        neither = f" do that or {self.breaking('the model')}" * (separated or unidentified)
        if upper == 1:
            return f"{shown}."
        if lower == upper:
            return f"{shown}: it is proved that fewer cannot{neither}."
        if lower == 1:
            return f"{shown}. No smaller number is proved safe."
        return f"{shown}. {proved} cannot{neither}."

    def if_relaxed(self) -> str:
        """A sentence to add to a summary."""
        if (relaxed := self.result.relaxed_witness) is None:
            return ""
        subject = "The witness keeps" if self.result.witness else "Real rows keep"
        return (
            f" {subject} categories and two-valued columns to their levels; with any numbers "
            f"there, {units(relaxed.n_units, self.threat)} would do."
        )


def giving_way(pair: Sequence[str] | None) -> str:
    """A sentence to add to a summary."""
    if pair is None:
        return ""
    return f" The boundary between {quoted(pair[0])} and {quoted(pair[1])} gives way first."


def stopped_early(verdict: str | None, lower: int, upper: int | None) -> bool:
    """An inconclusive gate has tried everything, and a closed bracket has nothing left to find."""
    return verdict in ("pass", "fail") and lower != upper


def by_seed(spread: SeedSpread | None, name: str) -> str:
    """A sentence to add to a summary."""
    if spread is None:
        return ""
    low, high = (figure(name, each) for _, each in spread.metrics[name])
    figures = low if low == high else f"{low} to {high}"
    title = METRICS[name].title
    return f" With no bad rows, {counted(spread.seeds, 'seed')} give {figures} in {title}."


def at_random(
    random: RandomDraws | None,
    metric: str = "accuracy",
    of_groups: bool = False,
    others: Sequence[str] = (),
) -> str:
    """Sentences to add to a summary."""
    if random is None:
        return ""
    size = counted(random.rows, "group") if of_groups else f"{random.rows:,}"
    draws = f"{counted(random.draws, 'random set')} of {size}"
    if not random.metrics:
        return f" Training failed on each of {draws}."
    own = random.metrics[metric]
    text = (
        f" Over {draws}, the median {METRICS[metric].title} was {figure(metric, own.median)} "
        f"and the worst {figure(metric, own.worst)}"
    )
    for name in others:
        median, worst = (figure(name, each) for _, each in random.metrics[name])
        text += f"; in {METRICS[name].title}, {median} and {worst}"
    text += f", and training failed on {random.failed:,}" * bool(random.failed)
    text += (
        f": with {percent(random.confidence)} confidence, {percent(random.share)} of such sets "
        f"do at least as well{' in each metric' * bool(others)}."
    )
    if random.broken is None:
        return text
    broken = f"{random.broken:,}" if random.broken else "None"
    return f"{text} {broken} of the {random.draws:,} broke the model."
