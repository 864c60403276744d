"""A fitted model of several classes that scores new rows. It needs no solver."""

import io
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.predictor import Predictor


@dataclass(frozen=True)
class ClassPredictor:
    each: tuple[Predictor, ...]
    """One for each class. They are `logistic` if the model is multinomial."""

    def scores(self, features: Floats) -> Floats:
        return np.column_stack([one.scores(features) for one in self.each])

    def probabilities(self, scores: Floats) -> Floats | None:
        if not self.each[0].logistic:
            return None
        return np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        np.savez(content, *(np.frombuffer(one.to_bytes(), np.uint8) for one in self.each))
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "ClassPredictor":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return cls(tuple(Predictor.from_bytes(arrays[name].tobytes()) for name in arrays))
