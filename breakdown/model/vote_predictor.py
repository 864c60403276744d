"""A fitted vote of a spec's copies. It needs no solver, so the API can load it."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.predictor import ClassPredictor
from breakdown.sparse_rows import as_array


@dataclass(frozen=True)
class SpecCopy:
    """It predicts as a `RobustClassifier` of the same rows does."""

    predictor: ClassPredictor
    """Of two classes, it has only the second's."""
    labels: Ints

    def predict(self, rows: Any) -> Ints:
        first = self.predictor.each[0]
        is_linear = first.kernel.type == "linear" and not first.transform
        scores = self.predictor.scores(rows if is_linear else as_array(rows))
        places = 1 * (scores[:, 0] > first.cut) if len(self.labels) == 2 else scores.argmax(axis=1)
        return self.labels[places]


def vote_scores(tallies: Ints, n_parts: int) -> Floats:
    """Each class's share of the parts. Of two classes, the second's less the first's."""
    return (tallies if tallies.shape[1] != 2 else tallies[:, 1] - tallies[:, 0]) / n_parts


def winners(tallies: Any, precedence: Ints) -> Ints:
    """Of rows × classes. A tie goes to the class with the least `precedence`."""
    order = np.argsort(precedence)
    return order[tallies[:, order].argmax(axis=1)]


@dataclass(frozen=True)
class VotePredictor:
    copies: tuple[SpecCopy, ...]
    precedence: Ints
    """For each class, the label that the copies give it."""
    n_parts: int

    def scores(self, features: Any) -> Floats:
        tallies = np.zeros((features.shape[0], len(self.precedence)), np.int64)
        for copy in self.copies:
            tallies += copy.predict(features)[:, None] == self.precedence
        return vote_scores(tallies, self.n_parts)

    @property
    def cut(self) -> float:
        """Of two classes. It lies just below 0 if the positive class wins a tie."""
        return -0.5 * int(self.precedence[0]) / self.n_parts

    def probabilities(self, scores: Floats) -> None:
        """Shares of a vote are not calibrated."""

    def to_bytes(self) -> bytes:
        each = [(np.frombuffer(c.predictor.to_bytes(), np.uint8), c.labels) for c in self.copies]
        content, arrays = io.BytesIO(), [array for pair in each for array in pair]
        np.savez(content, self.precedence, self.n_parts, *arrays)
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "VotePredictor":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            precedence, n_parts, *rest = arrays.values()
        predictors = (ClassPredictor.from_bytes(each.tobytes()) for each in rest[::2])
        return cls(tuple(map(SpecCopy, predictors, rest[1::2])), precedence, int(n_parts))
