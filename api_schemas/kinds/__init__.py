"""The job kinds: one module each, and the unions that the job envelope carries."""

from typing import Annotated, get_args

from pydantic import Field

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.depth import DepthRequest, DepthResult
from breakdown.api_schemas.kinds.fit import FitRequest, FitResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.kinds.harden import HardenRequest, HardenResult
from breakdown.api_schemas.kinds.influence import InfluenceRequest, InfluenceResult
from breakdown.api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult
from breakdown.api_schemas.kinds.overlap import OverlapRequest, OverlapResult
from breakdown.api_schemas.kinds.pab import PabRequest, PabResult
from breakdown.api_schemas.kinds.prediction_map import PredictionMapRequest, PredictionMapResult
from breakdown.api_schemas.kinds.stability import StabilityRequest, StabilityResult

JobRequest = Annotated[
    FitRequest
    | BreakdownRequest
    | GuaranteeRequest
    | HardenRequest
    | PabRequest
    | LossDesignRequest
    | OverlapRequest
    | DepthRequest
    | InfluenceRequest
    | PredictionMapRequest
    | StabilityRequest,
    Field(discriminator="kind"),
]
JobResult = Annotated[
    FitResult
    | BreakdownResult
    | GuaranteeResult
    | HardenResult
    | PabResult
    | LossDesignResult
    | OverlapResult
    | DepthResult
    | InfluenceResult
    | PredictionMapResult
    | StabilityResult,
    Field(discriminator="kind"),
]

JOB_KINDS: tuple[str, ...] = tuple(
    get_args(request.model_fields["kind"].annotation)[0]
    for request in get_args(get_args(JobRequest)[0])
)
