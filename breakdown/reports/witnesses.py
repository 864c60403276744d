"""The rows of a witness, and what a proof takes for granted."""

from collections import defaultdict
from collections.abc import Sequence

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption, BadRows, Replacement
from breakdown.reports.blocks import Block, Bullets, RowNames, Section, Text, request_block
from breakdown.reports.terms import NOT_PROMISED, new_points, replaced_names
from breakdown.reports.wording import row_heading, row_names
from breakdown.wording import counted

NOT_SUSPECTS = (
    "These rows are not suspects: they are where corruption would hurt. The job's rows.csv lists "
    "them all, and its witness.csv is the corrupted table."
)
SEPARATED = (
    "With these bad rows a plane separates the classes, so no fit without a penalty exists: its "
    "coefficients grow without end."
)


def bad_row_blocks(bad: BadRows, dataset: Dataset | None) -> list[Block]:
    alike = defaultdict[str, list[Replacement]](list)
    for change in bad.replacements:
        new = "" if change.features is None else "new features and "
        alike[f"given {new}the label “{change.label}”"].append(change)
    groups = {
        f"{counted(sum(one.count for one in changes), 'row')} {what}": replaced_names(changes)
        for what, changes in alike.items()
    }
    if dropped := row_names(bad.dropped_row_indices, bad.dropped_row_ids, bad.dropped_counts):
        groups[f"{counted(bad.n_dropped, 'row')} left out"] = dropped
    has_ids = bool(bad.dropped_row_ids) or any(change.row_ids for change in bad.replacements)
    heading = row_heading(dataset, has_ids)
    blocks: list[Block] = [
        RowNames(f"{what}, by {heading}:", names) for what, names in groups.items()
    ]
    return [*blocks, Bullets(added)] if (added := new_points(bad, dataset)) else blocks


def resolved_model(asked: Model, resolved: Model | None) -> Section:
    """Empty unless the figures are about constants that the request left to the job."""
    title, notes = "The model to train", []
    if resolved is None or resolved == asked:
        return Section(title, [])
    if resolved.standardize != asked.standardize:
        notes.append("It has the fixed scaling as constants.")
    if resolved.C != asked.C:
        notes.append("It gives C for λ, since a proof holds C as rows are dropped or inserted.")
    intro = Text(" ".join(["The figures are about this spec.", *notes]))
    return Section(title, [intro, request_block(resolved)])


def plain_print(tested: Sequence[str], not_promised: Sequence[str]) -> list[Section]:
    """For a result that rests on no assumption about training."""
    return [
        Section("What was tested", [Bullets(tested)]),
        Section("What is not promised", [Bullets(not_promised)]),
    ]


def small_print(
    tested: Sequence[str], assumptions: Sequence[Assumption], not_promised: Sequence[str]
) -> list[Section]:
    assumed: list[Block] = [
        Text("The figures hold only where all of these do."),
        Bullets([assumption.message for assumption in assumptions]),
    ]
    first, last = plain_print(tested, [*not_promised, *NOT_PROMISED])
    return [first, Section("What is assumed", assumed if assumptions else []), last]
