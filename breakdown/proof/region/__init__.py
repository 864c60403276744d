"""The checker of the argument `region`, which encloses every minimiser of a convex loss.

`slopes` encloses each row's change of slope on its interval, `box` sums the rows' maxima into
ellipsoids, `directions` bounds single probes, and `region` checks that the intervals prove
themselves. `surface` checks a frustum, with `polynomials` and `moments`, and `counting` bounds the
probes that one model loses. `sites` and `forces` add the steps that are trained again.
docs/proofs.md has the argument and its symbols.
"""
