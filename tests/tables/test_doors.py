"""A format that is read is read by every route, the client and the command line."""

import json

import pandas as pd
import pytest

from breakdown.service.cli import main
from tests.tables.programs import spss
from tests.tables.reading import FEATURE_NAMES, HEADER, text
from tests.tables.test_formats import SAME

MODEL = {"loss": "logistic", "C": 1}


def audited(service_url, capsys, path, *flags):
    command = ["guarantee", str(path), "--label", "y", "--test", str(path), "--rows", "1"]
    command += ["--loss", "logistic", "--C", "1", "--contamination", "label_flip"]
    assert main([*command, "--url", service_url, "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", ["xls", "sas7bdat", "zip from macOS"])
def test_a_file_gives_what_its_csv_does(name, client, http, service_url, tmp_path, capsys):
    (path := tmp_path / "table").write_bytes(SAME[name])
    (clean := tmp_path / "clean.csv").write_text(text(), "utf-8")
    dataset = client.upload(path, label="y")
    assert (dataset.id, dataset.feature_names) == (
        client.upload(clean, label="y").id,
        FEATURE_NAMES,
    )
    held = client.upload(path, like=dataset)
    assert held.id == client.upload(clean, like=dataset).id
    listed = http.post("/v1/columns", files={"file": SAME[name]}).json()
    assert [column["name"] for column in listed["columns"]] == HEADER

    job = client.run({"kind": "fit", "dataset_id": dataset.id, "model": MODEL})
    ours, theirs = (
        http.post(f"/v1/jobs/{job.id}/predictions/file", files={"file": file.read_bytes()})
        for file in (path, clean)
    )
    assert ours.json()["scores"] == theirs.json()["scores"]
    assert held.id in json.dumps(audited(service_url, capsys, path))


def test_an_excluded_weight_is_left_out_of_the_test_table_too(
    client, service_url, tmp_path, capsys
):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "n": [5, 6, 7, 8], "y": [0, 1, 0, 1]})
    (path := tmp_path / "table.sav").write_bytes(spss(frame, 2))
    held = client.upload(path, like=client.upload(path, label="y", exclude=["n"]), exclude=["n"])
    assert held.n_rows == 4
    assert held.id in json.dumps(audited(service_url, capsys, path, "--exclude", "n"))
