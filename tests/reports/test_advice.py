"""An audit ranks two losses only where a proof lies above a witness."""

import pytest

from breakdown.api_schemas.audit import AuditPart
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.service.audit.findings import conclude
from breakdown.service.audit.plan import parse_request


def advice(**brackets):
    parts = [
        AuditPart.model_construct(
            request=parse_request(
                {
                    "kind": "breakdown",
                    "dataset_id": "any",
                    "model": {"loss": loss},
                    "contamination": {"type": "label_flip"},
                }
            ),
            result=BreakdownResult.model_construct(
                n_rows=1000, rows_lower=lower, rows_upper=upper, rows_estimate=upper
            ),
        )
        for loss, (lower, upper) in brackets.items()
    ]
    return " ".join(conclude(Dataset.model_construct(), parts).advice)


@pytest.mark.parametrize(("hinge_upper", "ranked"), [(29, True), (30, False), (None, False)])
def test_a_loss_is_preferred_only_if_it_survives_the_other_s_witness(hinge_upper, ranked):
    text = advice(hinge=(5, hinge_upper), sigmoid=(30, 90))
    assert ("prefer the sigmoid loss to hinge" in text) == ranked
    assert "proved to survive 29 rows" in text


def test_estimates_alone_rank_nothing_and_suggest_no_gate():
    text = advice(hinge=(1, 10), sigmoid=(1, 500))
    assert "nothing is proved safe" in text
    assert "prefer" not in text and "--tolerate" not in text
