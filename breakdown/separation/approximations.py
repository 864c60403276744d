"""Directions from the methods that Christmann compares: B, b, h, the SVM and LDA.

Each is returned in the coordinates of the design's frame.
"""

from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.separation.design import Design
from breakdown.separation.directions import Sample
from breakdown.separation.logistic import LogisticFit, Standardized, fit_logistic

_FISHER_SCORING_STEPS = 25
_STEPS_IN_STANDARD_ERRORS = np.array([0.25, 0.5, 1, 1.5, 2, 2.5, 3])
_REFINEMENTS = 20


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
