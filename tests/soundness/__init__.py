"""Tries to refute the answers to tiny random problems: `python -m tests.soundness COUNT [FIRST]`.

Only `product.py` imports the product. The rest works from the manual's definitions, with kernels,
scaling, losses and a solver of its own, so that no mistake can be shared. `--only NAME` searches
for one argument alone, on the problems that `alone.py` gives it. `--steps` puts a scaler, an
imputer, an encoder, balanced weights or a search over C before the model, and trains those too.
"""
