"""Requests and results of the v1 API. It is imported as `breakdown.api_schemas`."""
