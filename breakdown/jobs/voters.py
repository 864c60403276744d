"""The candidates of `harden` that are judged by training them: votes, and a user's estimator."""

from collections.abc import Iterator
from typing import Any, cast

from breakdown.api_schemas.estimators import Vote, is_vote, trained_in
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, Judged
from breakdown.api_schemas.models import Model, pinned
from breakdown.api_schemas.witnesses import Assumption
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.jobs.held_out import Answers, Folds
from breakdown.jobs.refitting import worst_found
from breakdown.prover.votes import joint_multipliers
from breakdown.results.certificates import Judging, Refitted
from breakdown.results.choices import refits_request
from breakdown.results.models import frozen
from breakdown.results.retraining.judged import judged_by_refits
from breakdown.results.retraining.named import named_procedure
from breakdown.results.retraining.procedure import Procedure
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.vote_proofs import OF_A_VOTE, VoteProof
from breakdown.results.retraining.voting import Voting

Trained = tuple[Procedure, Table, Table]
"""With its training rows and those that it is judged on, in the columns that it sees."""

_FOR_A_FEW_ROWS = {"loss": "square", "regularization": 1.0, "class_weight": "balanced"}
"""A part's classes come in any proportion, and are too few for more than their means."""


class Voters:
    """Of a request that names its model. The library has its own, for the user's estimator."""

    def __init__(self, request: HardenRequest, table: Table, test: Table) -> None:
        self.request, self.table, self.test = request, table, test
        self._known: dict[tuple[str, bool], Trained] = {}

    def models(self, strength: float | None) -> Iterator[Model]:
        """Those to take votes of. `strength` is the λ of the user's own spec."""
        request, own = self.request, trained_in(self.request.model)
        if request.refitted:
            yield own
            return
        # A bounded loss's search for its minimum would be repeated in every part.
        if strength and not own.has_bounded_loss():
            own = pinned(own, strength) if own.regularization_grid else own
            yield frozen(own.model_copy(update={"name": None}), request.contamination, self.table)
        if own.threshold is None and own.is_linear():
            plain = Model.model_validate(_FOR_A_FEW_ROWS).resolved(self.table.dataset)
            steady = frozen(plain, request.contamination, self.table)
            yield plain.model_copy(update={"standardize": steady.standardize})

    def vote_of(self, model: Model, parts: int) -> Model:
        return cast(Model, Vote(vote=model, parts=parts))

    def _train(self, model: Any, on_test_rows: bool) -> Trained:
        test = self.test if on_test_rows else self.table
        return named_procedure(model, self.request, self.table, test), self.table, test

    def _trained(self, model: Model, on_test_rows: bool = False) -> Trained:
        key = model.model_dump_json(), on_test_rows
        if key not in self._known:
            self._known[key] = self._train(model, on_test_rows)
        return self._known[key]

    def cross_validated(self, model: Model, folds: Folds) -> Candidate:
        found = folds.of_procedure(model, self._trained(model)[0])
        return found.model_copy(update={"usable_probabilities": False}) if is_vote(model) else found

    def screened(self, vote: Model, folds: Folds) -> Candidate:
        """Each row is judged by the copies of the other parts, which takes no more training."""
        voting = self._trained(vote)[0]
        if not isinstance(voting, Voting):
            return self.cross_validated(vote, folds)
        found = folds.scored(vote, Answers(voting.held_out_classes(), {}))
        return found.model_copy(update={"usable_probabilities": False})

    def judged(
        self,
        request: HardenRequest,
        model: Model,
        on_test_rows: bool,
        budget: Budget,
        attacked: bool,
    ) -> tuple[Judged, Judging]:
        """By the criterion, if `request` has one. Only a vote is attacked, being quick to refit."""
        procedure, table, test = self._trained(model, on_test_rows)
        by_criterion, threat = request.criterion is not None, request.contamination
        readings = Readings(refits_request(request, model, by_criterion), table, test, procedure)
        proof, attack = VoteProof.of(readings, search=joint_multipliers), None
        # A new row would copy one of the table's, and a certificate outlives its dataset.
        if attacked and proof and not threat.traits.moves_features:
            rows = request.bad_rows(table.dataset)
            attack = worst_found(readings, threat, rows, budget.aside("quick"))
        found = judged_by_refits(readings, proof, attack, by_criterion, budget.effort)
        record = Refitted(draws=[], searched=[attack.bad_rows] if attack else [])
        record.multipliers = proof.multipliers if proof else {}
        return found, Judging(
            model=model,
            effort=budget.effort,
            fully=attacked,
            refitted=record,
            by_criterion=by_criterion,
        )

    def assumptions(self, vote: Model) -> list[Assumption]:
        return [OF_A_VOTE, *self._trained(vote)[0].assumptions]
