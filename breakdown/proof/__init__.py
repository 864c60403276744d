"""The checker: all that a proved lower bound rests on. It imports no solver."""
