"""How far the objective can be from the one with every step frozen, after up to m bad rows.

θ keeps its meaning: it scores the clean standardised inputs. In those terms training minimises

    Σ wᵧ·cᵢ·ℓ(yᵢ(b + β·x̃ᵢ)) + Σⱼ (λ₂·sⱼ²·βⱼ² + λ₁·sⱼ·|βⱼ|)

where x̃ᵢ is xᵢ with its missing cells moved. Every range holds the frozen value too, so a proof also
covers the frozen problem, on which the witnesses are found.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.steps import Part
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.statistics import Range, column_ranges


@dataclass(frozen=True)
class Drift:
    weights: Range
    """w, for each class."""
    scales: Range
    """s, for each input."""
    centres: Range
    """The inputs that the retrained scalers take to 0.

    A free intercept absorbs them. A penalised one is b + β·centres, and none is b = −β·centres.
    """
    fills: Range
    """How far each input's missing cells move."""


def changed_parts(question: Question) -> set[Part]:
    """What the question's steps can change under its contamination."""
    steps, problem, effect = question.steps, question.problem, question.contamination.effect
    if steps is None or effect is None:
        return set()
    moves_inputs = not effect.flips
    changes = {
        Part.WEIGHTS: steps.balanced or (steps.penalty_per_row and effect.changes_row_count),
        Part.SCALES: moves_inputs
        and problem.regularization
        and any(each.scales for each in steps.scalers),
        Part.CENTRES: moves_inputs
        and not problem.free_intercept
        and any(each.centres for each in steps.scalers),
        Part.FILLS: moves_inputs and steps.imputers,
        Part.LEVELS: effect.adds_point and steps.categories,
        Part.BASELINES: effect.adds_point and any(each.drops_one for each in steps.categories),
        Part.PENALTY: steps.penalties,
    }
    return {part for part, changed in changes.items() if changed}


def step_obstacle(question: Question, allowed: Collection[Part]) -> str | None:
    """Why an argument that allows for these parts does not cover the question's steps."""
    space = question.space
    if space.lift is not None or space.rotation is not None:
        # A change to one column is then a change to every coordinate.
        allowed = {*allowed} & {Part.WEIGHTS, Part.PENALTY}
    changed = changed_parts(question)
    left = " and ".join(part.value for part in Part if part in changed and part not in allowed)
    return f"For this model, no proof covers working out {left} again." if left else None


def drift_of(question: Question, m: int) -> Drift:
    """Raises `InvalidProof` if so many bad rows can leave a step nothing to work on."""
    return Drift(_class_factors(question, m), *column_ranges(question, m))


def balanced_masses(question: Question) -> Floats:
    """What one copy of each row adds to its class's total. An inserted row adds 1."""
    by_rows = question.steps is not None and question.steps.balanced == "rows"
    return np.ones(question.problem.n_distinct) if by_rows else question.shares


def _class_factors(question: Question, m: int) -> Range:
    """A balanced weight is the total over its class's. A penalty for each row divides that out."""
    problem, steps, effect = question.problem, question.steps, effect_of(question)
    ones = np.ones(problem.n_classes)
    if steps is None or Part.WEIGHTS not in changed_parts(question):
        return Range(ones, ones)
    masses, suspects = balanced_masses(question), question.suspects
    members = np.equal.outer(np.arange(problem.n_classes), problem.labels)
    own = members @ (masses * problem.row_copies)
    total = own.sum()
    of_own, of_rest = (suspects.worst_sum(masses * each, m) for each in (members, ~members))
    if effect.keeps:
        rising, falling = (own + m, total + m), (own, total + m)
    elif effect.flips or effect.adds_point:
        rising, falling = (own + of_rest, total), (own - of_own, total)
    else:
        rising, falling = (own, total - of_rest), (own - of_own, total - of_own)
    low = high = ones
    if steps.balanced:
        if not np.all(falling[0] > 0):
            raise InvalidProof("So many bad rows can leave a class with none.")
        low, high = (own / total * whole / part for part, whole in (rising, falling))
    if steps.penalty_per_row and effect.changes_row_count:
        whole = float(question.shares @ problem.row_copies)
        after = whole + m if effect.keeps else whole - float(suspects.worst_sum(question.shares, m))
        if not after > 0:
            raise InvalidProof("So many bad rows can leave none.")
        low, high = low * min(whole / after, 1), high * max(whole / after, 1)
    return Range(low * (1 - ROUNDING), high * (1 + ROUNDING))
