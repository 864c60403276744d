"""What the reports of `breakdown` and `guarantee` say of random draws, seeds and failures."""

from collections.abc import Sequence

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.refits import FailedTraining, RandomDraws
from breakdown.reports.blocks import Block, Finding, Folded, Section, Text
from breakdown.reports.sections import bad_row_blocks
from breakdown.reports.wording import floor_share, share
from breakdown.wording import counted


def random_findings(random: RandomDraws | None, metric: str, title: str) -> list[Finding]:
    if random is None:
        return []
    if not random.metrics:
        return [Finding("random", "No model", f"came of any of {counted(random.draws, 'draw')}.")]
    figures = random.metrics[metric]
    meaning = (
        f"in the worst of {counted(random.draws, 'draw')} of {counted(random.rows, 'bad row')}. "
        f"With {random.confidence:.0%} confidence, {floor_share(random.share)} of draws do at "
        "least as well."
    )
    if random.broken is not None:
        meaning += f" {random.broken or 'None'} of them broke the model."
    return [Finding("random", f"{title[0].upper()}{title[1:]} of {share(figures.worst)}", meaning)]


def failed_trainings(failures: Sequence[FailedTraining], dataset: Dataset | None) -> Section:
    blocks: list[Block] = [
        Folded(f"{place}. {each.cause}", bad_row_blocks(each.bad_rows, dataset))
        for place, each in enumerate(failures)
    ]
    intro = Text(
        "No model came of these sets of bad rows. The job's rows.csv?of=failed_trainings.0 lists "
        "the first, and so on."
    )
    return Section("Trainings that failed", [intro, *blocks] if blocks else [])
