"""The proof by a tree of boxes, in the symbols of docs/proofs.md.

`claim` says what must stay above a floor, `parabolas` bounds each row's part of it, `check` bounds
their sum over the boxes, and `certificate` holds the hints, none of which is trusted.
"""
