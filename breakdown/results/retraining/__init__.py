"""Makes an answer true of how the model is really trained.

The attacks and the proofs work on a *stand-in*: one objective, whose scaling, class weights and λ
stay as they are on the clean rows. A `Procedure` is the real thing, either our own `fit` of a spec
or the user's estimator. Each witness is replayed through it, and the result reports what it gives.
A proof allows for each `CoveredStep`, and is kept only if the procedure has no `Obstacle`.
"""
