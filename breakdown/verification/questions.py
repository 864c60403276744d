"""Poses the request's question again, about the certificate's fit."""

from collections.abc import Generator

from breakdown.results.posing import Posed, fit_asked, pose
from breakdown.verification.evidence import Evidence, require
from breakdown.verification.fits import as_tuned, check_fit

_ASKED = ("contamination", "criterion", "angle_metric", "reference_direction")


def check_asked(evidence: Evidence) -> None:
    file, request = evidence.certificate, evidence.request
    same = all(getattr(file, name) == getattr(request, name, None) for name in _ASKED)
    require(same, "The certificate answers another question than the job's.")


def check_question(evidence: Evidence) -> Generator[str, None, Posed]:
    request, table = evidence.request, evidence.table
    check_asked(evidence)
    own = fit_asked(as_tuned(evidence), table, evidence.budget())
    fitted = yield from check_fit(evidence, request.model, own, evidence.result.fit)
    posed = pose(request, fitted, table, evidence.test_table, evidence.budget())
    best = posed.fitted.solution is fitted.solution
    require(best, "The fit is not the minimiser: a broken model is better.")
    return posed
