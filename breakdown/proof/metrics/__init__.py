"""The metrics that are no share of right rows. `criteria/metrics.py` says what a metric is."""
