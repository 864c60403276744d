"""What the reports of `breakdown` and `guarantee` say of random draws, seeds and failures."""

from collections.abc import Sequence

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.refits import FailedTraining
from breakdown.reports.blocks import Block, Finding, Folded, Grid, Section, Text
from breakdown.reports.sections import bad_row_blocks
from breakdown.reports.tables import chance_notes, chance_table, draws_of
from breakdown.reports.wording import floor_share, metric_cell
from breakdown.wording import capitalized, counted


def random_findings(
    result: BreakdownResult | GuaranteeResult, metric: str, title: str
) -> list[Finding]:
    if (random := result.random) is None:
        return []
    if not random.metrics:
        return [Finding("random", "No model", f"came of any of {counted(random.draws, 'draw')}.")]
    figures = random.metrics[metric]
    meaning = (
        f"in the worst of {draws_of(random, result.n_groups)}. "
        f"With {random.confidence:.0%} confidence, {floor_share(random.share)} of draws do at "
        "least as well."
    )
    if random.broken is not None:
        meaning += f" {random.broken or 'None'} of them broke the model."
    return [
        Finding("random", f"{capitalized(title)}: {metric_cell(metric, figures.worst)}", meaning)
    ]


def chance_blocks(
    request: BreakdownRequest | GuaranteeRequest,
    result: BreakdownResult | GuaranteeResult,
    dataset: Dataset | None,
) -> list[Block]:
    if not (table := chance_table(request, result, dataset)):
        return []
    return [Grid(table[0], table[1:], " ".join(chance_notes(result)))]


def failed_trainings(failures: Sequence[FailedTraining], dataset: Dataset | None) -> Section:
    """The first set of each cause."""
    firsts = {each.cause: each for each in reversed(failures)}
    blocks: list[Block] = [
        Folded(each.cause, bad_row_blocks(each.bad_rows, dataset))
        for each in failures
        if firsts[each.cause] is each
    ]
    intro = Text(
        "Each cause comes with one set of bad rows that led to it. The job's JSON lists the sets, "
        "and rows.csv?of=failed_trainings.0 has the first."
    )
    return Section("Trainings that failed", [intro, *blocks] if blocks else [])
