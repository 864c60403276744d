"""The searches for the arguments `plane` and `cover`, by trees of shrinking ellipsoids."""
