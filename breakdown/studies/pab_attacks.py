"""The bad rows of a PAB study's adversarial perturbation."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from breakdown.attack.plans import advance, openings
from breakdown.budget import Budget
from breakdown.findings.gap import find_gap, question_of
from breakdown.proof.contamination import Contamination
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Criterion
from breakdown.solvers.fitting import Fitted
from breakdown.studies.harm import Barrage


def attacks(
    clean: Fitted, contamination: Contamination, criterion: Criterion, counts: Iterable[int]
) -> Iterator[Corruption]:
    """For each of the rising counts, at most so many rows, aimed at the criterion."""
    budget = Budget("quick")
    if criterion == Angle():
        gap = find_gap(clean, "euclidean", budget).under(contamination)
        campaign, position = next(openings(gap, budget))
        for count in counts:
            position = advance(campaign, position, count, rounds=4)
            yield position.corruption
        return
    question = replace(question_of(clean, "euclidean"), contamination=contamination)
    for count in counts:
        barrage = Barrage(question.watching(criterion), count, budget)
        barrage.attack([criterion])
        yield min(barrage.positions, key=lambda one: (not one.broken, one.distance)).corruption
