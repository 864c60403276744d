"""The `harden` job: a quick screen of each ladder of penalties, then harder proofs for the best.

Shard 0 screens the user's model, and each other shard one loss with one ρ.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.classes import class_sizes
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult, Judged
from breakdown.api_schemas.models import Model, pinned
from breakdown.budget import Budget, Effort
from breakdown.data.suspects import suspect_counts
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.jobs.candidates import (
    at_strength,
    class_totals,
    cross_validated,
    gated,
    guaranteed,
    is_frozen,
    ladders,
    question_about,
    tuned_strength,
)
from breakdown.jobs.context import Context, budget_for
from breakdown.overtime import descents_until
from breakdown.results.brackets import rows_tolerated, share_warnings
from breakdown.results.caveats import assumptions_of, fold_warnings, suspect_assumptions
from breakdown.results.certificates import Judging, without_a_fit
from breakdown.results.choices import own_models, tighter, verdict_on
from breakdown.results.models import frozen
from breakdown.results.recommendations import without_table_rows
from breakdown.results.study_sentences import choice_warnings, harden_summary, python_line

_QUARTER_DECADE = 10**0.25
_TOO_WEAK_FOR_A_COVER = 2


@dataclass
class Search:
    request: HardenRequest
    table: Table
    budget: Budget
    found: list[Candidate] = field(default_factory=list)
    judgings: list[Judging] = field(default_factory=list)
    """The evidence for what is `found`."""

    def quality(self, candidate: Candidate) -> float:
        return getattr(candidate, self.request.quality())

    def merit(self, candidate: Candidate) -> tuple[float, ...]:
        """The largest is the choice, if it will do. Of the others, it is the nearest to doing."""
        useful, quality = candidate.better_than_majority, self.quality(candidate)
        if candidate.bracket is None:
            return useful, candidate.proved(), quality, candidate.own
        if candidate.verdict == "pass":
            return useful, 2, quality, candidate.own
        upper = candidate.bracket.rows_upper
        shown = len(self.table.features) + 1 if upper is None else upper
        return useful, candidate.verdict != "fail", candidate.proved(), shown, quality

    def ranked(self, candidates: Iterable[Candidate] | None = None) -> list[Candidate]:
        among = self.found if candidates is None else candidates
        # Ties go to the stronger penalty, and never depend on the order of the search.
        ties = sorted(among, key=lambda each: (-each.regularization, each.model.model_dump_json()))
        return sorted(ties, key=self.merit, reverse=True)

    def frozen_ranked(self) -> list[Candidate]:
        """A model of the user's that retrains a step takes no other's place in the search."""
        request, table = self.request, self.table
        return [c for c in self.ranked() if not c.own or is_frozen(request, c.model, table)]

    def choice(self) -> Candidate | None:
        for best in self.ranked()[:1]:
            return best if best.will_do() and best.better_than_majority else None
        return None

    def could_win(self, candidate: Candidate) -> bool:
        if not candidate.better_than_majority or candidate.verdict in ("pass", "fail"):
            return False
        best = self.choice()
        if best is None or self.request.criterion is None:
            return True
        return self.quality(candidate) > self.quality(best)

    def judge(self, candidate: Candidate, effort: Effort, fully: bool = False) -> None:
        """Adds it, or replaces what was known of it. Raises `MethodError` if it has no answer."""
        budget = self.budget.aside(effort)
        work = guaranteed if self.request.criterion is None else gated
        tables = self.table, self.table
        judged, evidence = work(self.request, candidate.model, tables, budget, fully)
        self.judgings.append(evidence)
        known = next((each for each in self.found if each.model == candidate.model), None)
        if known is not None:
            self.found.remove(known)
            judged = tighter(known, judged)
        self.found.append((known or candidate).model_copy(update=dict(judged)))

    def tested(self, found: tuple[Judged, Judging]) -> Judged:
        """Keeps the evidence of a search on the test rows."""
        self.judgings.append(found[1].model_copy(update={"on_test_rows": True}))
        return found[0]

    def attempt(self, candidate: Candidate, effort: Effort, fully: bool = False) -> None:
        if self.budget.expired():
            return
        try:
            with self.budget.dispensable():
                self.judge(candidate, effort, fully)
        except MethodError:
            # Such as a constant fit: it is no candidate.
            return

    def screen(self, ladder: list[Model]) -> None:
        """Every other rung, the best cross-validated first, then those beside the best."""
        rungs = self._cross_validated(ladder)
        bounded = ladder[0].has_bounded_loss()
        if bounded and self.request.criterion is None:
            self._descend(rungs[:-_TOO_WEAK_FOR_A_COVER])
            return
        rungs = [rung for rung in rungs if rung.better_than_majority]
        self._screen_each(rungs[::2])
        for best in self.ranked(each for each in self.found if each.model in ladder)[:1]:
            at = [rung.model for rung in rungs].index(best.model)
            self._screen_each([*rungs[max(at - 1, 0) : at], *rungs[at + 1 : at + 2]])

    def _cross_validated(self, models: list[Model]) -> list[Candidate]:
        """None once time is up, when they could not be judged anyway."""
        if not self.budget.expired():
            with self.budget.dispensable(), descents_until(self.budget.deadline, 0):
                return cross_validated(models, self.table, self.request.seed)
        return []

    def _descend(self, rungs: list[Candidate]) -> None:
        """A bounded loss's floors are slow to prove, and only a narrow band of λ has any."""
        best = 0.0
        for rung in filter(self.could_win, rungs):
            self.attempt(rung, "quick")
            proved = max((c.proved() for c in self.found if c.model == rung.model), default=0.0)
            if proved < best:
                return
            best = proved

    def _screen_each(self, rungs: list[Candidate]) -> None:
        for rung in sorted(rungs, key=self.quality, reverse=True):
            if self.could_win(rung):
                self.attempt(rung, "quick")

    def finish(self) -> None:
        effort, finalists = self.budget.effort, self._finalists()
        for done, finalist in enumerate(finalists):
            self.budget.progress(0.5 * done / len(finalists), "proving the finalists")
            if self.could_win(finalist):
                self.attempt(finalist, effort)
        steps = self.budget.pick(1, 3, 5) * bool(self.request.families())
        for done in range(steps):
            self.budget.progress(0.5 + 0.3 * done / steps, "refining λ")
            # A harder proof reaches weaker penalties than the screen did.
            for neighbour in self._beside_the_leader(1 / _QUARTER_DECADE, _QUARTER_DECADE):
                if self.could_win(neighbour):
                    self.attempt(neighbour, effort)
        self.budget.progress(0.8, "tracing the frontier")
        self._trace()

    def _finalists(self) -> list[Candidate]:
        """Each loss's best comes early: a quick proof undersells some losses more than others."""
        contenders = [each for each in self.frozen_ranked() if self.could_win(each)]
        kinds = [(each.model.loss, each.model.rho) for each in contenders]
        leaders = [each for at, each in enumerate(contenders) if kinds[at] not in kinds[:at]]
        count = self.budget.pick(0, 3, 6)
        own = [each for each in self.found if each.own and count and self.could_win(each)]
        finalists = [*contenders[:count], *leaders[:count], *own]
        return [each for at, each in enumerate(finalists) if each not in finalists[:at]]

    def _beside_the_leader(self, *factors: float) -> list[Candidate]:
        """Its relatives at these multiples of λ, unless one near there had the full effort."""
        leader = next((each for each in self.frozen_ranked() if each.regularization), None)
        if leader is None or not leader.better_than_majority or not self._searches(leader.model):
            return []
        n, beside = self.table.total_weight, []
        unit = at_strength(leader.model, 1.0, n)
        relatives = [each for each in self.found if at_strength(each.model, 1.0, n) == unit]
        for strength in (leader.regularization * factor for factor in factors):
            near = [each for each in relatives if 0.8 < each.regularization / strength < 1.25]
            if not near:
                model = at_strength(leader.model, strength, n)
                near = self._cross_validated([model])
            elif near[0].effort == self.budget.effort:
                continue
            beside += near[:1]
        return beside

    def _searches(self, model: Model) -> bool:
        return self.request.losses is None or model.loss in self.request.losses

    def _trace(self) -> None:
        """Attacks the choice and the user's own model, or finds how far past the gate each gets."""
        choice = self.choice()
        best = [choice, *self.frozen_ranked()[:1]] if choice else []
        wanted = [each for each in self.found if each in best or each.own]
        if self.request.criterion is None:
            for each in wanted:
                self.attempt(each, each.effort, fully=True)
        elif choice is not None and self.budget.effort != "quick":
            stronger = self._beside_the_leader(3, 10) if self.request.families() else []
            for each in (*wanted, *stronger):
                if each.better_than_majority:
                    self.attempt(each, "quick", fully=True)


def run_shard(request: HardenRequest, index: int, context: Context) -> dict[str, Any]:
    search, failure = Search(request, context.table, budget_for(request, context)), None
    search.budget.progress(0.0, "screening models")
    if index == 0:
        failure = _screen_own(search)
    else:
        each = ladders(request, context.table, *request.families()[index - 1])
        for done, ladder in enumerate(each):
            search.budget.progress(done / len(each), "screening models")
            if not search.budget.expired():
                search.screen(ladder)
    found = [candidate.model_dump(mode="json") for candidate in search.found]
    wanted = [each.model for each in search.found if each.own or each.verdict != "fail"]
    judgings = [each.model_dump(mode="json") for each in search.judgings if each.model in wanted]
    ending = {"failure": failure, "truncated": search.budget.truncated}
    return {"candidates": found, "judgings": judgings, **ending}


def _screen_own(search: Search) -> str | None:
    """Why it has no answer, if so. Another model may still have one."""
    request, model, table = search.request, search.request.model, search.table
    try:
        strength = tuned_strength(request, table, search.budget.aside("quick"))
        single = pinned(model, strength) if model.regularization_grid else model
        (scored,) = cross_validated([single], table, request.seed)
        proved, retrained = own_models(request, strength, table)
        if is_frozen(request, model, table):
            model = proved
        else:
            model = retrained
            if (steady := frozen(single, request.contamination, table)) != model:
                # The same model with its steps frozen is another one, and may be the one to train.
                search.attempt(scored.model_copy(update={"model": steady}), "quick")
        search.judge(scored.model_copy(update={"model": model, "own": True}), "quick")
    except MethodError as error:
        if not request.families():
            raise
        return error.detail
    return None


def merge(request: HardenRequest, shards: Sequence[Any], context: Context) -> HardenResult:
    table, budget = context.table, budget_for(request, context)
    search = Search(request, table, budget.part(0.0, 0.9))
    for shard in shards:
        known = [each.model for each in search.found]
        candidates = map(Candidate.model_validate, shard["candidates"])
        search.found += [each for each in candidates if each.model not in known]
        judgings = map(Judging.model_validate, shard.get("judgings", ()))
        search.judgings += [each for each in judgings if each.model not in known]
    search.finish()
    ranked, choice, n = search.ranked(), search.choice(), table.dataset.n_rows
    _mark_frontier(search)

    warnings = share_warnings(request.tolerate_fraction, request.contamination, table.dataset)
    test, assumptions = None, []
    sizes, pair = class_sizes(table.dataset), choice.weakest_pair if choice else None
    warnings += fold_warnings(min(sizes))
    if failure := shards[0]["failure"]:
        message = f"Your own model is not among the candidates. {failure}"
        warnings.append(Notice(code="own_model_has_no_answer", message=message))
    if choice is not None:
        choice.chosen = True
        budget.progress(0.9, "reporting on the choice")
        test = _on_test_rows(search, choice, context, budget.aside(request.effort))
        warnings += choice_warnings(request, ranked, class_totals(table), test)
        question = question_about(request, choice.model, (table, table), budget.aside("quick"))
        on_rows = request.criterion is None or isinstance(request.criterion, MetricCriterion)
        assumptions = assumptions_of(
            choice.model, question, table.dataset, on_rows or test is not None
        )
        assumptions += suspect_assumptions(request.contamination)
    truncated = budget.truncated or any(shard["truncated"] for shard in shards)
    own, own_test = next((each for each in ranked if each.own), None), None
    if own is not None and test is not None and test.verdict is not None:
        own_test = test
        if own is not choice:
            tables = table, context.test_table
            own_test = search.tested(
                gated(request, own.model, tables, budget.aside(request.effort))
            )
    # A shard that an earlier release stored has no evidence.
    if all("judgings" in shard for shard in shards):
        context.attach("certificate", _certificate(search))
    result = HardenResult(
        summary="",
        warnings=warnings,
        truncated=truncated,
        n_rows=n,
        **suspect_counts(request.contamination, table),
        rows_tolerated=rows_tolerated(request, table) or 0,
        model=choice.model if choice else None,
        python=python_line(choice.model, table) if choice else None,
        candidates=ranked,
        weakest_pair=pair,
        test=test,
        own_test=own_test,
        verdict=verdict_on(request, choice, test),
        assumptions=assumptions,
    )
    result.summary = harden_summary(request, result)
    return result


def _certificate(search: Search) -> bytes:
    models = [each.model for each in search.found if each.chosen or each.own]
    judgings = [each for each in search.judgings if each.model in models]
    for each in judgings:
        each.gate = each.gate and without_table_rows(each.gate, search.table)
    return without_a_fit(search.request, judgings=judgings).model_dump_json().encode()


def _mark_frontier(search: Search) -> None:
    useful = [each for each in search.ranked() if each.better_than_majority]
    record = 0.0
    for each in sorted(useful, key=lambda c: (search.quality(c), c.proved()), reverse=True):
        each.on_frontier = each.proved() > record
        record = max(record, each.proved())


def _on_test_rows(
    search: Search, choice: Candidate, context: Context, budget: Budget
) -> Judged | None:
    """The only use of the test rows. Of the criteria, only a metric depends on them."""
    request = search.request
    if request.test_dataset_id is None:
        return None
    tables = context.table, context.test_table
    floors = search.tested(guaranteed(request, choice.model, tables, budget, attacked=True))
    if not isinstance(request.criterion, MetricCriterion):
        return floors
    gate = search.tested(gated(request, choice.model, tables, budget))
    return gate.model_copy(update={"guarantee": floors.guarantee})
