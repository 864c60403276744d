"""The candidates of a `harden` job as text, for its report and for the terminal."""

from collections.abc import Sequence

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult, Judged
from breakdown.jobs.hardening.wording import python_line
from breakdown.reports.limits import NO_PROOF, floor_share
from breakdown.reports.terms import broken_in
from breakdown.reports.wording import THREAT_MEANINGS, share
from breakdown.results.model_names import weighted_name

_FEWEST_SHOWN = 3


def notable(request: HardenRequest, result: HardenResult) -> list[Candidate]:
    """The frontier, the user's own and the best few, by cross-validated quality."""
    kept = [
        each
        for place, each in enumerate(result.candidates)
        if each.on_frontier or each.own or place < _FEWEST_SHOWN
    ]
    return sorted(kept, key=lambda each: getattr(each, request.quality()), reverse=True)


def title(shown: Sequence[Candidate], result: HardenResult) -> str:
    return (
        f"The best trade-offs and your own model: {len(shown)} of {len(result.candidates)} judged"
    )


def header(request: HardenRequest) -> list[str]:
    verdict = "training verdict" if request.test_dataset_id else "verdict"
    proofs = ["proved", "proved balanced"] if request.criterion is None else ["safe", verdict]
    return ["model", "accuracy", "balanced", *proofs]


def rows(candidates: Sequence[Candidate]) -> list[list[str]]:
    return [
        [
            "CHOICE: " * each.chosen + "yours: " * each.own + weighted_name(each.model),
            share(each.cv_accuracy),
            share(each.cv_balanced_accuracy),
            *_proofs(each),
        ]
        for each in candidates
    ]


def _proofs(candidate: Candidate) -> list[str]:
    if candidate.guarantee is not None:
        return [_floor(floor.proved) for _, floor in candidate.guarantee]
    assert candidate.bracket is not None
    return [f"{candidate.proved():,}", _verdict(candidate)]


def _verdict(judged: Judged) -> str:
    upper = judged.bracket and judged.bracket.rows_upper
    return (
        f"fail at {upper:,}"
        if judged.verdict == "fail" and upper is not None
        else f"{judged.verdict}"
    )


def _floor(proved: float | None) -> str:
    return floor_share(proved) if proved else NO_PROOF


def how_judged(request: HardenRequest, dataset: Dataset | None) -> str:
    proofs = (
        "The proved figures are floors on the clean training rows."
        if request.criterion is None
        else f"“Safe” counts the bad rows that are proved not to break it. "
        f"{broken_in(request, dataset)}"
    )
    return (
        f"Accuracy and balanced accuracy are cross-validated on the training rows. {proofs} "
        f"{THREAT_MEANINGS[request.contamination.type]}"
    )


def floor_rows(test: Judged) -> list[list[str]]:
    return [
        [
            name.replace("_", " "),
            share(floor.clean),
            "–" if floor.shown is None else share(floor.shown),
            _floor(floor.proved),
        ]
        for name, floor in test.guarantee or ()
        if floor is not None
    ]


def verdicts_on_test(result: HardenResult) -> list[list[str]]:
    """A header and a row for each model that was gated there, or nothing."""
    kept = any(each.own and each.chosen for each in result.candidates)
    judged = {"the choice": result.test, "yours": result.own_test}
    rows = [
        [name, f"{max(each.bracket.rows_lower - 1, 0):,}", _verdict(each)]
        for name, each in ({"yours, the choice": result.test} if kept else judged).items()
        if each and each.bracket
    ]
    return [["the gate on the test rows", "safe", "verdict"], *rows] if rows else []


def short_python(result: HardenResult, most: int) -> str:
    """The line that constructs the choice, with `...` for constants that make it too long."""
    assert result.python is not None and result.model is not None
    if len(result.python) <= most or not result.model.has_frozen_scaling():
        return result.python
    line = python_line(result.model.model_copy(update={"standardize": None}))
    return f"{line.removesuffix(')')}, standardize=...)"
