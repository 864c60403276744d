"""Requests and results of the v1 API."""
