"""A report tells a reader who knows nothing else what was done."""

import numpy as np
import pytest

from breakdown.reports.drawing import svg
from breakdown.reports.sections import coefficient_plot
from breakdown.reports.wording import distinct_labels
from breakdown.results.sentences import STOPPED_EARLY
from tests.maths.jobs import context_of
from tests.reports.pages import ParsedPage, finished, report_of

SIGNS = np.tile([1.0, -1.0], 40)
FEATURES = np.random.default_rng(0).standard_normal((80, 2)) + SIGNS[:, None]
MODEL = {"loss": "logistic", "regularization": 0.1}
PREFIX = "customer_satisfaction_survey_2023_"


@pytest.mark.parametrize(
    ("share", "verdict", "heading"),
    [
        (None, None, "The rows that break it"),
        (0.02, "pass", "What it would take to break it"),
        (0.9, "fail", "The rows that break it"),
    ],
)
def test_a_gate_says_that_it_stopped_at_its_verdict(share, verdict, heading):
    context, flips = context_of(FEATURES, SIGNS), {"type": "label_flip"}
    asked = {"model": MODEL, "contamination": flips, "tolerate_fraction": share, "effort": "quick"}
    job = finished("breakdown", context, **asked, criterion={"type": "angle"})
    text = report_of(job, context).text
    assert job.result.verdict == verdict and heading in text
    assert (STOPPED_EARLY in job.result.summary) == (STOPPED_EARLY in text) == (share is not None)


@pytest.mark.parametrize(
    ("whole_table", "title"), [(True, "refits on the whole table"), (False, "samples of 40 rows")]
)
def test_a_pab_report_is_headed_by_what_was_fitted(whole_table, title):
    context = context_of(FEATURES, SIGNS)
    job = finished("pab", context, models=[MODEL], replications=2, whole_table=whole_table)
    assert title in report_of(job, context).text[:60]


def test_one_row_is_one_row():
    context = context_of(FEATURES, SIGNS)
    job = finished("loss_design", context, rhos=[0.999], effort="quick")
    assert "An estimated 1 arbitrary row breaks it." in job.result.summary


@pytest.mark.parametrize(
    ("names", "telling"),
    [
        ([f"{PREFIX}price", f"{PREFIX}speed", "age"], ["price", "speed", "age"]),
        ([f"{PREFIX}q{n}_answer_on_a_scale_of_ten" for n in (1, 2)], ["q1", "q2"]),
        ([f"{PREFIX}{a}{PREFIX}{b}{PREFIX}" for a in "AB" for b in "CD"], ["C", "D", "C", "D"]),
    ],
)
def test_long_names_with_one_prefix_differ_in_a_plot(names, telling):
    labels = distinct_labels(names, 26)
    assert len({*labels}) == len(names) and max(map(len, labels)) <= 30
    assert all(part in label for part, label in zip(telling, labels, strict=True))
    plot = coefficient_plot({"fit": [*range(len(names), 0, -1)]}, names)
    assert {*labels} <= {*ParsedPage(svg(plot)).plot_texts}
