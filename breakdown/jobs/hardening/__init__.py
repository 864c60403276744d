"""The search for a model to train instead: what to try, how to judge it, and where to spend."""
