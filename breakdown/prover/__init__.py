"""The search for certificates. Nothing here is trusted: the checker has the last word."""
