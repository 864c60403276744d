"""A guarantee in plain words: what is proved, what attacks did, and what random rows do."""

from collections.abc import Sequence
from dataclasses import dataclass

from breakdown.api_schemas.criteria import watched_class
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.metrics import METRICS, MetricLimits
from breakdown.results.coefficient_sentences import coefficient_promises
from breakdown.results.curves import beats
from breakdown.results.phrases import (
    bad_rows,
    figure,
    gone_bad,
    metric_name,
    on_rows,
    stays,
    suspects,
    units,
)
from breakdown.results.sentences import at_random, by_seed, giving_way
from breakdown.wording import joined, share

IF_NONE_IS_ASKED = ("accuracy", "balanced_accuracy")
"""The first that has a useful proof leads. With a rare class, accuracy seldom has one."""


def promise(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset, caveat: str = ""
) -> str:
    """A `caveat` goes with what is proved."""
    first = coefficient_promises(request, result)
    if result.metrics is not None:
        return first + _Words(request, result, dataset).summary(caveat)
    figures = (each for point in result.curve for each in point.coefficients.values())
    is_proved = any(each.proved_low is not None for each in figures)
    return " ".join(filter(None, (first.strip(), caveat * is_proved, result.no_proof_reason)))


def leading_metrics(request: GuaranteeRequest, result: GuaranteeResult) -> list[str]:
    """Those that the summary is about, in its order."""
    given = [name for name in request.chosen_metrics() if getattr(result.metrics, name)]
    return given or [next(filter(result.most_proved, IF_NONE_IS_ASKED), "accuracy")]


def _clauses(parts: Sequence[str]) -> str:
    return ", and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


@dataclass(frozen=True)
class _Words:
    request: GuaranteeRequest
    result: GuaranteeResult
    dataset: Dataset

    def summary(self, caveat: str) -> str:
        request, result = self.request, self.result
        names = leading_metrics(request, result)
        noise = by_seed(result.seed_spread, names[0])
        if not result.rows:
            figures = [f"{self._name(name)} is {self._clean(name)}" for name in names]
            return f"With no bad rows, {on_rows(request)} {_clauses(figures)}.{noise}"
        is_proved = any(map(result.most_proved, names))
        is_short = not all(result.curve[-1].metrics[name].beats_guessing for name in names)
        of_groups = request.contamination.by is not None
        parts = (
            self._proofs(names) if is_proved or result.method == "proof" else "",
            self._attacks(names, in_full=not is_proved and result.method != "proof"),
            noise,
            giving_way(result.weakest_pair),
            at_random(result.random, names[0], of_groups, names[1:]),
            f" {caveat}" * bool(is_proved and caveat),
            f" {result.no_proof_reason}" * bool(is_short and result.no_proof_reason),
        )
        return "".join(parts).strip()

    def _name(self, name: str) -> str:
        request = self.request
        whose = watched_class(request.class_value, self.dataset, "class_value")
        return metric_name(name, whose, request.model, request.by)

    def _limits(self, name: str) -> MetricLimits:
        limits: MetricLimits = getattr(self.result.metrics, name)
        return limits

    def _clean(self, name: str) -> str:
        return figure(name, self._limits(name).clean)

    def _share(self, count: int) -> str:
        return share(count / self.request.contamination.units_in(self.dataset)).replace(".0%", "%")

    def _up_to(self, count: int) -> str:
        """After a sentence that has said which rows go bad, and how."""
        some = units(count, self.request.contamination)
        return f"{'up to ' * (count > 1)}{some} ({self._share(count)})"

    def _gone_bad(self, count: int) -> str:
        """As in "up to 8 of the 834 training labels (1%) are wrong"."""
        threat = self.request.contamination
        total, lead = threat.units_in(self.dataset), "up to " * (count > 1)
        part, traits = self._share(count), threat.traits
        if threat.by is not None:
            words = gone_bad(count, threat, total, lead).removeprefix("every ")
            return f"every training {words} ({part} of groups)"
        verb = f"{'is' if count == 1 else 'are'} {traits.fate}"
        if traits.adds_rows:
            return f"{lead}{units(count, threat)} {verb} to the {total:,} training rows ({part})"
        noun = "labels" if traits.only_relabels else "rows"
        which = f", {'one' if count == 1 else 'all of them'}{suspects(threat)}" * threat.trusts_rows
        return f"{lead}{count:,} of the {total:,} training {noun} ({part}) {verb}{which}"

    def _bounds(self, names: Sequence[str]) -> str:
        """Each at the most rows for which it has a useful one."""
        return _clauses(
            [
                f"{self._name(name)} {stays(name, point.metrics[name].proved or 0)} "
                f"(clean {self._clean(name)})"
                for name in names
                if (point := self.result.most_proved(name))
            ]
        )

    def _proofs(self, names: Sequence[str]) -> str:
        """Whatever is said of the first metric comes first, and alone spells out the threat."""
        result, threat, where = self.result, self.request.contamination, on_rows(self.request)
        most = {name: point.rows if (point := result.most_proved(name)) else 0 for name in names}
        bounds = {
            rows: self._bounds([name for name in names if most[name] == rows])
            for rows in filter(None, most.values())
        }
        asked, whole, is_second = self._gone_bad(result.rows), "", most[names[0]] == result.rows
        if result.rows in bounds:
            opening = (
                f"If {asked}, then {where}" if is_second else f"For {self._up_to(result.rows)},"
            )
            whole = f" {opening} {bounds.pop(result.rows)}."
        if not (short := [name for name in names if most[name] < result.rows]):
            return whole
        # A metric gets its full name once, beside its bound if it has one.
        titles = [METRICS[name].title if most[name] else self._name(name) for name in short]
        unproved = joined(titles, "or", len(short))
        when = f"for {units(result.rows, threat)}" if is_second else f"when {asked}"
        rest = f" No useful bound on {unproved}{f' {where}' * (not is_second)} is proved {when}."
        for place, (rows, words) in enumerate(bounds.items()):
            count = self._up_to(rows)
            rest += f" For {count}, {words}." if place else f" There is one for {count}: {words}."
        guesses = result.guessing
        if weak := [n for n in short if not beats(n, self._limits(n).clean, guesses[n])]:
            those = joined([METRICS[name].title for name in weak], most=len(weak))
            rest += f" Even with no bad rows, the model does no better than guessing in {those}."
        return whole + rest if is_second else rest + whole

    def _attacks(self, names: Sequence[str], in_full: bool) -> str:
        """`in_full` where no sentence before it has named the metrics and the threat."""
        result, threat = self.result, self.request.contamination

        def title(name: str) -> str:
            own = f"{self._name(name)} {on_rows(self.request)}"
            return own if in_full else METRICS[name].title

        def figures(name: str) -> str:
            # A bound has given the clean figure already.
            start = "" if result.most_proved(name) else f"from {self._clean(name)} "
            return f"{start}to {figure(name, self._limits(name).shown)}"

        def chosen(count: int, is_most: bool) -> str:
            lead = "up to " * (is_most and count > 1)
            if in_full:
                return bad_rows(count, threat, result.n_groups, lead)
            return lead + units(count, threat)

        harmed = [name for name in names if self._is_harmed(name)]
        text = ""
        if harmed:
            counts = {result.witnesses[name].n_units for name in harmed}
            falls = _clauses([f"{title(name)} {figures(name)}" for name in harmed])
            rows = chosen(max(counts), len(counts) > 1)
            text = f" A search found {rows} that can take {falls}."
            if len(harmed) > 1:
                text = f" A search found sets of {rows} that can take {falls}."
        for name in (each for each in names if each not in harmed):
            text += f" A search found no set of {chosen(result.rows, True)} that "
            if result.witnesses[name].n_units:
                text += f"worsens {title(name)} by more than chance does: the worst took it "
                text += f"{figures(name)}."
            else:
                text += f"makes {title(name)} worse than the clean {self._clean(name)}."
        return text

    def _is_harmed(self, name: str) -> bool:
        """By more than another seed does with no bad rows."""
        limits, spread = self._limits(name), self.result.seed_spread
        seeds = [] if spread is None else [spread.metrics[name].low, spread.metrics[name].high]
        return beats(name, METRICS[name].worst([limits.clean, *seeds]), limits.shown)
