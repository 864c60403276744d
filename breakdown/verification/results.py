"""Compares the stated result, field by field, with the one that is written from what has held.

If retraining changes a step, the certificate's witnesses leave that step frozen. This stand-in's
result is then checked first, and its bad rows are replayed through our own `fit`. Its proof must
allow for the steps that the request and the table give; the certificate has no say in those.
"""

import math
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.base import JobResultBase
from breakdown.api_schemas.models import DEFAULT_REGULARIZATION, Model
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.bad_tables import bad_rows_in
from breakdown.data.table import Table
from breakdown.model.regression import RegressionProblem
from breakdown.overtime import OutOfTime
from breakdown.results.admission import add_warnings
from breakdown.results.brackets import concluded
from breakdown.results.obstacles import reasons
from breakdown.results.retraining.curve_draws import (
    DrawnAlong,
    concluded_guarantee,
    draws_at,
    numbers_along,
)
from breakdown.results.retraining.draws import Drawn, Draws
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.restating import restated_bracket, restated_guarantee
from breakdown.results.retraining.specs import readings_for, spec_readings
from breakdown.solvers.fitting import Fitted
from breakdown.verification import claims
from breakdown.verification.evidence import (
    NOT_CHECKED,
    Evidence,
    Rebuilt,
    Rejected,
    prefixed,
    require,
)
from breakdown.wording import counted

_CHECKS: dict[str, Callable[[Evidence], Generator[str, None, Rebuilt]]] = {
    "breakdown": claims.check_breakdown,
    "guarantee": claims.check_guarantee,
    "loss_design": claims.check_loss_design,
}
_SHARE = 1e-6
_MOST_SHOWN = 300

Checked = tuple[Any, list[str]]
"""The result that the evidence supports, and the findings from comparing the stated one with it."""


def check_result(evidence: Evidence, whole_job: bool = True) -> Generator[str, None, Checked]:
    """Only the result of a whole job has the warnings that every kind of job shares."""
    if evidence.certificate.stand_in is not None:
        return (yield from _check_restated(evidence, whole_job))
    if evidence.request.kind != "loss_design":
        _require_no_step(evidence)
    rebuilt = with_conclusions(evidence, (yield from check_claims(evidence)))
    if rebuilt.result.kind == "guarantee" and rebuilt.result.metrics is not None:
        drawn = yield from _drawn_again(evidence)
        draws = _draws(evidence)
        result = concluded_guarantee(rebuilt.result, draws, drawn, along_again(evidence, draws))
        rebuilt = replace(rebuilt, result=result)
    return rebuilt.result, compared(evidence, rebuilt, whole_job)


def _draws(evidence: Evidence) -> Draws:
    return Draws(spec_readings(evidence.request, evidence.table, evidence.test_table))


def _drawn_again(evidence: Evidence) -> Generator[str, None, list[Drawn]]:
    """A result with no `random` claims nothing of it. A time limit leaves the first draws."""
    if (stated := evidence.result.random) is None:
        return []
    draws = _draws(evidence)
    numbers = draws.numbers()[: stated.draws if evidence.result.truncated else None]
    yield f"Training is repeated on {counted(len(numbers), 'random set')} of bad rows."
    return draws.refitted(numbers, Budget())


def along_again(evidence: Evidence, draws: Draws) -> DrawnAlong:
    """Likewise at each smaller count of the curve."""
    stated: Any = evidence.result
    return {
        point.rows: draws_at(draws, point.rows).refitted(
            numbers_along(draws)[: point.draws if stated.truncated else None], Budget()
        )
        for point in stated.curve[:-1]
        if point.random is not None and 0 < point.rows < draws.rows
    }


def check_claims(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    return _CHECKS[evidence.request.kind](evidence)


def with_conclusions(evidence: Evidence, figures: Rebuilt) -> Rebuilt:
    """A bracket's verdict and sentences are drawn from its figures."""
    if figures.result.kind != "breakdown":
        return figures
    return replace(figures, result=concluded(evidence.request, figures.result, evidence.table))


def compared(evidence: Evidence, rebuilt: Rebuilt, shared_warnings: bool) -> list[str]:
    result = _with_shared_warnings(evidence, rebuilt.result) if shared_warnings else rebuilt.result
    if evidence.result.kind == "breakdown":
        # They have a check of their own.
        result = result.model_copy(update={"recommendations": evidence.result.recommendations})
    rebuilt = replace(rebuilt, result=result)
    return [*_check_figures(evidence, rebuilt), *_check_scores(evidence, rebuilt)]


def conclusion(supported: Any, findings: list[str], what: str, scope: str = "") -> Iterator[str]:
    """The last lines: the sentences that the figures support, and `what` has been compared."""
    if supported.kind == "harden":
        yield (f"{supported.verdict.upper()}: " if supported.verdict else "") + supported.summary
        yield "Every proved or shown figure of the choice, and of your own model, follows."
        return
    yield supported.summary + scope
    if verdict := getattr(supported, "verdict", None):
        yield f"{verdict.upper()}: {supported.verdict_reason}{scope}"
    other = "other " * any(line.startswith(NOT_CHECKED) for line in findings)
    yield f"Every {other}{what} of the result follows."


def _check_figures(evidence: Evidence, rebuilt: Rebuilt) -> Iterator[str]:
    expected, fitted, unsaved = rebuilt.result, rebuilt.fitted, rebuilt.unsaved
    ids_unsaved = evidence.table.dataset.id_column is not None and evidence.table.row_ids is None
    skipped = set()
    stated, recomputed = (result.model_dump(mode="json") for result in (evidence.result, expected))
    for path, first, second in _Tolerance.of(fitted, evidence.table).differences(
        (), stated, recomputed
    ):
        if path[0] in unsaved or (ids_unsaved and path[-1].endswith("row_ids")):
            skipped.add(path[0] if path[0] in unsaved else path[-1])
            continue
        raise Rejected(_differs(path, first, second))
    if skipped:
        names = ", ".join(f"`{name}`" for name in sorted(skipped))
        yield f"{NOT_CHECKED} {names}, which this version cannot rebuild from what was saved."


def _check_scores(evidence: Evidence, rebuilt: Rebuilt) -> Iterator[str]:
    if evidence.scores is None or rebuilt.scores is None:
        return
    stated, recomputed = (scores.model_dump() for scores in (evidence.scores, rebuilt.scores))
    for difference in _Tolerance.of(rebuilt.fitted, evidence.table).differences(
        (), stated, recomputed
    ):
        raise Rejected(f"In scores.csv, {_differs(*difference)}")
    yield "Every line of scores.csv follows."


def require_same(opening: str, stated: Any, expected: Any) -> None:
    """Of two dumps, but for rounding."""
    for difference in _Tolerance({}, np.ones(1), 1e-9).differences((), stated, expected):
        raise Rejected(opening + _differs(*difference))


def _differs(path: tuple[str, ...], stated: Any, expected: Any) -> str:
    first, second = (f"{value!r:.{_MOST_SHOWN}}" for value in (stated, expected))
    return f"`{'.'.join(path)}` is {first}, and the evidence gives {second}."


def _with_shared_warnings(evidence: Evidence, result: JobResultBase) -> JobResultBase:
    """A job's request has λ filled in, so only the result says whether it was left out."""
    model, more = evidence.request.model, []
    if isinstance(model, Model) and model.regularization == DEFAULT_REGULARIZATION:
        left_out = model.model_copy(update={"regularization": None}).default_warnings()
        more = [warning for warning in left_out if warning in evidence.result.warnings]
    result = result.model_copy()
    add_warnings(evidence.request, result, [*more, *evidence.admitted()[1]], evidence.table)
    return result


@dataclass(frozen=True)
class _Tolerance:
    """Numbers agree to a millionth, or to within what rounding leaves of a difference."""

    floors: Mapping[str, float]
    column_scales: Floats
    least: float = 0.0
    """The floor of any other field."""

    @classmethod
    def of(cls, fitted: Fitted | None, table: Table) -> "_Tolerance":
        if fitted is None:
            return cls({"scores": 1e-8}, np.ones(1))
        if isinstance(problem := fitted.problem, RegressionProblem):
            # Its figures are in the table's units, however small those are.
            objective = 1e-12 * float(problem.weights @ problem.outcomes**2)
            return cls({"objective": objective}, np.abs(table.features).max(axis=0))
        objective = 1e-9 * float(fitted.problem.weights.sum())
        floors = dict.fromkeys(("objective", "plus", "minus", "value", "gap"), objective)
        floors |= {"paper_lower_bound": objective * fitted.problem.n_rows, "angle_degrees": 1e-5}
        floors |= dict.fromkeys(
            ("intercept", "intercepts", "standardized_intercept", "scores"), 1e-8
        )
        scaling = fitted.space.scaling
        floors["row"] = 1e-13 * float(np.max(np.abs(scaling.center) + scaling.scale))
        return cls(floors, fitted.space.scaling.scale)

    def differences(
        self, path: tuple[str, ...], stated: Any, expected: Any
    ) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
        if stated == expected:
            return
        name = next((part for part in reversed(path) if not part.isdigit()), "")
        name = path[-2] if path[-2:-1] in (("row",), ("angle_degrees",)) else name
        lists = isinstance(stated, list) and isinstance(expected, list)
        if isinstance(stated, dict) and isinstance(expected, dict):
            for key in {**expected, **stated}:
                yield from self.differences((*path, key), stated.get(key), expected.get(key))
        elif isinstance(stated, float) and isinstance(expected, float):
            floor = self.floors.get(name, self.least)
            if not abs(stated - expected) <= _SHARE * abs(expected) + floor:
                yield path, stated, expected
        elif not lists or len(stated) != len(expected):
            yield path, stated, expected
        elif not self._same_vector(name, stated, expected):
            for place, pair in enumerate(zip(stated, expected, strict=True)):
                yield from self.differences((*path, str(place)), *pair)

    def _same_vector(self, name: str, stated: list[Any], expected: list[Any]) -> bool:
        """An entry near 0 has no digits of its own, so it is judged beside the others."""
        scales = self.column_scales
        units = {"coefficients": scales, "standardized_coefficients": 1, "features": 1 / scales}
        units |= {"class_coefficients": scales, "standardized_class_coefficients": 1}
        if name not in units or not isinstance(expected[0], float):
            return False
        first, second = (np.array(one) * units[name] for one in (stated, expected))
        return bool(np.abs(first - second).max() <= _SHARE * np.abs(second).max())


def _check_restated(evidence: Evidence, whole_job: bool) -> Generator[str, None, Checked]:
    stated: Any = evidence.certificate.stand_in
    stated = stated.model_copy(update={"truncated": evidence.result.truncated})
    of_stand_in = replace(evidence, result=stated, scores=None)
    try:
        # No line about the stand-in may be read as one about the model.
        opening, check = "With every step frozen: ", check_claims(of_stand_in)
        figures = yield from prefixed(opening, check, but=(claims.WITH_STEPS,))
        stand_in = with_conclusions(evidence, figures)
        yield from _check_figures(of_stand_in, stand_in)
    except Rejected as failure:
        raise Rejected(f"In the certificate's `stand_in`: {failure}") from failure
    failures, drawn = [], []
    if stated.kind == "guarantee":
        drawn = yield from _drawn_again(evidence)
    for rebuilt in _restatements(evidence, replace(stand_in, result=stated), drawn):
        try:
            findings = compared(evidence, rebuilt, whole_job)
        except Rejected as failure:
            failures.append(failure)
            continue
        yield "Training from the start on the bad rows gives the figures that are shown."
        return rebuilt.result, findings
    raise failures[0]


def _require_no_step(evidence: Evidence) -> None:
    """Of evidence without a `stand_in`, whose result claims to be the procedure's as it is."""
    if readings := _readings(evidence, evidence.result):
        procedure = readings.procedure
        causes = [f"Retraining works out {each.name} again." for each in procedure.covered]
        cause = reasons(procedure.obstacles) or " ".join(causes)
        raise Rejected(
            f"The result is about frozen steps that the request does not freeze. {cause}"
        )


def _restatements(evidence: Evidence, stand_in: Rebuilt, drawn: list[Drawn]) -> Iterator[Rebuilt]:
    """What the job's replays give. A time limit may have ended them after any one."""
    readings = _readings(evidence, stand_in.result)
    require(readings, "The certificate has a `stand_in`, and retraining changes no step.")
    assert readings is not None
    limited = _LimitedReadings(readings, remembers=evidence.result.truncated)
    yield _restated(evidence, stand_in, limited, drawn)
    for most in range(limited.done) if evidence.result.truncated else ():
        limited.done, limited.most = 0, most
        yield _restated(evidence, stand_in, limited, drawn)


def _readings(evidence: Evidence, result: Any) -> Readings | None:
    if result.kind == "guarantee":
        rows = result.rows
    else:
        rows = max(result.rows_upper or result.rows_lower, result.rows_tolerated or 0)
    return readings_for(evidence.request, evidence.table, evidence.test_table, rows)


def _restated(
    evidence: Evidence, stand_in: Rebuilt, readings: Readings, drawn: list[Drawn]
) -> Rebuilt:
    request, found, scores = evidence.request, stand_in.result, stand_in.scores
    attacks = evidence.certificate.attacks
    if scores is not None:
        # Only a budget that has a deadline does without a replay.
        budget = Budget(request.effort, request.seed, deadline=sys.float_info.max)
        result: Any
        result, scores = restated_guarantee(
            request,
            found,
            scores,
            attacks,
            readings,
            budget,
            drawn,
            along_again(evidence, Draws(readings)),
        )
    else:
        # No witness is grown here, so the stated one is replayed in its place.
        budget = Budget(request.effort, request.seed, deadline=-math.inf)
        attacks = [*_grown(evidence, stand_in, attacks), *attacks]
        result = restated_bracket(request, found, attacks, readings, budget, grow=None)
    result.truncated = evidence.result.truncated
    return replace(stand_in, result=result, scores=scores)


def _grown(evidence: Evidence, stand_in: Rebuilt, attacks: list[BadRows]) -> list[BadRows]:
    """The stated witness, if the certificate does not hold it."""
    own = filter(None, (stand_in.result.witness, stand_in.result.relaxed_witness))
    stated = evidence.result.witness or evidence.result.relaxed_witness
    if stated is None or bad_rows_in(stated) in [*map(bad_rows_in, own), *attacks]:
        return []
    assert stand_in.require_permitted is not None
    stand_in.require_permitted(stated)
    return [bad_rows_in(stated)]


class _LimitedReadings(Readings):
    """Its time runs out after the `most` replays."""

    def __init__(self, whole: Readings, remembers: bool) -> None:
        super().__init__(whole.request, whole.table, whole.test, whole.procedure)
        self.done, self.most = 0, math.inf
        self._remembers, self._known = remembers, dict[str, Replay | None]()

    def replayed(self, bad_rows: BadRows, radius: float | None) -> Replay | None:
        if bad_rows.size and self.done >= self.most:
            raise OutOfTime(np.empty(0))
        self.done += 1
        if not self._remembers:
            return super().replayed(bad_rows, radius)
        if (key := bad_rows.model_dump_json()) not in self._known:
            self._known[key] = super().replayed(bad_rows, radius)
        return self._known[key]
