"""The checker of the argument `balls`, which limits every refit of sparse or wide rows.

`inequality` sums lines below each row's part of one derivative, `overlaps` bounds what a few rows
add up to, `drift` allows for steps that are trained again, and `limits` answers the criteria.
docs/proofs.md has the argument and its symbols.
"""
