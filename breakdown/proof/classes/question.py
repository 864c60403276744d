"""A question about a linear model of several classes, whose θ has a row for each.

Its probes compare pairs of classes, and `ClassLimits` is what a proof knows of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.classes import ClassProblem, pair_angles, pair_normals, pairs_of, runners_up
from breakdown.proof.binary import BinaryQuestion, direction_of
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.limits import Doubt, Limits, Probes
from breakdown.proof.question import Question, Trained
from breakdown.proof.rigour import ROUNDING


@dataclass(frozen=True)
class ClassProbes(Probes):
    """For each vector z, z·(θ[plus] − θ[minus]), or z·θ[plus]."""

    plus: Ints
    minus: Ints | None = None

    @classmethod
    def of(cls, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Self:
        """The question's space holds every minimiser, so no part of a vector outside it counts."""
        return cls(vectors, np.zeros(len(vectors)), plus, minus)

    def __getitem__(self, places: Ints | Bools | slice) -> Self:
        minus = None if self.minus is None else self.minus[places]
        return self.of(self.vectors[places], self.plus[places], minus)

    def __neg__(self) -> "ClassProbes":
        if self.minus is None:
            return ClassProbes.of(-self.vectors, self.plus)
        return ClassProbes.of(self.vectors, self.minus, self.plus)

    def signed(self, signs: Floats) -> "ClassProbes":
        return ClassProbes.of(self.vectors * signs[:, None], self.plus, self.minus)

    @property
    def terms(self) -> int:
        return 1 if self.minus is None else 2

    def _rivals(self, scores: Floats) -> Ints | None:
        return self.minus

    def at(self, theta: Floats) -> Floats:
        scores, rows = self.vectors @ theta.T, np.arange(len(self))
        rivals = self._rivals(scores)
        return scores[rows, self.plus] - (0 if rivals is None else scores[rows, rivals])

    def at_each(self, thetas: Floats) -> Floats:
        own = self._of_classes(thetas, self.plus)
        return own if self.minus is None else own - self._of_classes(thetas, self.minus)

    def _of_classes(self, thetas: Floats, classes: Ints) -> Floats:
        """models × probes: each vector's product with its class's row of θ."""
        values = np.empty((len(thetas), len(self)))
        for place in np.unique(classes):
            values[:, classes == place] = thetas[:, place] @ self.vectors[classes == place].T
        return values

    def gradient(self, weights: Floats, theta: Floats) -> Floats:
        scores, rows = self.vectors @ theta.T, np.arange(len(self))
        slopes = np.zeros_like(scores)
        slopes[rows, self.plus] = weights
        if (rivals := self._rivals(scores)) is not None:
            slopes[rows, rivals] = -weights
        return slopes.T @ self.vectors


class Leads(ClassProbes):
    """z·θ[plus] less the best other class's score: the least of several linear functions.

    `minus` is the runner-up at the clean fit. A lead's negative is at least that of the one pair,
    so a lower bound on `-leads` is still true.
    """

    def _rivals(self, scores: Floats) -> Ints:
        return runners_up(scores, self.plus)

    def at_each(self, thetas: Floats) -> Floats:
        best = np.full((len(thetas), len(self)), -np.inf)
        for place in range(thetas.shape[1]):
            scores = thetas[:, place] @ self.vectors.T
            np.maximum(best, scores, out=best, where=self.plus != place)
        return self._of_classes(thetas, self.plus) - best


def over_each_rival(leads: Probes, classes: Ints, n_classes: int) -> list[Probes]:
    """Each row's class's score less that of the class one place on, then two places, and so on."""
    rivals = ((classes + step) % n_classes for step in range(1, n_classes))
    return [ClassProbes.of(leads.vectors, classes, each) for each in rivals]


@dataclass(frozen=True)
class ClassQuestion(Question):
    """Its space holds every minimiser: where bad rows can be new points, it is the whole space."""

    problem: ClassProblem

    def side(self, place: int) -> BinaryQuestion:
        """That class against the rest. One bad row here is at most one there."""
        problem, (rest, own) = self.problem.side(place), self.problem.class_weights[place].tolist()
        fit = self.fit.sides[place] if self.fit.sides else problem.at(self.fit.theta[place])
        effect = self.contamination.effect
        whole_groups = effect is not None and not effect.flips
        return BinaryQuestion(
            self.space,
            problem,
            fit,
            (rest, own),
            fit.beta,
            direction_of(problem, fit.beta, "euclidean"),
            criterion=Angle(),
            contamination=replace(self.contamination, whole_groups=whole_groups),
            levels=self.levels,
            steps=self.steps and replace(self.steps, against_the_rest=True),
        )

    def vectors_at(self, inputs: Floats) -> Floats:
        """For each standardised row the z whose product with a class's θ is that class's score."""
        ones = np.full(len(inputs), self.problem.has_intercept)
        return np.column_stack([ones, self.space.embed(inputs)])

    def scores_at(self, inputs: Floats) -> Leads:
        return self.leads_at(inputs, self.clean_predictions(inputs))

    def leads_at(self, inputs: Floats, classes: Ints) -> Leads:
        vectors = self.vectors_at(inputs)
        return Leads.of(vectors, classes, runners_up(vectors @ self.fit.theta.T, classes))

    def predicted(self, leads: Probes, classes: Ints, model: Trained) -> Ints:
        winners = (leads.vectors @ model.theta.T).argmax(axis=1)
        if model.doubt == Doubt():
            return winners
        return np.where(leads.at(model.theta) + model.doubt.of(leads) < 0, winners, classes)

    def coefficients_at(self, columns: Sequence[int]) -> ClassProbes:
        rotation, count = self.space.rotation, self.problem.n_classes
        if rotation is None:
            axes = 1.0 * np.equal.outer(columns, np.arange(self.problem.dimension))
        else:
            axes = rotation[list(columns)]
        vectors = np.tile(np.pad(axes, ((0, 0), (1, 0))), (count, 1))
        return ClassProbes.of(vectors, np.repeat(np.arange(count), len(axes)))

    @property
    def reference(self) -> Floats:
        """The coefficients from which turns are taken."""
        return (self.chosen or self).fit.beta

    @cached_property
    def directions(self) -> ClassProbes:
        """For each pair j < k, the part of βⱼ − βₖ along the reference's."""
        normals = pair_normals(self.reference)
        units = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
        pairs = pairs_of(self.problem.n_classes)
        return ClassProbes.of(np.pad(units, ((0, 0), (1, 0))), *pairs)

    def angle_to(self, theta: Floats) -> float:
        return float(pair_angles(self.reference, theta[:, 1:]).max())

    def turns(self, model: Trained) -> tuple[Floats, Floats]:
        beta = model.theta[:, 1:]
        lengths = np.linalg.norm(pair_normals(beta), axis=1)
        sines = 2 * model.doubt.beta / (lengths + 1e-100)
        spread = np.where(sines < 1, np.degrees(np.arcsin(np.minimum(sines, 1))), 180)
        angles = pair_angles(self.reference, beta)
        return angles - spread * (lengths > 0), angles + spread

    @property
    def shares(self) -> Floats:
        return self.problem.copy_shares

    def problem_on(self, rows: Floats, labels: Ints, shares: Floats, copies: Ints) -> ClassProblem:
        clean = self.problem
        return replace(
            clean,
            features=rows,
            labels=labels,
            shares=shares,
            regularization=clean.regularization * (clean.n_rows / int(copies.sum())),
            copies=None if clean.copies is None else copies,
        )

    def can_train_on(self, labels: Ints) -> bool:
        """A model is trained on the classes that it sees, so every class must keep a row."""
        return bool(np.bincount(labels, minlength=self.problem.n_classes).all())

    def point_odds(self, theta: Floats, farther: float = 0.0) -> Floats:
        """For each class, at least the log odds against it at any point that a bad row may take."""
        middle, radius = self.point_ball[0], self.point_ball[1] + farther
        gaps = theta[None] - theta[:, None]
        highest = gaps @ np.append(1, middle) + radius * np.linalg.norm(gaps[..., 1:], axis=2)
        np.fill_diagonal(highest, -np.inf)
        return np.logaddexp.reduce(highest, axis=1)


class ClassLimits(Limits):
    """It answers `Limits` from bounds on pairs of classes, which each proof overrides."""

    def __init__(self, question: ClassQuestion) -> None:
        self.question, self.theta = question, question.fit.theta

    def between(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        """For each z, a lower bound on z·(θ[plus] − θ[minus]), or on z·θ[plus]."""
        return np.full(len(vectors), -np.inf)

    def reaches(self) -> Floats:
        """For each pair j < k, the farthest that βⱼ − βₖ is from the fit's."""
        return np.full(len(pair_normals(self.theta)), np.inf)

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        if probes.offsets.any():
            return self.least(probes.linear) + probes.sure_offsets
        assert isinstance(probes, ClassProbes)
        if isinstance(probes, Leads):
            return self.leads(probes.vectors, probes.plus)
        if probes.minus is not None:
            return self.between(probes.vectors, probes.plus, probes.minus)
        # A proof limits its work on each call, and every class's coefficients deserve as much.
        lows = np.empty(len(probes))
        for own in (probes.plus == place for place in np.unique(probes.plus)):
            lows[own] = self.between(probes.vectors[own], probes.plus[own])
        return lows

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        """For each row, a lower bound on its class's score less the best of the others."""
        return self.over_rivals(vectors, classes).min(axis=1)

    def over_rivals(self, vectors: Floats, classes: Ints) -> Floats:
        """rows × classes: the same against each other class, and ∞ against its own."""
        leads = np.full((len(vectors), len(self.theta)), np.inf)
        for rival in range(len(self.theta)):
            rows = np.flatnonzero(classes != rival)
            leads[rows, rival] = self.between(
                vectors[rows], classes[rows], np.full(len(rows), rival)
            )
        return leads

    def pair_turns(self, wanted: float = 0.0) -> Floats:
        lengths = np.linalg.norm(pair_normals(self.theta[:, 1:]), axis=1)
        along, reach = self.least(self.question.directions), self.reaches()
        turned = np.radians(pair_angles(self.question.reference, self.question.fit.beta))
        with np.errstate(divide="ignore", invalid="ignore"):
            in_ball = np.where(reach < lengths, turned + np.arcsin(reach / lengths), np.pi)
        past_floor = np.where(along > 0, np.arctan2(reach + lengths * np.sin(turned), along), np.pi)
        return np.minimum(np.degrees(np.minimum(in_ball, past_floor)) * (1 + ROUNDING), 180)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(self.pair_turns().max())


def _probes_of(vectors: Floats) -> Probes:
    return Probes(vectors, np.zeros(len(vectors)))


class SideLimits(ClassLimits):
    """For one against the rest: sums of each class's own limits."""

    def __init__(self, question: ClassQuestion, sides: Sequence[Limits]) -> None:
        super().__init__(question)
        self.sides = sides

    def between(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        lows = np.empty(len(vectors))
        for place in np.unique(plus).tolist():
            lows[plus == place] = self.sides[place].least(_probes_of(vectors[plus == place]))
        return lows if minus is None else lows + self.between(-vectors, minus)

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        rivals = np.full(len(vectors), np.inf)
        for place, side in enumerate(self.sides):
            if len(rows := np.flatnonzero(classes != place)):
                rivals[rows] = np.minimum(rivals[rows], side.least(_probes_of(-vectors[rows])))
        return self.between(vectors, classes) + rivals

    def reaches(self) -> Floats:
        each = np.array([*map(_reach, self.sides, self.theta)])
        j, k = pairs_of(len(each))
        return (each[j] + each[k]) * (1 + ROUNDING)


def _reach(limits: Limits, theta: Floats) -> float:
    """How far one class's β can move: within its coefficients' box, and within its cone."""
    length = float(np.linalg.norm(theta[1:]))
    axes = np.vstack([np.append(0, theta[1:] / (length or 1)), np.eye(len(theta))[1:]])
    lows, highs = limits.least(_probes_of(axes)), -limits.least(_probes_of(-axes))
    moves = np.maximum(axes @ theta - lows, highs - axes @ theta)
    in_box, turn = float(np.linalg.norm(moves[1:])), limits.widest_turn()
    if not (length and turn < 90):
        return in_box
    return min(in_box, float(np.hypot(moves[0], highs[0] * np.tan(np.radians(turn)))))
