"""What a report says and draws of a model of several classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from breakdown.api_schemas.models import Fit, Model
from breakdown.reports.blocks import Grid
from breakdown.reports.drawing import Plot
from breakdown.reports.fits import coefficient_plot, largest_first
from breakdown.reports.wording import number
from breakdown.wording import clipped

LEAD = "A row's score is the lead of its predicted class over the best other class."
_MOST_CLASSES = 12


def several_classes(model: Model, fit: Fit) -> list[str]:
    """For "What was tested". Nothing of two classes."""
    if fit.classes is None:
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


def class_coefficients(fit: Fit, names: Sequence[str]) -> Grid:
    assert fit.classes and fit.intercepts and fit.class_coefficients
    sizes = np.abs(fit.standardized_class_coefficients or []).max(axis=0).tolist()
    values = np.column_stack([fit.intercepts, fit.class_coefficients])[:_MOST_CLASSES].T.tolist()
    labels, order = ["(intercept)", *names], [0, *(at + 1 for at in largest_first(sizes))]
    rows = [[labels[at], *map(number, values[at])] for at in order]
    note = "A column for each class, in the table's units. The highest score gives a row's class."
    note += " The job's JSON has the other classes." * (len(fit.classes) > _MOST_CLASSES)
    return Grid(["feature", *map(clipped, fit.classes[:_MOST_CLASSES])], rows, note, most=60)
