"""Rules out a half-space for a convex loss, by looking only at the plane that bounds it.

Without a penalty a minimiser may not exist. Groups of rows that no model separates show that it
does. A failed Wald test has no plane, so there the wall goes round every minimiser.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.cell import Cell, Setting, Target
from breakdown.proof.cells.terms import loss_obstacle
from breakdown.proof.cells.variance import WaldBoundary
from breakdown.proof.cells.walk import Move, finite, moves_from_json, moves_to_json, walk
from breakdown.proof.geometry import (
    signed_vectors,
)
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.allowance import EVERY_SHARE, Shares

Group = tuple[Ints, Floats]
"""Rows, and positive weights under which their signed vectors cancel."""


def scaled_rows(question: BinaryQuestion) -> Floats:
    """The signed rows. Rescaling a column or a row changes no sign of a margin."""
    rows = signed_vectors(question.problem)
    rows /= np.abs(rows).mean(axis=0) + 1e-300
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def overlaps(rows: Floats, weights: Floats) -> bool:
    """Whether every θ but 0 gives one of these rows a negative margin."""
    if len(rows) <= rows.shape[1] or not weights.min() > 0:
        return False
    weights = weights / weights.max()
    narrowest = np.linalg.svd(rows, compute_uv=False)[-1]
    leftover = np.linalg.norm(weights @ rows) + ROUNDING * weights.sum()
    return bool(weights.min() * narrowest > leftover)


def groups_needed(question: BinaryQuestion, rows: int) -> int:
    """Each bad row can spoil one group, unless the clean rows all stay."""
    return 1 if effect_of(question).keeps else rows + 1


def spare_copies(question: BinaryQuestion) -> Ints:
    """How many groups each row may be in. One that is trusted spoils none, so it may be in all."""
    return np.where(
        question.suspects.exposed, question.suspects.counts, question.problem.n_rows + 1
    )


def take_group(free: Ints, members: Ints) -> int:
    """A group counts as often as its members have `free` copies, which this uses up."""
    times = int(free[members].min())
    free[members] -= times
    return times


def check_overlap(question: BinaryQuestion, rows: int, groups: list[Group]) -> None:
    free, signed, count = spare_copies(question), scaled_rows(question), 0
    for members, _ in groups:
        if members.min() < 0 or len(np.unique(members)) < len(members) or not free[members].all():
            raise InvalidProof("The groups of rows are not disjoint.")
        count += take_group(free, members)
    if count < groups_needed(question, rows):
        raise InvalidProof("Too few groups show that the classes cannot be separated.")
    if not all(overlaps(signed[at], weights) for at, weights in groups):
        raise InvalidProof("A group of rows can be separated.")


@dataclass(frozen=True)
class PlaneCertificate:
    rows: int
    """Any number of bad rows up to this is safe."""
    centre: Floats
    shape: Floats
    """An ellipsoid, in the coordinates of `flat_of`. Only the upper triangle counts."""
    wall: list[Move]
    inside: list[Move]
    groups: list[Group]
    """Empty unless the bad rows might separate the classes."""
    shares: Shares = EVERY_SHARE
    """It is about the tables in which the positive class has a share in this range."""
    others: tuple["PlaneCertificate", ...] = ()
    """For the other shares."""

    def to_json(self) -> dict[str, Any]:
        divided = {"shares": [*self.shares], "others": [each.to_json() for each in self.others]}
        return {
            "kind": "plane",
            "rows": self.rows,
            "centre": self.centre.tolist(),
            "shape": self.shape.tolist(),
            "wall": moves_to_json(self.wall),
            "inside": moves_to_json(self.inside),
            "groups": [[members.tolist(), weights.tolist()] for members, weights in self.groups],
        } | (divided if self.shares != EVERY_SHARE else {})

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "PlaneCertificate":
        least, most = finite(content.get("shares", EVERY_SHARE)).tolist()
        return cls(
            content["rows"],
            finite(content["centre"]),
            finite(content["shape"]),
            moves_from_json(content["wall"]),
            moves_from_json(content["inside"]),
            [
                (finite(members).astype(int), finite(weights))
                for members, weights in content["groups"]
            ],
            (least, most),
            tuple(cls.from_json(each | {"others": []}) for each in content.get("others", [])),
        )


def applies(question: BinaryQuestion) -> bool:
    """The loss is convex, Δ⁻ is a half-space or a failed test, and the space holds every fit."""
    effect, edge = question.contamination.effect, question.boundary
    has_edge = WaldBoundary.of(question) is not None if edge is None else edge.normal.any()
    if effect is None or not (has_edge and question.problem.loss.convex):
        return False
    if effect.adds_point and (question.has_outside or question.radius == math.inf):
        return False
    stated = loss_obstacle(question.problem.loss) is None
    return stated and question.problem.free_intercept and not question.residual


def may_separate(question: BinaryQuestion) -> bool:
    """Whether a wall leaves that open. One that is not on a plane holds a minimiser."""
    problem = question.problem
    return problem.regularization == 0 and problem.loss.never_zero and question.boundary is not None


def plane_of(normal: Floats) -> Floats:
    """Orthonormal columns that span it: those of a reflection that takes the first axis across."""
    mirror = normal.copy()
    mirror[0] += 1.0 if normal[0] >= 0 else -1.0
    return (np.eye(len(normal)) - np.outer(mirror, mirror) * (2 / (mirror @ mirror)))[:, 1:]


def flat_of(question: BinaryQuestion) -> tuple[Floats, Floats]:
    """A point and orthonormal columns: of the plane, or of the whole space if there is none."""
    if question.boundary is None:
        return np.zeros_like(question.fit.theta), np.eye(len(question.fit.theta))
    normal, level = question.boundary
    return level * normal, plane_of(normal)


def inner_target(question: BinaryQuestion) -> Target:
    return "insignificant" if question.boundary is None else "plane"


def root_of(
    question: BinaryQuestion,
    rows: int,
    target: Target,
    centre: Floats,
    shape: Floats,
    shares: Shares = EVERY_SHARE,
) -> Cell:
    point, span = flat_of(question)
    if shape.shape != (span.shape[1],) * 2 or not shape.diagonal().all():
        raise InvalidProof("The ellipsoid is flat.")
    middle = span @ centre + point
    setting = Setting(question, rows, target, middle, span @ np.triu(shape), shares)
    if not setting.rounding_share(np.eye(len(shape)), np.ones(len(shape))) < 1e-6:
        raise InvalidProof("The ellipsoid is so thin that rounding would tilt it off the plane.")
    return Cell.root(setting)


def check_plane(question: BinaryQuestion, certificate: PlaneCertificate) -> int:
    """The `rows_lower` that the certificate proves."""
    if not applies(question):
        raise InvalidProof("A proof on the plane does not apply to this question.")
    pieces = sorted([certificate, *certificate.others], key=lambda piece: piece.shares)
    starts, ends = zip(*(piece.shares for piece in pieces), strict=True)
    if (*starts, 1) != (0, *ends) or ends[-1] < starts[-1]:
        raise InvalidProof("The pieces do not cover every share of the classes.")
    return min(_check_piece(question, piece) for piece in pieces)


def _check_piece(question: BinaryQuestion, certificate: PlaneCertificate) -> int:
    rows = certificate.rows
    if not (type(rows) is int and 0 < rows <= question.problem.n_rows):
        raise InvalidProof("The number of rows is out of range.")
    if may_separate(question):
        check_overlap(question, rows, certificate.groups)
    trees: dict[Target, list[Move]] = {
        "wall": certificate.wall,
        inner_target(question): certificate.inside,
    }
    for target, moves in trees.items():
        root = root_of(
            question, rows, target, certificate.centre, certificate.shape, certificate.shares
        )
        if any(visit.leaf for visit in walk(root, moves)):
            raise InvalidProof("A cell is not ruled out.")
    return 1 + min(rows, question.most_safe_rows)
