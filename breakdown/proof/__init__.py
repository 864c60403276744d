"""The checker: all that a proved lower bound rests on. It imports no solver.

`claim` says what must stay above a floor, `parabolas` bounds each row's part of it, `check` bounds
their sum over a tree of boxes, and `certificate` holds the hints, none of which is trusted.
"""
