"""What the commands `audit`, `guarantee` and `harden` print with `--json`."""

from typing import Literal

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds import JobRequest, JobResult
from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.kinds.harden import HardenRequest, HardenResult
from breakdown.api_schemas.problems import Problem


class AuditPart(ResponseBody):
    """It has a `result` or an `error`, never both."""

    name: str
    job_id: str | None = Field(description="Null if the request was refused.")
    request: JobRequest
    result: JobResult | None
    error: Problem | None


class Audit(ResponseBody):
    format_version: Literal[1] = 1
    dataset: Dataset
    summary: str
    verdict: Literal["pass", "fail", "inconclusive"] | None = Field(
        description="Only of a gate. Of a comparison, the worst of its models'."
    )
    verdict_reason: str | None
    complete: bool = Field(description="Every part has a result.")
    result: BreakdownResult | None = Field(description="If one loss and contamination were named.")
    parts: list[AuditPart]
    warnings: list[str]
    advice: list[str]
    test_dataset: Dataset | None = None


class OneJob(ResponseBody):
    format_version: Literal[1] = 1
    dataset: Dataset
    test_dataset: Dataset | None
    summary: str
    job_id: str


class Guarantee(OneJob):
    request: GuaranteeRequest
    result: GuaranteeResult


class Hardening(OneJob):
    request: HardenRequest
    result: HardenResult
    flags: str | None = Field(description="Added to the command, they name the choice instead.")
