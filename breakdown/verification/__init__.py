"""Rechecks a result against its tables. It imports no prover and no attack.

`verify` takes these steps, each in a module of its own:

1. `evidence` binds the tables to the ids in the request, and witness.csv to the result.
2. `claims` checks the fit (`fits`), the proof (`breakdown.proof`) and each witness (`witnesses`).
   The job's own code in `breakdown.results` then writes the result again from what has held.
3. `results` compares the stated result with that one.
4. `gates` checks a gate's recommendations, and that a default gate left out no harmful attack.

`folder` writes and reads the files.
`refitted` takes the place of steps 2 and 4 for an estimator by name, and `choices` for `harden`.
`stand_ins` has what can be checked of the user's own estimator without it.
`editions` has everything that differs in evidence which an earlier release stored.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

from breakdown.api_schemas.estimators import RefittedModel
from breakdown.errors import MethodError
from breakdown.results.table_forms import as_needed
from breakdown.verification import editions
from breakdown.verification.choices import check_choice
from breakdown.verification.evidence import (
    NOT_CHECKED,
    NOTE,
    Evidence,
    Rejected,
    check_file,
    check_kinds,
    check_tables,
    in_stated_columns,
    prefixed,
    with_fills,
)
from breakdown.verification.gates import Search, check_gate
from breakdown.verification.results import check_result, conclusion
from breakdown.verification.stand_ins import require_no_more_proved, stand_ins

__all__ = ["NOT_CHECKED", "Evidence", "Rejected", "Search", "ending", "verify"]

Repeat = Callable[[], Iterator[str]]
"""Makes the call again with the user's own estimator, and compares the results."""


def verify(
    evidence: Evidence, search: Search | None = None, repeat: Repeat | None = None
) -> Generator[str, None, None]:
    """Yields what it has confirmed or could not check, and raises `Rejected` at a failure.

    Without a `search`, the few statements that only a search can test are reported as not checked.
    """
    if evidence.own_model is not None:
        yield from _check_own_model(evidence, search, repeat)
        return
    check_kinds(evidence)
    check = _check_current
    if evidence.request.kind == "harden":
        check = _check_choice
    elif _is_of_refits(evidence):
        check = _check_refitted
    elif evidence.is_earlier:
        evidence, check = editions.upgraded(evidence), editions.check_earlier
    yield from check_tables(evidence)
    evidence = in_stated_columns(with_fills(evidence))
    check_file(evidence)
    try:
        table = as_needed(evidence.table, evidence.request)
        yield from check(replace(evidence, table=table), search)
    except MethodError as error:
        raise Rejected(f"The request has no answer on this table. {error.detail}") from error


def ending(is_whole: bool) -> str:
    """The last line, if nothing was rejected."""
    if is_whole:
        return "Verified."
    return "Not fully verified: what is marked NOT CHECKED rests on trust."


def _check_own_model(
    evidence: Evidence, search: Search | None, repeat: Repeat | None
) -> Iterator[str]:
    check_kinds(evidence)
    if evidence.certificate.refitted is not None:
        yield from check_tables(evidence)
    for each in stand_ins(evidence):
        for line in prefixed("Of the stand-in: ", verify(each, search)):
            yield f"Of the stand-in: {line}" if line.startswith(NOTE) else line
    require_no_more_proved(evidence)
    if repeat is not None:
        yield from repeat()
        return
    unchecked = "every figure"
    if evidence.certificate.refitted is None:
        yield "The result gives nothing as proved that is not proved of the stand-in."
        unchecked = "that the stand-in and its steps are your model's, and each shown figure"
    yield (
        f"{NOT_CHECKED} {unchecked}, since the evidence does not hold your estimator. In Python, "
        "`breakdown.verify(folder, model=…)` checks that too."
    )


def _is_of_refits(evidence: Evidence) -> bool:
    models = (evidence.request.model, evidence.certificate.model)
    named = any(isinstance(model, RefittedModel) for model in models)
    return named or evidence.certificate.refitted is not None


def _check_refitted(evidence: Evidence, search: Search | None) -> Iterator[str]:
    # This loads scikit-learn, which a spec does without.
    from breakdown.verification.refitted import check_refitted

    return check_refitted(evidence)


def _check_choice(evidence: Evidence, search: Search | None) -> Iterator[str]:
    return check_choice(evidence)


def _check_current(evidence: Evidence, search: Search | None) -> Iterator[str]:
    supported, findings = yield from check_result(evidence)
    yield from findings
    if supported.kind == "breakdown":
        for line in check_gate(evidence, search):
            findings.append(line)
            yield line
    frozen = [each for each in supported.assumptions if each.code.startswith("frozen_")]
    yield from (f"{NOTE} {each.message}" for each in frozen)
    yield from conclusion(supported, findings, "number and sentence")
