"""Limits on a regression's coefficients and their tests."""
