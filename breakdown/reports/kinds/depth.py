"""The report of a `depth` job."""

from breakdown.api_schemas.kinds.depth import DepthRequest, DepthResult
from breakdown.reports import Subject
from breakdown.reports.blocks import Body, Plots, Section, Text
from breakdown.reports.bracket import Bar, bracket_plot
from breakdown.reports.removals import removed_rows, strip_plot
from breakdown.reports.witnesses import plain_print

_SIDES = {True: "above the fit", False: "not above it"}
_TESTED = (
    "The linear fit that the request gives, by the signs of its residuals alone: how many rows "
    "must go before a hyperplane in the predictors splits those above it from those below."
)
_NOT_PROMISED = "A deep fit need not predict well, and the rows that are named are not suspects."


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
            *plain_print([_TESTED], [_NOT_PROMISED]),
            Section("The rows to remove", removed_rows(result, "leaves a nonfit", subject.dataset)),
            Section("Plots", [Plots([strip])]),
        ],
    )
