"""What the parts of an audit say together, and what to do about it."""

import math
import shlex
from collections.abc import Iterator, Sequence

from breakdown.api_schemas.audit import Audit, AuditPart
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds import JobResult
from breakdown.api_schemas.kinds.influence import InfluenceResult
from breakdown.api_schemas.kinds.overlap import OverlapResult
from breakdown.api_schemas.models import Model
from breakdown.reports.terms import penalty_words, scaling_words
from breakdown.reports.wording import THREATS, TRUNCATED, bad_rows, proved_safe, row_names, rows_of
from breakdown.results.gate import Verdict
from breakdown.service.audit.flags import after_one_bracket, model_flags
from breakdown.service.audit.parts import Cell, cells_of, grouped, result_of
from breakdown.wording import counted, joined, listed

# A comparison shows no witness, so it leaves out the warnings about one.
_ABOUT_A_WITNESS = ("constant_witness", "witness_not_categorical")


def conclude(dataset: Dataset, parts: list[AuditPart], test: Dataset | None = None) -> Audit:
    cells = cells_of(parts)
    only = cells[0].result if len(parts) == 1 else None
    if only:
        advice = [*after_one_bracket(cells[0].request, only)]
    else:
        advice = [*_table_advice(parts)]
        # A gate stops at its verdict, so its brackets rank nothing.
        if cells[0].request.tolerate_fraction is None:
            advice = [*_model_advice(cells), *advice, *_next_steps(cells)]
    verdict, reason = (only.verdict, only.verdict_reason) if only else _worst_verdict(cells)
    return Audit(
        dataset=dataset,
        summary=only.summary if only else _summary(cells, parts),
        verdict=verdict,
        verdict_reason=reason,
        complete=all(part.result for part in parts),
        result=only,
        parts=parts,
        warnings=_warnings(parts, () if only else _ABOUT_A_WITNESS),
        advice=advice,
        test_dataset=test,
    )


def outcome_of(result: JobResult) -> Verdict | None:
    """What the exit code follows. A search with no criterion fails only if it finds no model."""
    if result.kind == "harden" and result.model is None:
        return "fail"
    return getattr(result, "verdict", None)


def _worst_verdict(cells: Sequence[Cell]) -> tuple[Verdict | None, str | None]:
    """A pipeline that names no loss must not pass on the strength of one that it does not train."""
    if cells[0].request.tolerate_fraction is None:
        return None, None
    names: dict[Verdict, list[str]] = {"fail": [], "inconclusive": [], "pass": []}
    for cell in cells:
        names[(cell.result and cell.result.verdict) or "inconclusive"].append(cell.name)
    found = {verdict: joined(losses) for verdict, losses in names.items() if losses}
    tally = "; ".join(f"{verdict} for {losses}" for verdict, losses in found.items())
    return next(iter(found)), f"With no --loss, this is the worst of the verdicts: {tally}."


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
            name = f"{cell.name} under {THREATS[cell.threat]}"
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
            sentences.append(f"{subject} is proved not to be broken by {', or '.join(proved)}.")
    sentences.append(_settings(cells))
    if missing := sum(part.result is None for part in parts):
        sentences.append(f"{missing} of {counted(len(parts), 'check')} gave no answer.")
    return " ".join(sentences)


def _settings(cells: Sequence[Cell]) -> str:
    models = [cell.request.model for cell in cells]
    subject = "Each model" if len(grouped(cells, "name")) > 1 else "The model"
    scalings = " or ".join(dict.fromkeys(map(scaling_words, models)))
    return f"{subject} has {penalty_words(models[0])}, with {scalings}."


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
        and not (cell.result and cell.result.no_proof_reason)
    ):
        yield (
            "To narrow a wide range, name its --loss and --contamination, with "
            f"{_setting_flags(cells[0].request.model)} --effort standard: that searches harder."
        )
    # The user's own --rho and --radius stay on the command, and not every cell can take them.
    fitting = [c for c in cells if c.request.model.rho == cells[0].request.model.rho]
    fitting = [c for c in fitting if getattr(c.request.contamination, "radius", None)] or fitting
    proved = next((cell for cell in fitting if cell.safe), None)
    if proved and proved.result:
        model, share = proved.request.model, _rounded_down(proved.safe / proved.result.n_rows)
        # Only the turn was proved, and a gate with no criterion asks for more.
        criterion = " --angle 90" * (proved.request.criterion is None)
        yield (
            "To gate a pipeline, name your model and the share of bad rows it must survive, as in "
            f"--loss {model.loss} {_setting_flags(model)} --contamination {proved.threat}"
            f"{criterion} --tolerate {share}"
        )


def _setting_flags(model: Model) -> str:
    """The penalty and the scaling, which are a comparison's own unless the user gave them."""
    scaling = None if model.standardize in ("fixed", False) else model.standardize
    unset = {"regularization": None, "C": None, "standardize": scaling}
    return shlex.join(model_flags(model, model.model_copy(update=unset)))


def _rounded_down(fraction: float) -> str:
    """To one significant digit."""
    places = -math.floor(math.log10(fraction))
    return f"{math.floor(fraction * 10**places) / 10**places:.{places}f}"
