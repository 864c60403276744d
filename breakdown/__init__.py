"""The mathematics: arrays in, dataclasses out."""
