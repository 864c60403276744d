"""What can be checked of a result about the user's own estimator, without that estimator.

The jobs about its stand-in are checked as any others. The result may then prove no more than the
first of them. Only repeating the call with the estimator confirms the rest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from breakdown.api_schemas.estimators import is_vote
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.metrics import METRICS
from breakdown.results.certificates import CERTIFIED_KINDS
from breakdown.verification.evidence import Evidence, require

_ASKED: dict[str, Any] = {
    **dict.fromkeys(("kind", "dataset_id", "test_dataset_id", "angle_metric"), True),
    **dict.fromkeys(("rows", "fraction", "tolerate_fraction", "class_value"), True),
    "contamination": dict.fromkeys(("type", "radius", "within", "from_class"), True)
    | {"only": {"values"}},
    "criterion": {"type", "metric", "class_value", "degrees", "feature", "minus", "value"},
}
"""What a request shares with its stand-in's. Limits differ, and so may a group column's name."""
_SHOWN_ALONE = "The model was only refitted, so nothing may be given as proved."


def stand_ins(evidence: Evidence) -> Iterator[Evidence]:
    """The evidence of each job about the stand-in."""
    assert evidence.own_model is not None
    for each in evidence.own_model.stand_ins:
        request, result = each.job.request, each.job.result
        checkable = result is not None and request.kind in CERTIFIED_KINDS
        require(checkable and evidence.certificate.refitted is None, "A stand-in has no proof.")
        yield replace(
            evidence,
            request=request,
            result=result,
            certificate=each.certificate or evidence.certificate,
            given_test=evidence.given_test if getattr(request, "test_dataset_id", None) else None,
            contaminated=None,
            scores=each.scores,
            own_model=None,
        )


def require_no_more_proved(evidence: Evidence) -> None:
    stated, first = evidence.result, next(stand_ins(evidence), None)
    by_votes = is_vote(evidence.request.model) or stated.kind == "harden"
    if first is None and evidence.certificate.refitted and by_votes:
        # Its proof counts the votes of the user's own copies, so it is checked only with them.
        return
    if first is None:
        require(evidence.certificate.refitted and stated.method == "refits", _SHOWN_ALONE)
    else:
        asked = [each.request.model_dump(include=_ASKED) for each in (evidence, first)]
        require(asked[0] == asked[1], "The stand-in was asked another question than the job's.")
    found = first and first.result
    for name in ("n_rows", "n_groups", "n_suspect_rows", "rows", "rows_tolerated") if found else ():
        same = getattr(stated, name, None) == getattr(found, name, None)
        require(same, f"`{name}` is not that of the proof.")
    if stated.kind == "breakdown":
        _require_bracket(stated, found)
    elif stated.kind == "guarantee":
        proved = dict(_proved(found, first.scores)) if first else {}
        for name, bound in _proved(stated, evidence.scores):
            holds = name in proved and bound <= proved[name] + 1e-9
            require(holds, f"The proof supports less than `{name}` says.")
    else:
        # The user's own model may do better than its stand-in, and leave the choice too dear.
        models = [found.model, *[None] * (stated.kind == "harden")] if found else []
        require(stated.model in models, "The choice is not the search's.")
        _require_choice(stated, found)


def _require_bracket(stated: Any, found: Any) -> None:
    proved = max(found.rows_lower if found else 1, 1)
    require(stated.rows_lower <= proved, "The proof supports less than `rows_lower` says.")
    passes = stated.rows_tolerated is not None and stated.rows_lower > stated.rows_tolerated
    require(passes or stated.verdict != "pass", "The proof supports no `pass`.")
    supported = _of_coefficients(found) if found else {}
    for name, (bound, sign) in _of_coefficients(stated).items():
        # A count that the stand-in's curve lacks has the proof of the next one.
        rows, rest = name.removeprefix("curve at ").split(".", 1)
        places = (
            f"curve at {p.rows}.{rest}"
            for p in (found.curve if found else ())
            if p.rows >= int(rows)
        )
        own = (supported.get(place, (None, 0))[0] for place in places)
        holds = bound is None or any(one is not None and sign * bound <= sign * one for one in own)
        require(holds, f"The proof supports less than `{name}` says.")


def _of_coefficients(result: Any) -> dict[str, tuple[float | None, int]]:
    every = {
        f"coefficients.{at}": one for at, one in enumerate(getattr(result, "coefficients", ()))
    }
    for point in result.curve:
        every |= {f"curve at {point.rows}.{name}": one for name, one in point.coefficients.items()}
    bounds = {}
    for place, each in every.items():
        bounds[f"{place}.proved_low"] = each.proved_low, 1
        bounds[f"{place}.proved_high"] = each.proved_high, -1
        bounds[f"{place}.p_value.proved_high"] = each.p_value and each.p_value.proved_high, -1
    return bounds


def _proved(result: Any, scores: Scores | None) -> Iterator[tuple[str, float]]:
    """Each proved figure by its place, with the sign that makes a higher one the stronger claim."""
    bounds = {"angle_degrees.proved": (result.angle_degrees.proved, -1)}
    bounds["predictions.proved"] = (result.predictions and result.predictions.proved) or None, 1
    metrics = {"metrics": dict(result.metrics or ())}
    metrics |= {f"curve at {point.rows}": point.metrics for point in result.curve}
    for place, each in metrics.items():
        for name in METRICS:
            limits = each.get(name)
            bounds[f"{place}.{name}.proved"] = limits and limits.proved, METRICS[name].sign
    bounds |= _of_coefficients(result)
    for at, status in enumerate(scores.status if scores else ()):
        assert scores is not None
        bounds[f"scores.proved_low.{at}"] = scores.proved_low[at], 1
        bounds[f"scores.proved_high.{at}"] = scores.proved_high[at], -1
        bounds[f"scores.status.{at}"] = (status == "proved") or None, 1
    return ((name, sign * value) for name, (value, sign) in bounds.items() if value is not None)


def _require_choice(stated: Any, found: Any) -> None:
    """The user's own model is judged again by training it. Any other keeps the search's figures."""
    if stated.kind == "loss_design":
        same = stated.model_copy(update={"summary": "", "assumptions": []})
        same = same == found.model_copy(update={"summary": "", "assumptions": []})
        require(same, "The figures are not the search's.")
        return
    restated = {"own": False, "cost": None} | ({} if stated.model else {"chosen": False})
    searched = [each.model_copy(update=restated) for each in found.candidates]
    others = [each.model_copy(update={"cost": None}) for each in stated.candidates if not each.own]
    require(all(each in searched for each in others), "A candidate is not the search's.")
    if stated.model is None:
        require(stated.test is None and stated.verdict != "pass", "No choice passes.")
    elif not any(each.own and each.chosen for each in stated.candidates):
        same = (stated.test, stated.verdict) == (found.test, found.verdict)
        require(
            same, "The choice's verdict, or its figures on the test rows, are not the search's."
        )
