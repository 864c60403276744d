"""The report of a `harden` job."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult
from breakdown.reports import Subject
from breakdown.reports.blocks import (
    Block,
    Body,
    Code,
    Folded,
    Grid,
    Plots,
    Section,
    Text,
    long_code,
    request_block,
)
from breakdown.reports.drawing import BLUE, GREY, INK, ORANGE, Plot, legend, percent_ticks
from breakdown.reports.sections import how_to_verify, small_print
from breakdown.reports.tables import (
    candidate_header,
    candidate_rows,
    candidates_title,
    floor_rows,
    how_judged,
    metric_header,
    notable_candidates,
    short_python,
    verdicts_on_test,
)
from breakdown.reports.wording import model_words, threat_meaning
from breakdown.results.phrases import bad_rows, unit, units
from breakdown.results.sentences import weighted_name
from breakdown.wording import joined

_MOST_PYTHON_CHARACTERS = 300
_ONLY_THESE = "The choice is the best of the candidates that were tried. A better model may exist."


def body(request: HardenRequest, result: HardenResult, subject: Subject) -> Body:
    notable, header = notable_candidates(request, result), candidate_header(request)
    lead = _in_python(result)
    lead += [Plots([_frontier_plot(request, result)])] if result.candidates else []
    every = Grid(header, candidate_rows(request, result.candidates), stacked=True)
    tried: list[Block] = [
        Grid(
            header,
            candidate_rows(request, notable),
            how_judged(request, subject.dataset),
            stacked=True,
        ),
        Folded("Every candidate, the best first", [every]),
    ]
    tested: list[Block] = []
    if result.test is not None:
        note = "These rows took no part in the choice."
        floors = floor_rows(result.test)
        if verdicts := verdicts_on_test(result):
            tested.append(Grid(verdicts[0], verdicts[1:]))
        tested.append(Grid(metric_header("the choice on the test rows"), floors, note))
    choice: list[Block] = []
    if result.model is not None:
        choice = [
            Text("Submit it in a breakdown or guarantee job for a witness and a certificate."),
            request_block(result.model),
        ]
    compromises = {"At a higher cost": result.beyond_cost, "For fewer bad rows": result.within_cost}
    instead: list[Block] = [
        Folded(f"{title}: {weighted_name(each.model)}", [request_block(each.model)])
        for title, each in compromises.items()
        if each is not None
    ]
    threat = bad_rows(result.rows_tolerated, request.contamination)
    asked = [
        model_words(request.model) + _tried_beside(request),
        f"The bad rows: up to {units(result.rows_tolerated, request.contamination)}, in a table of "
        f"{result.n_rows:,} rows. {threat_meaning(request.contamination)}",
    ]
    return Body(
        f"Hardening against {threat}: {weighted_name(request.model)}",
        lead,
        [
            Section(candidates_title(notable, result), tried if notable else []),
            Section("On the test rows", tested),
            Section("The choice", choice),
            Section("What could be had instead", instead),
            *small_print(asked, result.assumptions, [_ONLY_THESE]),
            *[how_to_verify(subject)] * (result.model is not None),
        ],
        result.verdict,
        _verdict_reason(result),
    )


def _tried_beside(request: HardenRequest) -> str:
    if request.refitted:
        return " Its votes were tried beside it."
    families = request.families()
    kinds = ["penalties", "class weights"] * bool(families)
    kinds += ["losses"] * any(loss != request.model.loss for loss, _, _ in families)
    kinds += ["transforms"] * any(name for _, _, name in families)
    kinds += ["votes"] * bool(request.vote_parts)
    return f" Other {joined(kinds)} were tried beside it." if kinds else ""


def _verdict_reason(result: HardenResult) -> str:
    if result.model is None:
        return f"No model that was tried will do{' within the cost' * bool(result.beyond_cost)}."
    where = " on the test rows" * bool(result.test and result.test.verdict)
    return f"That is the gate's verdict{where} for the choice: {weighted_name(result.model)}."


def _in_python(result: HardenResult) -> list[Block]:
    if result.python is None:
        return []
    line = short_python(result, _MOST_PYTHON_CHARACTERS)
    blocks: list[Block] = [Code(f"import breakdown{', sklearn' * ('sklearn.' in line)}\n\n{line}")]
    if line != result.python:
        blocks.append(Folded("With the constants", [long_code(result.python)]))
    return blocks


def _frontier_plot(request: HardenRequest, result: HardenResult) -> Plot:
    quality, gated = request.quality(), request.criterion is not None
    frontier = sorted((c for c in result.candidates if c.on_frontier), key=Candidate.proved)
    # Far poorer models would squeeze the frontier into a corner.
    notable = notable_candidates(request, result)
    marked = [getattr(c, quality) for c in notable]
    poorest = min(marked) - max(0.03, (max(marked) - min(marked)) / 2)
    rest = [c for c in result.candidates if not c.on_frontier and getattr(c, quality) >= poorest]
    lowest = 0 if gated else max(min(0.5, *(c.proved() for c in notable)) - 0.05, 0)
    rest = [c for c in rest if c.proved() >= lowest]

    def draw(axes: Axes) -> None:
        def mark(group: Sequence[Candidate], name: str, **style: Any) -> None:
            if group:
                across, up = [getattr(c, quality) for c in group], [c.proved() for c in group]
                axes.plot(across, up, **{"ls": "", "label": name, "clip_on": False, **style})

        mark([c for c in rest if c.verdict != "fail"], "others", marker=".", color=GREY)
        mark([c for c in rest if c.verdict == "fail"], "shown to fail", marker="x", color=GREY)
        mark(frontier, "frontier", marker="o", color=BLUE, ls="-", drawstyle="steps-post")
        ring = {"ms": 9, "mfc": "none", "mew": 1.6}
        mark([c for c in result.candidates if c.own], "yours", marker="s", color=ORANGE, **ring)
        mark(
            [c for c in result.candidates if c.chosen],
            "choice",
            marker="o",
            color=INK,
            **ring | {"ms": 10},
        )
        level, name = (result.rows_tolerated, "must survive") if gated else (0.5, "one class only")
        axes.axhline(level, color=INK, ls=":", lw=1, label=name)
        for own in (c for c in result.candidates if c.own and quality != "cv_accuracy"):
            if request.max_cost is not None:
                least = own.cv_balanced_accuracy - request.max_cost
                axes.axvline(least, color=ORANGE, ls="--", lw=1, label="limit of the cost")
        top = max(level, 1 if gated else 0, *(c.proved() for c in result.candidates))
        axes.set(
            xlabel=f"cross-validated {quality.removeprefix('cv_').replace('_', ' ')}",
            ylabel=f"bad {unit(request.contamination)}s proved safe"
            if gated
            else "proved balanced accuracy",
            ylim=(lowest - 0.04 * (top - lowest), top + 0.08 * (top - lowest)),
        )
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        percent_ticks(axes.xaxis)
        if gated:
            axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        else:
            percent_ticks(axes.yaxis)
        legend(axes)

    note = "Up and to the right is better; the poorest models are left out. "
    note += (
        "Most proofs stop once the verdict is known, so a model may be safer than it is drawn."
        if gated
        else "Only the finalists get the full effort, so others may be safer than they are drawn."
    )
    return Plot("Quality against what is proved", draw, note, 3.2)
