"""What the commands and the reports say of scaling, verdicts, classes and missing proofs."""

import csv
import json
import shlex

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from breakdown.api_schemas.jobs import Job
from breakdown.reports.comparison import Comparison, line_of
from breakdown.reports.pages import comparison_page
from breakdown.service.cli import main
from tests.maths.jobs import context_of
from tests.reports.pages import ParsedPage, finished, report_of

SIGNS = np.tile([1.0, -1.0], 40)
FEATURES = np.random.default_rng(0).standard_normal((80, 2)) + SIGNS[:, None]
MODEL = {"loss": "logistic", "regularization": 0.1}
FLIPS, DROPS = {"type": "label_flip"}, {"type": "drop"}
OWN = ["--loss", "logistic", "--regularization", "0.1", "--effort", "quick"]


def written(path, features, labels):
    lines = [f"{a},{b},{label}" for (a, b), label in zip(features, labels, strict=True)]
    path.write_text("\n".join(["a,b,y", *lines]))
    return path


@pytest.fixture
def table(tmp_path):
    return written(tmp_path / "rows.csv", FEATURES, SIGNS.astype(int))


@pytest.fixture
def command(service_url, capsys):
    def command(*words):
        return main([*map(str, words), "--label", "y", "--url", service_url]), *capsys.readouterr()

    return command


def one_line(text):
    return " ".join(text.split())


def test_each_way_to_give_the_scaling_even_before_the_file(command, table):
    def audited(*flags):
        out = command("audit", *flags, table, *OWN, "--contamination", "drop", "--json")[1]
        return json.loads(out)["result"]

    again, fixed = audited("--no-standardize", "--standardize"), audited("--standardize", "fixed")
    assert again["model"]["standardize"] is True and 1 < again["rows_lower"] <= fixed["rows_lower"]
    assert audited("--standardize", "fixed", "--no-standardize")["model"]["standardize"] is False
    constants = fixed["model"]["standardize"]
    assert constants["center"] == pytest.approx(FEATURES.mean(axis=0))
    assert constants["scale"] == pytest.approx(FEATURES.std(axis=0))
    assert audited("--standardize", json.dumps(constants))["rows_lower"] == fixed["rows_lower"] > 1
    assert audited("--standardize", "fixed", "--no-prove")["rows_lower"] == 1


@pytest.mark.parametrize("value", ["{:", '{"center": [0]}', '{"center": [0], "scale": [0]}'])
def test_unusable_constants_are_refused(command, table, capsys, value):
    with pytest.raises(SystemExit, match="2"):
        command("audit", table, "--standardize", value)
    assert "--standardize: give fixed, or" in capsys.readouterr().err


def test_a_gate_with_no_proof_names_the_flag_that_gets_one(command, table):
    gate = ["audit", table, *OWN, "--contamination", "drop", "--angle", 90, "--tolerate", "2%"]
    assert command(*gate)[0] == 0
    gate += ["--kernel", "gaussian"]
    code, out, _ = command(*gate)
    assert code == 3 and "set --standardize fixed" in one_line(out) and "`" not in out
    assert "(--standardize fixed)" in one_line(out)
    assert command(*gate, "--standardize", "fixed")[0] == 0


def test_a_recall_is_of_a_class_that_the_user_names(command, tmp_path):
    fraud = np.arange(600) % 15 == 0
    features = (np.random.default_rng(3).standard_normal((600, 2)) + 1.3 * fraud[:, None]).round(3)
    labels = np.where(fraud, "fraud", "legit")
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(features, labels)
    recall = recall_score(labels, model.predict(features), pos_label="fraud")
    asked = [written(tmp_path / "fraud.csv", features, labels), "--loss", "logistic", "--C", 0.1]
    asked += ["--contamination", "label_flip", "--effort", "quick"]
    gate = ["audit", *asked, "--tolerate", "0.5%", "--metric", "recall", "--at-least", "90%"]

    code, out, err = command(*gate)
    assert (code, out) == (2, "") and "--class-value" in err and "'fraud', 'legit'" in err
    said = f"recall of 'fraud' on the training rows is {100 * recall:.3g}%"
    for flag in ("--class-value", "--positive"):
        code, out, _ = command(*gate, flag, "fraud")
        assert code == 1 and said in one_line(out)
    out = one_line(command("guarantee", *asked, "--rows", 1)[1])
    assert "name it as --class-value" in out and "recall of class" not in out


def test_harden_and_submit_fail_when_both_models_fail_on_the_test_rows(command, table, tmp_path):
    test = written(tmp_path / "test.csv", FEATURES[:30], -SIGNS[:30].astype(int))
    asked = [table, *OWN, "--contamination", "label_flip", "--tolerate", "2%", "--rhos", 1]
    asked += ["--metric", "accuracy", "--at-least", "70%", "--losses", "square"]
    assert command("harden", *asked)[0] == 0
    files = ["--report", tmp_path / "harden.html", "--job", tmp_path / "job.json"]
    code, out, _ = command("harden", *asked, "--test", test, *files)
    job = Job.model_validate_json((tmp_path / "job.json").read_bytes())
    assert (code, job.result.test.verdict, job.result.own_test.verdict) == (1, "fail", "fail")
    page = ParsedPage((tmp_path / "harden.html").read_text(encoding="utf-8")).text
    for text in (one_line(out), page):
        verdicts = text.partition("the gate on the test rows")[2].partition("the choice on")[0]
        assert "yours" in verdicts and "fail at 0" in verdicts and "pass" not in verdicts
        assert "yours passes" not in text and "proved to pass" not in text
    assert "FAIL" in out and "To train it" not in out and "✗ Fail" in page


def test_submit_exits_with_the_verdict_of_a_search_on_the_test_rows(
    command, client, table, tmp_path
):
    test = written(tmp_path / "test.csv", FEATURES[:30], -SIGNS[:30].astype(int))
    search = {"kind": "harden", "model": MODEL, "contamination": FLIPS, "tolerate_fraction": 0.02}
    search |= {"criterion": {"type": "metric", "metric": "recall", "at_least": 0.6}, "rhos": [1]}
    search |= {"test_dataset_id": client.upload(test, like=client.upload(table, label="y")).id}
    (tmp_path / "jobs").write_text(json.dumps(search | {"losses": ["square"], "effort": "quick"}))
    sheet = tmp_path / "all.csv"
    assert command("submit", tmp_path / "jobs", "--table", table, "--summary-csv", sheet)[0] == 1
    (line,) = csv.DictReader(sheet.read_text(encoding="utf-8").splitlines())
    assert (line["verdict"], line["rows_upper"]) == ("fail", "0")
    assert line["criterion"] == "recall of '1' on the test rows below 60%"


@pytest.mark.parametrize("own", ["--regularization-grid 0.1 0.01 --class-weight balanced", ""])
def test_the_flags_of_a_choice_give_that_very_model(command, table, own):
    gate = [table, "--loss", "logistic", *own.split(), "--contamination", "drop", "--angle", 90]
    gate += ["--tolerate", "2%", "--effort", "quick", "--json"]
    found = json.loads(command("harden", *gate, "--losses", "logistic", "--rhos", 1)[1])
    code, out, _ = command("audit", *gate, *shlex.split(found["flags"]))
    assert code == 0 and json.loads(out)["result"]["model"] == found["result"]["model"]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (MODEL, "scaled again at each training, by their mean and standard deviation"),
        (MODEL | {"loss": "sigmoid"}, "by their median and a robust spread"),
        (MODEL | {"standardize": False}, "the columns as they are"),
        (MODEL | {"standardize": "fixed"}, "scaling fixed at the clean rows' means"),
        (MODEL | {"standardize": {"center": [0, 0], "scale": [1, 2]}}, "fixed at given constants"),
    ],
)
def test_a_report_says_how_the_columns_are_scaled(model, words):
    context = context_of(FEATURES, SIGNS)
    assert words in report_of(finished("fit", context, model=model, effort="quick"), context).text


def test_a_gate_that_fails_by_harm_says_so_beside_its_safe_bracket():
    context = context_of(FEATURES, SIGNS)
    asked = {"model": MODEL, "contamination": FLIPS, "tolerate_fraction": 0.1, "effort": "quick"}
    job = finished("breakdown", context, **asked)
    assert job.result.verdict == "fail" and job.result.rows_lower > job.result.rows_tolerated
    text = report_of(job, context).text
    assert text.index("on the training rows clean shown") < text.index("proved Up to")
    assert "The rows that break it" not in text
    page = comparison_page(Comparison([line_of(job, "mine", None)], "", []))
    assert job.result.verdict_reason in ParsedPage(page).text


@pytest.mark.parametrize("stored", [{"proved": None}, {"proved": 0.0}], ids=["null", "zero"])
def test_no_floor_is_no_figure(stored):
    """An earlier release stored 0 for it, and no `model` or curve."""
    context = context_of(FEATURES, SIGNS)
    job = finished("guarantee", context, model=MODEL, contamination=DROPS, rows=40, effort="quick")
    assert job.result.metrics.accuracy.proved is None
    job.result.model, job.result.curve = None, []
    job.result.metrics.accuracy = job.result.metrics.accuracy.model_copy(update=stored)
    text, line = report_of(job, context).text, line_of(job, "mine", None)
    assert "No useful bound on accuracy The summary above says why." in text
    assert text.count(job.result.no_proof_reason) == 1
    assert (line.accuracy_proved, line.bracket()) == (None, "no floor with 40 bad rows")


def test_constants_are_folded_away_and_a_search_needs_no_stored_verdict():
    wide = np.random.default_rng(1).standard_normal((80, 45)) + SIGNS[:, None]
    context, model = context_of(wide, SIGNS), {"loss": "square", "C": 1, "standardize": "fixed"}
    asked = {"model": model, "contamination": FLIPS, "tolerate_fraction": 0.01, "effort": "quick"}
    job = finished("harden", context, **asked, losses=["square"], criterion={"type": "angle"})
    text, constant = report_of(job, context).text, repr(job.result.model.standardize.scale[-1])
    assert text.index("standardize=...)") < text.index("In full (") < text.index(constant)
    assert job.result.python in text and "✓ Pass" in text
    job.result.verdict = None
    assert "✓" not in report_of(job, context).text and line_of(job, "mine", None).verdict == "pass"


def test_a_guarantee_takes_the_tolerance_of_the_solver(command, table):
    asked = [table, *OWN, "--contamination", "label_flip", "--rows", 1, "--tol", "1e-4", "--json"]
    found = json.loads(command("guarantee", *asked)[1])
    assert found["request"]["tol"] == 1e-4
    assert "solver_tolerance" in [each["code"] for each in found["result"]["assumptions"]]
