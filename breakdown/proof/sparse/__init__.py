"""Limits on every refit of sparse or wide rows, from lines below each row's part of one derivative.

docs/proofs.md derives them, under "Sparse and wide rows".
"""
