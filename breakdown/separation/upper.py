"""Run every approximation, and keep what each reaches in exact arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.separation.approximations import Approximations
from breakdown.separation.design import Design
from breakdown.separation.directions import Removal, Sample, strict_removal, tied_removal
from breakdown.separation.sigmoid import POPULATION, STEPS, sharpened_sigmoid

Method = Literal["minority", "feature", "B", "b", "h", "svm", "lda", "sigmoid", "enumeration"]


@dataclass(frozen=True)
class Reached:
    complete: Removal
    overlap: Removal


def minority(design: Design) -> Removal:
    direction = np.zeros(design.rank, dtype=object)
    direction[0] = 1 if design.weights @ design.signs >= 0 else -1
    return Removal.along(design, direction, strict=True)


def approximate_counts(design: Design, budget: Budget) -> dict[Method, Reached]:
    """Large tables are searched on a random sample, and counted in full."""
    reached: dict[Method, Reached] = {"minority": Reached(minority(design), minority(design))}
    n, d = design.rows.shape
    if d == 1:
        return reached
    rng = np.random.default_rng(budget.seed)
    size = min(n, budget.pick(10_000, 30_000, 200_000))
    positions = np.sort(rng.choice(n, size, replace=False))
    whole, sample = Sample.of(design), Sample.of(design, positions)
    paper = Approximations(design, positions)
    starts: list[Floats] = []

    def projections() -> Floats:
        most = budget.pick(1000, 10_000, 100_000)
        directions = paper.projections(1 + min(most - 1, most * 2000 // (size + d**3 // 50)), rng)
        return np.array([sample.best(directions, strict) for strict in (True, False)])

    def sigmoid() -> Floats:
        affordable = budget.pick(1e10, 6e10, 6e11) / (POPULATION * STEPS * size * (d + 40))
        rounds = int(np.clip(affordable, 1, min(budget.pick(6, 48, 400), n)))
        return sharpened_sigmoid(sample, np.array(starts), rounds, rng, budget.expired)

    methods: dict[Method, Callable[[], Floats]] = {
        "feature": paper.single_features,
        "b": paper.logistic,
        "lda": paper.discriminant,
        "svm": paper.svm,
        "h": paper.search,
        "B": projections,
        "sigmoid": sigmoid,
    }
    for index, (method, search) in enumerate(methods.items()):
        if budget.expired():
            break
        budget.progress(0.1 + 0.04 * index, f"searching for hyperplanes ({method})")
        directions = search()
        starts.append(whole.best(directions, strict=True))
        complete = strict_removal(design, starts[-1])
        overlap = Removal.along(design, complete.direction, strict=False)
        if not complete.direction.any():
            overlap = complete
        counts, cuts = whole.cuts(directions, strict=False)
        if counts.min() < overlap.count and (tied := tied_removal(design, cuts[counts.argmin()])):
            overlap = min(overlap, tied, key=lambda removal: removal.count)
        reached[method] = Reached(complete, overlap)
    return reached
