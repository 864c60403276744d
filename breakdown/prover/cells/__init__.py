"""The search for a tree of shrinking ellipsoids."""
