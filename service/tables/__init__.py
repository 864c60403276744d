"""Reading, encoding and exporting tables."""
