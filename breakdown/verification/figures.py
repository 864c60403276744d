"""Compares a result, field by field, with the one that its recipe writes from what was checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.base import JobResultBase
from breakdown.api_schemas.models import DEFAULT_REGULARIZATION
from breakdown.arrays import Floats
from breakdown.results.notices import add_warnings
from breakdown.solvers.fitting import Fitted
from breakdown.verification.evidence import NOT_CHECKED, Evidence, Rebuilt, Rejected

_SHARE = 1e-6
_MOST_SHOWN = 300


def check_figures(evidence: Evidence, rebuilt: Rebuilt) -> Iterator[str]:
    expected, fitted, unsaved = rebuilt.result, rebuilt.fitted, rebuilt.unsaved
    ids_unsaved = evidence.table.dataset.id_column is not None and evidence.table.row_ids is None
    skipped = set()
    stated, recomputed = (result.model_dump(mode="json") for result in (evidence.result, expected))
    for path, first, second in _Tolerance.of(fitted).differences((), stated, recomputed):
        if path[0] in unsaved or (ids_unsaved and path[-1].endswith("row_ids")):
            skipped.add(path[0] if path[0] in unsaved else path[-1])
            continue
        raise Rejected(_differs(path, first, second))
    if skipped:
        names = ", ".join(f"`{name}`" for name in sorted(skipped))
        yield f"{NOT_CHECKED} {names}, which this version cannot rebuild from what was saved."


def check_scores(evidence: Evidence, rebuilt: Rebuilt) -> Iterator[str]:
    if evidence.scores is None or rebuilt.scores is None:
        return
    stated, recomputed = (scores.model_dump() for scores in (evidence.scores, rebuilt.scores))
    for difference in _Tolerance.of(rebuilt.fitted).differences((), stated, recomputed):
        raise Rejected(f"In scores.csv, {_differs(*difference)}")
    yield "Every line of scores.csv follows."


def _differs(path: tuple[str, ...], stated: Any, expected: Any) -> str:
    first, second = (f"{value!r:.{_MOST_SHOWN}}" for value in (stated, expected))
    return f"`{'.'.join(path)}` is {first}, and the evidence gives {second}."


def with_shared_warnings(evidence: Evidence, result: JobResultBase) -> JobResultBase:
    """A job's request has λ filled in, so only the result says whether it was left out."""
    model, more = evidence.request.model, []
    if model.regularization == DEFAULT_REGULARIZATION:
        left_out = model.model_copy(update={"regularization": None}).default_warnings()
        more = [warning for warning in left_out if warning in evidence.result.warnings]
    result = result.model_copy()
    add_warnings(result, [*more, *evidence.admitted()[1]], evidence.table)
    return result


@dataclass(frozen=True)
class _Tolerance:
    """Numbers agree to a millionth, or to within what rounding leaves of a difference."""

    floors: Mapping[str, float]
    column_scales: Floats

    @classmethod
    def of(cls, fitted: Fitted) -> "_Tolerance":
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
        name = "row" if path[-2:-1] == ("row",) else name
        lists = isinstance(stated, list) and isinstance(expected, list)
        if isinstance(stated, dict) and isinstance(expected, dict):
            for key in {**expected, **stated}:
                yield from self.differences((*path, key), stated.get(key), expected.get(key))
        elif isinstance(stated, float) and isinstance(expected, float):
            if not abs(stated - expected) <= _SHARE * abs(expected) + self.floors.get(name, 0.0):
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
