"""The search of `harden`: which candidates are judged, how hard, and which of them is the best."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.estimators import is_vote
from breakdown.api_schemas.kinds.harden import (
    Candidate,
    Compromise,
    HardenRequest,
    Judged,
    share_for,
)
from breakdown.api_schemas.models import Model
from breakdown.budget import Budget, Effort
from breakdown.errors import MethodError
from breakdown.jobs.candidates import at_strength, gated, guaranteed, is_frozen
from breakdown.jobs.held_out import Folds
from breakdown.jobs.voters import Voters
from breakdown.overtime import descents_until
from breakdown.results.certificates import Judging
from breakdown.results.choices import tighter

_QUARTER_DECADE = 10**0.25
_TOO_WEAK_FOR_A_COVER = 2
_PAST_THE_BEST = 0.01
_AS_GOOD = 0.005
"""Among models this near the best, the user's own is taken, or else one with probabilities."""
_CLEARLY_ABOVE_CHANCE = 0.05
_MOST_COMPROMISES = 4


@dataclass
class Search:
    voters: Voters
    budget: Budget
    limit: float | None
    """On a candidate's cost."""
    baseline: Candidate | None = None
    """The cross-validated figures of the user's model."""
    found: list[Candidate] = field(default_factory=list)
    judgings: list[Judging] = field(default_factory=list)
    """The evidence for what is `found`."""
    refolded: list[Model] = field(default_factory=list)
    """The votes whose figures are from the five folds."""

    def __post_init__(self) -> None:
        self.request, self.table = self.voters.request, self.voters.table

    @cached_property
    def folds(self) -> Folds:
        return Folds(self.table, self.request.seed, self.request.criterion)

    def at_any_cost(self) -> "Search":
        """It shares what is found."""
        return replace(self, limit=None)

    def quality(self, candidate: Candidate) -> float:
        return getattr(candidate, self.request.quality())

    def priced(self, candidate: Candidate) -> Candidate:
        cost = self.baseline and self.folds.cost(candidate, self.baseline)
        return candidate.model_copy(update={"cost": cost})

    def may_name(self, candidate: Candidate) -> bool:
        return candidate.better_than_majority and candidate.is_within(self.limit)

    def merit(self, candidate: Candidate) -> tuple[float, ...]:
        """The largest is the choice, if it will do. Of the others, it is the nearest to doing."""
        allowed = candidate.better_than_majority + self.may_name(candidate)
        quality = self.quality(candidate)
        if candidate.bracket is None:
            return allowed, candidate.proved(), quality, candidate.own
        if candidate.verdict == "pass":
            return allowed, 2, quality, candidate.own
        upper = candidate.bracket.rows_upper
        shown = self.table.dataset.n_rows + 1 if upper is None else upper
        return allowed, candidate.verdict != "fail", candidate.proved(), shown, quality

    def ranked(self, candidates: Iterable[Candidate] | None = None) -> list[Candidate]:
        among = self.found if candidates is None else candidates
        # Ties go to the plainer model and the stronger penalty, whatever the order of the search.
        ties = sorted(among, key=_plainness)
        ranked = sorted(ties, key=self.merit, reverse=True)
        near = [each for each in ranked if each.will_do() and self._is_as_good(each, ranked[0])]
        best = max(near, key=lambda each: (each.own, bool(each.usable_probabilities)), default=None)
        return ranked if best is None else [best, *(each for each in ranked if each is not best)]

    def _is_as_good(self, candidate: Candidate, best: Candidate) -> bool:
        falls = [self.quality(best) - self.quality(candidate)]
        falls += [best.proved() - candidate.proved()] * (self.request.criterion is None)
        return self.may_name(candidate) and max(falls) <= _AS_GOOD

    def _specs_ranked(self) -> list[Candidate]:
        """A model of the user's that retrains a step takes no other's place in the search."""
        request, table = self.request, self.table
        specs = [each for each in self.ranked() if isinstance(each.model, Model)]
        return [c for c in specs if not c.own or is_frozen(request, c.model, table)]

    def choice(self) -> Candidate | None:
        for best in self.ranked()[:1]:
            return best if best.will_do() and self.may_name(best) else None
        return None

    def could_win(self, candidate: Candidate) -> bool:
        if not self.may_name(candidate) or candidate.verdict in ("pass", "fail"):
            return False
        best = self.choice()
        if best is None or self.request.criterion is None:
            return True
        if candidate.own or (candidate.usable_probabilities and not best.usable_probabilities):
            return self._is_as_good(candidate, best)
        return self.quality(candidate) > self.quality(best)

    def judged(
        self,
        request: HardenRequest,
        model: Model,
        budget: Budget,
        fully: bool,
        tested: bool = False,
    ) -> tuple[Judged, Judging]:
        """By the criterion of this `request`, or else by the floors."""
        if not isinstance(model, Model):
            return self.voters.judged(request, model, tested, budget, fully)
        work = guaranteed if request.criterion is None else gated
        tables = self.table, self.voters.test if tested else self.table
        return work(request, model, tables, budget, fully)

    def judge(self, candidate: Candidate, effort: Effort, fully: bool = False) -> None:
        """Adds it, or replaces what was known of it. Raises `MethodError` if it has no answer."""
        budget = self.budget.aside(effort)
        judged, evidence = self.judged(self.request, candidate.model, budget, fully)
        self.judgings.append(evidence)
        if (known := self._known(candidate.model)) is not None:
            self.found.remove(known)
            judged = tighter(known, judged)
        self.found.append((known or candidate).model_copy(update=dict(judged)))

    def _known(self, model: Model) -> Candidate | None:
        return next((each for each in self.found if each.model == model), None)

    @contextmanager
    def _if_it_can(self) -> Iterator[None]:
        """A model with no answer, such as a constant fit, is no candidate."""
        with suppress(MethodError), self.budget.dispensable():
            yield

    def attempt(self, candidate: Candidate, effort: Effort, fully: bool = False) -> None:
        if not self.budget.expired():
            with self._if_it_can():
                self.judge(candidate, effort, fully)

    def screen(self, ladder: list[Model]) -> None:
        """Rungs beyond the cost are judged only to say what doing without the limit would give."""
        rungs = self._cross_validated(ladder)
        self._screen(rungs)
        if self.limit is not None and self.choice() is None:
            self.at_any_cost()._screen([each for each in rungs if not each.is_within(self.limit)])

    def _screen(self, rungs: list[Candidate]) -> None:
        """Every other rung, and then those beside the best."""
        by_floors = self.request.criterion is None
        if by_floors and rungs and rungs[0].model.has_bounded_loss():
            self._descend(rungs[:-_TOO_WEAK_FOR_A_COVER], 0.0)
            return
        rungs = [*filter(self.may_name, rungs)]
        if by_floors:
            self._descend(rungs[::2], _PAST_THE_BEST)
        else:
            self._screen_each(rungs[::2])
        models = [rung.model for rung in rungs]
        for best in self.ranked(each for each in self.found if each.model in models)[:1]:
            at = models.index(best.model)
            self._screen_each([*rungs[max(at - 1, 0) : at], *rungs[at + 1 : at + 2]])

    def _cross_validated(self, models: list[Model]) -> list[Candidate]:
        """None once time is up, when they could not be judged anyway."""
        if not self.budget.expired():
            with self.budget.dispensable(), descents_until(self.budget.deadline, 0):
                return [*map(self.priced, self.folds.of_specs(models))]
        return []

    def _descend(self, rungs: Iterable[Candidate], fall: float) -> None:
        """Until the floors fall by more than this: only a band of λ has good ones."""
        best = 0.0
        for rung in filter(self.could_win, rungs):
            self.attempt(rung, "quick")
            proved = known.proved() if (known := self._known(rung.model)) else 0.0
            if proved < best - fall:
                return
            best = max(best, proved)

    def _screen_each(self, rungs: list[Candidate]) -> None:
        for rung in sorted(rungs, key=self.quality, reverse=True):
            if self.could_win(rung):
                self.attempt(rung, "quick")

    def screen_votes(self, model: Model, sizes: Iterable[int]) -> None:
        """From the fewest parts up, until one passes or more of them prove less."""
        best = 0.0
        for parts in sorted(sizes):
            vote = self._tried_vote(model, parts)
            if vote is not None and (vote.proved() < best or vote.verdict == "pass"):
                return
            best = vote.proved() if vote else best

    def _tried_vote(self, model: Model, parts: int) -> Candidate | None:
        vote = self.voters.vote_of(model, parts)
        is_own = parts == getattr(self.request.model, "parts", None)
        if not (is_own or self._known(vote) or self.budget.expired()):
            with self._if_it_can():
                self.judge(self.priced(self.voters.screened(vote, self.folds)), self.budget.effort)
        return self._known(vote)

    def _confirmed(self, pick: Callable[[], Candidate | None]) -> Candidate | None:
        """A vote is screened without the folds, and named only once it has been through them."""
        while (best := pick()) and is_vote(best.model) and not best.own:
            if best.model in self.refolded:
                break
            self.refolded.append(best.model)
            self.found.remove(best)
            with self._if_it_can():
                figures = self.priced(self.voters.cross_validated(best.model, self.folds))
                proved = {name: getattr(best, name) for name in Judged.model_fields}
                self.found.append(figures.model_copy(update=proved))
        return best

    def finish(self) -> None:
        self._confirmed(self.choice)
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
        self._confirmed(self.choice)
        self._trace()

    def _finalists(self) -> list[Candidate]:
        """Each loss's best comes early: a quick proof undersells some losses more than others."""
        specs = self._specs_ranked()
        contenders = [each for each in specs if self.could_win(each)]
        kinds = [(c.model.loss, c.model.rho, c.model.transform_name()) for c in contenders]
        leaders = [each for at, each in enumerate(contenders) if kinds[at] not in kinds[:at]]
        count = self.budget.pick(0, 3, 6)
        own = [each for each in self.found if each.own and count and self.could_win(each)]
        finalists = [*contenders[:count], *leaders[:count], *own * (not self.request.refitted)]
        return [each for at, each in enumerate(finalists) if each not in finalists[:at]]

    def _beside_the_leader(self, *factors: float) -> list[Candidate]:
        """Its relatives at these multiples of λ, unless one near there had the full effort."""
        specs = [each for each in self._specs_ranked() if each.regularization]
        if not (specs and self.may_name(specs[0]) and self._searches(specs[0].model)):
            return []
        leader, n, beside = specs[0], self.table.total_weight, []
        unit = at_strength(leader.model, 1.0, n)
        relatives = [
            each
            for each in self.found
            if each.regularization and at_strength(each.model, 1.0, n) == unit
        ]
        for strength in (leader.regularization * factor for factor in factors):
            near = [c for c in relatives if 0.8 < c.regularization / strength < 1.25]
            if not near:
                near = self._cross_validated([at_strength(leader.model, strength, n)])
            elif near[0].effort == self.budget.effort:
                continue
            beside += near[:1]
        return beside

    def _searches(self, model: Model) -> bool:
        return self.request.losses is None or model.loss in self.request.losses

    def _trace(self) -> None:
        """Attacks the choice and the user's own model, or finds how far past the gate each gets."""
        choice = self.choice()
        best = [choice, *self._specs_ranked()[:1]] if choice else []
        wanted = [each for each in self.found if each in best or each.own]
        if self.request.criterion is None:
            for each in wanted:
                self.attempt(each, each.effort, fully=True)
        elif choice is not None and self.budget.effort != "quick":
            stronger = self._beside_the_leader(3, 10) if self.request.families() else []
            for each in (*wanted, *stronger):
                if each.better_than_majority and isinstance(each.model, Model):
                    self.attempt(each, "quick", fully=True)

    def beyond_cost(self) -> Compromise | None:
        """The cheapest model that would do without the limit. Ask only if none does within it."""
        lifted, table = self.at_any_cost(), self.table
        chance = 0 if self.request.criterion else 1 / table.n_classes

        def cheapest() -> Candidate | None:
            doing = (c for c in self.found if c.will_do() and lifted.may_name(c))
            ranked = self.ranked(each for each in doing if each.proved() > chance)
            return min(ranked, key=lambda each: each.cost or 0.0, default=None)

        if self.limit is not None and cheapest() is None:
            for each in lifted._finalists():
                if not self.may_name(each) and lifted.could_win(each):
                    self.attempt(each, self.budget.effort)
        best = self._confirmed(cheapest)
        return self._compromise(best, self.request.bad_rows(table.dataset)) if best else None

    def within_cost(self) -> Compromise | None:
        """The most bad rows that are proved of a model within the cost, if that is fewer.

        Without a criterion, its balanced accuracy must stay clearly above a guess.
        """
        request, safe = self.request, list[tuple[int, Model]]()
        if request.criterion is None:
            floor = 1 / self.table.n_classes + _CLEARLY_ABOVE_CHANCE
            criterion = MetricCriterion(type="metric", metric="balanced_accuracy", at_least=floor)
            request = request.model_copy(update={"criterion": criterion})
        self._try_fewer_parts()
        allowed = [*filter(self.may_name, self.ranked())]
        specs = [each for each in allowed if isinstance(each.model, Model)]
        # A gate that fails stops early, and so may say little of the strongest penalties.
        strongest = sorted(specs, key=lambda each: -each.regularization)[:2]
        tried = [*specs[:_MOST_COMPROMISES], *strongest, *(c for c in specs if c.own)]
        for each in allowed:
            rows = int(each.proved()) if each.bracket else 0
            if (each in tried or each not in specs) and not self.budget.expired():
                with self._if_it_can():
                    fully = isinstance(each.model, Model)
                    if fully and each.bracket:
                        # It is kept, so that the candidate's own line bears the figure out.
                        self.judge(each, "quick", fully)
                        found: Judged = self.found[-1]
                    else:
                        quick = self.budget.aside("quick")
                        found, _ = self.judged(request, each.model, quick, fully)
                    rows = max(rows, found.bracket.rows_lower - 1 if found.bracket else 0)
            safe.append((rows, each.model))
        safe.sort(key=lambda pair: -pair[0])

        def most_proved() -> Candidate | None:
            known = (self._known(model) for rows, model in safe if rows)
            return next((each for each in known if each and self.may_name(each)), None)

        best = self._confirmed(most_proved)
        if best is None:
            return None
        return self._compromise(best, next(rows for rows, model in safe if model == best.model))

    def _try_fewer_parts(self) -> None:
        """Of a model that has only votes to offer, until one is within the cost."""
        parts = min(self.request.vote_parts or [0])
        for model in self.voters.models(None) if self.request.refitted else ():
            while parts > 3 and not any(is_vote(c.model) and self.may_name(c) for c in self.found):
                self._tried_vote(model, parts := parts // 2 | 1)

    def _compromise(self, candidate: Candidate, rows: int) -> Compromise:
        fraction = share_for(rows, self.request.contamination.units_in(self.table.dataset))
        return Compromise(model=candidate.model, cost=candidate.cost, rows=rows, fraction=fraction)


def _plainness(candidate: Candidate) -> tuple[bool, bool, float, str]:
    model, strength = candidate.model, candidate.regularization
    has_transform = bool(getattr(model, "transform", None))
    return is_vote(model), has_transform, -strength, model.model_dump_json()
