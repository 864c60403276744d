"""A question about sparse rows, whose probes are sparse too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats
from breakdown.model.full_columns import centred_where_full
from breakdown.model.sparse import (
    SparseProblem,
    SparseSpace,
    squared,
    squared_lengths,
    with_entries,
)
from breakdown.proof.binary import Question
from breakdown.proof.limits import Probes


def signed_rows(rows: Any, signs: Floats) -> Any:
    if not sparse.issparse(rows):
        return rows * signs[:, None]
    return with_entries(rows, rows.data * np.repeat(signs, np.diff(rows.indptr)))


@dataclass(frozen=True)
class SparseProbes(Probes):
    vectors: Any

    def __len__(self) -> int:
        return len(self.outside)

    def __getitem__(self, places: Any) -> "SparseProbes":
        return SparseProbes(self.vectors[places], self.outside[places])

    def __neg__(self) -> "SparseProbes":
        return SparseProbes(-self.vectors, self.outside)

    def signed(self, signs: Floats) -> "SparseProbes":
        return SparseProbes(signed_rows(self.vectors, signs), self.outside)

    @cached_property
    def sizes(self) -> tuple[Floats, Floats]:
        intercept = 1.0 * (np.arange(self.vectors.shape[1]) == 0)
        return np.abs(self.vectors @ intercept), np.sqrt(squared(self.vectors) @ (1 - intercept))

    def dense(self) -> Floats:
        return self.vectors.toarray()


def _probes(vectors: Any) -> Probes:
    """A single one is as short as θ, and criteria take it for an array."""
    outside = np.zeros(vectors.shape[0])
    return (
        Probes(vectors.toarray(), outside) if len(outside) == 1 else SparseProbes(vectors, outside)
    )


@dataclass(frozen=True)
class SparseQuestion(Question):
    space: SparseSpace
    problem: SparseProblem

    def scores_at(self, inputs: Any) -> Probes:
        ones = sparse.csr_array(np.ones((inputs.shape[0], 1)))
        return _probes(sparse.hstack([ones, sparse.csr_array(inputs)], "csr"))

    def coefficients_at(self, columns: Sequence[int]) -> Probes:
        size = self.problem.dimension
        return _probes(sparse.eye_array(size, size + 1, k=1, format="csr")[list(columns)])

    @cached_property
    def metric_stretch(self) -> float:
        if self.metric == "euclidean":
            return 1.0
        return float(np.sqrt(np.mean(self.problem.lengths**2)))

    @cached_property
    def distances(self) -> Floats:
        rows, centre = centred_where_full(self.problem.features)
        mean = self.mean_input - centre
        squares = squared_lengths(rows) - 2 * (rows @ mean) + mean @ mean
        return np.sqrt(np.maximum(squares, 0))

    @property
    def longest_input(self) -> float:
        """Standardised rows would be centred."""
        centred = self.space.scaling.mean.any()
        return float((self.distances if centred else self.problem.lengths).max())
