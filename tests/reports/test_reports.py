"""Every kind's report, over HTTP, and at sizes that no test could compute."""

import html
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

from breakdown.api_schemas.kinds import JOB_KINDS
from breakdown.api_schemas.kinds.breakdown import Boundary, Plane, PlanePoint, Replacement
from breakdown.api_schemas.kinds.prediction_map import MapPoint
from breakdown.client import Client
from breakdown.reports import Subject
from breakdown.reports.drawing import Bar, bracket_plot, svg
from breakdown.reports.kinds.breakdown import plane_plot
from breakdown.reports.pages import job_page
from breakdown.reports.wording import class_names
from tests.reports.pages import ParsedPage, downloaded_report
from tests.reports.tables import CLASSES, ID_COLUMN, LABEL, MARKUP, MATHS, row_id

MODEL = {"loss": "logistic", "regularization": 0.1, "name": "_<b>$m^$</b>"}
REQUESTS = {
    "fit": {"model": {"loss": "logistic", "regularization_grid": [1, 0.1, 0]}},
    "breakdown": {"model": {"loss": "sigmoid", "regularization": 0.03, "standardize": "fixed"}},
    "guarantee": {"model": MODEL, "contamination": {"type": "label_flip"}, "rows": 2},
    "harden": {
        "model": MODEL,
        "contamination": {"type": "label_flip"},
        "tolerate_fraction": 0.01,
        "losses": ["square"],
    },
    "pab": {"models": [MODEL], "replications": 3},
    "loss_design": {"rhos": [0, 1]},
    "overlap": {},
    "depth": {"response": MARKUP, "intercept": 0.3, "coefficients": [0.5]},
    "influence": {"model": MODEL},
    "prediction_map": {"models": [MODEL]},
    "stability": {"replications": 3},
}
TWO_MEGABYTES = 2_000_000


@pytest.fixture(scope="module")
def dataset(service_url, awkward_csv):
    with Client(service_url) as client:
        return client.upload(awkward_csv, label=LABEL, id_column=ID_COLUMN)


@pytest.fixture(scope="module")
def jobs(service_url, dataset):
    shared = {"dataset_id": dataset.id, "effort": "quick", "name": MARKUP}
    with Client(service_url) as client:
        return {kind: client.run({"kind": kind, **REQUESTS[kind], **shared}) for kind in JOB_KINDS}


@pytest.mark.parametrize("kind", JOB_KINDS)
def test_a_report_stands_alone_and_ends_with_a_request_that_runs(http, jobs, kind):
    answer = http.get(f"/v1/jobs/{jobs[kind].id}/report")
    assert answer.headers["content-type"] == "text/html; charset=utf-8"
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    page = ParsedPage(answer.text)
    page.assert_self_contained_and_inert()
    assert page.tags["svg"] >= 1
    assert jobs[kind].result.summary in page.text
    assert LABEL in page.text
    assert "What was tested" in page.text and "What is not promised" in page.text
    request = json.loads(html.unescape(re.findall("<pre>(.*?)</pre>", answer.text, re.S)[-1]))
    again = http.post("/v1/jobs", json=request).json()
    http.delete(f"/v1/jobs/{again['id']}")
    assert again["request"] == jobs[kind].request.model_dump(mode="json")


def test_names_stay_text_in_plots(client, jobs):
    texts = downloaded_report(client, jobs["prediction_map"]).plot_texts
    assert {MARKUP, MATHS, f"class {CLASSES[0]}", f"class {CLASSES[1]}"} <= set(texts)
    assert MODEL["name"] in downloaded_report(client, jobs["pab"]).plot_texts


def test_a_breakdown_report_goes_from_the_claims_to_the_rows_to_the_plots(client, jobs):
    result, text = jobs["breakdown"].result, downloaded_report(client, jobs["breakdown"]).text
    assert result.rows_lower > 2
    order = [
        result.summary,
        f"proved Up to {result.rows_lower - 1} rows",
        f"estimated About {result.rows_estimate} rows",
        f"shown {result.rows_upper} rows",
        row_id(result.witness.replacements[0].row_indices[0]),
        "The clean and the broken boundary",
        "Reproduce this",
    ]
    places = [text.index(piece) for piece in order]
    assert places == sorted(places)


def test_maxbias_is_called_a_lower_bound(client, jobs):
    assert "Maxbias curve (a lower bound)" in downloaded_report(client, jobs["influence"]).text


def test_a_report_outlives_its_dataset_and_a_failed_job_has_none(client, http, awkward_csv):
    own = client.upload(awkward_csv, label=LABEL, include=[MATHS])
    request = {"kind": "breakdown", "dataset_id": own.id, "effort": "quick"}
    job = client.run(request | {"model": MODEL})
    zero_fit = {"loss": "logistic", "regularization": 100, "l1_ratio": 1}
    failed = client.wait(client.submit(request | {"model": zero_fit}).id)
    http.delete(f"/v1/datasets/{own.id}").raise_for_status()
    assert "deleted" in downloaded_report(client, job).text
    assert http.get(f"/v1/jobs/{failed.id}/report").json()["code"] == "job_not_succeeded"
    assert http.get("/v1/jobs/nothing/report").status_code == 404


@pytest.mark.parametrize(("lower", "upper"), [(1, 1), (1, 9), (4, 4), (4, 9), (4, None), (0, 0)])
def test_the_bar_puts_each_count_in_the_stretch_that_holds_for_it(lower, upper):
    axes = Figure().add_subplot()
    bracket_plot("", [Bar(lower, upper, estimate=6)], "rows").draw(axes)
    for count in range(1, int(axes.get_xlim()[1])):
        (stretch,) = (p for p in axes.patches if p.get_x() < count < p.get_x() + p.get_width())
        broken = upper is not None and count >= upper
        truth = "proved safe" if count < lower else "shown to break" if broken else "not known"
        assert stretch.get_label() == truth


def test_the_plane_copes_with_a_constant_model_and_a_distant_witness():
    points = [PlanePoint(x=x, y=0, positive=x > 0, role="kept") for x in (-2, -1, 1, 2)]
    points.append(PlanePoint(x=-4e6, y=3e6, positive=True, role="added", count=7))
    plane = Plane(
        points=points,
        clean=Boundary(intercept=0, along=1, across=0),
        broken=Boundary(intercept=-30, along=0, across=0),
    )
    plot = plane_plot(plane, class_names(None))
    assert "broken model predicts negative everywhere" in plot.note
    assert "7 rows up to 5,000,000 units away" in plot.note
    texts = ParsedPage(svg(plot)).plot_texts
    assert {"clean model", "−2", "2"} <= set(texts) and "broken model" not in texts


def test_a_huge_witness_on_a_wide_table_stays_under_two_megabytes(jobs, dataset):
    job, wide = jobs["breakdown"].model_copy(deep=True), [0.123456789] * 100_000
    ids = [f"{'<' * 100}{at}" for at in range(200_000)]
    change = Replacement(row_indices=[*range(len(ids))], row_ids=ids, features=wide, label="a")
    job.result.witness.replacements = [change]
    job.request.reference_direction = wide
    job.result.fit.standardized_coefficients = wide
    job.result.witness.fit.standardized_coefficients = wide
    page = job_page(Subject(job, dataset.model_copy(update={"feature_names": ids[: len(wide)]})))
    assert len(page.encode()) < TWO_MEGABYTES
    assert "199,850 more" in page


def test_the_largest_prediction_map_stays_under_two_megabytes(jobs, dataset):
    job, rng = jobs["prediction_map"].model_copy(deep=True), np.random.default_rng(0)
    result, noise = job.result, rng.standard_normal((201, 201)).tolist()
    result.x = result.y = np.linspace(-3, 3, 201).tolist()
    points = [MapPoint(x=x, y=y, positive=x > y) for x, y in rng.uniform(-3, 3, (1000, 2)).tolist()]
    result.sample, result.added = points[:600], points
    result.maps[0].clean_scores = result.maps[0].contaminated_scores = noise
    result.maps *= 12
    assert len(job_page(Subject(job, dataset)).encode()) < TWO_MEGABYTES
