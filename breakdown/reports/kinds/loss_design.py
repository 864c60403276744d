"""The report of a `loss_design` job."""

from matplotlib.axes import Axes

from breakdown.api_schemas.contamination import ArbitraryContamination
from breakdown.api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult
from breakdown.reports import Subject
from breakdown.reports.blocks import (
    Body,
    Finding,
    Findings,
    Folded,
    Grid,
    Plots,
    Section,
    Text,
    request_block,
)
from breakdown.reports.drawing import (
    BLUE,
    GREY,
    INK,
    Bar,
    Plot,
    bracket_plot,
    legend,
    percent_ticks,
)
from breakdown.reports.sections import small_print
from breakdown.reports.wording import (
    BROKEN,
    ONLY_THE_TURN,
    THREATS,
    number,
    rows_of,
    share,
    what_was_tested,
)
from breakdown.results.sentences import short_name

_RHO = "ρ (0: lowest cap, 1: no cap)"
_FROZEN = "The proof is about this spec. Train it as it is: no step is worked out again."
_CAP = (
    "A cap limits what any one row can cost in training. ρ sets it, from 0 for the lowest cap to 1 "
    "for none, and ρ* is the best that was found."
)


def body(request: LossDesignRequest, result: LossDesignResult, subject: Subject) -> Body:
    n, safe = result.n_rows, max(result.rows_lower - 1, 0)
    best = min(result.points, key=lambda point: abs(point.rho - result.rho_star))
    figure = f"Up to {rows_of(safe, n)}" if safe else "Nothing"
    meaning = "cannot break the model at ρ*." if safe else "Not even one bad row is proved safe."
    claims = [Finding("proved", figure, meaning)]
    if best.rows_estimate is not None:
        figure = f"About {rows_of(best.rows_estimate, n)}"
        claims.append(Finding("estimated", figure, "may break it. This is not a guarantee."))
    bar = bracket_plot(
        "The fewest bad rows that break the model at ρ*",
        [Bar(result.rows_lower, None, estimate=best.rows_estimate)],
        f"{THREATS['arbitrary'].name}, of {n:,}",
        note="For rows that do break it, run the model at ρ* as a breakdown job.",
    )
    header = ["ρ", "cap", "gap", "paper's bound", "estimate", "proved bound", "held-out error"]
    rows = [
        [
            *map(number, (p.rho, p.cap, p.gap, p.paper_lower_bound, p.rows_estimate)),
            number(p.rows_lower),
            share(p.cv_error),
        ]
        for p in result.points
    ]
    tested = what_was_tested(result.model, ArbitraryContamination(type="arbitrary"), None)
    return Body(
        f"The best cap on the {short_name(request.base_model())} loss",
        [Text(f"{_CAP} {BROKEN}"), Plots([bar]), Findings(claims)],
        [
            *small_print(tested, result.assumptions, [ONLY_THE_TURN]),
            Section("Plots", [Plots([_rho_plot(result), _error_plot(result)])]),
            Section(
                "The model at ρ*",
                [
                    Text(_FROZEN),
                    request_block(result.model),
                    Folded("Every ρ tried", [Grid(header, rows)]),
                ],
            ),
        ],
    )


def _rho_plot(result: LossDesignResult) -> Plot:
    points = sorted(result.points, key=lambda point: point.rho)
    estimates = {p.rho: p.rows_estimate for p in points if p.rows_estimate is not None}
    proved = {p.rho: p.rows_lower for p in points if p.rows_lower is not None}
    proved = proved or {result.rho_star: result.rows_lower}

    def draw(axes: Axes) -> None:
        axes.plot(
            [*estimates], [*estimates.values()], "D--", color=INK, mfc="white", label="estimate"
        )
        bounds = [point.paper_lower_bound for point in points]
        axes.plot([p.rho for p in points], bounds, "s-.", color=GREY, label="paper's bound")
        axes.plot([*proved], [*proved.values()], "o-", color=BLUE, label="proved bound")
        _finish(axes, result, "bad rows to break it")

    note = (
        "ρ* maximises the paper's bound, which is not proved. Only ρ* and its best rival get the "
        "full effort; the other proofs are quick ones."
    )
    return Plot("Robustness against ρ", draw, note)


def _error_plot(result: LossDesignResult) -> Plot:
    points = sorted(result.points, key=lambda point: point.rho)

    def draw(axes: Axes) -> None:
        axes.plot([p.rho for p in points], [p.cv_error for p in points], "o-", color=INK)
        percent_ticks(axes.yaxis)
        _finish(axes, result, "held-out error")

    return Plot("Error against ρ", draw, "What the cap costs on clean rows.")


def _finish(axes: Axes, result: LossDesignResult, unit: str) -> None:
    axes.axvline(result.rho_star, color=INK, ls=":", lw=1, label=f"ρ* = {result.rho_star:.3g}")
    axes.set(xlabel=_RHO, ylabel=unit, ylim=(0, 1.1 * axes.get_ylim()[1]))
    legend(axes)
