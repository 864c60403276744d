"""What a regression can be asked, and how the rest is refused."""

from functools import cache

import pytest
from pydantic import TypeAdapter, ValidationError

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import ServiceError
from breakdown.results.admission import Described, admitted
from breakdown.service.tables.limits import TableLimits
from tests.tables.reading import read

ROWS = "\n".join(
    ["x,z,site,year,n,one,gain,count,won,grade"]
    + [
        f"{at % 7},{at % 5},s{at % 4},{2000 + at % 3},{9 + at % 2},1,{at % 9 - 3},{at % 6},"
        f"{at % 2},{at % 3}"
        for at in range(60)
    ]
)
UPLOADS = {
    "number": {"label": "gain", "outcome": "number"},
    "counts": {"label": "count", "outcome": "number", "exposure_column": "n"},
    "successes": {"label": "count", "trials_column": "n"},
    "classes": {"label": "won"},
    "offset": {"label": "won", "offset_column": "n"},
    "several": {"label": "grade"},
    "effects": {"label": "gain", "outcome": "number", "include": ["site", "year"]},
    "constant": {"label": "gain", "outcome": "number", "include": ["x", "one"]},
    "wide": {"label": "gain", "outcome": "number", "limits": TableLimits(max_category_levels=3)},
}
SIGN, TEST = {"type": "sign", "feature": "x"}, {"type": "significance", "feature": "x"}
DROP, SQUARES, LOGIT = {"type": "drop"}, {"loss": "least_squares"}, {"loss": "logistic"}
GUARANTEE = {"kind": "guarantee", "criterion": None, "rows": 2, "contamination": DROP}
LACKING = "regression_not_supported"


@cache
def described(upload):
    usual = {"include": ["x", "z", "site", "year"], "group_columns": ["site", "year"]}
    return Described.of(read(ROWS, **usual | UPLOADS[upload]))


def admit(upload="number", **fields):
    body = {"kind": "breakdown", "dataset_id": "d", "model": SQUARES, "criterion": SIGN} | fields
    body = {name: value for name, value in body.items() if value is not None}
    return admitted(TypeAdapter(JobRequest).validate_python(body), described(upload), None)


def refusal(upload="number", **fields):
    with pytest.raises(ServiceError) as raised:
        admit(upload, **fields)
    assert raised.value.problem.status == 422
    return raised.value.problem


@pytest.mark.parametrize(
    ("upload", "model"),
    [
        ("number", SQUARES | {"fixed_effects": ["site", "year"]}),
        ("wide", SQUARES | {"fixed_effects": ["site"]}),
        ("counts", {"loss": "poisson"}),
        ("successes", LOGIT),
        ("offset", {"loss": "probit"}),
        ("classes", LOGIT | {"fixed_effects": ["site"]}),
    ],
)
def test_a_regression_has_no_penalty_and_loses_rows_by_default(upload, model):
    request, warnings = admit(upload, model=model, criterion=TEST)
    assert (request.model.regularization, request.contamination.type, warnings) == (0, "drop", [])
    assert admit(upload, model=model, **GUARANTEE)[0].model.regularization == 0


def test_a_probit_that_classifies_needs_no_penalty_either():
    assert admit("classes", model={"loss": "probit"}, **GUARANTEE)[0].model.regularization == 0


@pytest.mark.parametrize(
    "field",
    [
        {"kernel": {"type": "gaussian"}},
        {"rho": 0.5},
        {"l1_ratio": 0.5},
        {"class_weight": "balanced"},
        {"regularization_grid": [0, 1]},
        {"threshold": 0},
        {"intercept_scaling": 1},
    ],
)
def test_a_part_of_a_classifier_is_refused_by_name(field):
    problem = refusal(model=SQUARES | field)
    assert problem.code == LACKING and f"`{next(iter(field))}`" in problem.detail


@pytest.mark.parametrize(
    ("upload", "fields", "code"),
    [
        ("number", {"model": LOGIT}, "loss_does_not_suit"),
        ("counts", {}, "loss_does_not_suit"),
        ("successes", {"model": {"loss": "poisson"}}, "loss_does_not_suit"),
        ("offset", {"model": {"loss": "hinge"}}, "loss_does_not_suit"),
        ("classes", {}, "loss_needs_a_number"),
        ("number", {"model": {"loss": "poisson"}}, "negative_outcome"),
        ("several", {"model": LOGIT | {"fixed_effects": ["site"]}}, LACKING),
        ("number", {"test_dataset_id": "t"}, LACKING),
        ("number", GUARANTEE | {"metrics": ["recall"]}, LACKING),
        ("number", {"criterion": None}, "criterion_needs_a_coefficient"),
        ("number", {"contamination": {"type": "label_flip"}}, LACKING),
        ("number", {"contamination": DROP | {"from_class": 1}}, LACKING),
        ("number", {"contamination": DROP | {"by": "x"}}, "unknown_column"),
        ("number", {"contamination": {"type": "outcome", "low": 6}}, "invalid_range"),
        ("offset", {"model": LOGIT, "contamination": {"type": "bounded"}}, LACKING),
        (
            "classes",
            {"model": LOGIT, "contamination": {"type": "outcome"}},
            "contamination_needs_a_number",
        ),
        ("number", {"model": SQUARES | {"fixed_effects": ["x"]}}, "unknown_column"),
        ("effects", {"model": SQUARES | {"fixed_effects": ["site", "year"]}}, "no_features"),
        ("wide", {}, "groups_not_expanded"),
        ("constant", {"model": SQUARES | {"fit_intercept": False}}, "constant_column"),
        (
            "number",
            {"model": SQUARES | {"fixed_effects": ["year"]}, "criterion": SIGN | {"minus": "year"}},
            "absorbed_feature",
        ),
        ("number", {"criterion": TEST | {"cov_type": "cluster", "cluster": "x"}}, "unknown_column"),
        (
            "number",
            {"model": SQUARES | {"regularization": 1}, "criterion": TEST},
            "significance_needs_unpenalised_logistic",
        ),
        (
            "number",
            GUARANTEE | {"model": SQUARES | {"regularization": 1}, "cov_type": "HC1"},
            "test_needs_no_penalty",
        ),
        ("number", {"criterion": SIGN | {"minus": "w"}}, "unknown_feature"),
        ("number", {"criterion": SIGN | {"minus": "x"}}, "same_feature"),
        ("number", GUARANTEE | {"features": ["w"]}, "unknown_feature"),
        ("number", {"model": {"estimator": "RandomForestClassifier"}, "criterion": None}, LACKING),
    ],
)
def test_what_cannot_be_answered_is_refused(upload, fields, code):
    assert refusal(upload, **fields).code == code


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"criterion": TEST | {"cov_type": "cluster"}}, "needs `cluster`"),
        ({"criterion": TEST | {"cluster": "site"}}, "Set `cov_type`"),
        ({"contamination": {"type": "outcome", "low": 2, "high": 1}}, "above `high`"),
        ({"model": SQUARES | {"fixed_effects": ["site", "site"]}}, "twice"),
        ({"kind": "harden", "losses": ["poisson"]}, "losses"),
    ],
)
def test_fields_that_contradict_each_other_are_invalid(fields, words):
    with pytest.raises(ValidationError, match=words):
        admit(**fields)


def of_kind(kind, model):
    fields = {"kind": kind, "criterion": None, "model": None}
    if kind in ("pab", "prediction_map"):
        fields["models"] = [model]
    elif kind in ("harden", "influence", "loss_design"):
        fields["model"] = model
    if kind == "depth":
        fields |= {"response": "x", "intercept": 0, "coefficients": [1]}
    if kind == "prediction_map":
        fields["features"] = ["x", "z"]
    return fields | ({"contamination": DROP, "tolerate_fraction": 0.1} if kind == "harden" else {})


WITH_MODELS = ["harden", "pab", "influence", "loss_design", "prediction_map"]


@pytest.mark.parametrize("kind", [*WITH_MODELS, "overlap", "depth", "stability"])
@pytest.mark.parametrize("upload", ["number", "offset"])
def test_other_kinds_refuse_a_regression_s_table(kind, upload):
    problem = refusal(upload, **of_kind(kind, LOGIT))
    assert problem.code == LACKING and f"`{kind}`" in problem.detail


@pytest.mark.parametrize("kind", WITH_MODELS)
@pytest.mark.parametrize("model", [SQUARES, LOGIT | {"fixed_effects": ["site"]}])
def test_other_kinds_refuse_a_regression_s_model(kind, model):
    assert refusal("classes", **of_kind(kind, model)).code == LACKING
