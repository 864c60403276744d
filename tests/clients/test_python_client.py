"""The client that openapi-python-client generates, against a running service."""

import importlib
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from breakdown.api_schemas.estimators import ESTIMATORS
from tests.clients.refresh import ROOT, current_document


def run(*command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "NO_PROXY": "127.0.0.1", **variables}
    arguments = [sys.executable, *map(str, command)]
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The folder that holds the package `breakdown_client`."""
    folder = tmp_path_factory.mktemp("generated")
    (folder / "openapi.json").write_text(json.dumps(current_document()))
    options = ["--path", folder / "openapi.json", "--output-path", folder / "breakdown_client"]
    done = run(
        "-m", "openapi_python_client", "generate", "--fail-on-warning", "--meta=none", *options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"{x + i % 2 * 2},{z},{i % 2}" for i, (x, z) in enumerate(rng.normal(size=(40, 2)))]
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["a,b,y", *rows]))
    return path


def module(name):
    return importlib.import_module(f"breakdown_client.{name}")


def test_every_operation_is_generated_and_imports(generated, monkeypatch):
    monkeypatch.syspath_prepend(generated)
    for verbs in current_document()["paths"].values():
        for operation in verbs.values():
            tag = operation.get("tags", ["default"])[0]
            assert callable(module(f"api.{tag}.{operation['operationId']}").sync_detailed)


def test_the_example_uploads_submits_a_batch_and_reads_typed_results(generated, table, service_url):
    example = (ROOT / "examples" / "compare_losses.py", service_url, table)
    done = run(*example, "y", PYTHONPATH=str(generated))
    assert done.returncode == 0, done.stderr
    brackets = re.findall(r"(\w+): at least (\d+) flips are needed; (\d+) break it", done.stdout)
    assert [loss for loss, _, _ in brackets] == ["logistic", "sigmoid"]
    assert all(1 <= int(lower) <= int(upper) <= 40 for _, lower, upper in brackets)
    assert run(*example, "z", PYTHONPATH=str(generated)).stderr.startswith("unknown_column: ")


def test_form_options_and_predictions(generated, table, service_url, monkeypatch):
    monkeypatch.syspath_prepend(generated)
    models, types = module("models"), module("types")
    client = module("client").Client(service_url, timeout=120, httpx_args={"trust_env": False})
    file = types.File(io.BytesIO(table.read_bytes()), "table.csv")
    decimal = models.FileOptionsDecimal.POINT
    form = models.FileOptions(file=file, label="y", include=["a", "b"], decimal=decimal)
    dataset = module("api.datasets.upload_dataset").sync(client=client, body=form)
    model = models.Model(loss=models.ModelLoss.LOGISTIC, c=1)
    request = models.FitRequest(kind="fit", dataset_id=dataset.id, model=model)
    job = module("api.jobs.submit_job").sync(client=client, body=request, wait=60)
    bodies = {
        "predict": models.PredictionRows(columns=["a", "b"], rows=[[1, 0.0]]),
        "predict_file": models.PredictionFile(types.File(io.BytesIO(b"a,b\n1,0\n"), "new.csv")),
    }
    for name, body in bodies.items():
        scores = module(f"api.jobs.{name}").sync(job.id, client=client, body=body).scores
        assert scores == pytest.approx([job.result.fit.intercept + job.result.fit.coefficients[0]])


@pytest.mark.parametrize("weights", ["balanced", {"0": 1.0, "1": 2.0}, None])
@pytest.mark.parametrize("scaling", [True, "fixed", {"center": [0.0], "scale": [2.0]}])
def test_every_form_of_a_model_is_read_back(generated, monkeypatch, weights, scaling):
    monkeypatch.syspath_prepend(generated)
    model = {"loss": "logistic", "class_weight": weights, "standardize": scaling}
    assert module("models").Model.from_dict(model).to_dict() == model


def test_an_estimator_by_name_is_sent_and_read_back(generated, service_url, client, monkeypatch):
    monkeypatch.syspath_prepend(generated)
    models, dataset = module("models"), client.sample("wdbc")
    typed = module("client").Client(service_url, timeout=120, httpx_args={"trust_env": False})
    flips = models.LabelFlipContamination(type_="label_flip")
    asked = {"kind": "guarantee", "dataset_id": dataset.id, "contamination": flips, "rows": 0}
    for name, schema in ESTIMATORS.items():
        kind, params = getattr(models, schema.__name__), getattr(models, f"{schema.__name__}Params")
        request = models.GuaranteeRequest(model=kind(estimator=name, params=params()), **asked)
        checked = module("api.jobs.check_job").sync(client=typed, body=request)
        assert isinstance(checked.request.model, kind), checked
    job = module("api.jobs.submit_job").sync(client=typed, body=request, wait=60)
    assert (job.result.method, job.result.fit.norm) == ("refits", None)
