"""What the reports of several kinds share: fitted models, a witness's rows and the small print."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import trained_in
from breakdown.api_schemas.models import Fit, Model
from breakdown.api_schemas.witnesses import Assumption, BadRows, Replacement
from breakdown.reports import Subject
from breakdown.reports.blocks import Block, Bullets, Grid, RowNames, Section, Text, request_block
from breakdown.reports.drawing import GREY, PALE, Plot, legend, series_style
from breakdown.reports.wording import (
    NOT_PROMISED,
    NOT_PROMISED_BY_REFITS,
    distinct_labels,
    new_points,
    number,
    replaced_names,
    row_heading,
    row_names,
    share,
)
from breakdown.wording import clipped, counted

_MOST_DRAWN = 12
_ERRORS = "Balanced error is the mean of the classes' errors."
_MEASURES = (
    f"{_ERRORS} The objective is the loss plus the penalty, which training minimises, and the "
    "norm is the coefficients' length."
)
LEAD = "A row's score is the lead of its predicted class over the best other class."
_MOST_CLASSES = 12
NOT_WRONG = "Nothing says that these rows are wrong: they are where corruption would hurt."
SEPARATED = (
    "With these bad rows a plane separates the classes, so no fit without a penalty exists: its "
    "coefficients grow without end."
)


def fit_table(fits: Mapping[str, Fit]) -> Grid:
    measures = {
        "training error": lambda fit: share(fit.training_error),
        "balanced training error": lambda fit: share(fit.balanced_error),
        "objective": lambda fit: number(fit.objective),
        "norm": lambda fit: number(fit.norm),
        "λ": lambda fit: number(fit.regularization),
        "converged": lambda fit: "yes" if fit.converged else "no",
    }
    rows = [[name, *map(measure, fits.values())] for name, measure in measures.items()]
    note = _ERRORS if all(fit.objective is None for fit in fits.values()) else _MEASURES
    return Grid(["", *fits], [row for row in rows if {*row[1:]} != {number(None)}], note)


def largest_first(coefficients: Sequence[float]) -> list[int]:
    return np.argsort(-np.abs(coefficients), kind="stable").tolist()


def coefficient_plot(
    coefficients: Mapping[str, Sequence[float]], names: Sequence[str], first: str | None = None
) -> Plot:
    """The features on which any of the models leans most, after the one named `first`."""
    sizes = np.abs([*coefficients.values()]).max(axis=0)
    if first in names:
        sizes[names.index(first)] = np.inf
    shown = np.argsort(-sizes, kind="stable")[:_MOST_DRAWN].tolist()

    def draw(axes: Axes) -> None:
        for place, (name, values) in enumerate(coefficients.items()):
            style = series_style(place, joined=False)
            axes.plot([values[at] for at in shown], range(len(shown)), **style, ms=6, label=name)
        name_rows(axes, [names[at] for at in shown])
        axes.axvline(0, color=GREY, lw=1)
        axes.set_xlabel("coefficient")
        if len(coefficients) > 1:
            legend(axes)

    note = "In the space where the model is fitted: standardised, unless the request says not."
    return Plot("The largest coefficients", draw, note, 0.6 + 0.26 * len(shown))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Names down the side, the first on top."""
    shown = distinct_labels(names, 26)
    axes.set_yticks(range(len(shown)), shown, fontsize=9)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.grid(axis="y", color=PALE)
    axes.set_axisbelow(True)
    axes.locator_params(axis="x", nbins=4)
    if axes.get_figure(root=True).get_layout_engine() is None:  # type: ignore[union-attr]
        axes.figure.subplots_adjust(left=0.06 + 0.017 * max(map(len, shown)))


def several_classes(model: Model, fit: Fit) -> list[str]:
    """For "What was tested". Nothing of two classes."""
    if fit.classes is None or not isinstance(model, Model):
        return []
    how = "together (multinomial)" if model.is_multinomial() else "each against the rest"
    return [
        f"The {len(fit.classes)} classes are fitted {how}. Each pair of classes has a boundary, "
        "and the model's turn is the largest turn of any of them."
    ]


def boundary_plot(clean: Fit, broken: Fit, pair: Sequence[str], names: Sequence[str]) -> Plot:
    def normal(fit: Fit) -> list[float]:
        assert fit.classes and fit.standardized_class_coefficients
        first, second = (fit.standardized_class_coefficients[fit.classes.index(c)] for c in pair)
        return np.subtract(first, second).tolist()

    plot = coefficient_plot({"clean": normal(clean), "broken": normal(broken)}, names)
    note = f"Those of class {clipped(pair[0])} less those of class {clipped(pair[1])}. {plot.note}"
    return replace(plot, title="The boundary that gives way first", note=note)


def class_coefficients(fit: Fit, names: Sequence[str], units: str) -> Grid:
    assert fit.classes and fit.intercepts and fit.class_coefficients
    sizes = np.abs(fit.standardized_class_coefficients or []).max(axis=0).tolist()
    values = np.column_stack([fit.intercepts, fit.class_coefficients])[:_MOST_CLASSES].T.tolist()
    labels, order = ["(intercept)", *names], [0, *(at + 1 for at in largest_first(sizes))]
    rows = [[labels[at], *map(number, values[at])] for at in order]
    note = f"A column for each class, {units}. The highest score gives a row's class."
    note += " The job's JSON has the other classes." * (len(fit.classes) > _MOST_CLASSES)
    return Grid(["feature", *map(clipped, fit.classes[:_MOST_CLASSES])], rows, note, most=60)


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
    return with_groups_and_points(blocks, bad, dataset)


def with_groups_and_points(rows: list[Block], bad: BadRows, dataset: Dataset | None) -> list[Block]:
    """The bad groups come before the blocks about the `rows`, and any new points after."""
    title = f"{counted(len(bad.groups or ()), 'bad group')}:"
    blocks: list[Block] = [RowNames(title, bad.groups), *rows] if bad.groups else rows
    return [*blocks, Bullets(added)] if (added := new_points(bad, dataset)) else blocks


def resolved_model(asked: Model, resolved: Model | None) -> Section:
    """Empty unless the figures are about constants that the request left to the job."""
    title, notes = "The model to train", []
    if resolved is None or resolved == asked:
        return Section(title, [])
    spec, given = trained_in(resolved), trained_in(asked)
    if spec.standardize != given.standardize:
        notes.append("It has the fixed scaling as constants.")
    if spec.transform != given.transform:
        notes.append("It has the fixed transform as constants.")
    if spec.C != given.C:
        notes.append("It gives C for λ, since a proof holds C as rows are dropped or inserted.")
    intro = Text(" ".join(["The figures are about this spec.", *notes]))
    return Section(title, [intro, request_block(resolved)])


def how_to_verify(subject: Subject) -> Section:
    steps = (
        "Save the evidence with --evidence FOLDER or the library's save_evidence, and run "
        "“breakdown verify FOLDER”. For a job that a service still holds, run “breakdown verify "
        "JOB_ID --url URL”. It checks each proof and refits each witness, and exits "
        "with 0 only if it confirms the result in full. With --table and --test, it "
        "also checks that the result is about your own files."
    )
    own = (
        " The evidence does not hold your estimator, so give it to the library's "
        "breakdown.verify(folder, model=…)."
    )
    return Section("How to verify this", [Text(steps + own * subject.own_estimator)])


def plain_print(tested: Sequence[str], not_promised: Sequence[str]) -> list[Section]:
    """For a result that rests on no assumption about training."""
    return [
        Section("What was tested", [Bullets(tested)]),
        Section("What is not promised", [Bullets(not_promised)]),
    ]


def small_print(
    tested: Sequence[str],
    assumptions: Sequence[Assumption],
    not_promised: Sequence[str],
    method: str = "proof",
) -> list[Section]:
    assumed: list[Block] = [
        Text("The figures hold only where all of these do."),
        Bullets([assumption.message for assumption in assumptions]),
    ]
    usual = NOT_PROMISED if method == "proof" else NOT_PROMISED_BY_REFITS
    first, last = plain_print(tested, [*not_promised, *usual])
    return [first, Section("What is assumed", assumed if assumptions else []), last]
