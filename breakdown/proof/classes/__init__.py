"""The trusted code for three or more classes."""
