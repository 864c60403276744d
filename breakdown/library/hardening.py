"""What the library adds to a search for a better model.

If the user's model has a stand-in, the candidates are our own models, and its line is judged again
by training that model itself. The candidates of any other are its votes, which are trained here.
The choice is handed back as a fitted estimator.
"""

import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from breakdown.api_schemas.contamination import ArbitraryContamination, Contamination
from breakdown.api_schemas.estimators import NamedEstimator, OwnEstimator, Vote
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.harden import (
    Candidate,
    Compromise,
    Floor,
    Floors,
    HardenRequest,
    HardenResult,
    Judged,
)
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.errors import MethodError
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.from_sklearn import read_estimator
from breakdown.estimators.inputs import label_text
from breakdown.estimators.raw_rows import indexable, taken
from breakdown.estimators.sklearn_model import ScikitModel, ending_in
from breakdown.estimators.vote import VoteClassifier
from breakdown.jobs.held_out import Folds
from breakdown.jobs.voters import Trained, Voters
from breakdown.library.procedure import OwnProcedure
from breakdown.library.tables import Tables
from breakdown.library.votes import OwnVoting, as_a_vote
from breakdown.results.choice_sentences import harden_summary
from breakdown.results.choices import gate_request, guarantee_request, judged, verdict_on

FROZEN_IN_THE_CHOICE = Assumption(
    code="frozen_preprocessing",
    message="The choice's proof needs your earlier steps to stay as they were fitted on the clean "
    "rows. `estimator` has each in a FrozenEstimator.",
)


class OwnVoters(Voters):
    """Of the user's own estimator."""

    def __init__(
        self,
        request: HardenRequest,
        tables: Tables,
        read: Callable[[Any], Tables],
        procedure_of: Callable[[Tables, Any], OwnProcedure],
    ) -> None:
        """`read` gives the call's tables as another estimator sees them."""
        super().__init__(request, tables.training, tables.tested)
        self._read, self._procedure_of = read, procedure_of
        self._tables = {getattr(request.model, "parts", None): tables}
        self._own, self._title = tables.own, request.model.name

    def models(self, strength: float | None) -> Iterator[Model]:
        yield self.request.model

    def vote_of(self, model: Model, parts: int) -> Model:
        name = "your model" if getattr(model, "parts", None) else self._title
        return cast(Model, OwnEstimator(name=f"vote of {parts:,} copies: {name}", parts=parts))

    def _train(self, model: Any, on_test_rows: bool) -> Trained:
        if model.parts not in self._tables:
            self._tables[model.parts] = self._read(vote_of(self._own, model.parts))
        asked = self.request.model_copy(update={} if on_test_rows else {"test_dataset_id": None})
        procedure = self._procedure_of(self._tables[model.parts], asked)
        vote, tables = as_a_vote(procedure, asked.contamination), procedure.tables
        return vote if isinstance(vote, OwnVoting) else procedure, tables.training, tables.tested


def vote_of(own: Any, parts: int) -> VoteClassifier:
    """Each copy has the user's steps and threshold. Of a vote, it is of what that is of."""
    model, last = own.whole, own.parts.last
    if isinstance(last, VoteClassifier):
        model = ending_in(own.clean.whole, last.estimator, freeze=False)
    if own.threshold is not None:
        model = FixedThresholdClassifier(model, threshold=own.threshold)
    return VoteClassifier(model, parts)


class OwnFigures:
    """The user's model on the candidates' folds, with its steps worked out again in each."""

    def __init__(self, request: HardenRequest, procedure: OwnProcedure) -> None:
        self.request, retraining = request, procedure.retraining(request)
        self.differs = bool(retraining.obstacles or retraining.covered)
        self.figures, self.lead = dict[str, Any](), 0.0
        """`lead` is what its stand-in gives up against it, which adds to every candidate's cost."""
        folds = Folds(procedure.tables.training, request.seed, request.criterion)
        with suppress(MethodError):
            if self.differs:
                own = folds.of_procedure(request.model, procedure)
                self.figures = {name: value for name, value in own if name.startswith("cv_")}
                self.lead = max(folds.cost(folds.of_specs([procedure.stand_in])[0], own), 0.0)

    def for_the_stand_in(self) -> HardenRequest:
        if (limit := self.request.max_cost) is None:
            return self.request
        return self.request.model_copy(update={"max_cost": round(max(limit - self.lead, 0.0), 11)})


def with_own_model(result: HardenResult, trained: OwnFigures, ask: Callable[[Any], Any]) -> None:
    """`ask` answers a request about the user's model. The job's own candidate was its stand-in."""
    request, differs = trained.request, trained.differs
    for each in (*result.candidates, result.beyond_cost, result.within_cost):
        if each is not None and each.cost is not None:
            each.cost = round(each.cost + trained.lead, 11)
    if stand_in := next((each for each in result.candidates if each.own), None):
        found = _judged(request.model_copy(update={"effort": stand_in.effort}), ask)
        own = stand_in.model_copy(update=dict(found) | trained.figures | {"cost": 0.0})
        if result.own_test is not None:
            result.own_test = _judged(request, _on_test_rows(request, ask))
        passes = all(each.verdict == "pass" for each in (own, result.own_test) if each)
        if not passes and (differs or (stand_in.will_do() and not own.will_do())):
            # The stand-in stays in the running, as one more model to train instead.
            stand_in.own = own.chosen = own.on_frontier = False
            own.model = request.model
            result.candidates.append(own)
        else:
            result.candidates[result.candidates.index(stand_in)] = own
        if own.chosen and result.test is not None:
            floors = _judged(
                request.model_copy(update={"criterion": None}), _on_test_rows(request, ask)
            )
            result.test = (result.own_test or floors).model_copy(
                update={"guarantee": floors.guarantee}
            )
            result.verdict = result.test.verdict or result.verdict
    for choice in (c for c in result.candidates if c.chosen and not c.is_within(request.max_cost)):
        _withdraw(choice, request, result)
    result.summary = harden_summary(request, result)


def _withdraw(choice: Candidate, request: HardenRequest, result: HardenResult) -> None:
    """The stand-in itself costs more than the limit, so the search could not be held to it."""
    rows, share = result.rows_tolerated, request.tolerate_fraction
    result.beyond_cost = Compromise(model=choice.model, cost=choice.cost, rows=rows, fraction=share)
    result.model = result.python = result.test = result.own_test = result.weakest_pair = None
    choice.chosen, result.verdict, result.assumptions = False, verdict_on(request, None, None), []


def _on_test_rows(request: HardenRequest, ask: Callable[[Any], Any]) -> Callable[[Any], Any]:
    test = {"test_dataset_id": request.test_dataset_id}
    return lambda question: ask(question.model_copy(update=test))


def _judged(request: HardenRequest, ask: Callable[[Any], Any]) -> Judged:
    if request.criterion is not None:
        return judged(ask(gate_request(request, request.model)), request.effort)
    metrics = ask(guarantee_request(request, request.model)).metrics
    floors = {name: getattr(metrics, name) for name in Floors.model_fields}
    each = {name: limits and Floor(**dict(limits)) for name, limits in floors.items()}
    return Judged(effort=request.effort, guarantee=Floors.model_validate(each))


def threat_of(request: Any) -> Contamination:
    """`loss_design` names none, and is about arbitrary rows."""
    return getattr(request, "contamination", None) or ArbitraryContamination(type="arbitrary")


def fitted_estimator(model: Model, tables: Tables, request: JobRequest) -> Any:
    """The chosen model, fitted, in a form that takes what the user's own takes."""
    own, dataset = tables.own, tables.training.dataset
    if isinstance(own, ScikitModel) and isinstance(model, OwnEstimator):
        vote = own.whole if model == own.model else vote_of(own, model.parts or 1)
        rows = own.given, own.y, own.sample_weight, own.weights_are_counts
        return cast(Any, read_estimator(vote, *rows, own.seed, None, None).clean).whole
    y = np.array(np.ravel(own.y)[tables.origins].tolist())
    if len(dataset.classes) > 2 and not dataset.has_several_classes:
        y = tables.training.signs() > 0
        names = {False: tables.training.label_of(-1), True: dataset.positive or ""}
    else:
        names = {value: label_text(value) for value in np.unique(y).tolist()}
    classifier = _unfitted(model, names, dataset.positive, request)
    if not tables.encoder.changes_nothing:
        encoder = FrozenEstimator(FunctionTransformer(tables.encoder))
        classifier.fit(tables.training.features, y, tables.training.weights)
        return Pipeline([("encoder", encoder), ("classifier", classifier)])
    rows = own.rows if own.sample_weight is None else taken(indexable(own.rows), tables.origins)
    return own.deployable(classifier.fit(rows, y, tables.training.weights), threat_of(request))


def _unfitted(model: Any, names: dict[Any, str], positive: str | None, request: JobRequest) -> Any:
    """`names` has each label of y, in their order, as the table spells it."""
    if isinstance(model, Vote):
        return VoteClassifier(_unfitted(model.vote, names, positive, request), model.parts)
    is_mirrored = [*names.values()][-1] != positive
    if isinstance(model, NamedEstimator):
        fields = model.params.model_dump()
    else:
        model = model.for_other_class() if is_mirrored else model
        fields = model.model_dump(exclude_defaults=True, exclude={"name"})
    if isinstance(weights := fields.get("class_weight"), dict):
        fields["class_weight"] = {value: weights.get(name, 1.0) for value, name in names.items()}
    if isinstance(model, NamedEstimator):
        estimator = getattr(importlib.import_module(model.module), model.estimator)(**fields)
        if model.threshold is None:
            return estimator
        label = [*names][0 if is_mirrored else -1]
        return FixedThresholdClassifier(estimator, threshold=model.threshold, pos_label=label)
    if model.kernel:
        fields |= {"kernel": model.kernel.type, **model.kernel.model_dump(exclude={"type"})}
    return RobustClassifier(**fields, effort=request.effort, seed=request.seed)
