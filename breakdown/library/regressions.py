"""Answers a request about the user's own regression, which is always fitted in this process.

The job is run on the stand-in, and its witnesses are replayed through the user's call. If they
agree, and nothing is worked out again, the answer stands. Otherwise the replays give every figure.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import SignificanceCriterion
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.breakdown import BreakdownResult, CriterionValues
from breakdown.api_schemas.kinds.guarantee import GuaranteeResult
from breakdown.api_schemas.witnesses import BadRows, Witness
from breakdown.budget import Budget, tell_nobody
from breakdown.data.bad_tables import bad_rows_in
from breakdown.estimators.inputs import InputError
from breakdown.findings.coefficients import ProvedRange, Ranges
from breakdown.library.places import Place, Tell, as_a_worker
from breakdown.library.replays import Replays, agree
from breakdown.library.tables import Tables
from breakdown.model.wald import critical_value, p_value
from breakdown.results.brackets import concluded
from breakdown.results.certificates import CertificateFile
from breakdown.results.coefficients import restated_coefficients, stated_ranges
from breakdown.results.guarantee_sentences import promise
from breakdown.results.obstacles import Obstacle, reasons
from breakdown.results.retraining.restating import OF_A_PROOF, contradicted

_SHARE_OF_THE_STAND_IN = 0.8
_FEWEST_REPLAYS, _MORE_SEARCHES = 3, 4
_OF_THE_WITNESS = ("witness_empties_level", "separating_witness")
_OTHER_SIDE = Obstacle(
    "Your fit and the exact minimum, which a proof would be about, lie on different sides of the "
    "criterion's limit."
)


@dataclass
class RegressionJobs:
    place: Place
    tables: Tables
    request: Any
    """It is resolved."""
    tell: Tell
    budget: Budget
    replays: Replays = field(init=False)

    def run(self) -> tuple[Job, dict[str, bytes]]:
        request = self.request
        self.replays = replays = Replays(request, self.tables)
        harmless = max(self._safe_rows(name) for name in replays.features)
        changes: dict[str, Any] = {"prove": request.prove and harmless > 0}
        if request.kind == "guarantee" and 0 < harmless < (request.prove_up_to or math.inf):
            changes["prove_up_to"] = harmless
        searching = self.budget.part(0.0, _SHARE_OF_THE_STAND_IN)
        job, files = self.place.run(
            request.model_copy(update=changes), self.tables, searching.progress
        )
        found: Any = job.result
        attacks = CertificateFile.model_validate_json(files.pop("certificate")).attacks
        files.pop("report", None)
        self.tell(_SHARE_OF_THE_STAND_IN, "replaying the witnesses")
        with as_a_worker(request.kind, self.tell):
            replays.compare_clean(found.fit)
            restate = self._bracket if request.kind == "breakdown" else self._guarantee
            result = restate(found, attacks)
        ids = job.request.model_dump(include={"dataset_id"})
        return job.model_copy(
            update={"request": request.model_copy(update=ids), "result": result}
        ), files

    def _obstacles(self, name: str) -> list[Obstacle]:
        """To the proof that is asked for. A guarantee's may still leave out a size or a test."""
        found, criterion = self.replays.obstacles(name), getattr(self.request, "criterion", None)
        if isinstance(criterion, SignificanceCriterion):
            return found.to_all + found.to_test
        has_units = criterion is not None and bool(criterion.value or criterion.minus)
        return found.to_all + found.to_size * has_units

    def _safe_rows(self, name: str) -> float:
        return min((each.harmless_rows for each in self._obstacles(name)), default=math.inf)

    @property
    def _most_replays(self) -> int:
        return int(self.budget.pick(1, 4, 60) / self.replays.own.work)

    def _affordable(self, sets: Sequence[BadRows]) -> Iterator[Witness]:
        """The replays of the first few, as far as they give a fit."""
        for done, bad_rows in enumerate(sets[: max(_FEWEST_REPLAYS, self._most_replays)]):
            if done and self.budget.overdue():
                return
            if (replay := self.replays.of(bad_rows)) is not None:
                yield replay

    def _stands(self, found: Any, witnesses: Sequence[Witness]) -> bool:
        """Whether the stand-in's figures are the user's own."""
        replays, most = self.replays, max((each.n_units for each in witnesses), default=0)
        most = max(most, getattr(found, "rows", 0), getattr(found, "rows_lower", 0))
        if not replays.is_stand_in_within(most) or not agree(replays.clean.fit, found.fit):
            return False
        distinct = {
            each.model_dump_json(include={*BadRows.model_fields}): each for each in witnesses
        }
        return all(map(replays.confirms, [*distinct.values()][: max(1, self._most_replays)]))

    def _ranges(self, found: Any) -> dict[int, Ranges]:
        """As far as they hold of the user's call."""

        def kept(rows: int, name: str, proved: ProvedRange) -> ProvedRange:
            each = self.replays.obstacles(name)
            whole, sized, tested = (
                all(one.harmless_rows >= rows for one in part) for part in each.parts
            )
            ends = (proved.low, proved.high) if whole and sized else (-math.inf, math.inf)
            return ProvedRange(*ends, proved.p_high if whole and tested else 1.0)

        return {
            rows: {name: kept(rows, name, proved) for name, proved in each.items()}
            for rows, each in stated_ranges(found).items()
        }

    def _with_own_notes(self, result: Any, has_proof: bool = True) -> Any:
        own = self.replays.own
        kept = [each for each in result.assumptions if has_proof or each.code not in OF_A_PROOF]
        # The stand-in's columns are constants, and the user's are not.
        result.assumptions = [e for e in kept if not e.code.startswith("frozen_")] + own.assumptions
        result.warnings += own.warnings
        result.truncated |= self.budget.truncated
        return result

    def _bracket(self, found: BreakdownResult, attacks: Sequence[BadRows]) -> BreakdownResult:
        request, replays, table = self.request, self.replays, self.tables.training
        name, own_witness = request.criterion.feature, found.witness
        replays.require_identified()
        if self._stands(found, [*filter(None, [own_witness])]):
            witness = own_witness and replays.of(own_witness)
            if not (witness and own_witness) or own_witness.has_no_fit or replays.broken(witness):
                return concluded(request, self._with_own_notes(found), table, replays.caveat)
        seen = [replays.clean, *self._affordable([*filter(None, [own_witness]), *attacks])]
        seen += self._further_witnesses(found, seen)
        witness = min(filter(replays.broken, seen), key=lambda e: e.n_units, default=None)
        if witness is None and own_witness and own_witness.has_no_fit:
            witness = own_witness if replays.confirms(own_witness) else None
        upper, obstacles = witness.n_units if witness else None, self._obstacles(name)
        if replays.side(found.fit) != replays.side(replays.clean.fit):
            obstacles.append(_OTHER_SIDE)
        lower = min([max(found.rows_lower, 1), *(each.harmless_rows + 1 for each in obstacles)])
        if upper is not None and upper < lower:
            lower, obstacles = min(upper, 1), [*obstacles, contradicted()]
        obstacles = [each for each in obstacles if each.harmless_rows + 1 == lower]
        ranges = {rows: each if rows < lower else {} for rows, each in self._ranges(found).items()}
        ranges |= {rows: ranges.get(rows, {}) for rows in (lower - 1, upper or 0) if rows > 0}
        same = bool(witness and own_witness and bad_rows_in(witness) == bad_rows_in(own_witness))
        shown = None if witness is None or witness.has_no_fit else replays.reading(witness.fit)
        changes = {
            "method": "refits" if lower <= 1 and obstacles else found.method,
            "rows_lower": lower,
            "rows_upper": upper,
            "fit": replays.clean.fit,
            "witness": witness,
            "criterion_values": CriterionValues(
                clean=replays.reading(replays.clean.fit), limit=replays.limit, shown=shown
            ),
            "no_proof_reason": (reasons(obstacles) or found.no_proof_reason)
            if lower != upper
            else None,
            "warnings": [
                each for each in found.warnings if same or each.code not in _OF_THE_WITNESS
            ],
            "recommendations": [],
        }
        result = self._with_own_notes(found.model_copy(update=changes), lower > 1)
        result = restated_coefficients(request, result, table.dataset, seen, ranges)
        return concluded(request, result, table, replays.caveat)

    def _further_witnesses(self, found: Any, seen: list[Witness]) -> list[Witness]:
        """Where the user's fit differs, the stand-in is searched with a limit to match."""
        replays, more = self.replays, list[Witness]()
        theirs, own = found.fit, replays.clean.fit
        is_fresh = bool(replays.obstacles(self.request.criterion.feature).to_test)
        is_fresh &= isinstance(self.request.criterion, SignificanceCriterion)
        for attempt in range(_MORE_SEARCHES):
            if replays.broken(replays.clean) or self.budget.overdue():
                break
            if not is_fresh:
                if any(map(replays.broken, [*seen, *more])) or found.witness is None:
                    break
                if (replay := replays.of(found.witness)) is not None and not replay.has_no_fit:
                    theirs, own = found.witness.fit, replay.fit
            limit = self._moved_limit(theirs, own, 0.0 if is_fresh else 0.01 * 3**attempt)
            if limit is None:
                break
            changes = {"criterion": limit, "prove": False, "tolerate_fraction": None}
            asked, is_fresh = self.request.model_copy(update=changes), False
            try:
                found = self.place.run(asked, self.tables, tell_nobody)[0].result
            except InputError:
                break
            more += filter(None, [found.witness and replays.of(found.witness)])
        return more

    def _moved_limit(self, theirs: Any, own: Any, margin: float) -> Any:
        """The stand-in meets it where the user's fit should meet the real one, and a bit later."""
        criterion, replays = self.request.criterion, self.replays
        side, clean = replays.side(replays.clean.fit), replays.reading(replays.clean.fit)
        if not isinstance(criterion, SignificanceCriterion):
            apart = replays.reading(theirs) - replays.reading(own)
            value = criterion.value + apart - margin * (clean - criterion.value)
            return criterion.model_copy(update={"value": value}) if math.isfinite(value) else None
        df = theirs.degrees_of_freedom or math.inf
        sizes = [critical_value(max(replays.reading(e), 1e-300), df) for e in (theirs, own)]
        with np.errstate(all="ignore"):
            critical = (
                critical_value(criterion.level, df)
                * np.divide(sizes[0], sizes[1])
                * (1 + side * margin)
            )
        level = p_value(float(critical), df)
        return criterion.model_copy(update={"level": level}) if 1e-100 <= level < 1 else None

    def _guarantee(self, found: GuaranteeResult, attacks: Sequence[BadRows]) -> GuaranteeResult:
        request, replays, table = self.request, self.replays, self.tables.training
        witnesses = [found.witness, *found.witnesses.values()]
        if self._stands(found, witnesses):
            return self._summarised(self._with_own_notes(found))
        seen = [replays.clean, *self._affordable([*witnesses, *attacks])]
        ranges = self._ranges(found)
        obstacles = [
            each
            for one in found.coefficients
            for part in replays.obstacles(one.feature).parts
            for each in part
            if each.harmless_rows < found.rows
        ]
        tried = any(self._safe_rows(each.feature) for each in found.coefficients)
        changes: dict[str, Any] = {
            "method": found.method if tried else "refits",
            "fit": replays.clean.fit,
            "witnesses": {},
            "no_proof_reason": reasons(obstacles) or found.no_proof_reason,
            "warnings": [each for each in found.warnings if each.code not in _OF_THE_WITNESS],
        }
        result = self._with_own_notes(found.model_copy(update=changes), tried)
        return self._summarised(restated_coefficients(request, result, table.dataset, seen, ranges))

    def _summarised(self, result: GuaranteeResult) -> GuaranteeResult:
        dataset = self.tables.training.dataset
        result.summary = promise(self.request, result, dataset, self.replays.caveat)
        return result
