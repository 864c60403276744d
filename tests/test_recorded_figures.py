"""The comparison with the recorded figures notices each way in which an answer can get worse."""

import json

import pytest

from benchmarks import recorded
from benchmarks.recorded_jobs import JOBS

QUICK_JOB = "multinomial/bracket/iris-flip"


@pytest.mark.parametrize(
    ("figure", "before", "after", "verdicts"),
    [
        ("proved rows", 2000, 1999, ["worse"]),
        ("proved rows", 20, 21, ["better"]),
        ("shown rows", 100, 104, ["within noise"]),
        ("shown rows", 100, 106, ["worse"]),
        ("shown rows", 10, 11, ["worse"]),
        ("shown rows", 10, None, ["worse"]),
        ("shown rows", None, 10, ["better"]),
        ("shown rows", None, None, []),
        ("proved angle", 20.0, 20.001, []),
        ("proved angle", 20.0, 20.1, ["worse"]),
        ("proved angle", 20.0, None, ["worse"]),
        ("shown angle at 3 rows", 20.0, 18.0, ["worse"]),
        ("proved accuracy", 0.8, 0.79, ["worse"]),
        ("proved accuracy", None, 0.5, ["better"]),
        ("shown accuracy", 0.8, 0.805, ["within noise"]),
        ("shown accuracy", 0.8, 0.82, ["worse"]),
        ("shown changed", 10, 12, ["better"]),
        ("proved ranges", 3.0, 2.0, ["better"]),
        ("clean accuracy", 0.8, 0.9, ["another model"]),
    ],
)
def test_a_figure_is_judged_by_its_direction_and_allowance(figure, before, after, verdicts):
    found = recorded.differences({figure: before}, {figure: after})
    assert [one.verdict for one in found] == verdicts


@pytest.mark.parametrize(
    ("proved", "shown", "count"), [(5, 9, 0), (9, 9, 0), (5, 5, 0), (10, 12, 1), (3, 4, 1)]
)
def test_brackets_that_do_not_overlap_contradict_each_other(proved, shown, count):
    before, after = (
        {"proved rows": 5, "shown rows": 9},
        {"proved rows": proved, "shown rows": shown},
    )
    assert len(list(recorded.contradictions(before, after))) == count


def test_every_job_is_recorded():
    assert list(json.loads(recorded.RECORD.read_text())) == list(JOBS)


def test_the_command_fails_once_less_is_proved_than_the_record_says(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(recorded, "RECORD", tmp_path / "recorded.json")
    assert recorded.main(["--record", QUICK_JOB]) == recorded.main([QUICK_JOB]) == 0

    figures = json.loads(recorded.RECORD.read_text())[QUICK_JOB]
    recorded.write_record({QUICK_JOB: figures | {"proved rows": figures["proved rows"] + 1}})
    assert recorded.main([QUICK_JOB]) == 1
    assert "WORSE: proved rows" in capsys.readouterr().out
