"""What broken means. Nothing outside this package decides whether a fit is broken."""
