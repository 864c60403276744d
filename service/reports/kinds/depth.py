"""The report of a `depth` job."""

from api_schemas.kinds.depth import DepthRequest, DepthResult
from service.reports import Subject
from service.reports.blocks import Body, Plots, Section, Text
from service.reports.bracket import Bar, bracket_plot
from service.reports.removals import removed_rows, strip_plot

_SIDES = {True: "above the fit", False: "not above it"}


def body(request: DepthRequest, result: DepthResult, subject: Subject) -> Body:
    bar = bracket_plot(
        "The fewest rows whose removal makes it a nonfit",
        [Bar(result.lower, result.upper)],
        f"rows removed, of {result.n_rows:,}",
        words=("proved too few", "shown to suffice"),
        note="A nonfit can be tilted away without passing a row. The deeper a fit, the better the "
        "rows surround it.",
    )
    residuals = (
        f"Rows above the fit: {result.n_positive_residuals:,}. Below it: "
        f"{result.n_negative_residuals:,}. Exactly on it: {result.n_zero_residuals:,}."
    )
    strip = strip_plot("The hyperplane that splits the residuals' signs", result, _SIDES)
    return Body(
        f"Regression depth of a fit to {request.response}",
        [Plots([bar]), Text(residuals)],
        [
            Section(
                "The rows responsible", removed_rows(result, "leaves a nonfit", subject.dataset)
            ),
            Section("Plots", [Plots([strip])]),
        ],
    )
