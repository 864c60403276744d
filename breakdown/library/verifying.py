"""`breakdown.verify`: rechecks saved evidence, with the user's own estimator if that is given.

The call is then made again by the code that first made it. Only the jobs about the stand-in are
not run: their answers, which have been checked, are handed back if the same is asked.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from breakdown import verification
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.budget import Clock, tell_nobody
from breakdown.data.table import Table
from breakdown.estimators.inputs import InputError, parsed_model
from breakdown.estimators.own_model import OwnCode
from breakdown.jobs.kinds.breakdown import run_gate
from breakdown.library.asking import ask
from breakdown.library.evidence import kept_columns, laid_out_as
from breakdown.library.models import is_spec
from breakdown.library.places import InProcess, Tell, as_a_worker, as_sent, widen
from breakdown.library.result import Result
from breakdown.library.saved_values import SavedValues
from breakdown.library.tables import Tables
from breakdown.results.asked_regression import with_regression_defaults
from breakdown.results.certificates import CertificateFile
from breakdown.verification import NOT_CHECKED, Evidence, Rejected
from breakdown.verification.evidence import require
from breakdown.verification.folder import jobs_in, read
from breakdown.verification.results import conclusion, require_same
from breakdown.wording import listed, quoted, tidy

_BOUND_APART = {"dataset_id", "test_dataset_id", "time_limit_s"}
"""The tables are compared by their rows, and a service may set its own time limit."""
_READ_ALIKE = {"n_rows", "n_dropped", "positive", "weight_column", "count_column"}


@dataclass(frozen=True, repr=False)
class Verification:
    """Nothing was found false. It is true only if nothing is `unchecked` either."""

    findings: list[str]
    """The lines that `breakdown verify` prints."""

    @property
    def unchecked(self) -> list[str]:
        return [line for line in self.findings if line.startswith(NOT_CHECKED)]

    def __bool__(self) -> bool:
        return not self.unchecked

    def __repr__(self) -> str:
        return "\n".join([*self.findings, verification.ending(bool(self))])


def verify(folder: str | PathLike[str], model: Any = None, **arguments: Any) -> Verification:
    """Rechecks what `save_evidence` or `--evidence` wrote: `assert breakdown.verify(folder)`.

    It raises `breakdown.Rejected` if anything is false. What it returns is false if some figure
    could not be checked, as those that need your own estimator cannot without it.

    model: the estimator or the statsmodels results that the call was given.
    arguments: `X`, `y` or any other of the call's, in the place of the saved ones; and `n_jobs`.
    """
    findings: list[str] = []
    for each in jobs_in(Path(folder)):
        evidence, again = read(each), None
        if evidence.own_model is not None and model is not None:
            again = partial(_called_again, evidence, model, _arguments(each, evidence, arguments))
        elif arguments:
            detail = f"{listed([*arguments])} can be given only with your own estimator as `model`."
            raise InputError("invalid_request", detail)
        elif model is not None:
            _require_spec(evidence, model)
        with as_a_worker(evidence.request.kind, tell_nobody):
            findings += verification.verify(evidence, run_gate, again)
    return Verification(findings)


def _require_spec(evidence: Evidence, model: Any) -> None:
    require(
        is_spec(model), "The evidence is about the spec in job.json, and no estimator of yours."
    )
    request = evidence.request.model_copy(update={"model": parsed_model(model)})
    dataset = evidence.table.dataset
    resolved: Any = with_regression_defaults(request, dataset).resolved(dataset)
    same = resolved.model == evidence.request.model
    require(same, "The evidence is about another model.")


def _arguments(folder: Path, evidence: Evidence, given: dict[str, Any]) -> dict[str, Any]:
    assert evidence.own_model is not None
    if lacking := [name for name in evidence.own_model.unsaved if name not in given]:
        detail = (
            f"No plain file could hold {listed([*map(quoted, lacking)])}, so the evidence does "
            f"not. Give what the call had, as in `verify(folder, model, {lacking[0]}=…)`."
        )
        raise InputError("invalid_request", detail)
    try:
        described = json.loads((folder / "arguments.json").read_bytes())
        with np.load(folder / "arguments.npz", allow_pickle=False) as arrays:
            restored = SavedValues(arrays).restored
            saved = {name: restored(each) for name, each in described.items()}
    except ImportError:
        raise
    except Exception as error:  # Each library refuses what is not its own in its own way.
        raise Rejected(f"The call's saved arguments cannot be read. {error}") from error
    return saved | {"progress": None, "n_jobs": None} | given


def _called_again(evidence: Evidence, model: Any, arguments: dict[str, Any]) -> Iterator[str]:
    record, request, place = evidence.own_model, evidence.request, _Recorded(evidence)
    assert record is not None
    require(request.time_limit_s or not record.clock, "No time limit could cut this call short.")
    try:
        again = ask(place, request.kind, **arguments | {"model": model})
    except InputError as error:
        raise Rejected(f"The call cannot be repeated with this model. {error}") from error
    tables = again._tables
    require(tables and isinstance(tables.own, OwnCode), "The evidence is about an estimator.")
    assert tables is not None
    if not record.stand_ins:
        _require_tables(evidence, tables.used_by(again.job.request))
    numbers = tables.own.row_numbers
    same = record.row_numbers == (None if numbers is None else numbers.tolist())
    require(same, "Your model leaves out other rows than the evidence's did.")
    _require_request(request, again.job.request)
    yield "The table and the question are those that your model and the call's rows give."
    try:
        _require_result(evidence, again)
    except Rejected as failure:
        if (here := metadata.version("scikit-learn")) == record.scikit_learn:
            raise
        yield (
            f"{NOT_CHECKED} the figures of your own model, since the call had scikit-learn "
            f"{quoted(record.scikit_learn)}, and {here} gives others. {failure}"
        )
        return
    yield "Your model was trained again on the bad rows, and gives the figures that are shown."
    yield from conclusion(again.job.result, [], "number and sentence")


def _require_request(stated: Any, expected: Any) -> None:
    dumps = (each.model_dump(mode="json", exclude=_BOUND_APART) for each in (stated, expected))
    require_same("The evidence is about another model or question: the request's ", *dumps)


def _require_result(evidence: Evidence, again: Result) -> None:
    opening, files = "Your model does not give this result: ", again._attachments
    dumps = (each.model_dump(mode="json") for each in (evidence.result, again.job.result) if each)
    require_same(opening, *dumps)
    if evidence.scores is not None:
        scores = Scores.model_validate_json(files["scores"])
        require_same(f"{opening}in scores.csv, ", evidence.scores.model_dump(), scores.model_dump())
    if (stated := evidence.certificate.refitted) is not None:
        found: Any = CertificateFile.model_validate_json(files["certificate"]).refitted
        # The call has found its own multipliers, which another machine may round otherwise.
        apart = {"scikit_learn", "multipliers"}
        sets = (each.model_dump(mode="json", exclude=apart) for each in (stated, found))
        require_same(f"{opening}in the certificate, ", *sets)


class _Recorded(InProcess):
    """Answers each request about the stand-in as the evidence's next job did."""

    def __init__(self, evidence: Evidence) -> None:
        assert evidence.own_model is not None
        super().__init__()
        self._evidence, self._jobs = evidence, iter(evidence.own_model.stand_ins)
        self.trail.on_service = evidence.own_model.on_service
        self.trail.clock = Clock(evidence.own_model.clock, repeats=True)

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        if request.kind == "fit":
            return super().run(request, tables, tell)
        recorded, evidence = next(self._jobs, None), self._evidence
        require(recorded, "The evidence is about another model: it has no proof about this one.")
        assert recorded is not None and tables is not None
        dataset = evidence.table.dataset
        _require_tables(evidence, tables.used_by(request))
        tested = [
            getattr(each, "test_dataset_id", None) for each in (request, recorded.job.request)
        ]
        require(bool(tested[0]) == bool(tested[1]), "A proof is about other rows than the call's.")
        sent = as_sent(request, dataset, tables) if self.trail.on_service else request
        _require_request(recorded.job.request, sent.resolved(dataset))
        job, certificate = recorded.job.model_copy(deep=True), recorded.certificate
        parts = {"certificate": certificate or evidence.certificate, "scores": recorded.scores}
        files = {name: each.model_dump_json().encode() for name, each in parts.items() if each}
        widen(job, files, dataset, tables)
        return job, files


def _require_tables(evidence: Evidence, tables: Tables) -> None:
    pairs = {"table": (evidence.table, tables.training)}
    if tables.test is not None:
        pairs["test table"] = evidence.test_table, tables.test
    for name, (saved, own) in pairs.items():
        failure = f"The {name} is not the one that your model makes of the call's rows."
        require(_is_same_table(saved, own), failure)
    left_out = ~kept_columns(evidence.table.dataset, tables.training)
    constant = not left_out.any() or not np.ptp(tables.training.features[:, left_out], 0).any()
    require(constant, "The table lacks a column that your model makes of the call's rows.")


def _is_same_table(saved: Table, own: Table) -> bool:
    """Its features may differ by the rounding of another machine."""
    described = [each.dataset.model_dump(include=_READ_ALIKE) for each in (saved, own)]
    classes = [sorted(each.dataset.class_values) for each in (saved, own)]
    names = np.compress(kept_columns(saved.dataset, own), own.dataset.feature_names).tolist()
    if described[0] != described[1] or classes[0] != classes[1]:
        return False
    named_alike = [*map(tidy, names)] == [*map(tidy, saved.dataset.feature_names)]
    if not named_alike or type(saved.features) is not type(own.features):
        return False
    own = laid_out_as(saved.dataset, own)
    if _rows_of(saved) != _rows_of(own):
        return False
    apart, sizes = abs(saved.features - own.features).max(axis=0), abs(own.features).max(axis=0)
    return bool((apart - 1e-9 * sizes).max() <= 0)


def _rows_of(table: Table) -> list[Any]:
    """All but their features. A service may name a group column otherwise, or list it elsewhere."""
    groups = sorted(np.array(names)[codes].tolist() for _, names, codes in table.groups)
    arrays: list[Any] = [table.class_index, table.row_indices, table.row_weights()]
    arrays += table.quantities().values()
    return [*(each.tolist() for each in arrays), [*map(tidy, table.row_ids or ())], groups]
