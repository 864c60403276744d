"""A threat's schema says what it does to a table, and retraining's obstacles go by that."""

from dataclasses import MISSING, fields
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
from breakdown.data.table import table_from_arrays
from breakdown.proof import contamination as classes
from breakdown.proof.changes import Edit
from breakdown.results.models import frozen
from breakdown.results.posing import contamination_of
from breakdown.results.retraining.specs import obstacles_of
from tests.maths.reference import two_clouds


class Unknown(Threat):
    """It has words, and says nothing of what it does."""

    type: Literal["unknown"] = "unknown"
    traits = ThreatTraits(**{f.name: "?" for f in fields(ThreatTraits) if f.default is MISSING})


def test_each_schema_has_a_class():
    assert {*CONTAMINATIONS} == {*classes.CONTAMINATIONS}


@pytest.mark.parametrize("name", THREATS)
def test_the_traits_allow_for_all_that_its_class_does(name):
    traits, kind = THREATS[name], contamination_of(CONTAMINATIONS[name](type=name))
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
        contamination_of(Partial())


@pytest.mark.parametrize("spec", [{"regularization": 0.1}, {"regularization": 0}])
def test_a_threat_that_says_nothing_meets_every_obstacle(spec):
    rows, signs = two_clouds(0, 40, 2)
    table, model = (
        table_from_arrays(np.column_stack([rows, rows[:, 0]]), signs),
        Model(loss="logistic", **spec),
    )
    known = {
        obstacle
        for name, schema in CONTAMINATIONS.items()
        for obstacle in obstacles_of(model, schema(type=name), table)
    }
    assert known and known <= {*obstacles_of(model, Unknown(), table)}


def test_a_threat_that_says_nothing_has_every_step_frozen():
    table = table_from_arrays(*two_clouds(0, 40, 2))
    model = frozen(Model(loss="logistic", regularization=0.1), Unknown(), table)
    assert model.has_frozen_scaling() and pytest.approx(1 / (2 * 40 * 0.1)) == model.C
