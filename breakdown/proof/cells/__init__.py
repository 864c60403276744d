"""The proof by shrinking ellipsoids, in the symbols of docs/ellipsoids.md.

`terms` bounds each row's part of the inequality that a minimiser obeys, `cell` turns their sum into
a smaller ellipsoid, and `walk` follows a certificate's tree of such steps.
"""
