"""An audit's parts, sorted by what they found, and the reasons and assumptions that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from breakdown.api_schemas.audit import AuditPart
from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.reports.wording import proved_safe
from breakdown.results.sentences import short_name
from breakdown.wording import listed

Result = TypeVar("Result")


@dataclass(frozen=True)
class Cell:
    """One model under one contamination. `result` is None if its job failed."""

    request: BreakdownRequest
    result: BreakdownResult | None

    @property
    def asked(self) -> Contamination:
        assert self.request.contamination is not None
        return self.request.contamination

    @property
    def threat(self) -> str:
        return self.asked.type

    @property
    def name(self) -> str:
        return short_name(self.request.model)

    @property
    def safe(self) -> int:
        return proved_safe(self.result) if self.result else 0

    def span(self) -> str:
        if self.result is None:
            return "no answer"
        lower, upper = self.result.rows_lower, self.result.rows_upper
        verdict = f"{self.result.verdict}: " if self.result.verdict else ""
        if upper is None:
            return f"{verdict}{lower:,} or more"
        return verdict + (f"{upper:,}" if lower >= upper else f"{lower:,} to {upper:,}")


def cells_of(parts: Sequence[AuditPart]) -> list[Cell]:
    return [
        Cell(part.request, part.result if isinstance(part.result, BreakdownResult) else None)
        for part in parts
        if isinstance(part.request, BreakdownRequest)
    ]


def grouped(cells: Sequence[Cell], by: str) -> dict[str, list[Cell]]:
    """`by` is `threat` or `name`."""
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(getattr(cell, by), []).append(cell)
    return groups


def result_of(parts: Sequence[AuditPart], kind: type[Result]) -> Result | None:
    return next((part.result for part in parts if isinstance(part.result, kind)), None)


def verdict_reasons(cells: Sequence[Cell]) -> list[str]:
    return [
        f"{cell.name}: {cell.result.verdict}. {cell.result.verdict_reason}"
        for cell in cells
        if cell.result and cell.result.verdict
    ]


def no_proof_reasons(cells: Sequence[Cell]) -> list[str]:
    """Each is said once, with the checks that it is about unless that is all of them."""
    names: dict[str, list[str]] = {}
    for cell in cells:
        if cell.result and cell.result.no_proof_reason:
            name = f"{cell.name} under {cell.asked.traits.name}"
            names.setdefault(cell.result.no_proof_reason, []).append(name)
    return [
        reason if len(checks) == len(cells) else f"For {listed(checks, 4)}: {reason}"
        for reason, checks in names.items()
    ]


def failures(parts: Sequence[AuditPart]) -> list[str]:
    """One sentence for each cause."""
    names: dict[str, list[str]] = {}
    for part in parts:
        if part.error:
            names.setdefault(part.error.detail, []).append(part.name)
    return [f"No answer for {listed(failed, 4)}. {detail}" for detail, failed in names.items()]


def assumptions(parts: Sequence[AuditPart]) -> list[str]:
    results = [cell.result for cell in cells_of(parts) if cell.result]
    return [*dict.fromkeys(each.message for result in results for each in result.assumptions)]
