"""The certificate file: the question in the API's terms, the fit, and the proof's hints."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from breakdown.api_schemas.contamination import AngleMetric, Contamination
from breakdown.api_schemas.criteria import Criterion
from breakdown.api_schemas.estimators import SpecOrEstimator
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.breakdown import BreakdownResult, Recommendation
from breakdown.api_schemas.kinds.guarantee import GuaranteeResult, Scores
from breakdown.api_schemas.witnesses import BadRows
from breakdown.budget import Effort
from breakdown.data.table import Table
from breakdown.findings.refits import Refit
from breakdown.model.problem import Solution
from breakdown.model.space import Space
from breakdown.proof.grounds import Grounds
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.results.witnesses import bad_rows_of, corruption_of

EDITION: Literal[3] = 3
CERTIFIED_KINDS = ("breakdown", "guarantee", "harden", "loss_design")


class StoredRefit(BaseModel):
    """A witness behind a shown figure."""

    # An infinite doubt times a length of 0 is no number, and such a row would count as changed.
    model_config = ConfigDict(allow_inf_nan=False)

    bad_rows: BadRows
    fit: list[float]
    """In the space that also holds its points."""
    converged: bool
    doubt: Doubt
    """A regression's is not stored, since its refits are always made again."""

    @classmethod
    def of(cls, refit: Refit, table: Table) -> "StoredRefit":
        solution = refit.solution
        return cls(
            bad_rows=bad_rows_of(refit, table),
            fit=solution.theta.ravel().tolist(),
            converged=solution.converged,
            doubt=Doubt() if isinstance(refit.question, RegressionQuestion) else refit.doubt,
        )

    def refit(self, question: Question, table: Table) -> Refit:
        """On trust, as between shards."""
        question, corruption = corruption_of(self.bad_rows, table, question).placed_in(question)
        problem = corruption.as_trained(question)
        solution = problem.at(np.reshape(self.fit, problem.shape))
        solution = replace(solution, converged=self.converged)
        return Refit(question, corruption, solution, False, doubt=self.doubt)


class _Proved(BaseModel):
    grounds: list[Grounds] = []
    """For limits on every minimiser after `rows_lower` − 1 bad rows."""

    @model_validator(mode="before")
    @classmethod
    def _with_proof_among_grounds(cls, content: Any) -> Any:
        """Earlier releases stored the hints of `boxes` and `plane` apart, as `proof`."""
        if not (isinstance(content, dict) and isinstance(content.get("proof", ()), dict | None)):
            return content
        content = dict(content)
        hints, others = content.pop("proof"), content.get("grounds", [])
        if hints is not None and isinstance(others, list):
            method = "plane" if hints.get("kind") == "plane" else "boxes"
            content["grounds"] = [{"method": method, "hints": hints}, *others]
        return content


_CLASS_METHODS = {"region": ("softmax_region", "box"), "gap": ("pair_gaps", "splits")}


def _from_class_grounds(stored: Any) -> Any:
    """The last release listed the grounds of several classes apart, as `class_grounds`."""
    if not isinstance(stored, dict) or not isinstance(method := stored.get("method"), str):
        return stored
    if method in _CLASS_METHODS:
        name, key = _CLASS_METHODS[method]
        return {"method": name, "hints": {key: stored.get("hint")}}
    return {"method": method, "hints": {"sides": stored.get("sides")} if method == "sides" else {}}


class CapProof(_Proved):
    """What a `loss_design` job proves at a ρ other than ρ*."""

    rho: float
    rows_lower: int
    fit: list[float]


class CurveProof(BaseModel):
    """What is proved at one count of a curve."""

    rows: int
    grounds: list[Grounds] | None
    """None stands for those of the next count, which are checked again at this one. At a
    bracket's `rows_lower` − 1, it stands for the certificate's own."""


def curve_proofs(grounds: Mapping[int, list[Grounds]]) -> list[CurveProof]:
    """Of each count but the last. Hints that serve several counts are stored once."""
    return [
        CurveProof(rows=rows, grounds=None if grounds[rows] is grounds[more] else grounds[rows])
        for rows, more in pairwise(sorted(grounds))
    ]


class Refitted(BaseModel):
    """What a model that can only be refitted was trained on."""

    scikit_learn: str = Field(default_factory=lambda: metadata.version("scikit-learn"))
    draws: list[int]
    """Their numbers. A time limit may have left some out."""
    searched: list[BadRows]
    """Each set that the search tried, and each on which training failed."""
    multipliers: dict[str, str] = {}
    """Of a vote: those of each joint count, `packed`, by its rows and its metric."""


class CertificateFile(_Proved):
    version: Literal[1] = 1
    edition: Literal[1, 2, 3] = 1
    """Of the result's fields and sentences, by which it is verified. The first release wrote 1."""
    dataset_id: str
    columns: list[int] | None = None
    """Of a sparse table that is mostly empty columns: those that every vector here runs over."""
    model: SpecOrEstimator
    """With λ pinned."""
    contamination: Contamination
    criterion: Criterion | None = None
    angle_metric: AngleMetric
    reference_direction: list[float] | None = None
    rows_lower: int
    landmark_rows: list[int] | None
    """The rows whose span is a kernel's space, counted among the kept rows."""
    fit: list[float]
    """The intercept and the coefficients, in that space; of several classes, each in turn."""
    witness_fit: list[float] | None = None
    """A start for the refit, in that space once it also holds the witness's points."""
    relaxed_fit: list[float] | None = None
    minus_fit: list[float] | None = None
    """The best broken model that the job found."""
    shots: list[StoredRefit] = []
    """The refits behind a guarantee's shown figures, a gate's `harm` or a bracket's `curve`."""
    curve: list[CurveProof] = []
    """For each count of a bracket's curve, and for each of a guarantee's but the last."""
    recommendations: list[Recommendation] = []
    tried_gates: list["GateEvidence"] = []
    """After a gate, that of each recommendation in turn."""
    cap_proofs: list[CapProof] | None = None
    stand_in: BreakdownResult | GuaranteeResult | None = None
    """If retraining changes a step: the result with that step frozen, which the rest is about."""
    refitted: Refitted | None = None
    """In the place of a fit and a proof, if the model can only be refitted."""
    judgings: list["Judging"] = []
    """Of `harden`, likewise: each search about the choice or the user's model, in order."""

    @property
    def attacks(self) -> list[BadRows]:
        """The bad rows of each stored refit."""
        return [refit.bad_rows for refit in self.shots]

    @model_validator(mode="before")
    @classmethod
    def _with_one_list_of_grounds(cls, content: Any) -> Any:
        lists = ("grounds", "class_grounds")
        if not isinstance(content, dict) or not all(
            isinstance(content.get(n), list) for n in lists
        ):
            return content
        content = dict(content)
        content["grounds"] = [*content["grounds"], *map(_from_class_grounds, content.pop(lists[1]))]
        return content


class GateEvidence(BaseModel):
    """A gate that was run on the job's own tables, with all that is needed to check it."""

    result: BreakdownResult
    certificate: CertificateFile
    table_rows: list[int] = []
    """For each new point whose `features` are left empty, the kept row that has them."""


class Judging(BaseModel):
    """One of `harden`'s searches about a model: a gate, or else one for its floors."""

    model: SpecOrEstimator
    effort: Effort
    fully: bool
    """Whether it went on past the gate's verdict, or attacked the floors."""
    on_test_rows: bool = False
    gate: GateEvidence | None = None
    floors: CertificateFile | None = None
    refitted: Refitted | None = None
    """In the place of either, for a model that is no spec."""
    by_criterion: bool = False
    """Whether that stands for a gate."""


CertificateFile.model_rebuild()


class StandInJob(BaseModel):
    """A job about the spec that has the objective of the user's estimator."""

    job: Job
    certificate: CertificateFile | None
    """None stands for certificate.json."""
    scores: Scores | None


class OwnModelFile(BaseModel):
    """What the evidence has in the place of the user's own estimator."""

    scikit_learn: str = Field(default_factory=lambda: metadata.version("scikit-learn"))
    on_service: bool
    stand_ins: list[StandInJob]
    """In the order in which they were run. A model that is only refitted has none."""
    row_numbers: list[int] | None
    """If the model left rows out: for each `row_index` of table.csv, that of the result."""
    clock: list[int]
    """Where the time limit cut the work with the estimator short, as `Clock.changes`."""
    unsaved: list[str]
    """The arguments of the call that no plain file can hold."""
    sha256: dict[str, str]
    """Of each file that only the estimator could check."""


def certificate_of(space: Space, fit: Solution, **fields: Any) -> CertificateFile:
    landmarks = None if space.landmark_rows is None else space.landmark_rows.tolist()
    theta = fit.theta.ravel().tolist()
    return CertificateFile(edition=EDITION, landmark_rows=landmarks, fit=theta, **fields)


def without_a_fit(request: Any, **fields: Any) -> CertificateFile:
    """The certificate of a model that is only refitted, or of a `harden` job."""
    question = ("dataset_id", "model", "contamination", "angle_metric")
    return CertificateFile(
        edition=EDITION,
        **{name: getattr(request, name) for name in question},
        criterion=getattr(request, "criterion", None),
        rows_lower=0,
        landmark_rows=None,
        fit=[],
        **fields,
    )
