"""A θ and its doubt for every set of bad rows: in batches, or else one at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.model.problem import Solution
from breakdown.model.sparse import squared_lengths
from breakdown.proof.batches.refitting import Batches
from breakdown.proof.batches.sets import Sets
from breakdown.proof.classes.enclosure import doubt_of
from breakdown.proof.corruption import Corruption
from breakdown.proof.enclosure import FINE_ENOUGH
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.retraining import Retrained, Retraining

Refitter = Callable[[Any], Solution]
"""Not trusted: a poor refit only has a larger doubt."""

Spend = Callable[[int], None]
"""Told before each batch, with 0, and before each refit of one set alone, with 1. It may raise."""

_USELESS = 1.0
"""A doubt about the scores that nearly every answer would have to lessen."""


class Problems:
    """Those that the sets leave. A set's first *variant* is frozen, and others are retrained."""

    def __init__(self, question: Question, m: int, refit: Refitter, in_batches: bool) -> None:
        self.question, self.sets, self._refit = question, Sets.up_to(question, m), refit
        self.retraining = Retraining(question, m) if changed_parts(question) else None
        self.batches = Batches(self.sets, self.retraining) if in_batches else None
        self.refitted_alone: dict[tuple[int, int], tuple[Floats, Floats]] = {}
        longest = math.sqrt(squared_lengths(question.problem.features).max())
        self.to_scores = np.array([1, longest + 1e-100])
        """A doubt times this bounds the doubt about any training row's score."""

    def variants(self, corruption: Corruption) -> Iterator[Retrained]:
        yield Retrained(corruption.applied(self.question))
        yield from self.retraining.problems(corruption) if self.retraining else ()

    def enclosed(self, corruption: Corruption, each: Retrained) -> tuple[Floats, Floats]:
        question, found = self.question, self._refit(each.problem)
        doubt = doubt_of(each.problem, found, corruption.residual(question) * each.heaviest)
        if doubt is None:
            raise InvalidProof("A refit may be far from the minimiser, if there is one.")
        theta, doubt = each.restated(found.theta, doubt)
        # A lead is a difference of two scores, so its own size does not bound its rounding.
        is_difference = question.several_classes or each.scales is not None
        rounding = ROUNDING * float(np.abs(theta).max()) * is_difference
        return theta, np.array([doubt.intercept, doubt.beta]) + rounding


@dataclass(frozen=True)
class Fits:
    """A batch leaves its fits rough, since most are far from the worst at anything that is asked.

    Refining some makes a copy. So no figure depends on what was asked before it, and a verifier
    that asks in another order gets the same ones.
    """

    problems: Problems
    owners: Ints
    """The place of each one's set."""
    variants: Ints
    thetas: Floats
    doubts: Floats
    """fits × (intercept, β)"""
    rough: Bools

    @classmethod
    def of(cls, problems: Problems, spend: Spend) -> "Fits":
        if problems.batches is not None:
            return cls._in_batches(problems, spend)
        found = []
        for owner in range(len(problems.sets)):
            corruption = problems.sets.corruption(owner)
            for variant, each in enumerate(problems.variants(corruption)):
                spend(1)
                found.append((owner, variant, *problems.enclosed(corruption, each), False))
        return cls(problems, *map(np.array, zip(*found, strict=True)))

    @classmethod
    def _in_batches(cls, problems: Problems, spend: Spend) -> "Fits":
        sets, clean, each = (
            problems.sets,
            problems.question.fit.theta,
            1 + bool(problems.retraining),
        )
        # No step changes on the clean rows.
        owners, variants = np.divmod(np.append(0, np.arange(each, each * len(sets))), each)
        thetas = np.tile(clean, (len(owners), *[1] * clean.ndim))
        doubts, rough = np.full((len(owners), 2), np.inf), np.ones(len(owners), bool)
        fits = cls(problems, owners, variants, thetas, doubts, rough)
        for level in np.split(np.arange(len(owners)), np.searchsorted(owners, sets.ends[:-1])):
            for block in fits._batched(level):
                spend(0)
                # Each starts where its last choice alone would move the rest of its set.
                rest, last = (
                    np.searchsorted(owners, places) + variants[block] * (places > 0)
                    for places in (sets.parents[owners[block]], sets.last_alone(owners[block]))
                )
                thetas[block] = thetas[rest] + thetas[last] - thetas[0]
                fits._descend(block, finely=False)
                fits._descend(block[doubts[block] @ problems.to_scores > _USELESS], finely=True)
                for at in block[np.isinf(doubts[block, 1])].tolist():
                    spend(1)
                    fits._refit_alone(at)
        return fits

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, places: Ints | Bools | slice) -> "Fits":
        arrays: tuple[Any, ...] = self.owners, self.variants, self.thetas, self.doubts, self.rough
        return Fits(self.problems, *(each[places] for each in arrays))

    def corruption(self, at: int) -> Corruption:
        return self.problems.sets.corruption(self.owners[at])

    def problem(self, at: int) -> Retrained:
        """It is formed again when it is needed, since there are too many to keep."""
        # A set that changes no step has only its frozen problem.
        return [*islice(self.problems.variants(self.corruption(at)), self.variants[at] + 1)][-1]

    @cached_property
    def refined(self) -> "Fits":
        if not self.rough.any():
            return self
        copies = {name: getattr(self, name).copy() for name in ("thetas", "doubts", "rough")}
        fits = replace(self, **copies)
        for block in fits._batched(np.flatnonzero(fits.rough)):
            fits._descend(block, finely=True)
        for at in np.flatnonzero(fits.rough).tolist():
            # The batch's doubt still holds.
            with suppress(InvalidProof):
                fits._refit_alone(at)
        return fits

    def _batched(self, places: Ints) -> list[Ints]:
        assert self.problems.batches is not None
        return [places[block] for block in row_blocks(len(places), self.problems.batches.size)]

    def _keep(self, places: Ints, thetas: Floats, doubts: Floats) -> None:
        """Those that are in no more doubt than before."""
        better = doubts @ self.problems.to_scores <= self.doubts[places] @ self.problems.to_scores
        self.thetas[places[better]], self.doubts[places[better]] = thetas[better], doubts[better]

    def _descend(self, places: Ints, finely: bool) -> None:
        """An interior point goes all the way at once, so it has no finer descent."""
        batches = self.problems.batches
        assert batches is not None
        if not len(places) or (finely and not batches.is_rough_at_first):
            return
        retrained = self.variants[places] > 0
        thetas, doubts = batches.refitted(
            self.owners[places], retrained, self.thetas[places], finely
        )
        sizes = np.abs(thetas).reshape(len(places), -1).max(axis=1, keepdims=True)
        self._keep(
            places, thetas, doubts + ROUNDING * sizes * self.problems.question.several_classes
        )
        if finely or not batches.is_rough_at_first:
            # The hinge's doubt is the root of a gap, and a refit alone would seldom do much better.
            enough = FINE_ENOUGH * (10 if self.problems.question.problem.loss.has_corner else 1)
            self.rough[places] = self.doubts[places] @ self.problems.to_scores > enough

    def _refit_alone(self, at: int) -> None:
        self.rough[at] = False
        key, known = (self.owners[at], self.variants[at]), self.problems.refitted_alone
        if key not in known:
            known[key] = self.problems.enclosed(self.corruption(at), self.problem(at))
        theta, doubt = known[key]
        self._keep(np.array([at]), theta[None], doubt[None])
