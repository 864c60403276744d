"""Tries to refute the answers about small regressions, by statsmodels' refits with dummies."""
