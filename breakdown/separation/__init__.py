"""Separation, overlap and regression depth, decided in exact arithmetic."""

from breakdown.arrays import Floats


def is_separated(features: Floats, signs: Floats) -> bool:
    """Whether the classes are completely or quasi-completely separated."""
    # Imported late: most fits are penalised and never ask.
    from breakdown.separation.cone import cone_of
    from breakdown.separation.design import Design

    return cone_of(Design.of(features, signs)).direction is not None
