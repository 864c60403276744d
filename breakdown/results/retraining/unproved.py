"""The results and sentences for a model that is refitted, with what is proved if it is a vote."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.breakdown import BreakdownResult, CriterionValues, MetricHarm
from breakdown.api_schemas.kinds.guarantee import (
    AngleLimits,
    CoefficientLimits,
    GuaranteeResult,
    PredictionCounts,
    Scores,
)
from breakdown.api_schemas.metrics import GuaranteedMetrics, MetricLimits
from breakdown.api_schemas.refits import SeedSpread
from breakdown.api_schemas.witnesses import Assumption
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS
from breakdown.data.suspects import suspect_counts
from breakdown.model.classes import runners_up
from breakdown.results.brackets import (
    NOTICEABLE_FALL,
    Verdict,
    falls,
    harden_request,
    neither,
    rows_tolerated,
)
from breakdown.results.caveats import (
    NO_BETTER_THAN_MAJORITY,
    rare_class_warnings,
    share_warnings,
    suspect_assumptions,
)
from breakdown.results.curves import Floors, counts_of, curve_of
from breakdown.results.guarantees import finite, with_threshold
from breakdown.results.retraining.curve_draws import DrawnAlong, concluded_guarantee, figures_along
from breakdown.results.retraining.draws import Drawn, Draws, with_draws
from breakdown.results.retraining.goals import Goal
from breakdown.results.retraining.readings import Readings, Replay, Worst, leads
from breakdown.results.retraining.restating import own_guessing, own_witnesses, stalled_warnings
from breakdown.results.retraining.vote_proofs import OF_A_VOTE, VoteProof
from breakdown.results.retraining.voting import Voting
from breakdown.results.sentences import Wording, at_random, by_seed, giving_way

_NO_PROOF = "No proof covers {}, so it was only refitted, and other bad rows may do worse."
_NOT_ASKED = "No proof was tried, since `prove` is false."
_NO_BETTER = NO_BETTER_THAN_MAJORITY.model_copy(
    update={
        "message": "The model is no more accurate on its training rows than always giving one "
        "class, so its robustness is worth little."
    }
)
_THESE_ROWS = Assumption(
    code="these_test_rows",
    message="The metrics are for these rows and their labels as given, and the search for the "
    "worst bad rows knows them. They say nothing of how other rows would differ.",
)
_COPIES = Assumption(
    code="copies_of_test_rows",
    message="The search may give a new row the features of a row that the model is judged on, "
    "if the threat allows them. A random new row copies a training row.",
)


def _shared(
    readings: Readings, draws: Draws, witness: Replay | None, proof: VoteProof | None
) -> dict[str, Any]:
    """The fields that both kinds of result have."""
    procedure, request, dataset = readings.procedure, readings.request, readings.table.dataset
    fraction = getattr(request, "fraction", None) or getattr(request, "tolerate_fraction", None)
    warnings = rare_class_warnings(dataset)
    warnings += share_warnings(fraction or 0, request.contamination, dataset)
    # The model's class weights are not known, so it may be judged in either way.
    if not (readings.beats_majority(None) or readings.beats_majority("balanced")):
        warnings.append(_NO_BETTER)
    by_predictions = request.kind == "guarantee" or request.criterion is None
    by_predictions = by_predictions or readings.criterion.type == "metric"
    reason: str | None = _NO_PROOF.format(procedure.name)
    model, is_tried = None, False
    if isinstance(procedure, Voting):
        reason, model = None if proof else _NOT_ASKED, procedure.spec
        is_tried = proof is not None and not proof.obstacle(1)
        warnings += procedure.notices()
        if witness is not None and witness.size:
            procedure.confirm(witness.bad_rows, witness.model)
    return {
        "summary": "",
        "method": "proof" if is_tried else "refits",
        "model": model,
        "warnings": warnings + stalled_warnings(readings, witness),
        "n_rows": dataset.n_rows,
        **suspect_counts(request.contamination, readings.table),
        "fit": readings.clean.described(),
        "witness": witness and readings.witness(witness),
        "weakest_pair": witness and readings.weakest_pair(witness.model, by_predictions),
        "radius": draws.sets.radius,
        "no_proof_reason": reason,
        "assumptions": [_THESE_ROWS] * by_predictions
        + [_COPIES] * draws.sets.places_points
        + suspect_assumptions(request.contamination)
        + [OF_A_VOTE] * is_tried
        + [*procedure.assumptions],
    }


def floors_along(worst: Worst, proof: VoteProof | None) -> Floors:
    """At each count of the curve."""
    if proof is not None:
        return proof.floors(own_guessing(worst), worst.whose)
    return {rows: {} for rows in counts_of(worst.readings.request, worst.readings.table)}


def guarantee_of(
    worst: Worst,
    draws: Draws,
    drawn: Sequence[Drawn],
    along: DrawnAlong,
    spread: SeedSpread | None,
    proof: VoteProof | None,
) -> tuple[GuaranteeResult, Scores]:
    readings, figures = worst.readings, figures_along(draws, along, worst, Budget())
    guesses = own_guessing(worst)
    clean = readings.metrics(readings.clean, worst.names, worst.whose)
    curve = curve_of(floors_along(worst, proof), figures, guesses)
    metrics = {
        name: MetricLimits(clean=clean[name], shown=shown, proved=curve[-1].metrics[name].proved)
        for name, shown in worst.metrics.items()
    }
    scores = _scores(worst, proof, draws.rows)
    result = GuaranteeResult(
        **_shared(readings, draws, worst.witness, proof),
        rows=draws.rows,
        angle_degrees=AngleLimits(
            shown=worst.angle if readings.has_direction else None, proved=None
        ),
        coefficients=_coefficients(worst),
        metrics=GuaranteedMetrics.model_validate(metrics),
        predictions=PredictionCounts.of(scores.status, readings.test.copy_counts().tolist()),
        witnesses=own_witnesses(worst),
        curve=curve,
        guessing=guesses,
        seed_spread=spread,
    )
    if proof is not None and all(each.proved is None for each in metrics.values()):
        result.no_proof_reason = proof.why_not(draws.rows)
    return concluded_guarantee(result, draws, drawn, along), scores


def _scores(worst: Worst, proof: VoteProof | None, rows: int) -> Scores:
    readings, test = worst.readings, worst.readings.test
    places, predicted = test.first_copies(), readings.clean_predictions
    clean, unbounded = readings.clean.scores("test"), np.full(len(places), np.inf)
    stays, low, high = (proof and proof.predictions(rows)) or (False, unbounded, unbounded)
    scores = Scores(
        row_indices=test.indices_of(places),
        row_ids=test.ids_of(places),
        id_column=test.dataset.id_column,
        positive=((test.row_labels() > 0) & (test.n_classes == 2)).tolist(),
        scores=(clean if clean.ndim == 1 else leads(clean, predicted)).tolist(),
        proved_low=finite(low),
        proved_high=finite(high),
        status=np.where(worst.changed, "changed", np.where(stays, "proved", "unknown")).tolist(),
    )
    if clean.ndim > 1:
        classes = np.array(test.dataset.class_values)
        scores.predicted = classes[predicted].tolist()
        scores.runner_up = classes[runners_up(clean, predicted)].tolist()
        return scores
    return with_threshold(scores, readings.clean.cut, predicted, test)


def _coefficients(worst: Worst) -> list[CoefficientLimits]:
    dataset, values = worst.readings.table.dataset, worst.readings.clean.coefficients
    if values is None:
        return []
    ends = worst.coefficients
    return [
        CoefficientLimits(
            feature=dataset.feature_names[column],
            class_value=dataset.class_values[row] if len(values) > 1 else None,
            value=values[row, column],
            shown_low=ends[0, row, column],
            shown_high=ends[1, row, column],
            proved_low=None,
            proved_high=None,
        )
        for row, column in np.ndindex(values.shape)
    ]


class Fewest:
    """The smallest set so far that reaches a goal, and the worst of each size for each metric."""

    def __init__(
        self, readings: Readings, goals: Sequence[Goal], proof: VoteProof | None = None
    ) -> None:
        self.readings, self.goals, clean = readings, goals, Replay(NO_BAD_ROWS, readings.clean)
        self.proof = proof
        self.witness = clean if any(goal.breaks(clean.model) for goal in goals) else None
        self._harm: dict[tuple[Goal, int], MetricHarm] = {}
        self._note_harm(clean)
        self.rows_lower = 0 if self.witness else 1 + (proof.safe_rows if proof else 0)

    def reached_by(self, replay: Replay) -> list[Goal]:
        return [goal for goal in self.goals if goal.is_reached(replay.model)]

    def add(self, replay: Replay) -> None:
        self._note_harm(replay)
        if (self.witness is None or replay.size < self.witness.size) and self.reached_by(replay):
            self.witness = replay

    def _note_harm(self, replay: Replay) -> None:
        for goal in self.goals:
            known, shown = self._harm.get((goal, replay.size)), goal.slack(replay.model)
            if goal.harmed and (known is None or shown < known.shown):
                self._harm[goal, replay.size] = MetricHarm(
                    metric=goal.harmed[0],
                    class_value=goal.harmed[1],
                    clean=goal.slack(self.readings.clean),
                    shown=shown,
                    bad_rows=replay.bad_rows,
                    converged=replay.model.converged,
                )

    def harm(self, most: int) -> list[MetricHarm]:
        """The worst for each metric, within so many rows."""
        within = [(goal, one) for (goal, size), one in self._harm.items() if size <= most]
        return [
            min((one for own, one in within if own is goal), key=lambda one: one.shown)
            for goal in self.goals
            if goal.harmed
        ]


def drawn_bracket(
    fewest: Fewest,
    draws: Draws,
    spread: SeedSpread | None,
    budget: Budget,
    made: Callable[[Sequence[int]], Sequence[int]] = list,
) -> tuple[BreakdownResult, list[Drawn]]:
    """Once the search is over. `made` picks among the draws that are due.

    Without a gate, they take the witness's size in place of that of `draws`.
    """
    readings, witness, broken = fewest.readings, fewest.witness, list[bool]()
    if readings.request.tolerate_fraction is None and witness is not None:
        draws = Draws(readings, witness.size)

    def see(replay: Replay) -> None:
        fewest.add(replay)
        broken.append(bool(fewest.reached_by(replay)))

    already = witness is not None and not witness.size
    drawn = draws.refitted(made(() if already else draws.numbers()), budget, see)
    return _bracket_of(fewest, draws, drawn, sum(broken), spread), drawn


def _bracket_of(
    fewest: Fewest, draws: Draws, drawn: Sequence[Drawn], broken: int, spread: SeedSpread | None
) -> BreakdownResult:
    """`broken` counts the draws that reached a goal."""
    readings, witness = fewest.readings, fewest.witness
    n = readings.request.contamination.units_in(readings.table.dataset)
    tolerated = rows_tolerated(readings.request, readings.table)
    upper = None if witness is None else witness.size
    lower, proof = fewest.rows_lower, fewest.proof
    result = BreakdownResult(
        **_shared(readings, draws, witness, proof),
        rows_lower=lower,
        rows_estimate=None,
        rows_upper=upper,
        fraction_lower=lower / n,
        fraction_upper=None if upper is None else upper / n,
        paper_lower_bound=None,
        paper_upper_bound=None,
        gap=None,
        minus_fit=None,
        rows_tolerated=tolerated,
        criterion_values=_values(fewest),
        harm=fewest.harm(draws.rows) if draws.rows else [],
        seed_spread=spread,
    )
    if proof is not None and lower != upper and (lower == 1 or proof.obstacle(lower)):
        result.no_proof_reason = proof.why_not(lower)
    result = with_draws(result, draws, drawn)
    if result.random is not None:
        result.random.broken = broken
    result.warnings += _noise_warnings(fewest)
    words = _Words(result, fewest)
    result.summary = words.summary()
    if tolerated is not None:
        result.verdict, result.verdict_reason = words.judged(tolerated)
        result.harden_request = harden_request(readings.request, result)
    return result


def _values(fewest: Fewest) -> CriterionValues:
    """Of harm, they are those of the metric that the witness brings down, or else of accuracy."""
    readings, witness = fewest.readings, fewest.witness
    if not fewest.goals[0].harmed:
        shown = witness and readings.reading(witness.model)
        return CriterionValues(clean=readings.clean_reading, limit=readings.limit, shown=shown)
    goal = (fewest.reached_by(witness) if witness else fewest.goals)[0]
    clean, shown = goal.slack(readings.clean), witness and goal.slack(witness.model)
    return CriterionValues(clean=clean, limit=round(clean - NOTICEABLE_FALL, 11), shown=shown)


def _noise_warnings(fewest: Fewest) -> list[Notice]:
    message = (
        "With no bad rows, another seed already breaks the model. So a set of bad rows counts as a "
        "witness only if it does worse than every seed that was tried."
    )
    by_chance = fewest.witness is None or fewest.witness.size > 0
    by_chance = by_chance and any(goal.is_broken_by_chance for goal in fewest.goals)
    return [Notice(code="broken_by_chance", message=message)] * by_chance


class _Words:
    def __init__(self, result: BreakdownResult, fewest: Fewest) -> None:
        readings = fewest.readings
        self.request, self.result, self.fewest = readings.request, result, fewest
        self.wording = Wording.on(self.request, result, readings.table)
        self.model = readings.procedure.name

    @property
    def _test(self) -> str:
        """What bad rows do to the model when they break it, as a verb phrase."""
        if self.fewest.goals[0].harmed:
            return f"take five points off accuracy or a class's recall {self.wording.rows}"
        return self.wording.breaking(self.model)

    @property
    def _done(self) -> str:
        """Likewise, of the witness."""
        fewest, witness = self.fewest, self.fewest.witness
        if not (witness and fewest.goals[0].harmed):
            return self._test
        reached = {goal.harmed: goal.slack(witness.model) for goal in fewest.reached_by(witness)}
        harm = [
            one.model_copy(update={"shown": reached[key]})
            for one in fewest.harm(0)
            if (key := (one.metric, one.class_value)) in reached
        ]
        return f"take {falls(harm, self.wording.rows)}"

    def summary(self) -> str:
        result, threat, upper = self.result, self.request.contamination, self.result.rows_upper
        if upper == 0:
            return self.wording.already(self.model)
        words = self.wording
        found = words.none_can(self._test) if upper is None else f"{words.can(self._done)}."
        if result.method == "proof":
            found = words.bracket(self.model, self._test)
        metric = getattr(self.request.criterion, "metric", "accuracy")
        noise = by_seed(result.seed_spread, metric)
        chance = "".join(f" {each.message}" for each in _noise_warnings(self.fewest))
        parts = (
            found,
            giving_way(result.weakest_pair),
            noise,
            chance,
            at_random(result.random, metric, threat.by is not None),
        )
        return "".join(parts) + f" {result.no_proof_reason}" * bool(
            result.no_proof_reason and upper != 1
        )

    def judged(self, tolerated: int) -> tuple[Verdict, str]:
        result, upper = self.result, self.result.rows_upper
        opening = f"The model must survive {self.wording.tolerated}"
        if upper == 0:
            return "fail", f"{opening}, and fails with none. {self.wording.already('the model')}"
        if upper is not None and upper <= tolerated:
            return "fail", f"{opening}, and {self.wording.count(upper)} can {self._done}."
        if self.request.criterion is None and _NO_BETTER in result.warnings:
            return "fail", (
                f"{opening}, but on the clean training rows it does no better than the majority "
                "class."
            )
        if self.fewest.proof is not None and result.rows_lower > tolerated:
            return "pass", f"It is proved that {self.wording.tolerated} cannot {self._test}."
        if result.method == "proof":
            rest = neither(self.wording, tolerated)
            return "inconclusive", f"{opening}: they must not {self._test}. {rest}"
        found = "No witness was found"
        if upper is not None:
            found = f"The smallest witness found has {self.wording.count(upper)}"
        return "inconclusive", (
            f"{opening}: they must not {self._test}. {found}, but only a proof can pass a gate. "
            f"{result.no_proof_reason}"
        )
