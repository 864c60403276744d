"""What each kind computes for three or more classes."""
