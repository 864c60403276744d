"""n_complete and n_overlap, each as a proved lower bound and a checked witness."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from breakdown.arrays import Bools
from breakdown.budget import Budget
from breakdown.separation.branching import branch
from breakdown.separation.cone import Cone
from breakdown.separation.design import Design
from breakdown.separation.directions import Removal
from breakdown.separation.exhaustive import block_bounds, enumerated
from breakdown.separation.packing import packing_bound
from breakdown.separation.upper import Method, approximate_counts
from breakdown.separation.witness import Separator, witness_for

Proof = Literal["none_needed", "enumeration", "infeasible_subsets", "branching", "blocks"]


@dataclass(frozen=True)
class RemovalBounds:
    lower: int
    proof: Proof
    witness: Separator

    @property
    def upper(self) -> int:
        return int(self.witness.removed.sum())


@dataclass(frozen=True)
class Counts:
    complete: RemovalBounds
    overlap: RemovalBounds
    methods: dict[Method, tuple[int, int]]


@dataclass
class _Bounds:
    """One count while the searches narrow it."""

    design: Design
    strict: bool
    removed: Bools
    lower: int = 0
    proof: Proof = "none_needed"

    @property
    def upper(self) -> int:
        return int(self.design.weights[self.removed].sum())

    @property
    def is_open(self) -> bool:
        return self.lower < self.upper

    def show(self, removed: Bools | None) -> None:
        if removed is not None and self.design.weights[removed].sum() < self.upper:
            self.removed = removed

    def prove(self, lower: int, proof: Proof) -> None:
        if lower > self.lower:
            self.lower, self.proof = lower, proof

    def narrow_by_subsets(self, guide: Removal, budget: Budget) -> None:
        if self.is_open:
            bound = packing_bound(self.design, guide, self.upper, self.strict, budget)
            self.prove(bound, "infeasible_subsets")
        if self.is_open:
            lower, found = branch(self.design, self.lower, self.upper, self.strict, budget)
            self.prove(lower, "branching")
            self.show(found)

    def bracket(self, n_features: int) -> RemovalBounds:
        witness = witness_for(self.design, n_features, self.removed, self.strict)
        if witness.removed.sum() < self.lower:
            raise ArithmeticError("A witness contradicts the lower bound.")
        return RemovalBounds(self.lower, self.proof, witness)


def removal_counts(
    design: Design, cone: Cone, n_features: int, budget: Budget, *, prove_overlap: bool = True
) -> Counts:
    """`cone` is that of all rows, and settles whether each count is zero."""
    everything = np.ones(len(design.rows), dtype=bool)
    complete, overlap = _Bounds(design, True, everything), _Bounds(design, False, everything)
    complete.prove(int(len(cone.tied) > 0), "infeasible_subsets")
    overlap.prove(int(cone.direction is None), "infeasible_subsets")
    if cone.direction is not None:
        complete.show(Removal.along(design, cone.direction, strict=True).removed)
        overlap.show(~everything)

    methods = {}
    approximations = approximate_counts(design, budget)
    guide = min((reached.complete for reached in approximations.values()), key=lambda x: x.count)
    for method, reached in approximations.items():
        methods[method] = (reached.complete.count, reached.overlap.count)
        complete.show(reached.complete.removed)
        overlap.show(reached.overlap.removed)

    wanted = [overlap, complete] if prove_overlap else [complete]
    to_beat = (complete.upper, overlap.upper if prove_overlap else 0)
    if complete.is_open or (prove_overlap and overlap.is_open):
        if exact := enumerated(design, *to_beat, budget):
            complete.show(exact.complete)
            overlap.show(exact.overlap)
            for bounds in wanted:
                bounds.prove(bounds.upper, "enumeration")
            methods["enumeration"] = (complete.upper, overlap.upper)
        else:
            by_blocks = block_bounds(design, budget)
            complete.prove(by_blocks[0], "blocks")
            overlap.prove(by_blocks[1], "blocks")
    for bounds in wanted:
        complete.prove(overlap.lower, overlap.proof)
        bounds.narrow_by_subsets(guide, budget)

    budget.progress(0.9, "checking the hyperplanes")
    strict = complete.bracket(n_features)

    if strict.upper <= overlap.upper:
        # A hyperplane without ties can be written in few digits.
        return Counts(strict, RemovalBounds(overlap.lower, overlap.proof, strict.witness), methods)
    return Counts(strict, overlap.bracket(n_features), methods)
