"""The checker of the argument `boxes`, which rules out a half-space by a tree of boxes.

`claim` says what must stay above a floor and bounds each row's part of it. `check` bounds their sum
over the boxes. docs/proofs.md has the argument and its symbols.
"""
