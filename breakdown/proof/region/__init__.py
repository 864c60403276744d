"""The checker of a region that holds every minimiser after m bad rows, for a convex loss.

`centre` states the problem about the fit, `slopes` encloses each row's change of slope on its
interval, `box` sums the rows' maxima, `ellipsoid` and `directions` turn those sums into bounds, and
`region` checks that the intervals prove themselves. docs/proofs.md has the argument.
"""
