"""What an upload has beside its dataset: its file's name and lines, and a test table's likeness."""

import io
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from breakdown.service.cli import main
from breakdown.workers import ids
from breakdown.workers.datasets import Datasets
from breakdown.workers.store.folder import FolderStore
from tests.reports.pages import downloaded_report
from tests.tables.reading import read

ROWS = [f"{at * 7 % 13 + at % 2 * 5},{at % 3 or ''},{at % 2}" for at in range(24)]
TABLE = "\n".join(["größe,visits,y", *ROWS])
HELD_OUT = "\n".join(["größe,visits,y", *ROWS[:9]])
MODEL = {"loss": "logistic", "C": 1}


def sent(http, name, text, **options):
    answer = http.post("/v1/datasets", files={"file": (name, text)}, data=options)
    return answer.raise_for_status().json()


@pytest.fixture
def training(http):
    return sent(http, "train.csv", TABLE, label="y", missing="impute")["id"]


def test_a_file_s_name_is_kept_without_its_folders_and_is_no_part_of_the_id(http, client, training):
    names = {"C:\\me\\a.csv": "a.csv", "me/größe.csv": "größe.csv", "-": "größe.csv"}
    for given, kept in names.items():
        dataset = sent(http, given, TABLE, label="y", missing="impute")
        assert (dataset["id"], dataset["file_name"]) == (training, kept)
        assert client.dataset(training).file_name == kept
    assert client.upload(pl.read_csv(io.StringIO(HELD_OUT))[:5], like=training).file_name is None


def test_reports_name_the_files_that_their_jobs_were_given(http, client, training):
    test = sent(http, "<b>may.csv", HELD_OUT, like=training)["id"]
    shared = {"dataset_id": training, "test_dataset_id": test, "effort": "quick"}
    flips = {"model": MODEL, "contamination": {"type": "label_flip"}}
    pab = {"kind": "pab", "models": [MODEL], "whole_table": True, "replications": 1}
    requests = [{"kind": "guarantee", "rows": 1, "draws": 0, **flips}, pab]
    batch = client.submit_batch([each | shared for each in requests])
    jobs = [client.wait(job_id) for job_id in batch.job_ids]
    sent(http, "june.csv", HELD_OUT, like=training)
    pages = [downloaded_report(client, job).text for job in jobs]
    for text in (
        *pages,
        http.get(f"/v1/batches/{batch.id}/report").text.replace("&lt;b&gt;", "<b>"),
    ):
        assert "train.csv" in text and "<b>may.csv" in text and "june.csv" not in text


def test_the_training_file_as_a_test_table_gets_one_warning(http, training):
    def codes(test):
        request = {"kind": "breakdown", "dataset_id": training, "test_dataset_id": test["id"]}
        checked = http.post("/v1/checks", json=request | {"model": MODEL}).json()
        return [warning["code"] for warning in checked["warnings"]]

    assert codes(sent(http, "copy.csv", f"\n{TABLE}", like=training)) == ["same_as_training"]
    changed = TABLE.replace("\n0,", "\n1,", 1)
    assert codes(sent(http, "train.csv", changed, like=training)) == ["values_imputed"]


def test_the_bare_lines_that_an_earlier_release_stored_are_read(tmp_path):
    store, table = FolderStore(tmp_path), read(TABLE, missing="impute")
    datasets = Datasets(store)
    dataset, before = datasets.save(table), datetime.now(UTC)
    store.create(
        f"renewed/{dataset.id}/{ids.new_stamp()}", (table.lines + 3).astype("<i8").tobytes()
    )
    between = datetime.now(UTC)
    for _ in range(3):
        datasets.save(read(f"\n{TABLE}", missing="impute"))
    for moment, shift in (before, 0), (between, 3), (datetime.now(UTC), 1):
        assert np.array_equal(datasets.lines(dataset.id, moment), table.lines + shift)


def test_a_command_reads_a_test_table_in_its_own_encoding(service_url, tmp_path, capsys):
    (train := tmp_path / "train.csv").write_text(TABLE, encoding="utf-8")
    (test := tmp_path / "test.csv").write_text(HELD_OUT, encoding="cp1252")
    command = f"guarantee {train} --label y --missing impute --test {test} --loss logistic --C 1"
    command += f" --rows 1 --contamination label_flip --effort quick --url {service_url}"
    assert main(command.split()) == 2
    assert "--test-encoding" in capsys.readouterr().err
    own = ["--test-encoding", "cp1252"]
    assert main([*command.split(), *own, "--evidence", str(tmp_path / "evidence")]) == 0
    assert "9 rows (test.csv)" in " ".join(capsys.readouterr().out.split())
    assert main(["verify", str(tmp_path / "evidence"), "--test", str(test), *own]) == 0
