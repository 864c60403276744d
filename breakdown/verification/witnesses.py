"""Checks that each set of bad rows is permitted, and refits it to see that it does as stated."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement, Witness
from breakdown.arrays import Floats
from breakdown.data.suspects import allowed_count
from breakdown.findings.refits import Refit, confirm, confirm_separation, referee, settle
from breakdown.model.regression import RegressionProblem
from breakdown.proof.corruption import Corruption
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.results.phrases import units
from breakdown.results.witnesses import corruption_of
from breakdown.verification.evidence import (
    Evidence,
    Rejected,
    check_description,
    require,
    returned_by,
)
from breakdown.verification.fits import as_good, reported, second_opinion, solution_at
from breakdown.verification.regression_fits import is_same_fit


def stated_witnesses(result: BreakdownResult) -> tuple[Witness | None, Witness | None]:
    """The witness and the relaxed one as they were found, before a gate set any apart."""
    if result.witness is None:
        return result.relaxed_witness, None
    return result.witness, result.relaxed_witness


def check_witness(
    evidence: Evidence, witness: Witness, clean: Question
) -> Generator[str, None, Refit]:
    corruption = permitted_corruption(evidence, witness, clean)
    if clean.already_broken:
        require(not len(corruption), "The clean fit is broken, so its witness has no rows.")
        unchanged = Refit.clean(clean, broken=True)
        require(unchanged.proved or not witness.proved, "The witness is not `proved`, as claimed.")
        return replace(unchanged, proved=witness.proved)
    question, corruption = corruption.placed_in(clean)
    if witness.separated or witness.unidentified:
        return (yield from _check_undefined(question, corruption, witness))
    problem = corruption.as_trained(question)
    if isinstance(problem, RegressionProblem):
        refit = yield from _regression_refit(
            evidence, question, corruption, evidence.certificate.witness_fit
        )
        require(refit.broken, "The witness does not break the model.")
        size = units(len(corruption), evidence.request.contamination)
        yield f"The witness holds: the model is broken by {size}."
        return refit
    stated = solution_at(problem, evidence.certificate.witness_fit, witness.fit.converged)
    stated = stated or reported(question.space, problem, witness.fit)
    starts = [question.fit] if stated is None else [stated, question.fit]
    refit = confirm(question, corruption, starts, referee(evidence.budget()))
    angle = question.angle_to(refit.solution.theta)
    require(refit.broken, f"The witness does not break the model: the refit turns {angle:.1f}°.")
    require(refit.proved or not witness.proved, "Duality does not prove the witness, as claimed.")
    # Minimisers can tie, so the job's own is the one to describe.
    solution = replace(refit.solution, converged=witness.fit.converged)
    if stated and as_good(problem, stated, solution) and question.broken(problem, stated.theta):
        solution = stated
    ground = "by duality" if refit.proved else "in the best refit found"
    size = units(len(corruption), evidence.request.contamination)
    yield f"The witness holds, {ground}: the model is broken by {size}."
    yield from second_opinion("the witness's refit", evidence.request.model.loss, problem, solution)
    return replace(refit, solution=solution, proved=witness.proved)


def _check_undefined(
    question: Question, corruption: Corruption, witness: Witness
) -> Generator[str, None, Refit]:
    """The result that is written from the refit says which of the two it does."""
    require(not question.several_classes, "Only two classes are tested for separation.")
    refit = confirm_separation(question, corruption)
    does = "separate the classes" if witness.separated else "leave the coefficient undetermined"
    require(refit.broken, f"The witness does not {does}.")
    if refit.separated:
        yield "The witness holds: it separates the classes, in exact arithmetic."
    else:
        yield "The witness holds: its rows do not determine the coefficient."
    return refit


def _regression_refit(
    evidence: Evidence, question: Question, corruption: Corruption, stated: list[float] | None
) -> Generator[str, None, Refit]:
    """A regression is always fitted afresh, and the stored fit must be that one."""
    refit = settle(question, corruption, [], referee(evidence.budget()))
    problem = corruption.as_trained(question)
    assert isinstance(problem, RegressionProblem)
    best = refit is not None and is_same_fit(problem, stated, refit.solution)
    require(best, "A witness's refit is not the best fit to its rows.")
    assert refit is not None
    yield from second_opinion(
        "a witness's refit", evidence.request.model.loss, problem, refit.solution
    )
    return refit


def check_relaxed_size(evidence: Evidence, size: int, upper: int | None) -> None:
    inside = upper is not None and evidence.result.rows_lower <= size < upper
    require(inside, "`relaxed_witness` is outside the bracket.")


def check_refits(
    evidence: Evidence, clean: Question, most: int
) -> Generator[str, None, list[Refit]]:
    """The witnesses behind shown figures, each refitted. They may have `most` rows."""
    refits = []
    for stored in evidence.certificate.shots:
        corruption = permitted_corruption(evidence, stored.bad_rows, clean)
        require(len(corruption) <= most, "A witness has more bad rows than the request allows.")
        if isinstance(clean, RegressionQuestion):
            refits.append(returned_by(_regression_refit(evidence, clean, corruption, stored.fit)))
            continue
        try:
            stated = stored.refit(clean, evidence.table)
        except ValueError as error:
            raise Rejected("A witness's refit is for another table.") from error
        question, corruption = stated.question, stated.corruption
        problem, starts = corruption.as_trained(question), [stated.solution, question.fit]
        own = settle(question, corruption, starts, referee(evidence.budget()))
        best = own is not None and as_good(problem, stated.solution, own.solution)
        require(best, "A witness's refit is not the best fit to its rows.")
        assert own is not None
        doubt = honest_doubt(stated.doubt, stated.solution.theta, own.doubt, own.solution.theta)
        refits.append(replace(stated, doubt=doubt, proved=own.proved))
    if refits:
        yield f"Each witness's refit holds ({len(refits):,} in all)."
    return refits


def honest_doubt(stated: Doubt, theta: Floats, own: Doubt, own_theta: Floats) -> Doubt:
    """The stated doubt, unless the new refit cannot bear it out. Figures must hold either way."""
    moved, slight = np.abs(own_theta - theta), 1e-5 * float(np.linalg.norm(theta))
    width = theta.shape[-1] - 1
    entries = own.each(width) + moved[..., 1:].reshape(-1, width).max(axis=0)
    needed = Doubt(
        own.intercept + float(moved[..., 0].max()),
        own.beta + float(np.linalg.norm(moved[..., 1:], axis=-1).max()),
        tuple(entries.tolist()) if own.entries else (),
    )
    honest = (
        needed.intercept <= 5 * stated.intercept + slight
        and needed.beta <= 5 * stated.beta + slight
        and len(stated.entries) in (0, width)
    )
    if honest and stated.entries:
        slights = 1e-5 * np.abs(theta[..., 1:]).reshape(-1, width).max(axis=0)
        honest = bool(np.all(entries <= 5 * stated.each(width) + slights))
    return stated if honest else needed


def permitted_corruption(evidence: Evidence, witness: BadRows, question: Question) -> Corruption:
    table = evidence.table
    check_description(witness, table)
    try:
        allowed_count(evidence.request.contamination, table, witness)
        corruption = corruption_of(witness, table, question)
    except ValueError as error:
        raise Rejected(f"The witness names {error}.") from error
    name = question.contamination.name
    # A transform brings any value within the ranges, so they are checked in the table's units too.
    changes: list[Replacement | Insertion] = [*witness.replacements, *witness.inserted]
    points = (np.array(one.features) for one in changes if one.features is not None)
    strays = question.contamination.keeps_ranges and not all(map(table.ranges.holds, points))
    is_permitted = corruption.permitted(question) and not strays
    require(is_permitted, f"The witness has rows that `{name}` does not allow.")
    left = "a class with no rows" if question.several_classes else "no rows"
    require(corruption.leaves_a_model(question), f"The witness leaves {left}.")
    return corruption
