"""A proof by exhaustion: an enclosed refit for every set of up to m flipped or dropped rows.

Where whole groups go bad, the sets are of those.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress

import numpy as np

from breakdown.arrays import Floats, Ints, quotients, row_blocks
from breakdown.model.classes import angles_between, pair_normals
from breakdown.model.hessian import covariance
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.model.sparse import squared_lengths
from breakdown.proof.batches.fits import Fits, Problems, Spend
from breakdown.proof.batches.fits import Refitter as Refitter
from breakdown.proof.batches.refitting import takes_batches
from breakdown.proof.batches.sets import counts_by_size
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.corruption import Corruption
from breakdown.proof.limits import Doubt, Limits, Probes, Rising
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.regression_refits import RegressionRefits
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of, require_every_class
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.retraining import Retraining

MOST_SETS = 300_000
_MORE_IN_BATCHES, _MOST_STORED = 20, 40_000_000
_VALUES_AT_ONCE, _FIRST_REFINED = 200_000, 60
_TRAINING_ERROR = 2e-6
"""As a share of the fit. A batch comes nearer its minimisers than `fit` does."""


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


@dataclass(frozen=True)
class Refits(Limits):
    """Each answer refines the fits whose doubt could change it."""

    exhaustive = True
    fits: Fits
    worst: list[Ints] = field(default_factory=list)
    """For each answer so far, the place of the worst set for each of its figures."""

    def _least(self, figures: Callable[[Fits], Floats], width: int) -> Floats:
        """Of each column of `figures`, which forms so many values for each fit."""
        fits, size = self.fits, _VALUES_AT_ONCE // (width + 1) + 8

        def lowest(among: Fits) -> tuple[Floats, Ints]:
            """blocks × columns: the least in each block of fits, and its place."""
            each = ((block.start, figures(among[block])) for block in row_blocks(len(among), size))
            found = ((own.min(axis=0), first + own.argmin(axis=0)) for first, own in each)
            values, places = map(np.array, zip(*found, strict=True))
            return values, places

        def worst_of(values: Floats, places: Ints, count: int = 1) -> Ints:
            return np.take_along_axis(places, values.argsort(0, kind="stable")[:count], 0).ravel()

        values, places = lowest(fits)
        if fits.rough[worst := worst_of(values, places)].any():
            # A rough fit may only seem the worst, so the worst of several blocks are tried.
            worst = np.unique(worst_of(values, places, _FIRST_REFINED // len(worst) + 1))
            reached = lowest(fits[worst].refined)[0].min(axis=0)
            is_rival = np.zeros(len(fits), bool)
            for block in compress(row_blocks(len(fits), size), (values < reached).any(axis=1)):
                is_rival[block] = (figures(fits[block]) < reached).any(axis=1)
            is_rival[worst] = True
            # Where most sets tie, as for the coefficient of an empty column, the work is kept.
            fits = fits.refined if is_rival.mean() > 0.5 else fits[is_rival].refined
            values, places = lowest(fits)
            worst = worst_of(values, places)
            # The others are only known to be no lower than what was reached.
            values = np.minimum(values, reached)
        self.worst.append(fits.owners[worst])
        return values.min(axis=0)

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return self._least(self._lows_of(probes), len(probes)) if len(probes) else np.empty(0)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        lows, weights = self._lows_of(probes[counted := np.flatnonzero(weights)]), weights[counted]
        return -self._least(lambda fits: ~(lows(fits) > 0) @ -weights[:, None], len(counted)).item()

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        each = [*map(self._lows_of, sets)]

        def figures(fits: Fits) -> Floats:
            return figure(np.stack([lows(fits) for lows in each], axis=1))[:, None]

        return self._least(figures, sum(map(len, sets))).item()

    def pair_turns(self, wanted: float = 0.0) -> Floats:
        question = self.fits.problems.question
        width = question.problem.n_classes * question.fit.theta.size + question.problem.n_distinct
        turns = -self._least(lambda fits: -_widest_turns(fits), width)
        return np.minimum(turns + (1e-9 if question.several_classes else 1e-5), 180.0)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(self.pair_turns().max())

    @property
    def most_units(self) -> int:
        return len(self.fits.problems.sets.ends) - 1

    def worst_sets(
        self, ask: Callable[[Limits], object], units: int
    ) -> list[tuple[Corruption, bool]]:
        """Of up to so many units: the worst for the first answer that `ask` reads, with the steps
        frozen, and then with them retrained, which it marks."""
        sets, found = self.fits.problems.sets, dict[int, bool]()
        fits = self.fits[: np.searchsorted(self.fits.owners, sets.ends[units])]
        for retrained in (False, True):
            if len(among := fits[(fits.variants > 0) == retrained]):
                ask(limits := Refits(among))
                found |= dict.fromkeys(chain(*limits.worst[:1]), retrained)
        return [(sets.corruption(place), marked) for place, marked in found.items() if place]

    def culprit(self) -> Corruption | None:
        """The first set of bad rows whose every refit is broken, or else whose frozen one is."""
        frozen = None
        for corruption, broken in self._judged():
            if all(broken):
                return corruption
            if frozen is None and broken[0]:
                frozen = corruption
        return frozen

    def retrained_culprit(self) -> Corruption | None:
        """The first whose refit is broken with the steps retrained, whatever its frozen one is."""
        return next((corruption for corruption, broken in self._judged() if broken[-1]), None)

    def _judged(self) -> Iterator[tuple[Corruption, list[bool]]]:
        question = self.fits.problems.question
        if not question.criterion.holds_within(question, Refits(self.fits[:1])):
            # Not even the clean fit is proved, so halving would come down to every single set.
            return
        for fits in self._in_question():
            each = enumerate(fits.refined.thetas)
            yield (
                fits.corruption(0),
                [question.broken(fits.problem(at).problem, theta) for at, theta in each],
            )

    def _in_question(self) -> Iterator[Fits]:
        """The fits of each set for which the criterion is not proved, found by halving."""
        question, owners = self.fits.problems.question, self.fits.owners
        if question.criterion.holds_within(question, self):
            return
        if owners[0] == owners[-1]:
            yield self.fits
            return
        middle = np.searchsorted(owners, (owners[0] + owners[-1]) // 2, "right")
        for half in (self.fits[:middle], self.fits[middle:]):
            yield from Refits(half)._in_question()

    def parts(self) -> Iterator[Limits]:
        return (Refits(self.fits.refined[at : at + 1]) for at in range(len(self.fits)))

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """A steady curvature changes by at most a factor of e^δ when a margin moves by δ."""
        question = self.fits.problems.question
        if not has_standard_errors(question):
            return super().standard_errors(probe)
        assert isinstance(question, BinaryQuestion)
        least, most, fits = math.inf, 0.0, self.fits.refined
        for at, (theta, doubt) in enumerate(zip(fits.thetas, fits.doubts, strict=True)):
            # Without a penalty no column is rescaled, so θ is that problem's own.
            problem = fits.problem(at).problem
            assert isinstance(problem, BinaryProblem)
            error = np.sqrt(probe @ covariance(problem, theta, question.problem.n_rows) @ probe)
            error /= math.sqrt(question.mean_weight)
            move = doubt @ [1, math.sqrt(squared_lengths(problem.features).max())] + 1e-6
            least = np.minimum(least, error * np.exp(-move))
            most = np.maximum(most, error * np.exp(move))
        return float(least), float(most)

    def _lows_of(self, probes: Probes) -> Callable[[Fits], Floats]:
        """From some fits to fits × probes."""
        reaches = np.array([Doubt(1, 0).of(probes), Doubt(0, 1).of(probes)])
        linear, offsets, problems = probes.linear, probes.sure_offsets, self.fits.problems
        if problems.batches is not None:
            fit, sizes = problems.question.fit, problems.question.column_sizes
            error = Doubt.relative(fit.beta, sizes, _TRAINING_ERROR)
            of_intercept = _TRAINING_ERROR * (1 + float(np.abs(fit.theta[..., 0]).max()))
            offsets = offsets - replace(error, intercept=of_intercept).of(probes)

        def lows(fits: Fits) -> Floats:
            values = linear.at_each(fits.thetas)
            values -= ROUNDING * np.abs(values)
            values -= fits.doubts @ reaches
            values += offsets
            return values

        return lows


def _widest_turns(fits: Fits) -> Floats:
    """fits × pairs of classes: the upper end of `Question.turns`, for many fits at once."""
    question, betas, doubts = fits.problems.question, fits.thetas[..., 1:], fits.doubts[:, 1]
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
    question: Question,
    m: int,
    refit: Refitter,
    in_batches: bool = True,
    spend: Spend = lambda refits: None,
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
    return Refits(
        Fits.of(Problems(question, m, refit, in_batches and takes_batches(question)), spend)
    )
