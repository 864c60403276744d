"""What the parts of an audit say together, and what to do about it."""

import math
import shlex
from collections.abc import Iterator, Sequence

from breakdown.api_schemas.audit import Audit, AuditPart
from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.criteria import Criterion, MetricCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import trained_in
from breakdown.api_schemas.kinds import JobResult
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.influence import InfluenceResult
from breakdown.api_schemas.kinds.overlap import OverlapResult
from breakdown.api_schemas.models import Model, TransformConstants
from breakdown.reports.wording import (
    TRUNCATED,
    penalty_words,
    row_names,
    rows_of,
    scaling_words,
)
from breakdown.results.brackets import Verdict
from breakdown.results.phrases import bad_rows, suspects
from breakdown.service.audit.parts import Cell, cells_of, grouped, result_of
from breakdown.wording import counted, joined, listed

_NUMBERS = ("regularization", "C", "l1_ratio", "intercept_scaling", "threshold")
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
        if cells[0].request.tolerate_fraction is None and not cells[0].request.refitted:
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


def _summary(cells: Sequence[Cell], parts: Sequence[AuditPart]) -> str:
    """The first model that has an answer stands for the table; the advice compares the rest."""
    sentences = []
    for name, own in list(grouped([cell for cell in cells if cell.result], "name").items())[:1]:
        uppers = [(cell.asked, cell.result.rows_upper) for cell in own if cell.result]
        shown = [bad_rows(count, threat) for threat, count in uppers if count is not None]
        proved = [bad_rows(cell.safe, cell.asked) for cell in own if cell.safe]
        if shown:
            sentences.append(f"The {name} model can be broken by {', or '.join(shown)}.")
        if proved:
            subject = "It" if shown else f"The {name} model"
            sentences.append(f"{subject} is proved not to be broken by {', or '.join(proved)}.")
    if not sentences and cells[0].request.refitted and all(cell.result for cell in cells):
        sentences.append(f"No bad rows were found that break the {cells[0].name} model.")
    sentences.append(_settings(cells))
    if missing := sum(part.result is None for part in parts):
        sentences.append(f"{missing} of {counted(len(parts), 'check')} gave no answer.")
    return " ".join(filter(None, sentences))


def _settings(cells: Sequence[Cell]) -> str:
    models = [trained_in(cell.request.model) for cell in cells]
    if not isinstance(models[0], Model):
        is_unproved = cells[0].request.is_only_refitted
        return "It was only refitted, and other bad rows may do worse." * is_unproved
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
    against = f"Against {rivals[0].asked.traits.name}{suspects(rivals[0].asked)}"
    best = max(rivals, key=lambda cell: cell.safe)
    if best.result is None or not best.safe:
        return f"{against}, nothing is proved safe for any of these losses."
    beaten = [
        cell.name
        for cell in rivals
        if cell.result
        and cell.result.rows_upper is not None
        and cell.result.rows_upper <= best.safe
    ]
    safe = rows_of(best.safe, best.result.n_rows, best.result.n_groups)
    proof = f"It is proved to survive {safe}"
    if beaten:
        return (
            f"{against}, prefer the {best.name} loss to {joined(beaten, 'or')}. "
            f"{proof}, which is enough to break {'them' if beaten[1:] else 'that one'}."
        )
    return (
        f"{against}, the {best.name} loss has the strongest guarantee. {proof}, "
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
    # The user's --rho, --radius and --within stay on the command, and not every cell takes them.
    fitting = [c for c in cells if c.request.model.rho == cells[0].request.model.rho]
    for limit in ("radius", "within"):
        fitting = [c for c in fitting if getattr(c.request.contamination, limit, None)] or fitting
    proved = next((cell for cell in fitting if cell.safe), None)
    if proved and proved.result:
        total = proved.result.n_groups or proved.result.n_rows
        model, share = proved.request.model, _rounded_down(proved.safe / total)
        # Only the turn was proved, and a gate with no criterion asks for more.
        criterion = " --angle 90" * (proved.request.criterion is None)
        yield (
            "To gate a pipeline, name your model and the share of bad rows it must survive, as in "
            f"--loss {model.loss} {_setting_flags(model)} --contamination {proved.threat}"
            f"{_suspect_flags(proved.asked)}{criterion} --tolerate {share}"
        )


def _suspect_flags(asked: SuspectRows) -> str:
    """The share was proved of these rows alone. With `=`, a class of -1 is not taken for a flag."""
    only = (
        [f"{asked.only.column}={_in_a_list(each)}" for each in asked.only.values]
        if asked.only
        else []
    )
    flags = [("only", each) for each in only] + [("from-class", asked.from_class), ("by", asked.by)]
    words = (f"--{name}={value}" for name, value in flags if value is not None)
    return "".join(f" {shlex.quote(word)}" for word in words)


def _in_a_list(value: object) -> str:
    """As --only reads it."""
    text = str(value)
    return '"' + text.replace('"', '""') + '"' if {*text} & {*',"'} else text


def _setting_flags(model: Model) -> str:
    """The penalty and the scaling, which are a comparison's own unless the user gave them."""
    scaling = None if model.standardize in ("fixed", False) else model.standardize
    unset = {"regularization": None, "C": None, "standardize": scaling, "threshold": None}
    return shlex.join(model_flags(model, model.model_copy(update=unset)))


def _rounded_down(fraction: float) -> str:
    """To one significant digit."""
    places = -math.floor(math.log10(fraction))
    return f"{math.floor(fraction * 10**places) / 10**places:.{places}f}"


def after_one_bracket(asked: BreakdownRequest, result: BreakdownResult) -> Iterator[str]:
    """Of the ideas that were run, only those that pass are advice."""
    for idea in result.recommendations:
        if idea.result is None or idea.result.verdict == "pass":
            words, threat = model_flags(idea.request.model, asked.model), idea.request.contamination
            if threat is not None and threat != asked.contamination:
                words += ["--contamination", threat.type]
            words += ["--effort", idea.request.effort] * (idea.request.effort != asked.effort)
            yield f"{idea.message} ({shlex.join(words)})"
    if (search := result.harden_request) is not None:
        # Without a criterion, harden would look for the best floor instead.
        more = "" if asked.criterion else f" and {_what_failed(search.criterion)} added"
        unknown = " or ".join(["--no-prove"] * (not asked.prove) + ["--tol"] * bool(asked.tol))
        more += f", and without {unknown}" * bool(unknown)
        yield (
            "To search for a model that passes, run this command with harden in place of "
            f"audit{more}."
        )


def _what_failed(criterion: Criterion | None) -> str:
    """Of a gate with no criterion, that is a fall in a metric or else the turn."""
    if not isinstance(criterion, MetricCriterion):
        return "--angle 90"
    whose = [f"--class-value={criterion.class_value}"] * (criterion.class_value is not None)
    return shlex.join(
        ["--metric", criterion.metric, *whose, "--max-drop", _typed(criterion.max_drop)]
    )


def model_flags(wanted: Model, given: Model) -> list[str]:
    """The flags that, added to a command about `given`, make it ask about `wanted`.

    A later flag replaces an earlier one, and `none` takes one back.
    """
    words = ["--loss", wanted.loss] * (wanted.loss != given.loss)
    rho, before = (1 if each.rho is None else each.rho for each in (wanted, given))
    words += ["--rho", _typed(rho)] * (rho != before)
    for name in _NUMBERS:
        if (value := getattr(wanted, name)) != getattr(given, name):
            words += [f"--{name.replace('_', '-')}", _typed(value)]
    if wanted.regularization_grid != given.regularization_grid:
        words += ["--regularization-grid", "none", *map(_typed, wanted.regularization_grid or ())]
    if wanted.fit_intercept != given.fit_intercept:
        words.append("--fit-intercept" if wanted.fit_intercept else "--no-fit-intercept")
    return [*words, *_column_flags(wanted, given), *_weight_flags(wanted, given)]


def _typed(value: float | None) -> str:
    return "none" if value is None else str(value).removesuffix(".0")


def _column_flags(wanted: Model, given: Model) -> list[str]:
    """Constants that the user did not give are the table's own, and `fixed` gives them again."""
    name, words = wanted.transform_name(), list[str]()
    same = name == given.transform_name()
    if wanted.has_frozen_scaling():
        words += ["--standardize", "fixed"] * (not (same and given.has_frozen_scaling()))
    elif wanted.standardize is False:
        words += ["--no-standardize"] * (given.standardize is not False)
    elif given.standardize not in (None, True):
        words.append("--standardize=true")
    is_fixed = "fixed" in words or (given.standardize == "fixed" and not words)
    if isinstance(wanted.transform, TransformConstants) and not is_fixed:
        constants = wanted.transform.model_dump_json()
        return words + ["--transform", constants] * (wanted.transform != given.transform)
    return words + ["--transform", name or "none"] * (not same)


def _weight_flags(wanted: Model, given: Model) -> list[str]:
    weights = wanted.class_weight
    if weights == given.class_weight:
        return []
    if not isinstance(weights, dict):
        return ["--class-weight", weights or "none"]
    # With `=`, a class such as -1 is not taken for a flag.
    pairs = [f"--class-weight={name}={weight!r}" for name, weight in weights.items()]
    return ["--class-weight", "none"] * bool(given.class_weight) + pairs
