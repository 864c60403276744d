"""A threat's schema says what it does to a table, and retraining's obstacles go by that."""

from dataclasses import MISSING, fields, replace
from typing import Literal

import numpy as np
import pytest

from breakdown.api_schemas.contamination import (
    CONTAMINATIONS,
    THREATS,
    LabelFlipContamination,
    Threat,
    ThreatTraits,
)
from breakdown.api_schemas.models import Model
from breakdown.budget import Budget
from breakdown.data.table import table_from_arrays
from breakdown.findings.gap import question_of
from breakdown.findings.refits import confirm
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof import contamination as classes
from breakdown.proof.changes import Edit
from breakdown.proof.corruption import Corruption
from breakdown.results.models import frozen
from breakdown.results.posing import contamination_of
from breakdown.results.steps import own_steps
from breakdown.solvers.fitting import fit_model
from tests.maths.reference import two_clouds


class Unknown(Threat):
    """It has words, and says nothing of what it does."""

    type: Literal["unknown"] = "unknown"
    traits = ThreatTraits(**{f.name: "?" for f in fields(ThreatTraits) if f.default is MISSING})


def test_each_schema_has_a_class():
    assert {*CONTAMINATIONS} == {*classes.CONTAMINATIONS}


@pytest.mark.parametrize("name", THREATS)
def test_the_traits_allow_for_all_that_its_class_does(name):
    traits, kind = THREATS[name], contamination_of(CONTAMINATIONS[name](type=name), None)
    assert traits.moves_features >= kind.places
    assert traits.adds_rows >= kind.inserts
    assert traits.removes_rows >= (kind.edit is Edit.DROP)
    if traits.takes_any_row:
        for method in ("suspects", "permits"):
            assert getattr(type(kind), method) is getattr(classes.Contamination, method)


def test_a_schema_cannot_borrow_the_traits_of_another():
    with pytest.raises(TypeError, match="own `traits`"):

        class Lookalike(LabelFlipContamination):
            pass


def test_a_field_that_the_class_does_not_take_is_not_ignored():
    class Partial(Threat):
        type: Literal["label_flip"] = "label_flip"
        of_class: str = "yes"
        traits = Unknown.traits

    with pytest.raises(TypeError, match="of_class"):
        contamination_of(Partial(), None)


@pytest.mark.parametrize("spec", [{"regularization": 0.1}, {"regularization": 0}])
def test_a_threat_that_says_nothing_meets_every_obstacle(spec):
    rows, signs = two_clouds(0, 40, 2)
    table, model = (
        table_from_arrays(np.column_stack([rows, rows[:, 0]]), signs),
        Model(loss="logistic", **spec),
    )

    def met_by(threat):
        found = own_steps(model, threat, table)
        return {*found.obstacles, *found.covered}

    known = {each for name, schema in CONTAMINATIONS.items() for each in met_by(schema(type=name))}
    assert known and known <= met_by(Unknown())


def test_a_threat_that_says_nothing_has_every_step_frozen():
    table = table_from_arrays(*two_clouds(0, 40, 2))
    model = frozen(Model(loss="logistic", regularization=0.1), Unknown(), table)
    assert model.has_frozen_scaling() and pytest.approx(1 / (2 * 40 * 0.1)) == model.C


@pytest.mark.parametrize("radius", [100.0, 0.01])
def test_rows_that_the_threat_cannot_reach_are_no_witness(radius):
    """Flipping every label reverses the model, whichever attack proposes it."""
    rows, signs = two_clouds(0, 40, 2)
    budget = Budget("quick")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["logistic"], (0.1,)), budget)
    question = replace(question_of(fitted, "euclidean"), contamination=classes.Bounded(radius))
    flips = Corruption.on(question).adding(np.arange(40), Edit.FLIP)
    assert confirm(question, flips, [], budget).broken == (radius == 100)
