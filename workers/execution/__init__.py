"""Running one unit: a supervisor holds its lease and watches the process that computes it."""
