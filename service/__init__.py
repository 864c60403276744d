"""HTTP and the command line. It is imported as `breakdown.service`."""
