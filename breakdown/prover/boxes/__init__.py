"""The search for a tree of boxes."""
