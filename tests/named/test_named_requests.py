"""What a request may say of an estimator by name."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from breakdown.api_schemas.estimators import ESTIMATORS
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import ServiceError, validation_problem
from breakdown.data.table import table_from_arrays
from breakdown.results.admission import Described, admitted

REQUESTS = TypeAdapter(JobRequest)
TABLE = table_from_arrays(np.arange(60.0).reshape(20, 3) ** 0.5, ["no", "yes"] * 10)
FOREST, BOOSTING = "RandomForestClassifier", "HistGradientBoostingClassifier"
NEIGHBOURS, TREE = "KNeighborsClassifier", "DecisionTreeClassifier"
FLIPS = {"kind": "guarantee", "contamination": {"type": "label_flip"}, "rows": 2}


def accepted(model, of_dataset=None, **fields):
    body = {"dataset_id": "unsaved"} | (fields if "kind" in fields else FLIPS | fields)
    body |= {"models": [model]} if body["kind"] == "pab" else {"model": model}
    try:
        request = REQUESTS.validate_python(body)
    except ValidationError as error:
        raise validation_problem(error.errors(), body) from None
    dataset = TABLE.dataset.model_copy(update=of_dataset)
    return admitted(request, Described.of(TABLE)._replace(dataset=dataset), None)[0]


def refused(model, of_dataset=None, **fields):
    with pytest.raises(ServiceError) as caught:
        accepted(model, of_dataset, **fields)
    problem = caught.value.problem
    assert problem.status == 422
    return problem


def faults(problem):
    return [fault.field for fault in problem.errors]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_defaults_are_scikit_learns_and_can_be_sent_back(name):
    own = getattr(importlib.import_module(ESTIMATORS[name].module), name)().get_params()
    assert ESTIMATORS[name](estimator=name).params.model_dump() == own
    request = accepted({"estimator": name, "params": own}, seed=7)
    seeded = own | {"random_state": 7} if "random_state" in own else own
    assert request.model.params.model_dump() == seeded
    assert REQUESTS.validate_json(request.model_dump_json()) == request


def test_a_seed_of_its_own_stays():
    model = {"estimator": TREE, "params": {"random_state": 0}}
    assert accepted(model, seed=7).model.params.random_state == 0
    assert accepted({"estimator": TREE}, kind="pab", seed=7).models[0].params.random_state == 7


@pytest.mark.parametrize("value", [1, 1.0])
def test_a_count_and_a_share_stay_apart_in_the_store(value):
    request = accepted({"estimator": FOREST, "params": {"max_features": value}})
    stored = REQUESTS.validate_json(request.model_dump_json())
    assert type(stored.model.params.max_features) is type(value)


@pytest.mark.parametrize(
    ("name", "param", "value"),
    [
        (FOREST, "n_jobs", -1),
        (FOREST, "verbose", 2),
        (FOREST, "n_estimators", 10**6),
        (FOREST, "n_estimators", True),
        (FOREST, "max_features", 1.5),
        (FOREST, "max_depht", 3),
        (TREE, "min_samples_split", 1),
        (FOREST, "class_weight", {"maybe": 2}),
        (FOREST, "monotonic_cst", [1, 0]),
        (BOOSTING, "scoring", "os.system"),
        (BOOSTING, "max_iter", 0),
        (NEIGHBOURS, "metric", "pyfunc"),
        (NEIGHBOURS, "metric_params", {"func": "print"}),
        (NEIGHBOURS, "n_neighbors", 21),
    ],
)
def test_a_bad_parameter_is_named(name, param, value):
    problem = refused({"estimator": name, "params": {param: value}})
    assert faults(problem) == [f"model.params.{param}"]


@pytest.mark.parametrize("name", ["SVC", "os.system", None, ["a"]])
def test_an_unknown_estimator_gets_the_list(name):
    problem = refused({"estimator": name})
    assert faults(problem) == ["model.estimator"]
    assert all(each in problem.detail for each in ESTIMATORS)


@pytest.mark.parametrize("model", [{"loss": "hing"}, {"C": 1}, {"loss": "psi", "rho": 0.5}, 3])
def test_a_bad_spec_is_refused_as_where_only_specs_are_taken(model):
    assert refused(model) == refused(model, kind="fit")


@pytest.mark.parametrize("kind", ["fit", "influence", "loss_design"])
def test_other_kinds_say_which_take_an_estimator(kind):
    assert "Only `breakdown`, `guarantee`" in refused({"estimator": TREE}, kind=kind).detail


@pytest.mark.parametrize(
    "option",
    [
        {"criterion": {"type": "sign", "feature": "x1"}},
        {"criterion": {"type": "significance", "feature": "x1"}},
        {"reference_direction": [1, 0, 0]},
        {"criterion": {"type": "angle", "degrees": 30}},
        {"angle_metric": "covariance"},
        {"tol": 1e-4},
        {"steps": {}},
    ],
)
def test_options_that_need_coefficients_or_a_proof(option):
    problem = refused({"estimator": TREE}, kind="breakdown", **option)
    assert (problem.code, faults(problem)) == ("needs_model_spec", [*option])


def test_tables_that_an_estimator_cannot_take():
    assert refused({"estimator": BOOSTING}, {"stored_entries": 9}).code == "sparse_not_supported"
    weighted = {"weight_column": "w"}
    assert refused({"estimator": NEIGHBOURS}, weighted).code == "weights_not_supported"


def test_the_api_process_does_without_scikit_learn():
    code = "import sys, breakdown.service.app; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
