"""Real services, faults and tables to measure on. The tests use them too."""
