"""Tries to refute a `breakdown` result: its witness, `gap.certified` and `rows_lower`."""

import numpy as np

from tests.soundness.measures import Measures
from tests.soundness.newton import minima, separated
from tests.soundness.refits import Undecided, counts_of, located, require
from tests.soundness.search import suspects

DOUBT = 1e-5


def refute_bracket(world, fit, result, rng):
    measures, lower, upper = Measures(world, fit), result["rows_lower"], result["rows_upper"]
    if lower == 0:
        require(measures.slack(world.clean, fit, -DOUBT) <= 0, "the clean fit is not broken")
        return "broken already"
    require(measures.slack(world.clean, fit, DOUBT) > 0, "the clean fit is broken")
    if (result["gap"] or {}).get("certified") is not None:
        _check_gap(measures, result["gap"]["certified"], rng)
    exhaustive = lower > 1 and _check_lower(measures, lower, rng)
    if upper is not None:
        if lower > 2 and not exhaustive:
            _check_lower(measures, lower, rng, counts_of(world, result["witness"])[0])
        require(lower <= upper, "rows_lower is above rows_upper")
        _check_witness(measures, result["witness"], upper, rng)
    if lower == 1:
        return "one row"
    return ("exact" if lower == upper else "proved") + (", every set refitted" * exhaustive)


def _check_gap(measures, certified, rng):
    world, wall = measures.world, measures.wall()
    fits = minima(world, world.clean, [measures.fit], rng, wall)
    free = minima(world, world.clean, fits[:1], rng)
    least = world.objective(world.clean, np.vstack([fits, free[free @ wall <= 0]])).min()
    gap = least - world.objective(world.clean, measures.fit)
    require(certified <= gap + 1e-6, f"gap.certified is {certified}, above a gap of {gap}")


def _check_lower(measures, lower, rng, within=None):
    world = measures.world
    found = suspects(
        world, measures.fit, lower - 1, lambda *at: measures.slack(*at)[:, None], within
    )
    for counts, rough in zip(found.counts, found.fits, strict=True):
        safe = world.penalised or not separated(world, counts)
        best = minima(world, counts, [measures.fit, rough], rng)[0]
        safe = safe and measures.slack(counts, best, DOUBT) > 0
        require(safe, f"rows_lower is {lower}, and fewer break it: {counts - world.clean}")
    return found.exhaustive


def _check_witness(measures, witness, upper, rng):
    world = measures.world
    counts, size = counts_of(world, witness)
    require(size == upper, "the witness does not have rows_upper rows")
    no_fit = not world.penalised and separated(world, counts)
    require(witness["separated"] == no_fit, "the witness is wrong about separating the classes")
    if no_fit:
        return
    try:
        fit, found = located(world, counts, witness["fit"], [measures.fit], rng)
    except Undecided:
        fit, found = None, minima(world, counts, [measures.fit], rng)
    broken = measures.slack(counts, found, -DOUBT) <= 0
    if fit is not None:
        require(measures.slack(counts, fit, -10 * DOUBT) <= 0, "the witness's fit is not broken")
    # A kink or a second minimum can leave a tie, and then either fit will do.
    value = witness["fit"]["objective"] if fit is None else world.objective(counts, fit)
    values = world.objective(counts, found)
    tie = 1e-7 if world.loss.convex else 1e-5
    best_broken = min([value, *values[broken]])
    require(all(values[~broken] >= best_broken - tie), "the witness's refit is not broken")
