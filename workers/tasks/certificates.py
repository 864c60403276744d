"""The certificate file: the question in the API's terms, the fit, and the proof's hints."""

from typing import Any, Literal

from pydantic import BaseModel

from api_schemas.contamination import AngleMetric, BoundedContamination, Contamination
from api_schemas.models import Model
from breakdown.gap import Gap
from breakdown.prover.search import Proof


class CertificateFile(BaseModel):
    version: Literal[1] = 1
    dataset_id: str
    model: Model
    """With λ pinned."""
    contamination: Contamination
    angle_metric: AngleMetric
    reference_direction: list[float] | None = None
    rows_lower: int
    landmark_rows: list[int] | None
    """The rows whose span is a kernel's space, counted among the kept rows."""
    fit: list[float]
    """The intercept and the coefficients, in the coordinates of that space."""
    witness_fit: list[float] | None = None
    """A start for the refit, in that space once it also holds the witness's points."""
    proof: dict[str, Any] | None
    """None if nothing is proved."""


def radius_of(contamination: Contamination) -> float | None:
    return contamination.radius if isinstance(contamination, BoundedContamination) else None


def certificate_bytes(gap: Gap, proof: Proof, **question: Any) -> bytes:
    landmarks = gap.question.space.landmark_rows
    file = CertificateFile(
        rows_lower=proof.rows_lower,
        landmark_rows=None if landmarks is None else landmarks.tolist(),
        fit=gap.fit.theta.tolist(),
        proof=None if proof.certificate is None else proof.certificate.to_json(),
        angle_metric=gap.question.metric,
        **question,
    )
    return file.model_dump_json().encode()
