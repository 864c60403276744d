"""`breakdown verify` on folders that releases 8dfe2f3 (edition 1) and 49aeaaf (edition 2) saved."""

import json
import shutil
from pathlib import Path

import pytest

from breakdown.service.cli import main
from tests.maths.test_verify import assert_rejected, change_cell, edit

FIRST, SECOND = (Path(__file__).parent / f"evidence_v{edition}" for edition in (1, 2))
WHOLE = [
    *(FIRST / name for name in ("gate", "design", "balanced")),
    *sorted(path for path in SECOND.iterdir() if path.is_dir()),
]


def named(value):
    return f"{value.parent.name}/{value.name}" if isinstance(value, Path) else None


@pytest.fixture
def copied(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / "files")


def verified(folder, capsys, *flags):
    code = main(["verify", str(folder), *map(str, flags)])
    return code, capsys.readouterr().out


@pytest.mark.parametrize("folder", WHOLE, ids=named)
def test_it_verifies_whole(folder, capsys):
    code, printed = verified(folder, capsys)
    assert code == 0 and "The table is the dataset" in printed, printed


@pytest.mark.parametrize("edition", [FIRST, SECOND], ids=named)
def test_a_pass_names_what_was_frozen_however_its_request_is_spelled(edition, copied, capsys):
    folder = copied(edition / "balanced")
    _, printed = verified(folder, capsys)
    (verdict,) = [line for line in printed.splitlines() if line.startswith("PASS")]
    assert "the scaling of the columns and the balanced class weights frozen" in verdict
    assert "90°" in verdict and "No attack" not in verdict

    def respell(job):
        job["request"]["model"]["standardize"] = "fixed"
        job["request"]["criterion"] = {"type": "angle", "degrees": 90}
        job["result"].update(summary="All is safe.", verdict_reason="All is safe.")

    edit(folder / "job.json", respell)
    assert verified(folder, capsys) == (0, printed)


def test_a_pass_that_allows_harm_says_so(capsys):
    code, printed = verified(SECOND / "harm", capsys)
    assert code == 0 and "PASS" in printed and "only rules out a turn by 90°" in printed


def test_a_pass_that_tested_no_row_is_confirmed_only_if_one_row_is_proved_safe(capsys):
    _, printed = verified(FIRST / "gauss", capsys)
    assert "PASS: It is proved that 1 " in printed and "NOT CHECKED: the verdict" not in printed
    code, printed = verified(FIRST / "no_row", capsys)
    assert code == 3 and "tested nothing" in printed and "PASS" not in printed


def test_the_own_file_supplies_what_was_not_saved(capsys):
    code, printed = verified(FIRST / "mixed", capsys)
    assert code == 3 and "NOT CHECKED: that the table is the dataset" in printed
    assert verified(FIRST / "mixed", capsys, "--table", FIRST / "mixed.csv")[0] == 0


def test_a_failed_gate_cannot_pass_as_one_that_tested_no_row(copied, capsys):
    folder = copied(SECOND / "norow")
    edit(folder / "job.json", lambda job: job["result"].update(verdict="pass", rows_tolerated=0))
    assert_rejected(folder, capsys, "`rows_tolerated`")
    edit(folder / "certificate.json", lambda file: file.update(edition=1))
    assert_rejected(folder, capsys, "never wrote")


@pytest.mark.parametrize(
    ("folder", "change", "reason"),
    [
        (FIRST / "balanced", lambda result: result.update(verdict="fail"), "`verdict`"),
        (FIRST / "balanced", lambda result: result.update(rows_lower=9), "proof"),
        (FIRST / "balanced", lambda result: result.update(no_proof_reason="None."), "never wrote"),
        (SECOND / "norow", lambda result: result.update(verdict="pass"), "`verdict`"),
        (SECOND / "norow", lambda result: result.update(model={"loss": "psi"}), "never wrote"),
        (SECOND / "harm", lambda result: result.update(harm=[]), "`harm`"),
        (SECOND / "guar0", lambda r: r["metrics"]["accuracy"].update(proved=0.1), "proved"),
    ],
    ids=named,
)
def test_a_changed_figure_is_rejected(folder, change, reason, copied, capsys):
    edit((folder := copied(folder)) / "job.json", lambda job: change(job["result"]))
    assert_rejected(folder, capsys, reason)


def test_a_forged_recommendation_is_rejected(copied, capsys):
    folder = copied(SECOND / "norow")
    ideas = json.loads((folder / "certificate.json").read_text())["recommendations"]
    ideas[-1]["result"].update(rows_lower=30, rows_upper=30)
    edit(folder / "certificate.json", lambda file: file.update(recommendations=ideas))
    edit(folder / "job.json", lambda job: job["result"].update(recommendations=ideas))
    assert_rejected(folder, capsys, "A witness refutes")


def test_a_changed_table_is_rejected(copied, capsys):
    change_cell((folder := copied(FIRST / "gate")) / "table.csv")
    assert_rejected(folder, capsys, "is not the dataset")
