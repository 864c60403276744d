"""Thousands of refits at once, for the proof by exhaustion in `proof/refits.py`.

`sets.py` lists the sets of bad rows, and `batch.py` is the problems that they leave. `descents.py`
solves those and is not trusted, since `enclosure.py` bounds how far off it is. `refitting.py` joins
these for one batch, and `fits.py` for all the sets.
"""
