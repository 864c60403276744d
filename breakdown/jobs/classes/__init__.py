"""The recipes for several classes."""
