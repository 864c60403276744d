"""What is printed after a failed gate, and by `harden`, works when it is added to the command."""

import argparse
import json
import re
import shlex

import pytest

from breakdown.api_schemas.models import Model
from breakdown.results.recommendations import ideas
from breakdown.service.audit.findings import model_flags
from breakdown.service.audit.plan import parse_request
from breakdown.service.cli._question_flags import add_model_flags, add_question_flags, choices_from
from tests.maths.reference import two_clouds
from tests.reports.commands import breakdown

OWN = [
    "--loss logistic",
    "--loss hinge --C 2 --rho 1",
    "--loss hinge --regularization 0.02 --rho 0.3 --class-weight balanced",
    "--loss logistic --regularization 0 --class-weight yes=3 --l1-ratio 0.5",
    "--loss sigmoid --C 5",
    "--loss hinge --C 1 --no-standardize",
    "--loss square --regularization-grid 0.1 0.01",
]


def model_of(words):
    parser = argparse.ArgumentParser()
    add_model_flags(parser, compares=True)
    add_question_flags(parser, compares=True)
    return Model.model_validate(choices_from(parser.parse_args(words)).model)


@pytest.mark.parametrize("own", OWN)
def test_added_flags_give_the_model_that_was_meant(own):
    given = model_of(own.split())
    body = {"kind": "breakdown", "dataset_id": "any", "contamination": {"type": "label_flip"}}
    asked = parse_request(body | {"model": given})
    tried = ideas(asked, given.regularization or 0.004, 3, "fail", {"yes": 2.0, "no": 0.5})
    wanted = [idea.request.model for idea in tried]
    frozen = {"standardize": "fixed", "regularization_grid": None, "intercept_scaling": None}
    for penalty in ({"C": 0.3, "regularization": None}, {"C": None, "regularization": 0.01}):
        wanted.append(given.model_copy(update=frozen | penalty))
    for weights in (None, "balanced", {"-1": 0.5}):
        other = {"loss": "square", "rho": None, "l1_ratio": 0.0, "class_weight": weights}
        other["fit_intercept"] = weights is not None
        wanted.append(given.model_copy(update=other))
    for model in wanted:
        assert model_of(own.split() + model_flags(model, given)) == model


def test_from_a_failed_gate_to_one_that_passes(service_url, tmp_path):
    rows = [f"{a},{b},{sign:g}" for (a, b), sign in zip(*two_clouds(0, 80, 2, 2), strict=True)]
    (table := tmp_path / "rows.csv").write_text("\n".join(["a,b,y", *rows]))
    flags = "--label y --loss logistic --C 1 --contamination arbitrary --tolerate 3% --effort quick"
    own = [table, *flags.split(), "--url", service_url]
    failed = breakdown("audit", *own, "--json")
    advice = json.loads(failed.stdout)["advice"]
    assert failed.returncode == 1 and "harden in place of audit and --angle 90" in advice[-1]
    own += ["--angle", 90]
    for idea in json.loads(breakdown("audit", *own, "--json").stdout)["advice"][:2]:
        assert breakdown("audit", *own, *re.search(r"\((--.*)\)$", idea)[1].split()).returncode == 0

    hardened = breakdown("harden", *own, "--losses", "sigmoid")
    assert hardened.returncode == 0 and "RobustClassifier(loss='sigmoid', C=" in hardened.stdout
    assert breakdown("audit", *own, *shlex.split(hardened.stdout.splitlines()[-1])).returncode == 0
    # A convex loss survives arbitrary rows only where a frozen transform confines them.
    confined = shlex.split(breakdown("harden", *own, "--losses", "square").stdout.splitlines()[-1])
    assert "--transform" in confined and breakdown("audit", *own, *confined).returncode == 0
    hopeless = breakdown("harden", *own, "--losses", "square", "--transforms", "none", "--json")
    assert hopeless.returncode == 1 and json.loads(hopeless.stdout)["result"]["model"] is None
