"""The procedure of a vote, which trains only the parts that bad rows touch."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.estimators import Vote
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable
from breakdown.data.parts import Hashes, divided, parts_of, row_hashes
from breakdown.errors import MethodError
from breakdown.model.vote_predictor import vote_scores, winners
from breakdown.overtime import OutOfTime
from breakdown.proof.criteria.outputs import Graded
from breakdown.proof.votes import Ballots, tally
from breakdown.results.retraining.copies import (
    FAILS,
    SEED,
    Copy,
    ballots_of,
    idle_parts,
    require_most_trained,
    rows_at,
    trained_copy,
)
from breakdown.results.retraining.estimators import Refitting, errors_of, fit_without_spec
from breakdown.results.retraining.procedure import Retrained, Rows
from breakdown.results.retraining.scikit import isolated
from breakdown.wording import cause_of

Points = Sequence[Replacement | Insertion]

_REMEMBERED = 3
"""Copies of bad parts that are kept, for each part. A search puts the same ones in many sets."""
_VARIANTS = 3
"""Of a new row, for each part. About one part in twenty gets none."""


@dataclass(eq=False)
class _Voter:
    copy: Copy
    ballots: dict[int, Ballots] = field(default_factory=dict)
    """By the id of some rows that the procedure holds."""


class Voting(Refitting):
    """Its `rows` are those that the vote itself is given."""

    n_parts: int
    precedence: Ints
    """For each of `Table.labels`, its place among the sorted classes. The first wins a tie."""
    classes: Any
    """For each of `Table.labels`, the label that the copies are trained on."""
    spec: Vote | None = None
    """With constants for a `fixed` scaling. None for the user's own estimator."""

    @abstractmethod
    def _learn(self, rows: Any, labels: Any, weights: Floats | None) -> tuple[Any, bool]: ...

    @abstractmethod
    def _rows_of(self, points: Points) -> Any: ...

    @abstractmethod
    def _stacked(self, first: Any, second: Any) -> Any: ...

    @abstractmethod
    def _variants(self, point: Insertion, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """New rows that differ from it in a column or two: as `_offered` and the vote take them."""

    def _offered(self, variants: Any) -> Any:
        """In the table's features, by which a set of bad rows may then name them."""
        return variants

    def rows_like(
        self, point: Insertion, wanted: Ints, rng: np.random.Generator
    ) -> tuple[Any, Ints]:
        """A few new rows near that one for most of the `wanted` parts, and the part of each."""
        variants, seen = self._variants(point, _VARIANTS * self.n_parts + 20, rng)
        parts = parts_of(row_hashes(seen), self.n_parts)
        kept = np.flatnonzero(np.isin(parts, wanted))
        return self._offered(rows_at(variants, kept)) if len(kept) else None, parts[kept]

    def confirm(self, bad_rows: BadRows, model: Retrained) -> None:
        """Raises unless the user's own `fit` on the whole bad table gives that model."""

    @property
    def draws_at_random(self) -> bool:
        return False

    @cached_property
    def _hashes(self) -> Hashes:
        return row_hashes(self.rows["training"][0])

    def parts_of(self, rows: Rows) -> Ints:
        """Of those rows, each once."""
        given, places = self.rows[rows]
        hashes = self._hashes if given is self.rows["training"][0] else row_hashes(given)
        return parts_of(hashes, self.n_parts)[places]

    @cached_property
    def clean(self) -> "Voted":
        try:
            return Voted(self, [*self._clean_voters.values()], self._clean_table).scored()
        except (MemoryError, OutOfTime):
            raise
        except Exception as error:  # The estimator may raise anything.
            detail = f"Most copies in the vote fail on these rows. {cause_of(error)}"
            raise MethodError("training_failed", detail) from error

    @cached_property
    def _clean_table(self) -> BadTable:
        return BadTable.of(self.clean_rows, NO_BAD_ROWS)

    @cached_property
    def _clean_voters(self) -> dict[tuple[int, bytes], _Voter]:
        return self._voters(self._clean_table, {})

    @cached_property
    def _recent(self) -> dict[tuple[int, bytes], _Voter]:
        return {}

    def _trained(self, bad: BadTable, seed: int | None) -> Retrained:
        voters, recent = self._voters(bad, self._clean_voters | self._recent), self._recent
        for key in (key for key in voters if key not in self._clean_voters):
            recent[key] = recent.pop(key, voters[key])
        for key in [*recent][: -_REMEMBERED * self.n_parts]:
            del recent[key]
        return Voted(self, [*voters.values()], bad, self.clean).scored()

    def _is_finite(self, model: Retrained) -> bool:
        return True

    def _voters(
        self, bad: BadTable, known: dict[tuple[int, bytes], _Voter]
    ) -> dict[tuple[int, bytes], _Voter]:
        """One for each part, by what that holds."""
        rows, hashes = self.rows["training"][0], self._hashes
        if bad.points:
            new = self._rows_of(bad.points)
            rows, hashes = self._stacked(rows, new), np.vstack([hashes, row_hashes(new)])
        sources, labels = bad.sources, self._labels(bad)
        hashes, voters = hashes[sources], {}
        contents = np.column_stack([hashes, labels.astype(np.uint64), bad.weights.view(np.uint64)])
        parts = divided(hashes, self.precedence[labels], bad.weights, self.n_parts)
        # Backwards, so that copies which share some state disagree with a `VoteClassifier`'s.
        for part, at in reversed([*enumerate(parts)]):
            key = part, contents[at].tobytes()
            if (voter := known.get(key)) is None:
                own = rows_at(rows, sources[at]), self.classes[labels[at]], bad.weights[at]
                with isolated(SEED):
                    voter = _Voter(trained_copy(self._learn, *own))
            voters[key] = voter
        require_most_trained([each.copy for each in voters.values()])
        return dict(reversed(voters.items()))

    def held_out_classes(self) -> Ints:
        """Of each position in the table, by the copies that were not trained on its row."""
        parts = self.parts_of("training")
        own = self.clean.ballots("training")[parts, np.arange(len(parts))]
        tallies = self.clean.tallies("training") - tally(own[None], self.table.n_classes)
        return self.for_each_position(winners(tallies, self.precedence))

    def for_each_position(self, values: Any) -> Any:
        """From one for each training row. The table may list a row's copies one by one."""
        table = self.table
        return np.repeat(values, np.diff(table.first_copies(), append=len(table.row_indices)))

    def notices(self) -> list[Notice]:
        """Of the clean parts."""
        message = idle_parts([each.copy for each in self.clean.voters])
        return [Notice(code="idle_parts", message=message)] if message else []


class Voted(Retrained):
    """A copy is asked about some rows only once, and only when they are needed."""

    def __init__(
        self, voting: Voting, voters: list[_Voter], bad: BadTable, clean: "Voted | None" = None
    ) -> None:
        self._voting, self.voters, self._bad, self._clean = voting, voters, bad, clean
        self.converged = all(each.copy.converged for each in voters)
        self._tallies: dict[int, Ints] = {}

    def scored(self) -> "Voted":
        """Raises where `predict` would on the rows that it is judged on."""
        for given, _ in (each for name, each in self._voting.rows.items() if name != "training"):
            if self._clean is None or (self._changed_ballots(given)[1] == FAILS).any():
                fresh = [each for each in self.voters if id(given) not in each.ballots]
                self._ask(fresh, given, len(self.voters) / 2)
                if 2 * self.most_failing(given) > len(self.voters):
                    raise ValueError("Most copies fail on one of the rows.")
        return self

    def most_failing(self, given: Any) -> int:
        """The most copies that raise in training, or else on one of these rows."""
        untrained = sum(each.copy.failure is not None for each in self.voters)
        return max(untrained, int((self._ballots(self.voters, given) == FAILS).sum(axis=0).max()))

    def _ask(self, voters: Sequence[_Voter], given: Any, most_failures: float = np.inf) -> None:
        for voter, ballots in zip(voters, self._cast(voters, given, most_failures), strict=True):
            voter.ballots[id(given)] = ballots

    def _cast(self, voters: Sequence[_Voter], rows: Any, most_failures: float = np.inf) -> Any:
        models = [each.copy.model for each in voters]
        with isolated(SEED) if models else nullcontext():
            return ballots_of(models, rows, self._voting.classes, most_failures)

    def _ballots(self, voters: Sequence[_Voter], given: Any) -> Ballots:
        self._ask([each for each in voters if id(given) not in each.ballots], given)
        return np.array([each.ballots[id(given)] for each in voters], np.int16, ndmin=2)

    def ballots(self, rows: Rows, parts: Sequence[int] | None = None) -> Ballots:
        given, places = self._voting.rows[rows]
        voters = self.voters if parts is None else [self.voters[part] for part in parts]
        return self._ballots(voters, given)[:, places]

    def _changed_ballots(self, given: Any) -> tuple[Ballots, Ballots]:
        """Of the spoiled parts, before and after. One that is not spoiled stands for none."""
        assert self._clean is not None
        pairs = [*zip(self._clean.voters, self.voters, strict=True)]
        old, new = zip(
            *[each for each in pairs if each[0] is not each[1]] or pairs[:1], strict=True
        )
        return self._ballots(old, given), self._ballots(new, given)

    def _tally(self, given: Any) -> Ints:
        count = len(self._voting.classes)
        if id(given) not in self._tallies:
            if self._clean is None:
                found = tally(self._ballots(self.voters, given), count)
            else:
                old, new = (tally(each, count) for each in self._changed_ballots(given))
                found = self._clean._tally(given) + new - old
            self._tallies[id(given)] = found
        return self._tallies[id(given)]

    def tallies(self, rows: Rows) -> Ints:
        given, places = self._voting.rows[rows]
        return self._tally(given)[places]

    def scores(self, rows: Rows) -> Floats:
        return vote_scores(self.tallies(rows), len(self.voters))

    def predicted(self, rows: Rows) -> Ints:
        return winners(self.tallies(rows), self._voting.precedence)

    def graded(self, kind: Graded, rows: Rows) -> Floats | None:
        return self.scores(rows) if kind == "ranking" else None

    @property
    def coefficients(self) -> None:
        return None

    @property
    def predictor(self) -> None:
        return None

    @property
    def scale(self) -> Floats:
        return self._voting._spreads

    def described(self) -> Fit:
        return self._description

    @cached_property
    def _description(self) -> Fit:
        voting, bad = self._voting, self._bad
        tallies = self._tally(voting.rows["training"][0])
        if bad.points:
            ballots = self._cast(self.voters, voting._rows_of(bad.points))
            tallies = np.vstack([tallies, tally(ballots, len(voting.classes))])
        predicted, dataset = winners(tallies[bad.sources], voting.precedence), voting.table.dataset
        classes = dataset.class_values if dataset.has_several_classes else None
        errors = errors_of(predicted, voting._labels(bad), bad.weights)
        return fit_without_spec(errors | {"classes": classes, "converged": self.converged})
