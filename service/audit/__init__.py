"""An audit: the jobs that one table gets, and what their results say together."""
