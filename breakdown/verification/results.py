"""Holds the stated result against the rebuilt one, and says what the numbers support."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any

from breakdown.results.gate import concluded
from breakdown.verification import editions
from breakdown.verification.evidence import NOT_CHECKED, NOTE, Evidence, Rebuilt, Rejected
from breakdown.verification.figures import check_figures, check_scores, with_shared_warnings
from breakdown.verification.reruns import check_no_harm, check_recommendations
from breakdown.verification.retraining import require_no_obstacle, restatements

Rebuild = Callable[[Evidence], Generator[str, None, Rebuilt]]


def check_result(evidence: Evidence, rebuild: Rebuild) -> Iterator[str]:
    if evidence.certificate.stand_in is not None:
        rebuilt, findings = yield from _check_restated(evidence, rebuild)
    else:
        rebuilt, findings = yield from _check_as_found(evidence, rebuild)
    yield from findings
    supported = rebuilt.result
    if supported.kind == "breakdown":
        yield from check_no_harm(evidence)
        yield from check_recommendations(evidence)
        yield from editions.verdict_findings(evidence.result, supported)
    yield from _sentences(evidence, supported)
    other = "other " * any(line.startswith(NOT_CHECKED) for line in findings)
    yield f"Every {other}number{' and sentence' * evidence.is_current} of the result follows."


def _check_as_found(
    evidence: Evidence, rebuild: Rebuild
) -> Generator[str, None, tuple[Rebuilt, list[str]]]:
    if evidence.is_current and evidence.request.kind != "loss_design":
        require_no_obstacle(evidence)
    figures = yield from rebuild(evidence)
    rebuilt = _concluded(evidence, figures)
    if evidence.is_current:
        return rebuilt, _compared(evidence, rebuilt)
    written = replace(figures, result=editions.as_written(evidence, figures.result))
    return rebuilt, _compared(evidence, written)


def _check_restated(
    evidence: Evidence, rebuild: Rebuild
) -> Generator[str, None, tuple[Rebuilt, list[str]]]:
    stated: Any = evidence.certificate.stand_in
    stated = stated.model_copy(update={"truncated": evidence.result.truncated})
    of_stand_in = replace(evidence, result=stated, scores=None)
    try:
        stand_in = _concluded(evidence, (yield from _of_frozen_steps(rebuild(of_stand_in))))
        yield from check_figures(of_stand_in, stand_in)
    except Rejected as failure:
        raise Rejected(f"In the certificate's `stand_in`: {failure}") from failure
    failures = []
    for rebuilt in restatements(evidence, replace(stand_in, result=stated)):
        try:
            findings = _compared(evidence, rebuilt)
        except Rejected as failure:
            failures.append(failure)
            continue
        yield "Training from the start on the bad rows gives the figures that are shown."
        return rebuilt, findings
    raise failures[0]


def _of_frozen_steps(findings: Generator[str, None, Rebuilt]) -> Generator[str, None, Rebuilt]:
    """So that no line about the stand-in is read as one about the model."""
    while True:
        try:
            line = next(findings)
        except StopIteration as end:
            rebuilt: Rebuilt = end.value
            return rebuilt
        yield line if line.startswith((NOT_CHECKED, NOTE)) else f"With every step frozen: {line}"


def _concluded(evidence: Evidence, figures: Rebuilt) -> Rebuilt:
    if figures.result.kind != "breakdown":
        return figures
    return replace(figures, result=concluded(evidence.request, figures.result, evidence.table))


def _compared(evidence: Evidence, rebuilt: Rebuilt) -> list[str]:
    result = rebuilt.result
    result = with_shared_warnings(evidence, result) if evidence.is_current else result
    if evidence.result.kind == "breakdown":
        # They have a check of their own.
        result = result.model_copy(update={"recommendations": evidence.result.recommendations})
    rebuilt = replace(rebuilt, result=result)
    return [*check_figures(evidence, rebuilt), *check_scores(evidence, rebuilt)]


def _sentences(evidence: Evidence, supported: Any) -> Iterator[str]:
    if evidence.is_current:
        frozen = [each for each in supported.assumptions if each.code.startswith("frozen_")]
        scope = ""
        yield from (f"{NOTE} {each.message}" for each in frozen)
    else:
        scope = editions.scope(evidence)
        edition = evidence.certificate.edition
        yield f"{NOTE} the stored sentences are of edition {edition}. Rely only on those below."
        harm = [each for each in supported.warnings if each.code == "pass_allows_harm"]
        yield from (f"{NOTE} {each.message}" for each in harm)
    yield supported.summary + scope
    if verdict := getattr(supported, "verdict", None):
        yield f"{verdict.upper()}: {supported.verdict_reason}{scope}"
