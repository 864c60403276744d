"""A fitted model that scores new rows, and the angle between two such models.

It needs no solver, so the API can load it.
"""

import io
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import ndtr

from breakdown.arrays import Floats, row_blocks
from breakdown.model.kernels import Kernel, Monomials
from breakdown.model.transforms import Transform, transformed

FORMAT_VERSION = 1
_COLUMNS_WORTH_COMPRESSING = 1000
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Predictor:
    center: Floats
    scale: Floats
    kernel: Kernel
    intercept: float
    coefficients: Floats
    """One per landmark if there are any; else per standardised column, or per monomial."""
    landmarks: Floats
    logistic: bool = False
    cut: float = 0.0
    """A row is positive if its score is above this."""
    probit: bool = False
    transform: Transform | None = None
    """It comes before `center` and `scale`."""

    def scores(self, features: Floats) -> Floats:
        """For encoded features in the table's units."""
        if issparse(features):
            coefficients = self.coefficients / self.scale
            return features @ coefficients + (self.intercept - self.center @ coefficients)
        return self.scores_of_standardized(
            (transformed(features, self.transform) - self.center) / self.scale
        )

    def scores_of_standardized(self, inputs: Floats) -> Floats:
        out = np.empty(len(inputs))
        for block in row_blocks(len(inputs), _CELLS_AT_ONCE // len(self.coefficients) + 1):
            out[block] = self._basis(inputs[block]) @ self.coefficients
        return out + self.intercept

    def _basis(self, rows: Floats) -> Floats:
        if len(self.landmarks):
            return self.kernel.between(rows, self.landmarks)
        return rows if self.kernel.type == "linear" else Monomials(self.kernel, rows.shape[1])(rows)

    def probabilities(self, scores: Floats) -> Floats | None:
        """Of the positive class; only the logistic and probit losses have them."""
        if self.probit:
            return ndtr(scores)
        return np.exp(-np.logaddexp(0, -scores)) if self.logistic else None

    def inner(self, other: "Predictor") -> float:
        """The Hilbert space's inner product, for two models of one kernel and scaling."""
        if not len(self.landmarks):
            return float(self.coefficients @ other.coefficients)
        gram = self.kernel.between(self.landmarks, other.landmarks)
        return float(self.coefficients @ gram @ other.coefficients)

    def cosine(self, other: "Predictor") -> float:
        """0 if either model is constant."""
        squares = self.inner(self) * other.inner(other)
        return self.inner(other) / squares**0.5 if squares > 0 else 0.0

    def to_bytes(self) -> bytes:
        header = {
            "version": FORMAT_VERSION,
            "kernel": asdict(self.kernel),
            "intercept": self.intercept,
            "logistic": self.logistic,
            "cut": self.cut,
            "probit": self.probit,
        }
        content = io.BytesIO()
        # A hashed table's arrays are nearly all zeros, whereas landmarks would hardly shrink.
        shrinks = len(self.center) > _COLUMNS_WORTH_COMPRESSING and not len(self.landmarks)
        save = np.savez_compressed if shrinks else np.savez
        of_transform: dict[str, Any] = self.transform.packed() if self.transform else {}
        save(
            content,
            header=json.dumps(header),
            center=self.center,
            scale=self.scale,
            coefficients=self.coefficients,
            landmarks=self.landmarks,
            **of_transform,
        )
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes | memoryview) -> "Predictor":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            header = json.loads(str(arrays["header"]))
            return cls(
                arrays["center"],
                arrays["scale"],
                Kernel(**header["kernel"]),
                header["intercept"],
                arrays["coefficients"],
                arrays["landmarks"],
                header["logistic"],
                header.get("cut", 0.0),
                header.get("probit", False),
                Transform.unpacked(dict(arrays)) if "knots" in arrays else None,
            )


@dataclass(frozen=True)
class ClassPredictor:
    each: tuple[Predictor, ...]
    """One for each class. They are `logistic` if the model is multinomial."""

    def scores(self, features: Floats) -> Floats:
        return np.column_stack([one.scores(features) for one in self.each])

    def scores_of_standardized(self, inputs: Floats) -> Floats:
        return np.column_stack([one.scores_of_standardized(inputs) for one in self.each])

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


def cosine_between(clean: Predictor, other: Predictor) -> float | None:
    """In the clean model's scaling, which the other need not share.

    None for two kernel models that share no space.
    """
    if clean.kernel.type == "linear":
        return _cosine(clean.coefficients, other.coefficients * (clean.scale / other.scale))
    same = clean.kernel == other.kernel and bool(len(clean.landmarks)) == bool(len(other.landmarks))
    same = same and np.array_equal(clean.center, other.center)
    return clean.cosine(other) if same and np.array_equal(clean.scale, other.scale) else None


def correlation(first: Floats, second: Floats, weights: Floats | None = None) -> float:
    """Of two models' scores: the cosine of their angle in the covariance metric."""
    roots = 1.0 if weights is None else np.sqrt(weights)
    one, other = (roots * (each - np.average(each, weights=weights)) for each in (first, second))
    return _cosine(one, other) if np.ptp(first) and np.ptp(second) else 0.0


def cosine_on(rows: Floats, clean: Predictor, other: Predictor) -> float:
    """Two kernel models that share no space are compared by their scores of the clean rows."""
    cosine = cosine_between(clean, other)
    return correlation(clean.scores(rows), other.scores(rows)) if cosine is None else cosine


def _cosine(first: Floats, second: Floats) -> float:
    peaks = np.abs(first).max(initial=0), np.abs(second).max(initial=0)
    if not all(peaks):
        return 0.0
    first, second = first / peaks[0], second / peaks[1]
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
