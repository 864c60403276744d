"""A proof by exhaustion: an enclosed refit for every set of up to m flipped or dropped rows.

Where whole groups go bad, the sets are of those.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints, quotients, row_blocks
from breakdown.model.classes import ClassProblem, angles_between, pair_normals
from breakdown.model.hessian import covariance
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.model.sparse import squared_lengths
from breakdown.proof.batches.refitting import Batches, takes_batches
from breakdown.proof.batches.sets import Sets, counts_by_size
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.corruption import Corruption
from breakdown.proof.enclosure import FINE_ENOUGH, proved_doubt
from breakdown.proof.limits import Doubt, Limits, Probes, Rising
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.regression_refits import RegressionRefits
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of, require_every_class
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.retraining import Retrained, Retraining

Refitter = Callable[[Any], Solution]
"""Not trusted: a poor refit only has a larger doubt."""

Spend = Callable[[int], None]
"""Told before each batch, with 0, and before each refit of one set alone, with 1. It may raise."""

MOST_SETS = 300_000
_MORE_IN_BATCHES, _MOST_STORED = 20, 40_000_000
_VALUES_AT_ONCE = 200_000
_EXACT, _MOST_POLISHED = 1e-6, 200
"""A doubt about the scores that is left as it is, and how many at once are lessened although they
are `FINE_ENOUGH`."""


def doubt_of(problem: TrainingProblem, fit: Solution, residual: float) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if isinstance(problem, BinaryProblem):
        return proved_doubt(problem, fit, residual)
    assert isinstance(problem, ClassProblem)
    return class_doubt(problem, fit)


def count_sets(question: Question, m: int) -> float:
    """A set counts once for each problem that it gives, frozen or retrained.

    Infinite if bad rows can be new points, or if there are too many to try.
    """
    effect, count = question.contamination.effect, 0.0
    if effect is None or effect.adds_point or question.contamination.edit is None:
        return math.inf
    try:
        each = 1 + Retraining(question, m).count if changed_parts(question) else 1
    except InvalidProof:
        return math.inf
    most = float(MOST_SETS)
    if takes_batches(question):
        most = np.clip(_MOST_STORED / (question.fit.theta.size + 10), most, _MORE_IN_BATCHES * most)
    for size, sets in enumerate(counts_by_size(question, question.suspects.units_within(m))):
        if (count := count + sets * (each if size else 1)) > most:
            return math.inf
    return count


class Fits:
    """A θ and its doubt for each problem. Under steps, a set's frozen one comes before the others.

    A batch leaves its fits rough, since most are far from the worst at anything that is asked.
    """

    def __init__(self, question: Question, m: int, refit: Refitter, spend: Spend) -> None:
        self.question, self.sets, self._refit = question, Sets.up_to(question, m), refit
        self._retraining = Retraining(question, m) if changed_parts(question) else None
        self._batches = Batches(self.sets, self._retraining) if takes_batches(question) else None
        if self._batches is not None:
            self._fill(self._batches, spend)
            return
        owners, found = [], []
        for place in range(len(self.sets)):
            corruption = self.sets.corruption(place)
            for each in self._problems(corruption):
                spend(1)
                owners.append(place)
                found.append(self._enclosed(corruption, each))
        self.owners = np.array(owners)
        """The place of each one's set."""
        self.thetas, self.doubts = map(np.array, zip(*found, strict=True))
        self.rough = np.zeros(len(owners), bool)

    def _fill(self, batches: Batches, spend: Spend) -> None:
        sets, each, clean = self.sets, 1 + bool(self._retraining), self.question.fit.theta
        self.owners = np.arange(len(sets)).repeat(each)[each - 1 :]
        self.thetas = np.tile(clean, (len(self.owners), *[1] * clean.ndim))
        self.doubts = np.full((len(self.owners), 2), np.inf)
        self.rough = np.ones(len(self.owners), bool)
        ends = np.searchsorted(self.owners, sets.ends)
        for level in np.split(np.arange(len(self.owners)), ends[:-1]):
            for block in (level[rows] for rows in row_blocks(len(level), batches.size)):
                spend(0)
                # Each starts where its last choice alone would move the rest of its set.
                owners, retrained = self.owners[block], self.is_retrained(block)
                rest, last = (
                    np.searchsorted(self.owners, places) + retrained * (places > 0)
                    for places in (sets.parents[owners], sets.last_alone(owners))
                )
                self.thetas[block] = self.thetas[rest] + self.thetas[last] - self.thetas[0]
                self._in_batch(batches, block, finely=False)
                if batches.is_rough_at_first:
                    self._in_batch(batches, block[np.isinf(self.doubts[block, 1])], finely=True)
                for at in block[~(self._score_doubts(block) < math.inf)].tolist():
                    spend(1)
                    self._alone(at)

    def is_retrained(self, places: Ints) -> Any:
        return (places > 0) & (self.owners[places - 1] == self.owners[places])

    def problem(self, at: int) -> Retrained:
        """It is formed again when it is needed, since there are too many to keep."""
        owner = int(self.owners[at])
        variant = at - int(np.searchsorted(self.owners, owner))
        # A set that changes no step has only its frozen problem.
        return [*islice(self._problems(self.sets.corruption(owner)), variant + 1)][-1]

    def _problems(self, corruption: Corruption) -> Iterator[Retrained]:
        yield Retrained(corruption.applied(self.question))
        yield from self._retraining.problems(corruption) if self._retraining else ()

    def _enclosed(self, corruption: Corruption, each: Retrained) -> tuple[Floats, Floats]:
        question, found = self.question, self._refit(each.problem)
        doubt = doubt_of(each.problem, found, corruption.residual(question) * each.heaviest)
        if doubt is None:
            raise InvalidProof("A refit may be far from the minimiser, if there is one.")
        theta, doubt = each.restated(found.theta, doubt)
        # A lead is a difference of two scores, so its own size does not bound its rounding.
        is_difference = question.several_classes or each.scales is not None
        rounding = ROUNDING * float(np.abs(theta).max()) * is_difference
        return theta, np.array([doubt.intercept, doubt.beta]) + rounding

    @cached_property
    def _longest(self) -> float:
        return math.sqrt(squared_lengths(self.question.problem.features).max()) + 1e-100

    def _score_doubts(self, places: Ints) -> Floats:
        return self.doubts[places] @ [1, self._longest]

    def _keep(self, places: Ints, thetas: Floats, doubts: Floats) -> None:
        """Those that are in no more doubt than before."""
        better = doubts @ [1, self._longest] <= self._score_doubts(places)
        self.thetas[places[better]], self.doubts[places[better]] = thetas[better], doubts[better]

    def _in_batch(self, batches: Batches, places: Ints, finely: bool) -> None:
        if not len(places):
            return
        owners, retrained = self.owners[places], self.is_retrained(places)
        thetas, doubts = batches.refitted(owners, retrained, self.thetas[places], finely)
        sizes = np.abs(thetas).reshape(len(places), -1).max(axis=1, keepdims=True)
        self._keep(places, thetas, doubts + ROUNDING * sizes * self.question.several_classes)
        self.rough[places] = ~(self._score_doubts(places) <= _EXACT)

    def _alone(self, at: int) -> None:
        self.rough[at] = False
        theta, doubt = self._enclosed(self.sets.corruption(self.owners[at]), self.problem(at))
        self._keep(np.array([at]), theta[None], doubt[None])

    def refine(self, places: Ints) -> None:
        if self._batches is None or not len(places := places[self.rough[places]]):
            return
        if self._batches.is_rough_at_first:
            coarse = places[self._score_doubts(places) > _EXACT]
            for block in row_blocks(len(coarse), self._batches.size):
                self._in_batch(self._batches, coarse[block], finely=True)
        places = places[self.rough[places]]
        # Very many sets can tie for the worst.
        wanted = (self._score_doubts(places) > FINE_ENOUGH) | (len(places) <= _MOST_POLISHED)
        for at in places[wanted].tolist():
            with suppress(InvalidProof):
                self._alone(at)


@dataclass(frozen=True)
class Refits(Limits):
    """Each answer first refines the fits whose doubt could change it."""

    exhaustive = True
    fits: Fits
    places: Ints
    """Of the fits that it is about."""
    worst: list[int] = field(default_factory=list)
    """The fit that gave each single figure that has been asked for."""

    def _over(self, places: Ints) -> "Refits":
        return Refits(self.fits, places)

    def _least(self, figures: Callable[[Ints], Floats], width: int) -> Floats:
        """Of each column of `figures`, which takes some fits and forms so many values for each."""
        fits, places, size = self.fits, self.places, _VALUES_AT_ONCE // (width + 1) + 8

        def lowest(among: Ints) -> tuple[Floats, Ints, Floats]:
            """Each column's least and its fit, and the least of each block."""
            blocks = [among[block] for block in row_blocks(len(among), size)]
            values, owners = [], []
            for block in blocks:
                own = figures(block)
                values.append(own.min(axis=0))
                owners.append(block[own.argmin(axis=0)])
            best = np.argmin(values, axis=0), np.arange(len(values[0]))
            return np.array(values)[best], np.array(owners)[best], np.array(values)

        least, worst, of_blocks = lowest(places)
        if fits.rough[worst].any():
            fits.refine(first := np.unique(worst))
            reached, rivals = lowest(first)[0], [first]
            for block, own in zip(row_blocks(len(places), size), of_blocks, strict=True):
                if (own < reached).any():
                    rivals.append(places[block][(figures(places[block]) < reached).any(axis=1)])
            fits.refine(candidates := np.unique(np.concatenate(rivals)))
            least, worst, _ = lowest(candidates)
            # The others are only known to be no lower than what was reached.
            least = np.minimum(least, reached)
        self.worst.extend(worst.tolist() if len(worst) == 1 else ())
        return least

    def _lows(self, probes: Probes) -> Callable[[Ints], Floats]:
        """From some fits to fits × probes."""
        reaches, offsets = (
            np.array([Doubt(1, 0).of(probes), Doubt(0, 1).of(probes)]),
            probes.sure_offsets,
        )

        def lows(places: Ints) -> Floats:
            values = probes.linear.at_each(self.fits.thetas[places])
            values -= ROUNDING * np.abs(values)
            values -= self.fits.doubts[places] @ reaches - offsets
            return values

        return lows

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return self._least(self._lows(probes), len(probes)) if len(probes) else np.empty(0)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        lows = self._lows(probes)
        return -float(self._least(lambda at: ~(lows(at) > 0) @ -weights[:, None], len(probes))[0])

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        each = [*map(self._lows, sets)]

        def figures(places: Ints) -> Floats:
            return figure(np.stack([lows(places) for lows in each], axis=1))[:, None]

        return float(self._least(figures, sum(map(len, sets)))[0])

    def pair_turns(self, wanted: float = 0.0) -> Floats:
        fits, question = self.fits, self.fits.question
        width = question.problem.n_classes * question.fit.theta.size + question.problem.n_distinct
        turns = self._least(
            lambda at: -_widest_turns(question, fits.thetas[at], fits.doubts[at, 1]), width
        )
        return np.minimum((1e-9 if question.several_classes else 1e-5) - turns, 180.0)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(self.pair_turns().max())

    @property
    def most_units(self) -> int:
        return len(self.fits.sets.ends) - 1

    def worst_sets(
        self, ask: Callable[[Limits], object], units: int
    ) -> list[tuple[Corruption, bool]]:
        """Of up to so many units: the worst for the first figure that `ask` reads, with the steps
        frozen, and then any other with them retrained, which it marks."""
        fits, found = self.fits, dict[int, bool]()
        places = self.places[fits.owners[self.places] < fits.sets.ends[units]]
        for retrained in (False, True):
            if len(among := places[fits.is_retrained(places) == retrained]):
                ask(limits := self._over(among))
                found |= dict.fromkeys(fits.owners[limits.worst[:1]].tolist(), retrained)
        return [(fits.sets.corruption(place), marked) for place, marked in found.items() if place]

    def culprit(self) -> Corruption | None:
        """The first set of bad rows whose every refit is broken, or else whose frozen one is."""
        fits, frozen = self.fits, None
        for places in self._in_question():
            fits.refine(places)
            broken = [
                fits.question.broken(fits.problem(at).problem, fits.thetas[at]) for at in places
            ]
            if broken[0]:
                corruption = fits.sets.corruption(fits.owners[places[0]])
                if all(broken):
                    return corruption
                frozen = corruption if frozen is None else frozen
        return frozen

    def _in_question(self) -> Iterator[Ints]:
        """The fits of each set for which the criterion is not proved, found by halving."""
        question, owners = self.fits.question, self.fits.owners[self.places]
        if question.criterion.holds_within(question, self):
            return
        if owners[0] == owners[-1]:
            yield self.places
            return
        is_early = owners <= (owners[0] + owners[-1]) // 2
        for half in (is_early, ~is_early):
            yield from self._over(self.places[half])._in_question()

    def parts(self) -> Iterator[Limits]:
        self.fits.refine(self.places)
        return (self._over(place) for place in self.places[:, None])

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """A steady curvature changes by at most a factor of e^δ when a margin moves by δ."""
        fits, question = self.fits, self.fits.question
        if not has_standard_errors(question):
            return super().standard_errors(probe)
        assert isinstance(question, BinaryQuestion)
        least, most = math.inf, 0.0
        fits.refine(self.places)
        for at in self.places.tolist():
            # Without a penalty no column is rescaled, so θ is that problem's own.
            problem = fits.problem(at).problem
            assert isinstance(problem, BinaryProblem)
            matrix = covariance(problem, fits.thetas[at], question.problem.n_rows)
            error = np.sqrt(probe @ matrix @ probe) / math.sqrt(question.mean_weight)
            move = fits.doubts[at] @ [1, math.sqrt(squared_lengths(problem.features).max())] + 1e-6
            least = np.minimum(least, error * np.exp(-move))
            most = np.maximum(most, error * np.exp(move))
        return float(least), float(most)


def _widest_turns(question: Question, thetas: Floats, doubts: Floats) -> Floats:
    """fits × pairs of classes: the upper end of `Question.turns`, for many fits at once."""
    betas = thetas[..., 1:]
    if isinstance(question, BinaryQuestion):
        problem, vectors = question.problem, np.vstack([question.reference, betas])
        squares = squared_lengths(vectors)
        if question.metric == "covariance":
            scores = problem.features @ vectors.T
            squares = problem.mean_of((scores - problem.mean_of(scores)) ** 2)
        lengths, moves = np.sqrt(squares[1:, None]), question.metric_stretch * doubts
        along = betas @ question.direction / (question.reference @ question.direction or math.inf)
        cosines = quotients(along[:, None] * math.sqrt(squares[0]), lengths)
        angles = np.degrees(np.arccos(np.clip(cosines, -1, 1)))
    else:
        assert isinstance(question, ClassQuestion)
        normals, moves = pair_normals(betas.swapaxes(0, 1)).swapaxes(0, 1), 2 * doubts
        lengths = np.linalg.norm(normals, axis=2)
        angles = angles_between(pair_normals(question.reference), normals)
    sines = moves[:, None] / (lengths + 1e-100)
    return angles + np.where(sines < 1, np.degrees(np.arcsin(np.minimum(sines, 1))), 180)


def has_standard_errors(question: Question) -> bool:
    """Whether `Refits` bounds them, which it does one set at a time."""
    problem = question.problem
    is_binary = isinstance(question, BinaryQuestion)
    return is_binary and problem.loss.steady_curvature and not problem.regularization


def checked_refits(
    question: Question, m: int, refit: Refitter, spend: Spend = lambda refits: None
) -> Refits | RegressionRefits:
    effect_of(question)
    if count_sets(question, m) == math.inf:
        raise InvalidProof("There are too many sets of bad rows to refit them all.")
    require_every_class(question, m)
    if isinstance(question, RegressionQuestion):

        def counted(problem: TrainingProblem) -> Solution:
            spend(1)
            return refit(problem)

        return RegressionRefits.of(question, m, counted)
    fits = Fits(question, m, refit, spend)
    return Refits(fits, np.arange(len(fits.owners)))
