"""The search for a region: intervals that close, and multipliers that bound what is asked."""
