"""Criteria, drops, insertions and guarantees: over HTTP, in reports, and on the command line."""

import csv
import io
import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.audit import Audit, Guarantee
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.client import Client
from breakdown.reports import Subject
from breakdown.reports.pages import job_page
from breakdown.reports.tables import proved_range
from breakdown.reports.wording import floor_share
from breakdown.service.cli import main
from tests.reports.pages import ParsedPage, downloaded_report
from tests.reports.tables import CLASSES, ID_COLUMN, LABEL, MARKUP, MATHS, row_id

MODEL = {"loss": "logistic", "C": 0.2, "standardize": False}
MODEL_FLAGS = ["--loss", "logistic", "--C", "0.2", "--no-standardize", "--effort", "quick"]
ACCURACY = {"type": "metric", "metric": "accuracy", "at_least": 0.7}
RECALL = {"type": "metric", "metric": "recall", "max_drop": 0.2}
ROW = {MARKUP: 1.4, MATHS: 1.4}


@pytest.fixture(scope="module")
def files(awkward_csv, tmp_path_factory):
    """The first 40 rows are for training. Classes alternate, the negative one first."""
    header, *rows = awkward_csv.read_text(encoding="utf-8").splitlines()
    folder = tmp_path_factory.mktemp("split")
    parts = {"train": rows[:40], "test": rows[40:], "negatives": rows[40::2]}
    for name, lines in parts.items():
        (folder / name).write_text("\n".join([header, *lines]), encoding="utf-8")
    return {name: folder / name for name in parts}


@pytest.fixture(scope="module")
def ids(service_url, files):
    with Client(service_url) as client:
        options = {"label": LABEL, "id_column": ID_COLUMN, "positive": CLASSES[1]}
        train = client.upload(files["train"], **options)
        return {
            "train": train.id,
            "test": client.upload(files["test"], like=train).id,
            "negatives": client.upload(files["negatives"], like=train).id,
            "narrow": client.upload(files["test"], include=[MATHS], **options).id,
        }


def asked(ids, kind="breakdown", threat="label_flip", test="test", **fields):
    tables = {"dataset_id": ids["train"], "test_dataset_id": ids.get(test, test)}
    question = {"model": MODEL, "contamination": {"type": threat}, "effort": "quick"}
    return {"kind": kind} | tables | question | fields


def rows_in(content):
    _, *rows = csv.reader(io.StringIO(content))
    return np.array([row[-3:-1] for row in rows], float), [row[-1] for row in rows]


def refit(client, job):
    features, labels = rows_in(client.download(job.id, "witness.csv").decode())
    return LogisticRegression(C=0.2, tol=1e-10).fit(features, labels), len(labels)


def report_of(client, job):
    page = downloaded_report(client, job)
    page.assert_self_contained_and_inert()
    assert job.result.summary in page.text
    assert all(each.message in page.text for each in job.result.assumptions)
    return page


@pytest.mark.parametrize(("threat", "growth"), [("label_flip", 0), ("drop", -1), ("insert", 1)])
def test_scikit_learn_loses_the_metric_on_the_witness(client, ids, files, threat, growth):
    job = client.run(asked(ids, threat=threat, criterion=ACCURACY))
    result, (model, n_rows) = job.result, refit(client, job)
    accuracy = model.score(*rows_in(files["test"].read_text(encoding="utf-8")))
    assert n_rows == 40 + growth * result.rows_upper
    assert result.criterion_values.shown == pytest.approx(accuracy) and accuracy < 0.7
    assert 1 < result.rows_lower <= result.rows_upper and result.gap is None
    text = report_of(client, job).text
    assert (
        "takes its accuracy on the test rows below 70%" in text
        and "a test table of 20 rows" in text
    )
    assert f"70.0% {accuracy:.1%}" in text
    assert {"label_flip": "given the label", "drop": "left out, by", "insert": "added with"}[
        threat
    ] in text
    assert "90°" not in text


def test_a_guarantee_holds_for_its_own_witness_and_exports_every_row(client, ids, files):
    job = client.run(asked(ids, "guarantee", rows=2))
    result, (model, _) = job.result, refit(client, job)
    features, labels = rows_in(files["test"].read_text(encoding="utf-8"))
    accuracy = result.metrics.accuracy
    assert 0 < accuracy.proved <= accuracy.shown == pytest.approx(model.score(features, labels))
    rows = [*csv.DictReader(io.StringIO(client.download(job.id, "scores.csv").decode()))]
    assert [row[ID_COLUMN] for row in rows] == [row_id(at) for at in range(40, 60)]
    assert sum(row["status"] == "proved" for row in rows) == result.predictions.proved
    for row, score in zip(rows, model.decision_function(features), strict=True):
        assert float(row["proved_low"]) <= score <= float(row["proved_high"])
    assert json.loads(client.download(job.id, "certificate"))
    page = report_of(client, job)
    assert page.tags["svg"] == 6 and MATHS in page.plot_texts
    assert f"Accuracy of at least {floor_share(accuracy.proved)}" in page.text


def test_a_guarantee_without_a_proof_or_a_class_says_so(client, ids):
    job = client.run(asked(ids, "guarantee", "arbitrary", "negatives", rows=1))
    assert job.result.metrics.recall is None and job.result.metrics.accuracy.proved is None
    text = report_of(client, job).text
    assert job.result.no_proof_reason in text and "no balanced accuracy or recall" in text
    assert "Accuracy of at least" not in text


def test_a_guarantee_of_many_rows_stays_under_two_megabytes(client, ids):
    job, values = client.run(asked(ids, "guarantee", rows=1)), np.linspace(-3, 3, 50_000)
    job.result.coefficients *= 1000
    job.result.fit.standardized_coefficients *= 1000
    scores = Scores(
        row_indices=range(len(values)),
        row_ids=None,
        id_column=None,
        positive=(values > 0).tolist(),
        scores=values,
        proved_low=values - 1,
        proved_high=values + 1,
        status=np.where(np.abs(values) > 1, "proved", "unknown").tolist(),
    )
    assert len(job_page(Subject(job, None, scores=scores.model_dump_json().encode()))) < 2e6


def test_rounding_never_adds_to_what_is_proved():
    assert [*map(floor_share, (0.8999, sum([0.1] * 9), 1))] == ["89.9%", "90.0%", "100.0%"]
    assert proved_range(0.12399, 0.45601) == "0.123 to 0.457"
    assert proved_range(-0.12301, None) == "at least -0.124"


def test_a_report_tells_a_missing_witness_and_a_separated_one(client, ids):
    job = client.run(asked(ids, criterion={"type": "sign", "feature": MARKUP}))
    job.result.witness.separated = True
    text = ParsedPage(job_page(Subject(job, None))).text
    assert "a plane separates the classes" in text and "refit, corrupted rows" not in text
    job.result.witness = job.result.rows_upper = job.result.criterion_values.shown = None
    assert "No set of rows was found" in ParsedPage(job_page(Subject(job, None))).text


@pytest.mark.parametrize(
    ("fields", "code", "cure"),
    [
        ({"criterion": {"type": "sign", "feature": "_COST"}}, "unknown_feature", "mean '_cost"),
        ({"test": "narrow"}, "test_table_mismatch", "with `like`"),
        ({"test": "ds_0"}, "dataset_not_found", "Upload the table"),
        ({"test": "negatives", "criterion": RECALL}, "test_table_lacks_class", CLASSES[1]),
        ({"criterion": RECALL | {"class_value": "x"}}, "unknown_class", CLASSES[0]),
        (
            {"criterion": {"type": "significance", "feature": MATHS}},
            "significance_needs_unpenalised_logistic",
            "`regularization` to 0",
        ),
        ({"criterion": {"type": "prediction", "row": {MATHS: 1}}}, "unknown_column", MARKUP),
        ({"criterion": RECALL | {"max_drop": 5}}, "invalid_request", "`criterion.max_drop`"),
        ({"criterion": RECALL | {"metric": "lift"}}, "invalid_request", "`criterion.metric`"),
        ({"kind": "guarantee", "rows": 41}, "too_many_rows", "only 40"),
        ({"kind": "guarantee", "rows": 1, "test": "narrow"}, "test_table_mismatch", "lacks"),
    ],
)
def test_bad_input_is_refused_with_its_cure(http, ids, fields, code, cure):
    answer = http.post("/v1/jobs", json=asked(ids, **fields))
    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert cure in answer.json()["detail"]


@pytest.fixture
def command(service_url, files, capsys):
    def command(name, *flags, threat="label_flip"):
        table = [files["train"], "--label", LABEL, "--id-column", ID_COLUMN]
        table += ["--positive", CLASSES[1]]
        words = [name, *table, *MODEL_FLAGS, "--contamination", threat, "--url", service_url]
        code, (out, err) = main([*map(str, [*words, *flags])]), capsys.readouterr()
        return code, " ".join(out.split()), err

    return command


@pytest.mark.parametrize(
    ("flags", "criterion"),
    [
        (["--angle", "20"], {"type": "angle", "degrees": 20}),
        (["--sign", MATHS], {"type": "sign", "feature": MATHS}),
        (["--prediction", json.dumps(ROW)], {"type": "prediction", "row": ROW}),
        (["--metric", "Recall", "--max-drop", "20%"], RECALL),
    ],
)
def test_each_criterion_is_a_flag(command, files, ids, flags, criterion):
    code, out, _ = command("audit", *flags, "--test", files["test"], "--json", threat="insert")
    request = Audit.model_validate_json(out).parts[0].request
    assert code == 0 and request.criterion == type(request.criterion)(**criterion)
    assert (request.test_dataset_id, request.contamination.type) == (ids["test"], "insert")


def test_a_gate_on_a_metric_exits_with_its_verdict(command, tmp_path):
    gate = ["audit", "--metric", "accuracy", "--tolerate", "1%", "--at-least"]
    code, out, _ = command(*gate, "60%")
    assert code == 0 and "PASS" in out and "The proof assumes" in out
    code, out, _ = command(*gate, "100%", "--report", tmp_path / "gate.html")
    assert code == 1 and "broken already" in out and "FAIL" in out
    assert "0 rows are needed" in ParsedPage((tmp_path / "gate.html").read_text("utf-8")).text


def test_a_gate_at_a_right_angle_tells_the_harm_that_it_allows(command, tmp_path):
    gate = ["audit", "--angle", "90", "--tolerate", "15%"]
    code, out, _ = command(*gate, "--report", tmp_path / "gate.html")
    assert code == 0 and "What 6 flipped labels can still do" in out
    text = ParsedPage((tmp_path / "gate.html").read_text("utf-8")).text
    assert f"The rows behind the recall of class {CLASSES[0]}" in text


def test_the_guarantee_command_prints_and_writes_its_limits(command, files, tmp_path):
    flags = ["guarantee", "--test", files["test"], "--fraction", "5%"]
    code, out, _ = command(*flags, "--json", "--scores", tmp_path / "scores.csv", threat="drop")
    result = Guarantee.model_validate_json(out).result
    assert (code, result.rows, result.predictions.n) == (0, 2, 20)
    assert len((tmp_path / "scores.csv").read_text("utf-8").splitlines()) == 21
    text = command(*flags, threat="drop")[1]
    assert result.summary in text and all(each.message in text for each in result.assumptions)
    assert floor_share(result.metrics.accuracy.proved) in text


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["audit", "--at-least", "0.9"], "--at-least needs --metric"),
        (["audit", "--metric", "recall"], "one of --at-least and --max-drop"),
        (["audit", "--metric", "recall", "--at-least", "90"], "--at-least: "),
        (["audit", "--angle", "120"], "--angle: "),
        (["audit", "--significance", MATHS], "--regularization to 0"),
        (["audit", "--prediction", f"{MATHS}=1"], f"breakdown: The row lacks '{MARKUP}'"),
        (["audit", "--prediction", "1"], "pairs such as"),
        (["audit", "--test", __file__], "breakdown: In the test table: "),
        (["guarantee", "--rows", "41"], "breakdown: --rows is 41"),
        (["guarantee", "--rows", "1", "--radius", "2"], "bounded or insert"),
        (["guarantee", "--rows", "1", "--scores", "a", "--report", "a"], "overwrite --report"),
    ],
)
def test_a_mistake_is_told_in_flags(command, words, cure):
    code, out, err = command(*words)
    assert (code, out) == (2, "") and cure in err


def test_the_sample_as_a_file_is_the_sample_of_the_service(client, capsys, tmp_path):
    assert main(["sample", "wdbc"]) == 0
    (tmp_path / "wdbc.csv").write_text(capsys.readouterr().out)
    both = client.upload(tmp_path / "wdbc.csv", label="diagnosis"), client.sample("wdbc")
    uploaded, bundled = (client.request("GET", f"/v1/datasets/{d.id}/table.csv") for d in both)
    assert uploaded.content == bundled.content
