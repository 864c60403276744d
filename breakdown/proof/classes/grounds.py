"""The evidence for limits on every minimiser of several classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NoReturn

from breakdown.proof import grounds as binary
from breakdown.proof.classes.gap import PairGaps
from breakdown.proof.classes.limits import ClassLimits, Tightest
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.classes.refits import EveryRefit, Refitter
from breakdown.proof.classes.region import checked_region
from breakdown.proof.classes.sides import SideLimits
from breakdown.proof.hints import in_range, unpacked
from breakdown.proof.rigour import InvalidProof


@dataclass(frozen=True)
class ClassGrounds:
    method: Literal["region", "gap", "sides", "refits"]
    hint: str = ""
    """The method's numbers, as base64 of little-endian 32-bit floats."""
    sides: list[binary.Grounds] = field(default_factory=list)


def checked_limits(
    question: ClassQuestion, rows: int, grounds: Sequence[ClassGrounds], refit: Refitter
) -> ClassLimits:
    """They hold after any number of bad rows up to `rows`. Raises `InvalidProof`."""
    if grounds and rows >= question.most_provable:
        raise InvalidProof("So many bad rows can leave a class with none.")
    checks: dict[str, Callable[[ClassGrounds], ClassLimits]] = {
        "region": lambda each: checked_region(question, rows, in_range(unpacked(each.hint))),
        "gap": lambda each: PairGaps(question, rows, in_range(unpacked(each.hint))),
        "sides": lambda each: _checked_sides(question, rows, each.sides),
        "refits": lambda _: EveryRefit(question, rows, refit),
    }
    try:
        return Tightest(question, [checks[each.method](each) for each in grounds])
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InvalidProof(f"The hints are malformed: {error}") from error


def _checked_sides(question: ClassQuestion, rows: int, sides: list[binary.Grounds]) -> SideLimits:
    problem = question.problem
    if problem.multinomial or len(sides) != problem.n_classes:
        raise InvalidProof("The proof is not of each class against the rest.")
    limits = [
        binary.checked_limits(question.side(place), rows, [grounds], _no_refit)
        for place, grounds in enumerate(sides)
    ]
    return SideLimits(question, limits)


def _no_refit(_: object) -> NoReturn:
    raise InvalidProof("Sets of bad rows are refitted for all classes at once.")
