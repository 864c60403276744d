"""What is wrong with a table, gathered so that one answer names it all."""

from dataclasses import dataclass, field

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.wording import listed

_MOST_FAULTS = 100
_MOST_WARNED_COLUMNS = 1000


@dataclass(frozen=True)
class Flaw:
    """A kind of problem. `sentence` has a `{}` for the list of places that have it."""

    code: str
    sentence: str


@dataclass
class Findings:
    _errors: dict[Flaw, list[Fault]] = field(default_factory=dict)
    _warnings: dict[Flaw, list[tuple[str, str]]] = field(default_factory=dict)

    def refuse(self, flaw: Flaw, fault: Fault) -> None:
        """The fault's message is this place's entry in the flaw's list."""
        self._errors.setdefault(flaw, []).append(fault)

    def warn(self, flaw: Flaw, column: str, entry: str) -> None:
        self._warnings.setdefault(flaw, []).append((column, entry))

    def raise_errors(self) -> None:
        """One 422 for everything found so far, under the code of the first."""
        if not self._errors:
            return
        sentences = [
            flaw.sentence.format(listed([fault.message for fault in faults]))
            for flaw, faults in self._errors.items()
        ]
        if len(sentences) > 1:
            numbered = (f"({i}) {sentence}" for i, sentence in enumerate(sentences, 1))
            sentences = [f"The table has {len(sentences)} problems.", *numbered]
        faults = [
            fault.model_copy(
                update={"message": flaw.sentence.format(fault.message), "code": flaw.code}
            )
            for flaw, found in self._errors.items()
            for fault in found[:_MOST_FAULTS]
        ]
        raise ServiceError(422, next(iter(self._errors)).code, " ".join(sentences), faults)

    def notices(self) -> list[Notice]:
        return [
            Notice(
                code=flaw.code,
                message=flaw.sentence.format(listed([entry for _, entry in found])),
                columns=[*dict.fromkeys(column for column, _ in found)][:_MOST_WARNED_COLUMNS],
            )
            for flaw, found in self._warnings.items()
        ]
