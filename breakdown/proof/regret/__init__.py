"""The checker of the argument `regret`, which counts the training rows that any refit gets wrong.

At a refit θ, the gradient times θ − θ⁺ is 0 for any *rival* θ⁺. `terms` bounds each row's part of
that sum, `stopping` a solver's residual, and `count` how many rows can be wrong before it is
positive. docs/proofs.md has the argument and its symbols.
"""
