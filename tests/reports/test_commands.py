"""`breakdown demo`, `submit` and `reproduce`."""

import json
import re

import pytest
from matplotlib.image import imread

from breakdown.service.cli import main
from tests.reports.commands import breakdown
from tests.reports.tables import ID_COLUMN, LABEL

FIT = {"kind": "fit", "model": {"loss": "logistic"}}
GATE = {
    "kind": "breakdown",
    "model": {"loss": "logistic", "regularization": 0.01},
    "contamination": {"type": "arbitrary"},
    "tolerate_fraction": 0.1,
}
ZERO_FIT = GATE | {"model": {"loss": "logistic", "regularization": 100, "l1_ratio": 1}}


def test_the_demo_prints_a_finding_of_each_main_job():
    demo = breakdown("demo")
    assert demo.returncode == 0, demo.stderr
    first, papers = demo.stdout.split("Now the papers'")
    assert "PASS" in first and re.search(r"accuracy( +9\d\.\d%){3}", first)
    proved = [int(count) for count in re.findall(r"proved +up to (\d+) rows", papers)]
    shown = [int(count) for count in re.findall(r"shown +broken by (\d+) row", papers)]
    assert shown[0] == 1
    assert all(1 < safe < broken for safe, broken in zip(proved, shown[1:], strict=True))
    assert "sigmoid broken" in demo.stdout and "ρ*" in demo.stdout
    assert 'standardize: "fixed"' in " ".join(papers.split())


@pytest.fixture
def submit(service_url, awkward_csv, tmp_path, capsys):
    def submit(lines, *flags):
        text = "\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "jobs.jsonl").write_text(text, encoding="utf-8-sig")
        table = ["--table", awkward_csv, "--label", LABEL, "--id-column", ID_COLUMN]
        words = ["submit", tmp_path / "jobs.jsonl", "--url", service_url, *table, *flags]
        code = main([*map(str, words)])
        out, err = capsys.readouterr()
        return code, [json.loads(line) for line in out.splitlines()], err

    return submit


def test_submit_returns_the_jobs_in_order_with_their_reports(submit, tmp_path):
    scenario = {"kind": "pab", "scenario": "toy", "replications": 2}
    code, jobs, _ = submit([scenario, "", FIT], "--reports", tmp_path / "reports")
    assert code == 0 and [job["result"]["kind"] for job in jobs] == ["pab", "fit"]
    assert {path.name for path in (tmp_path / "reports").iterdir()} == {
        "line-1.html",
        "line-3.html",
    }


def test_submit_compares_the_jobs_in_a_table_a_report_and_a_csv(submit, tmp_path):
    files = ["--summary", tmp_path / "all.html", "--summary-csv", tmp_path / "all.csv"]
    _, _, err = submit([FIT, "", GATE | {"name": "mine"}], *files)
    assert re.search(r"line 1 .*\n +mine +fail at 6 +exactly 1 .* logistic, λ = 0.01", err)
    assert "1 failed the gate" in (tmp_path / "all.html").read_text(encoding="utf-8")
    assert len((tmp_path / "all.csv").read_bytes().splitlines()) == 3
    code, _, err = submit([FIT], "--summary", tmp_path / "jobs.jsonl")
    assert code == 2 and "--summary would overwrite the jobs" in err


def test_submit_exits_with_the_worst_outcome(submit):
    assert submit([FIT, GATE])[0] == 1
    code, jobs, err = submit([GATE, ZERO_FIT])
    assert code == 2 and "Line 2" in err
    assert [job["status"] for job in jobs] == ["succeeded", "failed"]


@pytest.mark.parametrize(
    "bad",
    [
        "{",
        "[]",
        FIT | {"model": {}},
        FIT | {"dataset_id": "ds_none"},
        GATE | FIT | {"kind": "breakdown"},
    ],
)
def test_a_bad_line_is_named_and_nothing_is_run_or_overwritten(submit, http, tmp_path, bad):
    output = tmp_path / "earlier.jsonl"
    output.write_text("kept")
    code, _, err = submit([FIT | {"name": "never run"}, "", bad], "--output", output)
    assert code == 2 and "Line 3" in err and output.read_text() == "kept"
    assert "never run" not in http.get("/v1/jobs").text


def test_reproduce_draws_every_figure_of_both_papers(service_url, tmp_path, capsys):
    assert (
        main(["reproduce", "--url", service_url, "--replications", "1", "-o", str(tmp_path)]) == 0
    )
    figures = [f"angular-figure{number}" for number in range(1, 8)]
    figures += [f"depth-figure{number}" for number in range(2, 6)]
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == figures
    assert all(imread(tmp_path / f"{name}.png").std() > 0.05 for name in figures)
    assert "0.337 / 0.360" in capsys.readouterr().out
