"""What the parts of an audit say together, and what to do about it."""

import math
from collections.abc import Iterator, Sequence

from api_schemas.audit import Audit, AuditPart
from api_schemas.datasets import Dataset
from api_schemas.kinds.influence import InfluenceResult
from api_schemas.kinds.overlap import OverlapResult
from breakdown.reports.wording import THREATS, TRUNCATED, bad_rows, proved_safe, row_names, rows_of
from breakdown.wording import counted, joined, listed
from service.audit.flags import after_one_bracket
from service.audit.parts import Cell, cells_of, grouped, result_of

# A comparison shows no witness, so it leaves out the warnings about one.
_ABOUT_A_WITNESS = ("constant_witness", "witness_not_categorical")


def conclude(dataset: Dataset, parts: list[AuditPart], test: Dataset | None = None) -> Audit:
    cells = cells_of(parts)
    only = cells[0].result if len(parts) == 1 else None
    if only:
        advice = [*after_one_bracket(cells[0].request, only)]
    else:
        advice = [*_model_advice(cells), *_table_advice(parts), *_next_steps(cells)]
    return Audit(
        dataset=dataset,
        summary=only.summary if only else _summary(cells, parts),
        verdict=only.verdict if only else None,
        verdict_reason=only.verdict_reason if only else None,
        complete=all(part.result for part in parts),
        result=only,
        parts=parts,
        warnings=_warnings(parts, () if only else _ABOUT_A_WITNESS),
        advice=advice,
        test_dataset=test,
    )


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


def _summary(cells: Sequence[Cell], parts: Sequence[AuditPart]) -> str:
    """The first model that has an answer stands for the table; the advice compares the rest."""
    sentences = []
    for name, own in list(grouped([cell for cell in cells if cell.result], "name").items())[:1]:
        uppers = {cell.threat: cell.result.rows_upper for cell in own if cell.result}
        shown = [bad_rows(count, threat) for threat, count in uppers.items() if count is not None]
        proved = [bad_rows(cell.safe, cell.threat) for cell in own if cell.safe]
        if shown:
            sentences.append(f"The {name} model can be broken by {', or '.join(shown)}.")
        if proved:
            subject = "It" if shown else f"The {name} model"
            sentences.append(f"{subject} is proved to survive {', or '.join(proved)}.")
    if missing := sum(part.result is None for part in parts):
        sentences.append(f"{missing} of {counted(len(parts), 'check')} gave no answer.")
    return " ".join(sentences)


def _warnings(parts: Sequence[AuditPart], left_out: Sequence[str]) -> list[str]:
    results = [part.result for part in parts if part.result]
    messages = [TRUNCATED] if any(result.truncated for result in results) else []
    messages += [w.message for r in results for w in r.warnings if w.code not in left_out]
    return list(dict.fromkeys(messages))


def _model_advice(cells: Sequence[Cell]) -> Iterator[str]:
    by_threat = grouped([cell for cell in cells if cell.result], "threat")
    fragile = [
        c.name for c in by_threat.get("arbitrary", []) if c.result and c.result.rows_upper == 1
    ]
    if fragile:
        yield (
            f"Reject or clip extreme values before training with the {joined(fragile, 'or')} "
            "loss: a single wild row breaks the model."
        )
    for threat, rivals in by_threat.items():
        if len(rivals) > 1:
            yield _ranking(threat, rivals)


def _ranking(threat: str, rivals: Sequence[Cell]) -> str:
    """One loss beats another only if its proof lies above the other's witness."""
    best = max(rivals, key=lambda cell: cell.safe)
    if best.result is None or not best.safe:
        return f"Against {THREATS[threat]}, nothing is proved safe for any of these losses."
    beaten = [
        cell.name
        for cell in rivals
        if cell.result
        and cell.result.rows_upper is not None
        and cell.result.rows_upper <= best.safe
    ]
    proof = f"It is proved to survive {rows_of(proved_safe(best.result), best.result.n_rows)}"
    if beaten:
        return (
            f"Against {THREATS[threat]}, prefer the {best.name} loss to {joined(beaten, 'or')}. "
            f"{proof}, which is enough to break {'them' if beaten[1:] else 'that one'}."
        )
    return (
        f"Against {THREATS[threat]}, the {best.name} loss has the strongest guarantee. {proof}, "
        "though the others may do as well."
    )


def _table_advice(parts: Sequence[AuditPart]) -> Iterator[str]:
    overlap, influence = result_of(parts, OverlapResult), result_of(parts, InfluenceResult)
    if overlap and not overlap.mle_exists:
        yield "Keep a penalty (λ above 0): without one, logistic regression has no finite fit here."
        if overlap.separating_features:
            names = listed(overlap.separating_features, 5)
            yield (
                f"Look at {names}: a column that separates rows on its own is a rare level, or "
                "leaks the label."
            )
    if influence:
        names = listed([row.row_id or str(row.row_index) for row in influence.rows], 5)
        yield (
            f"Check rows {names} for mistakes. They move the model most: up to "
            f"{max(row.angle_degrees for row in influence.rows):.2g}° for one row."
        )
        for group in influence.groups[:1]:
            names = listed(row_names(group.row_indices, group.row_ids, group.counts))
            yield (
                f"Check the like rows {names} too. Together they turn the model by "
                f"{group.angle_degrees:.2g}°, and one alone by {group.alone_degrees:.2g}°."
            )


def _next_steps(cells: Sequence[Cell]) -> Iterator[str]:
    if any(
        cell.request.effort == "quick" and cell.result and 2 * cell.result.rows_lower < upper
        for cell in cells
        if (upper := (cell.result and cell.result.rows_upper) or 0)
    ):
        yield "To narrow a wide range, name its --loss and --contamination: that searches harder."
    # The user's own --rho and --radius stay on the command, and not every cell can take them.
    fitting = [c for c in cells if c.request.model.rho == cells[0].request.model.rho]
    fitting = [c for c in fitting if getattr(c.request.contamination, "radius", None)] or fitting
    proved = next((cell for cell in fitting if cell.safe), None)
    if proved and proved.result:
        yield (
            "To gate a pipeline, name your model and the share of bad rows it must survive, as in "
            f"--loss {proved.request.model.loss} --contamination {proved.threat} "
            f"--tolerate {_rounded_down(proved.safe / proved.result.n_rows)}"
        )


def _rounded_down(fraction: float) -> str:
    """To one significant digit."""
    places = -math.floor(math.log10(fraction))
    return f"{math.floor(fraction * 10**places) / 10**places:.{places}f}"
