"""The checkers of the arguments `plane` and `cover`, which both shrink ellipsoidal cells.

`terms` bounds each row's part of the inequality that a minimiser obeys, `cell` turns their sum into
a smaller ellipsoid, and `walk` follows a certificate's tree of such steps. docs/proofs.md has the
arguments and their symbols.
"""
