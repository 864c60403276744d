"""The steps of training that bad rows change, besides the final minimisation.

`statistics` bounds what each one estimates, and `drift` says what that does to the objective.
docs/proofs.md has the arguments, under "Steps that are trained again".
"""
