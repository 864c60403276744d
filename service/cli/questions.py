"""The commands that ask a question of a table's file: `audit`, `guarantee` and `harden`."""

import argparse
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel

from breakdown.api_schemas.coefficients import coefficient_key, p_value_key
from breakdown.api_schemas.contamination import CONTAMINATIONS
from breakdown.api_schemas.estimators import is_vote, model_from, trained_in
from breakdown.api_schemas.metrics import ALWAYS_GIVEN, GIVEN_BY_DEFAULT, METRICS
from breakdown.api_schemas.models import ClassLossName, Model, TransformName
from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._files import (
    add_download_flags,
    add_file_flags,
    check_paths,
    in_flags,
    save_downloads,
    save_evidence_of_each,
    told_in_flags,
    upload_tables,
)
from breakdown.service.cli._question_flags import (
    WHOSE_METRIC,
    add_cost_flag,
    add_criterion_flags,
    add_gap_flag,
    add_model_flags,
    add_proof_flags,
    add_question_flags,
    choices_from,
    cost_limit,
    criterion_from,
    gap_groups,
    given,
    invalid,
    numbers,
    share,
    word,
)
from breakdown.service.cli._regression_flags import (
    add_regression_flags,
    imply_regression,
    wald_fields,
)
from breakdown.service.cli._running import (
    ERROR,
    GATE_EXIT_CODES,
    add_service_flags,
    connected_by_flags,
    failure_of,
    raised,
    run_job,
    run_jobs,
)

if TYPE_CHECKING:
    from breakdown.api_schemas.audit import Audit, AuditPart
    from breakdown.api_schemas.datasets import Dataset
    from breakdown.api_schemas.kinds import JobRequest
    from breakdown.client import Client


Found = TypeVar("Found", bound=BaseModel)

_TRANSFORMS = [*get_args(TransformName), "none"]
_OF_A_SEARCH = ("prove", "tol", "draws")


def add_audit(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "audit",
        help="find how many bad rows a model of your table can take",
        usage="%(prog)s FILE --label COLUMN [options]",
        description="With no model, compares the usual losses under each kind of bad row, checks "
        "for separation and lists the most influential rows. Unless you say otherwise, those "
        "models have λ = 0.01 and a fixed scaling (a sparse table, none), under which the most is "
        "proved. Of a regression, it asks whether one coefficient keeps its --sign or its "
        "--significance.",
        epilog="Exit codes: 0 done or gate passed, 1 gate failed, 3 gate inconclusive, 2 an error.",
        allow_abbrev=False,
    )
    add_file_flags(parser)
    add_download_flags(parser)
    add_model_flags(parser, compares=True)
    question = add_question_flags(parser, compares=True)
    add_proof_flags(question)
    add_cost_flag(question)
    add = question.add_argument
    add("--reference-direction", **numbers("B"), help="Measure angles from these coefficients.")
    text = "Gate: the share of bad rows to survive, such as 2%%. With no --loss, all losses must."
    add("--tolerate", dest="tolerate_fraction", type=share, metavar="SHARE", help=text)
    add_criterion_flags(
        parser, "a turn by 90°; a gate also allows no fall of five points, and no useless model"
    )
    add_regression_flags(parser)
    add_service_flags(parser)
    parser.set_defaults(run=partial(told_in_flags, _audit))


def _audit(arguments: argparse.Namespace) -> int:
    from breakdown.service.audit.findings import conclude
    from breakdown.service.audit.plan import plan
    from breakdown.service.cli._printing import audit_text

    imply_regression(arguments)
    asked = given(
        arguments, "angle_metric", "reference_direction", "tolerate_fraction", *_OF_A_SEARCH
    )
    asked |= cost_limit(arguments)
    question = choices_from(arguments, **asked, criterion=criterion_from(arguments))
    # A mistake in the flags or the paths is told before any work.
    if len(plan(question, "unknown")) > 1 and (arguments.rows_csv or arguments.job):
        detail = "--rows-csv and --job are about one job. Name its model and --contamination."
        raise invalid(detail)
    check_paths(arguments)
    with connected_by_flags(arguments, timed=bool(arguments.time_limit_s)) as client:
        dataset, test = upload_tables(client, arguments)
        sparse = dataset.stored_entries is not None
        requests = plan(
            question,
            dataset.id,
            test.id if test else None,
            sparse=sparse,
            several=dataset.has_several_classes,
        )
        audit = conclude(dataset, _parts(client, dataset, requests), test)
        if len(audit.parts) == 1 and (problem := audit.parts[0].error):
            raise raised(problem)
        if arguments.report:
            arguments.report.write_bytes(_report(client, audit, arguments))
        if job_id := audit.parts[0].job_id:
            save_downloads(client, job_id, arguments)
        if arguments.evidence:
            _save_evidence(client, audit, arguments.evidence)
    _print(audit, audit_text, arguments)
    return _exit_code(audit)


def _save_evidence(client: "Client", audit: "Audit", folder: Path) -> None:
    """Of each bracket or gate. The checks for separation and influence have none."""
    job_ids = {
        f"part-{number}": part.job_id
        for number, part in enumerate(audit.parts, 1)
        if part.job_id and part.result and part.request.kind == "breakdown"
    }
    if len(audit.parts) == 1:
        client.save_evidence(job_ids["part-1"], folder)
    else:
        save_evidence_of_each(client, job_ids, folder)


def _parts(client: "Client", dataset: "Dataset", requests: list["JobRequest"]) -> list["AuditPart"]:
    from breakdown.api_schemas.audit import AuditPart
    from breakdown.results.admission import check_weights
    from breakdown.service.audit.plan import part_name

    accepted, refused = [], []
    for request in requests:
        try:
            check_weights(request, dataset)
            request.resolved(dataset)
        except ServiceError as error:
            if request.kind == "breakdown":
                raise
            name, problem = part_name(request), error.problem
            refused.append(
                AuditPart(name=name, job_id=None, request=request, result=None, error=problem)
            )
        else:
            accepted.append(request)
    return [
        AuditPart(
            name=part_name(job.request),
            job_id=job.id,
            request=job.request,
            result=job.result,
            error=None if job.result else failure_of(job),
        )
        for job in run_jobs(client, accepted)
    ] + refused


def _report(client: "Client", audit: "Audit", arguments: argparse.Namespace) -> bytes:
    if audit.result and (job_id := audit.parts[0].job_id):
        return client.download(job_id, "report")
    from breakdown.service.audit.report import audit_page

    audit = audit.model_copy(update={"warnings": [*map(in_flags, audit.warnings)]})
    return audit_page(audit, f"Audit of {arguments.file.name}", _command(sys.argv[1:])).encode()


def _command(words: list[str]) -> str:
    """Without the service's address and key: a report gets passed around."""
    private = ("--url", "--api-key")
    kept = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in private and word.partition("=")[0] not in private
    ]
    return shlex.join(["breakdown", *kept])


def _exit_code(audit: "Audit") -> int:
    """A method with no answer for this table (422) is a finding. Any other failure is an error."""
    errors = [part.error for part in audit.parts if part.error]
    if errors:
        print(
            f"breakdown: {len(errors)} of {len(audit.parts)} checks gave no answer.",
            file=sys.stderr,
        )
    answered = any(part.result for part in audit.parts if part.request.kind == "breakdown")
    if not answered or any(error.status != 422 for error in errors):
        return ERROR
    return GATE_EXIT_CODES[audit.verdict]


def add_guarantee(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "guarantee",
        help="find what so many bad rows can do to your model's metrics and coefficients",
        usage="%(prog)s FILE --label COLUMN (--loss LOSS --C C | --estimator NAME) "
        "--contamination KIND --rows N [options]",
        description="Proves how far each metric, prediction and coefficient can move, and shows "
        "bad rows that move it.",
        epilog="Exit codes: 0 done, 2 an error.",
        allow_abbrev=False,
    )
    add_file_flags(parser)
    add_download_flags(parser, scores=True)
    add_model_flags(parser, compares=False)
    group = add_question_flags(parser, compares=False)
    budget = group.add_mutually_exclusive_group(required=True).add_argument
    budget("--rows", type=int, metavar="N", help="How many rows, or groups of --by, are bad.")
    budget("--fraction", type=share, metavar="SHARE", help="Or their share, such as 0.01 or 1%%.")
    add, names = group.add_argument, [*METRICS]
    add("--class-value", metavar="CLASS", help=f"{WHOSE_METRIC} With no class, it is left out.")
    text = (
        f"Of {', '.join(names)}. Default: {', '.join(GIVEN_BY_DEFAULT)}. Always given: "
        f"{' and '.join(ALWAYS_GIVEN)}."
    )
    add(
        "--metrics",
        type=word,
        choices=names,
        action="extend",
        nargs="+",
        metavar="METRIC",
        help=text,
    )
    add_gap_flag(group)
    text = (
        "With --rows-csv: write the rows behind that metric, or behind coefficient:FEATURE or "
        "p_value:FEATURE. Default: accuracy, or a regression's first coefficient."
    )
    add("--rows-of", type=_figure, metavar="METRIC", help=text)
    add_proof_flags(group)
    text = "The coefficients that matter. Each gets a curve. Default: the first few."
    add_regression_flags(parser).add_argument(
        "--features", action="extend", nargs="+", metavar="FEATURE", help=text
    )
    add_service_flags(parser)
    parser.set_defaults(run=partial(told_in_flags, _guarantee))


def _figure(text: str) -> str:
    """A feature's name stays as it was typed."""
    kind, colon, feature = text.partition(":")
    return word(kind) + colon + feature


def _guarantee(arguments: argparse.Namespace) -> int:
    from breakdown.api_schemas.audit import Guarantee
    from breakdown.service.cli._printing import guarantee_text

    is_regression = imply_regression(arguments)
    asked = ("rows", "fraction", "class_value", "metrics", "features", "angle_metric")
    body = _body("guarantee", arguments) | given(arguments, *asked, *_OF_A_SEARCH)
    body |= gap_groups(arguments, arguments.metrics or ()) | wald_fields(arguments)
    figures = [] if is_regression else [*ALWAYS_GIVEN, *(arguments.metrics or GIVEN_BY_DEFAULT)]
    figures += [key(f) for f in arguments.features or () for key in (coefficient_key, p_value_key)]
    if arguments.rows_of and not (arguments.rows_csv and arguments.rows_of in figures):
        raise invalid(
            "--rows-of needs --rows-csv, and names one of --metrics, or one of --features after "
            "coefficient: or p_value:."
        )
    if is_regression and arguments.scores:
        raise invalid("A regression's guarantee has no scores. Leave --scores out.")
    _print(Guarantee(**_answer(body, arguments)), guarantee_text, arguments)
    return 0


def add_harden(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "harden",
        help="find a model to train instead of yours",
        usage="%(prog)s FILE --label COLUMN --loss LOSS --contamination KIND --tolerate SHARE "
        "[options]",
        description="Searches λ, class weights, losses, transforms and votes, within --max-cost. "
        "With a criterion, it chooses the best cross-validated model that passes; without, the "
        "highest proved balanced accuracy. The candidates of an --estimator are its votes.",
        epilog="Exit codes: 0 the choice passes, 1 it fails or no model will do, 3 inconclusive, "
        "2 an error. With --test, a metric's verdict is that on the test rows.",
        allow_abbrev=False,
    )
    add_file_flags(parser)
    add_download_flags(parser, rows=False)
    add_model_flags(parser, compares=False)
    group = add_question_flags(parser, compares=False)
    add = group.add_argument
    text = "The share of rows that are bad, such as 0.02 or 2%%."
    add(
        "--tolerate",
        dest="tolerate_fraction",
        type=share,
        metavar="SHARE",
        required=True,
        help=text,
    )
    add("--reference-direction", **numbers("B"), help="Measure angles from these coefficients.")
    losses: dict[str, Any] = numbers("LOSS") | {"type": word, "choices": get_args(ClassLossName)}
    add("--losses", **losses, help="The losses to try. Default: yours and the usual ones.")
    add("--rhos", **numbers("RHO"), help="The caps to try on them; 1 is no cap.")
    names: dict[str, Any] = numbers("NAME") | {"type": word, "choices": _TRANSFORMS}
    text = "Those to try, or none. Default: both."
    add("--transforms", **names, help=text)
    text = "The numbers of parts to try in votes; 0 tries no vote. Default: some that suit."
    parts: dict[str, Any] = numbers("K") | {"type": int}
    add("--vote-parts", **parts, help=text)
    add_cost_flag(group)
    add_criterion_flags(parser, default="none")
    add_service_flags(parser)
    parser.set_defaults(run=partial(told_in_flags, _harden))


def _harden(arguments: argparse.Namespace) -> int:
    from breakdown.api_schemas.audit import Hardening
    from breakdown.service.audit.findings import model_flags, outcome_of
    from breakdown.service.cli._printing import harden_text

    asked = ("tolerate_fraction", "losses", "rhos", "angle_metric", "reference_direction")
    body = _body("harden", arguments) | given(arguments, *asked) | cost_limit(arguments)
    for name, values in given(arguments, "transforms", "vote_parts").items():
        body[name] = [each for each in values if each not in ("none", 0)]
    body["criterion"] = criterion_from(arguments)
    found = Hardening(**_answer(body, arguments), flags=None)
    if found.result.model:
        chosen, own = trained_in(found.result.model), trained_in(model_from(body["model"]))
        words = model_flags(chosen, own) if isinstance(chosen, Model) else []
        if is_vote(found.result.model):
            words += ["--parts", str(vars(found.result.model)["parts"])]
        found.flags = shlex.join(words)
    _print(found, harden_text, arguments)
    return GATE_EXIT_CODES[outcome_of(found.result)]


def _body(kind: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """What the requests of `guarantee` and `harden` share, but for their tables."""
    from breakdown.service.audit.plan import check_limits

    if not (arguments.loss or arguments.estimator):
        raise invalid("A model is required: name its --loss or --estimator.")
    if not arguments.contamination:
        raise invalid(f"--contamination is required: one of {', '.join(CONTAMINATIONS)}.")
    choices = choices_from(arguments)
    check_limits(choices)
    contamination = choices.contamination_body(arguments.contamination)
    return {"kind": kind, "model": choices.model, "contamination": contamination, **choices.job}


def _answer(body: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    """Runs one job on the command's tables and saves its files. Returns what `--json` prints."""
    from breakdown.service.audit.plan import parse_request

    # A mistake in the flags or the paths is told before any work.
    parse_request(body | {"dataset_id": "unknown"})
    check_paths(arguments)
    with connected_by_flags(arguments, timed=bool(arguments.time_limit_s)) as client:
        dataset, test = upload_tables(client, arguments)
        tables = {"dataset_id": dataset.id, "test_dataset_id": test.id if test else None}
        job = run_job(client, parse_request(body | tables))
        if arguments.report:
            arguments.report.write_bytes(client.download(job.id, "report"))
        save_downloads(client, job.id, arguments)
        if arguments.evidence:
            client.save_evidence(job.id, arguments.evidence)
    assert job.result is not None
    return {
        "dataset": dataset,
        "test_dataset": test,
        "summary": job.result.summary,
        "job_id": job.id,
        "request": job.request,
        "result": job.result,
    }


def _print(
    found: Found, as_text: Callable[[Found, str], str], arguments: argparse.Namespace
) -> None:
    as_json = arguments.json
    print(found.model_dump_json(indent=2) if as_json else as_text(found, arguments.file.name))
