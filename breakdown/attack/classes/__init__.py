"""Finds and confirms witnesses among three or more classes."""
