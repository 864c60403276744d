"""The search for a tree of boxes."""

from breakdown.prover.tree.branching import Tree

__all__ = ["Tree"]
