"""A report's sentences: no markup of the messages shows, and nothing is said twice."""

import re

from breakdown.jobs.running import LocalContext
from breakdown.reports import Subject
from breakdown.reports.blocks import Body, Page
from breakdown.reports.pages import job_page
from tests.reports.pages import finished, report_of
from tests.tables.reading import read

ROWS = [f"{at * 7 % 13 + at % 2 * 5},{at % 3 or ''},{at % 2}" for at in range(24)]
MODEL = {"loss": "logistic", "C": 1}


def context():
    return LocalContext(read("\n".join(["dose,visits,y", *ROWS]), missing="impute"))


def test_a_field_is_set_as_code_and_a_user_s_name_stays_as_it_is():
    message = "The model's `C` is <b>: name '`x`' in `exclude`."
    html = Page(Body("title"), "", message, [message], []).html()
    shown = "model&#39;s <code>C</code> is &lt;b&gt;: name &#39;`x`&#39; in <code>exclude</code>."
    assert html.count(shown) == 2


def test_why_nothing_is_proved_is_said_once():
    shared = {"model": MODEL, "contamination": {"type": "label_flip"}, "prove": False}
    gate = {"tolerate_fraction": 0.01, "criterion": {"type": "angle"}}
    for kind, fields in ("guarantee", {"rows": 1, "draws": 0}), ("breakdown", gate):
        job = finished(kind, own := context(), **shared, **fields)
        assert report_of(job, own).text.count(job.result.no_proof_reason) == 1
        assert "`" not in job_page(Subject(job, None))


def test_a_blank_cell_of_the_watched_row_is_called_blank():
    criterion = {"type": "prediction", "row": {"dose": 3, "visits": None}}
    fields = {"model": MODEL, "contamination": {"type": "label_flip"}, "criterion": criterion}
    text = report_of(finished("breakdown", own := context(), **fields), own).text
    assert "dose = 3, visits blank" in text and "None" not in text


def test_an_error_on_the_training_rows_is_not_called_a_test_error():
    job = finished("pab", own := context(), models=[MODEL], whole_table=True, replications=1)
    page = report_of(job, own)
    assert "Training error" in page.text
    assert not re.search("test error", " ".join([page.text, *page.plot_texts]), re.IGNORECASE)
    assert page.text.count("Each refit used the whole table") == 1
