"""Runs jobs durably. It is imported as `breakdown.workers`."""
