"""One replication of a PAB study: each model, refitted from scratch at each level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.attack.plans import advance, openings
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.fitting import Fitted
from breakdown.gap import find_gap
from breakdown.multistart import minima_along
from breakdown.predictor import Predictor
from breakdown.problem import degrees_of
from breakdown.question import Contamination
from breakdown.scenarios import Rows, Split
from breakdown.space import Scaling, build_space
from breakdown.spec import ModelSpec

_Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Perturbation:
    type: Literal["label_flip", "outlier", "adversarial"]
    levels: Sequence[float]
    """Rows, or an outlier's severity."""
    count: int = 1
    contamination: Contamination = "label_flip"


class Outcome(NamedTuple):
    broken: bool
    test_error: float
    norm: float
    angle_degrees: float
    regularization: float
    converged: bool


def replicate(
    split: Split, specs: Sequence[ModelSpec], perturbation: Perturbation, rng: np.random.Generator
) -> list[list[Outcome]]:
    """For each model, for each level. All share the split and the rows that are flipped."""
    flip_order = rng.permutation(len(split.train.signs))
    trials = [_Trial(split, spec) for spec in specs]
    return [
        [trial.outcome(rows) for rows in trial.contaminated(perturbation, flip_order)]
        for trial in trials
    ]


class _Trial:
    """The scaling and the class weights are fixed on the clean training rows."""

    def __init__(self, split: Split, spec: ModelSpec) -> None:
        self.split, self.spec = split, spec
        self.scaling = Scaling.of(split.train.features, spec.standardize)
        self.unit = Scaling.of(split.train.features, False)
        self.train, self.tune, self.test = (
            Rows(self.scaling.apply(rows.features), rows.signs)
            for rows in (split.train, split.tune, split.test)
        )
        self.class_weights = spec.class_weights(self.train.signs)
        self.clean = self._fit(self.train)
        self.reference = self._reference()

    def _fit(self, rows: Rows) -> Fitted:
        spec = self.spec
        space = build_space(rows.features, self.unit, spec.kernel, spec.l1_ratio == 0)
        problem, grid = (
            spec.problem(space, rows.signs, self.class_weights),
            spec.grid(len(rows.signs)),
        )
        path, chosen = minima_along(problem, grid), 0
        if len(grid) > 1:
            thetas = np.array([solution.theta for solution in path])
            scores = thetas[:, :1] + thetas[:, 1:] @ space.embed(self.tune.features).T
            chosen = int(np.argmin(np.count_nonzero((scores > 0) != (self.tune.signs > 0), axis=1)))
        tuned = replace(problem, regularization=grid[chosen])
        return Fitted(space, tuned, self.class_weights, path[chosen])

    def _reference(self) -> Predictor:
        clean, kernel = self.clean.space.predictor(self.clean.solution.theta), self.spec.kernel
        # γ is the Gaussian kernel's alone.
        bayes = self.split.bayes.get(replace(kernel, gamma=1.0))
        if (
            bayes is None
            or len(clean.landmarks)
            or (kernel.type != "linear" and self.spec.standardize)
        ):
            return clean
        return replace(
            clean, coefficients=bayes * (self.scaling.scale if kernel.type == "linear" else 1)
        )

    def contaminated(self, perturbation: Perturbation, flip_order: Ints) -> Iterator[Rows]:
        attacked = self._attacked(perturbation) if perturbation.type == "adversarial" else {}
        for level in perturbation.levels:
            if level == 0 or perturbation.type == "adversarial":
                yield attacked.get(level, self.train)
            elif perturbation.type == "outlier":
                features = self.split.with_outliers(level, perturbation.count)
                yield Rows(self.scaling.apply(features), self.train.signs)
            else:
                signs = self.train.signs.copy()
                signs[flip_order[: int(level)]] *= -1
                yield Rows(self.train.features, signs)

    def _attacked(self, perturbation: Perturbation) -> dict[float, Rows]:
        budget = Budget("quick")
        try:
            gap = find_gap(self.clean, "euclidean", budget).under(perturbation.contamination)
        except MethodError:
            # A constant fit has no direction to attack, and counts as broken as it is.
            return {}
        campaign, position = next(openings(gap, budget))
        attacked = {}
        for level in sorted(set(perturbation.levels) - {0}):
            position = advance(campaign, position, int(level), rounds=4)
            features = position.corruption.overwrite(self.train.features)
            attacked[level] = Rows(features, position.corruption.signs(self.train.signs))
        return attacked

    def outcome(self, rows: Rows) -> Outcome:
        fitted = self.clean if rows is self.train else self._fit(rows)
        solution = fitted.solution
        predictor = fitted.space.predictor(solution.theta)
        cosine = predictor.cosine(self.reference)
        wrong = (predictor.scores_of_standardized(self.test.features) > 0) != (self.test.signs > 0)
        return Outcome(
            broken=cosine <= 0,
            test_error=np.count_nonzero(wrong) / len(wrong),
            norm=math.sqrt(solution.beta @ solution.beta),
            angle_degrees=degrees_of(cosine),
            regularization=fitted.problem.regularization,
            converged=solution.converged,
        )


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95%."""
    share, prior = successes / trials, _Z_95**2 / trials
    middle = (share + prior / 2) / (1 + prior)
    half = _Z_95 * math.sqrt((share * (1 - share) + prior / 4) / trials) / (1 + prior)
    return min(share, max(0.0, middle - half)), max(share, min(1.0, middle + half))


def mean_interval(values: Floats) -> tuple[float, float]:
    """At 95%, within 0 and 1."""
    half = _Z_95 * values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return max(0.0, float(values.mean() - half)), min(1.0, float(values.mean() + half))
