"""Upper bounds on the counts: search for directions, cut along each, and count exactly.

The searches are those that Christmann compares (B, b, h, the SVM and LDA), and a descent on a
sigmoid that is sharpened towards a step. Each gives directions in the design's frame.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.separation.design import Design, Frame
from breakdown.separation.exact import Integers, row_space
from breakdown.separation.logistic import LogisticFit, Standardized, fit_logistic

_TIE = 1e-11
_CELLS_AT_ONCE = 500_000
Method = Literal["minority", "feature", "B", "b", "h", "svm", "lda", "sigmoid", "enumeration"]
_FISHER_SCORING_STEPS = 25
_STEPS_IN_STANDARD_ERRORS = np.array([0.25, 0.5, 1, 1.5, 2, 2.5, 3])
_REFINEMENTS = 20
_POPULATION = 32
_STEPS = 300
_FINAL_WIDTH = 1e-3


@dataclass(frozen=True)
class Removal:
    """An exact direction, and the rows that it needs removed."""

    direction: Integers
    removed: Bools
    count: int

    @classmethod
    def along(cls, design: Design, direction: Integers, strict: bool) -> "Removal":
        removed = design.removed_by(direction, strict)
        return cls(direction, removed, int(design.weights[removed].sum()))


@dataclass(frozen=True)
class Reached:
    complete: Removal
    overlap: Removal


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
        affordable = budget.pick(1e10, 6e10, 6e11) / (_POPULATION * _STEPS * size * (d + 40))
        rounds = int(np.clip(affordable, 1, min(budget.pick(6, 48, 400), n)))
        return _sharpened_sigmoid(sample, np.array(starts), rounds, rng, budget.expired)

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
        complete = _strict_removal(design, starts[-1])
        overlap = Removal.along(design, complete.direction, strict=False)
        if not complete.direction.any():
            overlap = complete
        counts, cuts = whole.cuts(directions, strict=False)
        if counts.min() < overlap.count and (tied := _tied_removal(design, cuts[counts.argmin()])):
            overlap = min(overlap, tied, key=lambda removal: removal.count)
        reached[method] = Reached(complete, overlap)
    return reached


def minority(design: Design) -> Removal:
    direction = np.zeros(design.rank, dtype=object)
    direction[0] = 1 if design.weights @ design.signs >= 0 else -1
    return Removal.along(design, direction, strict=True)


@dataclass(frozen=True)
class Sample:
    """Rows to search on, in the coordinates of the design's frame, whose first is the intercept."""

    rows: Floats
    signs: Floats
    weights: Ints

    @classmethod
    def of(cls, design: Design, positions: Ints | slice = slice(None)) -> "Sample":
        rows = design.frame.rows[positions]
        return cls(rows, design.signs[positions], design.weights[positions])

    def cuts(self, directions: Floats, strict: bool) -> tuple[Ints, Floats]:
        """Give each direction its best intercept and orientation. The counts are estimates."""
        step = max(1, _CELLS_AT_ONCE // len(self.rows))
        starts = range(0, len(directions), step)
        parts = [self._cuts(directions[start : start + step], strict) for start in starts]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def best(self, directions: Floats, strict: bool) -> Floats:
        counts, cut = self.cuts(directions, strict)
        return cut[np.argmin(counts)]

    def _cuts(self, directions: Floats, strict: bool) -> tuple[Ints, Floats]:
        slopes = directions[:, 1:]
        scores = (slopes @ self.rows[:, 1:].T) * self.signs
        order = np.argsort(scores, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        reach = np.abs(scores).max(axis=1, keepdims=True) + 1e-100
        scores = np.hstack([-3 * reach, scores, 3 * reach])
        is_gap = np.diff(scores, axis=1) > _TIE * reach
        below = np.zeros((2, *is_gap.shape), dtype=np.int64)
        for side, sign in enumerate((1, -1)):
            np.cumsum((self.weights * (self.signs == sign))[order], axis=1, out=below[side, :, 1:])
        above = below[::-1, :, -1:] - below[::-1]
        if strict:
            levels, allowed = (scores[:, :-1] + scores[:, 1:]) / 2, is_gap
        else:
            # The cut runs through the tied rows before a gap, and they cost nothing.
            below = np.maximum.accumulate(below * is_gap, axis=2)[:, :, :-1]
            above, levels, allowed = above[:, :, 1:], scores[:, 1:-1], is_gap[:, 1:]
            allowed = allowed & is_gap[:, 1:-1].any(axis=1, keepdims=True)
        losses = np.where(allowed, below + above, self.weights.sum())
        each = np.arange(len(directions))
        places = losses.argmin(axis=2)
        counts = np.take_along_axis(losses, places[:, :, None], axis=2)[:, :, 0]
        reverse = counts.argmin(axis=0)
        intercepts = -levels[each, places[reverse, each]] / (self.rows[0, 0] * self.signs[0])
        cut = np.column_stack([intercepts, slopes]) * (1 - 2 * reverse)[:, None]
        return counts[reverse, each], cut


def _strict_removal(design: Design, coordinates: Floats) -> Removal:
    return Removal.along(design, design.frame.direction(coordinates), strict=True)


def _tied_removal(design: Design, coordinates: Floats) -> Removal | None:
    """Make exact the ties that the direction has in floats, if some hyperplane holds them all."""
    scores = design.frame.rows @ coordinates
    tied = np.abs(scores) <= 10 * _TIE * np.abs(scores).max()
    basis = row_space(design.rows[tied])[1]
    if not basis.shape[1]:
        return None
    frame = Frame(design.rows, basis)
    direction = frame.direction(frame.rows.T @ scores)
    return Removal.along(design, direction, strict=False) if direction.any() else None


class Approximations:
    def __init__(self, design: Design, positions: Ints) -> None:
        self._sample = Sample.of(design, positions)
        signs = self._sample.signs
        features = design.rows[positions, 1:] * signs[:, None]
        self._matrix = Standardized.of(features, np.arange(design.rank - 1)).matrix
        self._responses = (signs + 1) / 2
        self._weights = self._sample.weights.astype(np.float64)
        self._to_frame: np.ndarray = np.linalg.lstsq(
            self._sample.rows, self._matrix * signs[:, None]
        )[0].T

    @cached_property
    def _logistic(self) -> LogisticFit:
        return fit_logistic(
            self._matrix, self._responses, self._weights, iterations=_FISHER_SCORING_STEPS
        )

    def single_features(self) -> Floats:
        return self._to_frame

    def logistic(self) -> Floats:
        """b: the maximum likelihood estimate, or where Fisher scoring stops if there is none."""
        return self._logistic.coefficients[None] @ self._to_frame

    def search(self) -> Floats:
        """h: from b, keep zeroing a component or moving it by up to three standard errors."""
        theta = self._logistic.coefficients
        errors = np.sqrt(np.abs(np.diag(np.linalg.pinv(self._logistic.information))))
        steps = np.concatenate([_STEPS_IN_STANDARD_ERRORS, -_STEPS_IN_STANDARD_ERRORS])
        moves = np.concatenate([step * np.diag(errors) for step in steps])
        for _ in range(int(np.clip(2e7 // (len(moves) * len(self._matrix)), 1, _REFINEMENTS))):
            tried = np.vstack([theta, theta - np.diag(theta), theta + moves])
            best = np.argmin(self._sample.cuts(tried @ self._to_frame, strict=True)[0])
            if best == 0:
                break
            theta = tried[best]
        return theta[None] @ self._to_frame

    def svm(self) -> Floats:
        """The linear SVM with C = 10⁵/predictors, as the limit of ever sharper logistic losses."""
        cost = 1e5 / max(self._matrix.shape[1] - 1, 1)
        theta = np.zeros(self._matrix.shape[1])
        for sharpness in 3.0 ** np.arange(8):
            fit = fit_logistic(
                self._matrix,
                self._responses,
                self._weights,
                offset=-sharpness * self._sample.signs,
                ridge=1 / (cost * sharpness),
                start=sharpness * theta,
                iterations=30,
            )
            theta = fit.coefficients / sharpness
        return theta[None] @ self._to_frame

    def discriminant(self) -> Floats:
        """Least squares on the signs has the direction of Fisher's linear discriminant."""
        roots = np.sqrt(self._weights)
        theta = np.linalg.lstsq(self._matrix * roots[:, None], self._sample.signs * roots)[0]
        return theta[None] @ self._to_frame

    def projections(self, count: int, rng: np.random.Generator) -> Floats:
        """B: the normals of hyperplanes through random rows."""
        rows = self._sample.rows
        n, d = rows.shape
        picks = np.array([rng.choice(n, d - 1, replace=False) for _ in range(count)])
        parts = np.array_split(picks, 1 + count * d * d // 2_000_000)
        # The last column of Q is orthogonal to the rows; a copy lets the rest be freed.
        return np.vstack([np.linalg.qr(rows[p].mT, "complete")[0][:, :, -1].copy() for p in parts])


def _sharpened_sigmoid(
    sample: Sample, starts: Floats, rounds: int, rng: np.random.Generator, stop: Callable[[], bool]
) -> Floats:
    """The best direction of every restart. Some begin afresh, others beside the best so far."""
    rows, to_frame = _spread_out(sample)
    weights = (sample.weights / sample.weights.mean()).astype(np.float32)
    pool = _unit(np.linalg.solve(to_frame.T, starts.T).T)
    counts = sample.cuts(pool @ to_frame, strict=True)[0]
    for _ in range(rounds):
        if stop() or counts.min() == 0:
            break
        ranks = (min(len(pool), _POPULATION) * rng.random(_POPULATION) ** 2).astype(int)
        parents = pool[np.argsort(counts, kind="stable")[ranks]]
        spread = np.exp(rng.uniform(np.log(0.03), np.log(1.5), (_POPULATION, 1)))
        thetas = _unit(parents + spread * _unit(rng.normal(size=parents.shape)))
        thetas = _descend(rows, weights, thetas, spread * rng.uniform(0.2, 1, spread.shape), rng)
        found, cut = sample.cuts(thetas @ to_frame, strict=True)
        pool = np.vstack([_unit(np.linalg.solve(to_frame.T, cut.T).T), pool])
        counts = np.concatenate([found, counts])
    return pool[np.argsort(counts, kind="stable")[:_POPULATION]] @ to_frame


def _spread_out(sample: Sample) -> tuple[Floats, Floats]:
    """Coordinates in which the rows, scaled to one length, point evenly in all directions.

    Scaling a row changes no count, and it stops heavy tails from steering the descent.
    """
    rows, d = sample.rows, sample.rows.shape[1]
    to_frame = np.eye(d)
    for _ in range(4):
        rows = _unit(rows)
        values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        whitening = vectors / np.sqrt(values + 1e-6)
        rows, to_frame = rows @ whitening, whitening.T @ to_frame
    return (_unit(rows) * np.sqrt(d)).astype(np.float32), to_frame


def _descend(
    rows: Floats, weights: Floats, starts: Floats, widths: Floats, rng: np.random.Generator
) -> Floats:
    """Steps with momentum on the sphere, which shrink along with the sigmoid's width."""
    thetas, velocity = starts.astype(np.float32), np.zeros(starts.shape, dtype=np.float32)
    best, fewest = thetas.copy(), np.full(len(thetas), np.inf)
    weighted, across = rows * weights[:, None], np.ascontiguousarray(rows.T)
    shrink = (_FINAL_WIDTH / widths) ** (1 / _STEPS)
    pace = np.exp(rng.uniform(np.log(0.03), np.log(0.5), widths.shape))
    for step in range(_STEPS):
        width = (widths * shrink**step).astype(np.float32)
        margins = (thetas / width) @ across
        errors = (margins <= 0) @ weights
        improved = errors < fewest
        best[improved], fewest[improved] = thetas[improved], errors[improved]
        # The slope of the sigmoid m/√(1 + m²), whose long tails let far rows still count.
        np.square(margins, out=margins)
        margins += 1
        gradient = (1 / (margins * np.sqrt(margins))) @ weighted
        gradient -= thetas * (gradient * thetas).sum(axis=1, keepdims=True)
        velocity = 0.9 * velocity + _unit(gradient)
        thetas = _unit(thetas + (pace * width).astype(np.float32) * velocity)
    return best.astype(np.float64)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)
