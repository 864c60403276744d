"""Checks the result of an estimator by name or of a vote, by training it again as the job did.

The random draws and the other seeds follow from the request. The sets that the search tried are
in the certificate, as are the multipliers of a vote's joint counts, so no search is run.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
from scipy.sparse import issparse
from threadpoolctl import threadpool_limits

from breakdown.api_schemas.estimators import NamedEstimator, Vote, trained_in
from breakdown.api_schemas.kinds.harden import Judged
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.data.suspects import allowed_count
from breakdown.proof.rigour import InvalidProof
from breakdown.results.brackets import rows_tolerated
from breakdown.results.certificates import Judging, Refitted, without_a_fit
from breakdown.results.choices import refits_request
from breakdown.results.retraining.bad_sets import BadSets
from breakdown.results.retraining.draws import Draws, other_seeds, seed_spread
from breakdown.results.retraining.goals import criterion_goals
from breakdown.results.retraining.judged import judged_by_refits
from breakdown.results.retraining.named import named_procedure
from breakdown.results.retraining.readings import Readings, Worst
from breakdown.results.retraining.unproved import Fewest, drawn_bracket, guarantee_of
from breakdown.results.retraining.vote_proofs import VoteProof
from breakdown.sparse_rows import point_row
from breakdown.verification.evidence import (
    NOT_CHECKED,
    Evidence,
    Rebuilt,
    Rejected,
    check_description,
    require,
)
from breakdown.verification.results import along_again, compared, conclusion
from breakdown.wording import capitalized, counted, quoted


def check_refitted(evidence: Evidence) -> Iterator[str]:
    request, record = evidence.request, evidence.certificate.refitted
    own = record and getattr(request, "refitted", None) and without_a_fit(request, refitted=record)
    require(own == evidence.certificate, "The certificate is not that of this request's refits.")
    assert record is not None
    if not isinstance(request.model, NamedEstimator | Vote):
        yield f"{NOT_CHECKED} every figure, since the evidence does not hold your estimator."
        return
    procedure = named_procedure(request.model, request, evidence.table, evidence.test_table)
    with threadpool_limits(1):
        readings = Readings(request, evidence.table, evidence.test_table, procedure)
        check = _guarantee if request.kind == "guarantee" else _bracket
        try:
            rebuilt = check(evidence, readings, VoteProof.of(readings, record.multipliers))
        except (InvalidProof, ValueError) as error:  # Hints may be no base64 of numbers.
            raise Rejected(f"The vote's proof does not hold. {error}") from error
    rebuilt.result.truncated = evidence.result.truncated
    require(not getattr(evidence.result, "recommendations", None), "Refits recommend nothing.")
    try:
        findings = compared(evidence, rebuilt, shared_warnings=True)
    except Rejected as failure:
        here = metadata.version("scikit-learn")
        # The copies of a spec are our own fits, whatever scikit-learn is there.
        if here == record.scikit_learn or not isinstance(trained_in(request.model), NamedEstimator):
            raise
        yield (
            f"{NOT_CHECKED} every figure, since the job names scikit-learn "
            f"{quoted(record.scikit_learn)}, and {here} gives others. {failure}"
        )
        return
    if 0 < len(record.draws) < request.draws:
        findings.append(f"{NOT_CHECKED} that only the time limit chose which draws were made.")
    name = capitalized(procedure.name) if isinstance(request.model, Vote) else request.model.call()
    if rebuilt.result.method == "proof":
        yield "Every copy was trained again on its part, and their votes give what is proved."
    yield (
        f"{name} was trained again on {counted(len(record.draws), 'random draw')} "
        f"and on {counted(len(record.searched), 'set')} of bad rows from the search."
    )
    yield from findings
    yield from conclusion(rebuilt.result, findings, "number and sentence")


def check_judging(evidence: Evidence, judging: Judging) -> Generator[str, None, Judged]:
    """One of `harden`'s searches, about a vote or an estimator by name."""
    model, record, tables = judging.model, judging.refitted, (evidence.table, evidence.test_table)
    require(record and isinstance(model, NamedEstimator | Vote), "A search has no evidence.")
    assert record is not None and isinstance(model, NamedEstimator | Vote)
    asked = refits_request(evidence.request, judging.model, judging.by_criterion)
    with threadpool_limits(1):
        readings = Readings(asked, *tables, named_procedure(model, evidence.request, *tables))
        own = replace(evidence, certificate=without_a_fit(asked, refitted=record))
        sets = BadSets(evidence.table, evidence.request.contamination, readings.clean.scale)
        attacks = _searched(own, sets, rows_tolerated(asked, evidence.table) or 0)
        attack = readings.replayed(attacks[0], sets.radius) if attacks else None
        try:
            proof = VoteProof.of(readings, record.multipliers)
            found = judged_by_refits(readings, proof, attack, judging.by_criterion, judging.effort)
        except (InvalidProof, ValueError) as error:
            raise Rejected(f"The vote's proof does not hold. {error}") from error
    yield "It was trained again, and gives the figures."
    return found


def _guarantee(evidence: Evidence, readings: Readings, proof: VoteProof | None) -> Rebuilt:
    draws = Draws(readings)
    spread, _ = seed_spread(draws, (), _seeds(evidence, readings), evidence.budget())
    drawn = draws.refitted(_numbers(evidence, draws.numbers()), evidence.budget())
    worst = Worst(readings, draws.names, draws.whose)
    draws.add_worst(drawn, worst)
    sets = _searched(evidence, draws.sets, draws.rows)
    for replay in filter(None, readings.replayed_each(sets, draws.sets.radius)):
        worst.add(replay)
    result, scores = guarantee_of(worst, draws, drawn, along_again(evidence, draws), spread, proof)
    return Rebuilt(result, None, scores=scores)


def _bracket(evidence: Evidence, readings: Readings, proof: VoteProof | None) -> Rebuilt:
    n_rows, budget = evidence.table.dataset.n_rows, evidence.budget()
    tolerated = rows_tolerated(evidence.request, evidence.table)
    draws = Draws(readings, tolerated or 0)
    seeds = _seeds(evidence, readings)
    spread, goals = seed_spread(draws, criterion_goals(readings), seeds, budget)
    fewest = Fewest(readings, goals, proof)
    sets = _searched(evidence, draws.sets, n_rows)
    for replay in filter(None, readings.replayed_each(sets, draws.sets.radius)):
        fewest.add(replay)
    result, _ = drawn_bracket(fewest, draws, spread, budget, partial(_numbers, evidence))
    return Rebuilt(result, None)


def _record(evidence: Evidence) -> Refitted:
    assert evidence.certificate.refitted is not None
    return evidence.certificate.refitted


def _seeds(evidence: Evidence, readings: Readings) -> int:
    """A time limit may have ended them after any one."""
    due, stated = other_seeds(readings, evidence.budget()), evidence.result.seed_spread
    return min(due, max(stated.seeds - 1, 1)) if stated and evidence.result.truncated else due


def _numbers(evidence: Evidence, due: Sequence[int]) -> list[int]:
    stated = _record(evidence).draws
    allowed = sorted({*stated} & {*due}) if evidence.result.truncated else [*due]
    require(stated == allowed, "The random draws are not those that the request asks for.")
    return stated


def _searched(evidence: Evidence, sets: BadSets, most: int) -> list[BadRows]:
    searched = _record(evidence).searched
    for bad in searched:
        check_description(bad, evidence.table, by_entries=True)
        try:
            count = allowed_count(sets.threat, evidence.table, bad)
        except ValueError as error:
            raise Rejected(f"The witness names {error}.") from error
        require(count <= most, "A witness has more bad rows than the request allows.")
        failure = f"A witness has rows that `{sets.threat.type}` does not allow."
        require(_is_permitted(bad, sets), failure)
    return searched


def _is_permitted(bad: BadRows, sets: BadSets) -> bool:
    traits, width = sets.threat.traits, sets.table.features.shape[1]
    changes: list[Replacement | Insertion] = [*bad.replacements, *bad.inserted]
    of_its_kind = (
        (traits.adds_rows or not bad.inserted)
        and (traits.removes_rows or not bad.n_dropped)
        and not (traits.changes_row_count and bad.replacements)
        and all((one.features is not None) == traits.moves_features for one in changes)
    )
    points: Iterator[Any] = (
        point_row(one.features, one.feature_indices, width) for one in changes if one.features
    )
    rows = (point if issparse(sets.rows) else point.toarray() for point in points)
    return of_its_kind and all(np.all(sets.allows(row)) for row in rows)
