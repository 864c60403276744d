import json

import polars as pl
import pytest

from breakdown.service.cli import main
from tests.evidence.folders import clouds, edit, verified

MODEL = ["--loss", "logistic", "--C", "0.3", "--contamination", "label_flip", "--effort", "quick"]


@pytest.fixture
def table(tmp_path):
    rows, y = clouds(1)
    pl.DataFrame(rows, ["a", "b"]).with_columns(y=y).write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


@pytest.fixture
def command(service_url, table):
    def run(name, *words):
        source = [words[0], "--table", table] if name == "submit" else [table, words[0]]
        return main([*map(str, [name, *source, *words[1:], "--label", "y", "--url", service_url])])

    return run


@pytest.mark.parametrize(
    "words",
    [
        ["guarantee", "--rows", "1", "--draws", "2"],
        ["audit", "--tolerate", "2%"],
        ["harden", "--tolerate", "2%", "--losses", "logistic", "--rhos", "1"],
    ],
)
def test_a_question_leaves_evidence_about_the_users_file(command, table, words, capsys):
    folder = table.with_name("evidence")
    assert command(*words, *MODEL, "--evidence", folder) in (0, 1, 3)
    code, text = verified(capsys, folder, "--table", table)
    assert code == 0, text


def test_a_folder_with_the_users_files_in_the_way_is_refused_first(command, table, capsys):
    before, asked = table.read_bytes(), ["guarantee", "--rows", "1", *MODEL, "--evidence"]
    assert command(*asked, table.parent) == 2
    assert "would overwrite the table" in capsys.readouterr().err and table.read_bytes() == before
    (own := table.with_name("out")).mkdir()
    (own / "job.json").write_text("{}")
    assert command(*asked, own) == 2
    assert "has its own job.json" in capsys.readouterr().err


def test_several_jobs_get_a_folder_each_and_none_is_left_over(command, table, capsys):
    jobs, folder = table.with_name("jobs"), table.with_name("evidence")
    fit = {"kind": "fit", "model": {"loss": "logistic", "C": 0.3}, "effort": "quick"}
    asked = fit | {"kind": "guarantee", "contamination": {"type": "drop"}, "rows": 1, "draws": 0}
    for lines, names in (([asked] * 2, ["line-1", "line-2"]), ([fit, asked], ["line-2"])):
        jobs.write_text("\n".join(map(json.dumps, lines)))
        assert command("submit", jobs, "--evidence", folder) == 0
        assert sorted(each.name for each in folder.iterdir()) == names
    code, text = verified(capsys, folder)
    assert code == 0 and "Line 1: a `fit` job has no evidence" in text
    edit(folder / "line-2" / "job.json", lambda job: job["result"].update(n_rows=81))
    assert verified(capsys, folder)[0] == 1
