"""The user's metric, threshold and suspect rows: in sentences, on the command line, in reports."""

import csv
import json
import shlex

import numpy as np
import pytest
from matplotlib.figure import Figure

from breakdown.api_schemas.audit import Guarantee
from breakdown.api_schemas.contamination import (
    MASK_COLUMN,
    DropContamination,
    LabelFlipContamination,
)
from breakdown.api_schemas.kinds.guarantee import CurveMetric
from breakdown.reports import Subject
from breakdown.reports.curve_plot import curve_plot
from breakdown.reports.curves import Curve
from breakdown.reports.pages import job_page
from breakdown.results.phrases import bad_rows, bound, gone_bad, suspects
from breakdown.service.cli import main
from tests.reports.pages import ParsedPage
from tests.reports.tables import MARKUP

VENDORS = ["a", "b, c", MARKUP]
MODEL = ["--loss", "logistic", "--C", "0.1", "--effort", "quick"]
FLIPS = [*MODEL, "--contamination", "label_flip"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """120 rows from three vendors and twelve sites."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("vendors") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["x1", "x2", "vendor", "site", "y"])
        for row in range(120):
            features = rng.normal(size=2) + 1.2 * (row % 2)
            writer.writerow([*features, VENDORS[row % 3], f"s{row // 10}", row % 2])
    return path


@pytest.fixture
def run(service_url, table, capsys):
    def run(command, *flags):
        upload = [table, "--label", "y", "--exclude", "vendor", "site", "--url", service_url]
        code = main([*map(str, [command, *upload, *flags])])
        out, err = capsys.readouterr()
        return code, " ".join((out + err).split())

    return run


def flips(**fields):
    return LabelFlipContamination(type="label_flip", **fields)


def test_rounding_only_weakens_a_bound():
    assert (bound("roc_auc", 0.8259), bound("log_loss", 0.4121)) == ("0.825", "0.413")
    assert (bound("f1", sum([0.1] * 9)), bound("selection_gap", 0.1001)) == ("90%", "10.1%")


def test_phrases_say_which_rows_are_bad_and_what_is_counted():
    vendor = flips(only={"column": "vendor", "values": ["b"]})
    assert gone_bad(8, vendor) == "8 labels are wrong, all of them where 'vendor' is 'b'"
    assert gone_bad(2, flips(by="site"), 40) == (
        "every label in 2 of the 40 groups of 'site' is wrong"
    )
    drops = DropContamination(type="drop", by="site", from_class=1)
    assert bad_rows(1, drops, lead="any ") == (
        "dropped rows of the class '1' throughout any 1 group of 'site'"
    )
    masked = flips(only={"column": MASK_COLUMN, "values": ["true"]})
    assert suspects(masked) == " among the suspect rows"
    assert suspects(flips(only={"column": "id", "values": [*range(500)]})).endswith("or 497 more")


def test_a_proved_step_reaches_back_and_a_useless_floor_is_not_drawn():
    points = {
        1: CurveMetric(shown=0.89, proved=0.85, beats_guessing=True),
        4: CurveMetric(shown=0.86, proved=0.7, beats_guessing=True),
        9: CurveMetric(shown=0.8, proved=0.3, beats_guessing=False),
    }
    curve = Curve("roc_auc", "AUC", "row", 0.9, points, {}, True)
    axes = Figure().add_subplot()
    curve_plot(curve, "flipped labels", None).draw(axes)
    lines = {line.get_label(): line for line in axes.lines}

    def drawn_at(name, count):
        return np.interp(count, *lines[name].get_path().vertices.T)

    assert [drawn_at("proved at least", at) for at in (0.5, 1.5, 3.9)] == [0.85, 0.7, 0.7]
    assert [drawn_at("shown by an attack", at) for at in (0.5, 3.9, 8.9)] == [0.9, 0.89, 0.86]
    assert max(lines["proved at least"].get_xdata()) == lines["the proof ends"].get_xdata()[0] == 4
    assert curve.table()[-1] == ["9", "0.300*", "0.800"]


def test_a_guarantee_prints_its_curve_and_its_report_stands_alone(run, table, client, tmp_path):
    asked = [*FLIPS, "--rows", 4, "--draws", 5, "--threshold", 0.3, "--keep-uploads"]
    asked += ["--only", 'vendor="b, c"', "--only", f"vendor={MARKUP}", "--gap-by", "site"]
    asked += ["--metrics", "log_loss", "precision", "selection_gap"]
    files = ["--report", tmp_path / "r.html", "--rows-csv", tmp_path / "r.csv"]
    found = Guarantee.model_validate_json(
        run("guarantee", *asked, *files, "--rows-of", "log_loss", "--json")[1]
    )
    request, result = found.request, found.result
    assert {*found.dataset.group_columns} == {"vendor", "site"} and request.by == "site"
    assert request.contamination.only.values == VENDORS[1:]

    worst = {row for each in result.witnesses["log_loss"].replacements for row in each.row_indices}
    listed = csv.DictReader((tmp_path / "r.csv").read_text("utf-8").splitlines())
    assert {int(row["row_index"]) for row in listed} == worst

    page, text = ParsedPage((tmp_path / "r.html").read_text("utf-8")), run("guarantee", *asked)[1]
    for point in result.curve:
        loss = point.metrics["log_loss"]
        assert f"{point.rows} {bound('log_loss', loss.proved)} {loss.shown:.3f}" in text
    for words in (
        "Precision of class 1 at a threshold of 0.3",
        "80 can go bad and 40 are trusted",
        "Every other row is trusted",
        "Log loss is the mean negative",
        found.dataset.id,
        "breakdown verify",
    ):
        assert words in page.text

    job = client.job(found.job_id)
    job.result.curve, job.result.witnesses = [], {}
    assert "Proved for up to 4: at most" in ParsedPage(job_page(Subject(job, None))).text


def test_a_gate_on_groups_counts_groups_everywhere(run, tmp_path):
    asked = [*FLIPS, "--by", "site", "--metric", "brier", "--max-rise", 0.01, "--tolerate", "25%"]
    code, text = run("audit", *asked, "--report", tmp_path / "r.html")
    assert code == 1 and "The bad groups: 's" in text, text
    for said in (text, ParsedPage((tmp_path / "r.html").read_text("utf-8")).text):
        assert "flipped labels throughout 3 groups of 'site' (25% of 12)" in said
        assert "Brier score on the training rows up by more than 0.01" in said
        assert "of 120 (" not in said


def test_the_suggested_gate_keeps_the_suspects_and_passes(run):
    suspect = ["--only", 'vendor="b, c"', "--from-class", "1"]
    _, text = run("audit", "--contamination", "label_flip", *suspect, "--json")
    advice = next(each for each in json.loads(text)["advice"] if "--tolerate" in each)
    code, text = run("audit", *shlex.split(advice.partition("as in ")[2]))
    assert code == 0 and "of the class '1' where 'vendor' is 'b, c'" in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--metric", "selection_gap", "--at-most", "10%"], "needs --gap-by"),
        (["--gap-by", "site"], "--gap-by needs the metric"),
        (["--metric", "log_loss", "--at-least", 0.5], "one of --at-most and --max-rise"),
        (["--only", "vendor=a", "--only", "site=s1"], "--only takes one column"),
        (["--only", "vendor=z"], "--only names 'z'"),
        (["--by", "village"], "'village'"),
        (["--from-class", "2"], "--from-class is '2'"),
        (["--threshold", 3], "--threshold must lie between"),
    ],
)
def test_a_mistake_is_told_in_flags(run, flags, cause):
    code, text = run("audit", *FLIPS, *flags)
    assert code == 2 and cause in text


def test_a_comparison_says_when_suspects_or_thresholds_differ(service_url, table, tmp_path, capsys):
    model = {"loss": "logistic", "C": 0.1}
    plain = {"kind": "breakdown", "effort": "quick", "model": model}
    plain["contamination"] = {"type": "label_flip"}
    other = plain | {"model": model | {"threshold": 0.3}}
    other["contamination"] = {"type": "label_flip", "by": "site"}
    (tmp_path / "jobs").write_text("\n".join(map(json.dumps, [plain, other])))
    upload = ["--table", table, "--label", "y", "--group-columns", "site", "--exclude", "site"]
    words = ["submit", tmp_path / "jobs", *upload, "--summary", tmp_path / "all.html"]
    assert main([*map(str, words), "--url", service_url]) == 0
    page = ParsedPage((tmp_path / "all.html").read_text("utf-8"))
    for said in (" ".join(capsys.readouterr().err.split()), page.text):
        assert "differ in which rows can be bad" in said and "differ in their thresholds" in said
        assert "whole groups of 'site'" in said
