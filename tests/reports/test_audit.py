"""`breakdown audit`"""

import json
import os
import pty
import shlex
import signal
import subprocess
import termios
from functools import partial

import psutil
import pytest

from breakdown.api_schemas.audit import Audit
from breakdown.api_schemas.datasets import FileOptions
from breakdown.api_schemas.models import Model
from breakdown.service.cli import main
from tests.reports.commands import COMMAND, PATIENCE_SECONDS, breakdown
from tests.reports.pages import ParsedPage
from tests.reports.tables import CLASSES, ID_COLUMN, LABEL
from tests.shared_data import shared_file

FLIPS = ["--loss", "logistic", "--regularization", "0.1", "--contamination", "label_flip"]
SLOW = ["--label", "type", "--effort", "thorough"]


@pytest.fixture
def audit(service_url, awkward_csv, capsys, monkeypatch):
    def audit(*flags):
        table = [awkward_csv, "--label", LABEL, "--id-column", ID_COLUMN, "--effort", "quick"]
        words = ["breakdown", "audit", *table, "--url", service_url, *flags]
        monkeypatch.setattr("sys.argv", [*map(str, words)])
        return main(), *capsys.readouterr()

    return audit


def test_the_exit_code_is_the_verdict(audit):
    for share, code, verdict in (("2%", 0, "pass"), ("0.6", 1, "fail")):
        found, out, err = audit(*FLIPS, "--angle", 90, "--tolerate", share, "--json")
        assert (found, json.loads(out)["verdict"], err) == (code, verdict, "")
    # Nothing is proved of a bounded loss without a penalty, and one flip is too few to break it.
    unpenalised = ["--loss", "sigmoid", "--regularization", "0", "--angle", "90"]
    code, out, _ = audit(*FLIPS, *unpenalised, "--tolerate", "2%")
    assert code == 3 and out.split("\n\n")[-1].startswith("INCONCLUSIVE")


def test_a_comparison_covers_every_loss_and_contamination(audit, tmp_path):
    code, out, _ = audit("--json", "--report", tmp_path / "audit.html", "--api-key=hush")
    found = Audit.model_validate_json(out)
    assert code == 0 and found.complete and found.verdict is None
    asked = {(p.request.model.loss, p.request.contamination.type) for p in found.parts[:-2]}
    assert len(asked) == 12
    assert "λ = 0.01" in found.summary and "scaling fixed" in found.summary
    assert all(p.result.rows_lower > 1 for p in found.parts[:-2] if p.result.rows_upper > 9)
    assert [part.result.kind for part in found.parts[-2:]] == ["overlap", "influence"]
    assert found.parts[-1].result.row_ids[0] in " ".join(found.advice)
    page = ParsedPage((tmp_path / "audit.html").read_text(encoding="utf-8"))
    page.assert_self_contained_and_inert()
    assert all(sentence in page.text for sentence in found.advice)
    assert "breakdown audit" in page.text and "hush" not in page.text

    suggested = shlex.split(found.advice[-1].partition("as in ")[2])
    assert audit(*suggested)[0] == 0


def test_a_comparison_that_is_gated_exits_with_its_worst_verdict(audit, tmp_path):
    gate = ["--contamination", "arbitrary", "--angle", 90, "--tolerate", "2%"]
    code, out, _ = audit(*gate, "--json", "--report", tmp_path / "audit.html")
    found = Audit.model_validate_json(out)
    results = {part.request.model.loss: part.result for part in found.parts[:-2]}
    assert (results["logistic"].verdict, results["sigmoid"].verdict) == ("fail", "pass")
    assert (code, found.verdict) == (1, "fail")
    page = ParsedPage((tmp_path / "audit.html").read_text(encoding="utf-8"))
    assert all(result.verdict_reason in page.text for result in results.values())


def test_a_failed_part_is_named_and_the_rest_still_count(audit):
    # At this strength of lasso the sigmoid's fit is zero, and the hinge's is not.
    code, out, err = audit(
        "--l1-ratio", 1, "--regularization", 0.25, "--contamination", "label_flip"
    )
    rows = {line.split()[0]: line for line in out.split("each model\n")[1].splitlines()[1:4]}
    assert code == 0 and "gave no answer" in err
    assert "no answer" in rows["sigmoid"] and "no answer" not in rows["hinge"]
    assert "NOT CHECKED\n  - No answer for sigmoid" in out


def test_no_answer_at_all_is_an_error_even_in_a_gate(audit):
    zero_fit = ["--l1-ratio", 1, "--regularization", 100]
    code, out, _ = audit(*FLIPS, *zero_fit, "--tolerate", 0, "--json")
    assert (code, json.loads(out)["code"]) == (2, "degenerate_fit")
    assert audit(*zero_fit, "--contamination", "label_flip")[0] == 2


def test_every_option_is_a_flag_and_reaches_the_job(audit, capsys):
    with pytest.raises(SystemExit):
        main(["audit", "--help"])
    usage = capsys.readouterr().out
    for name in {*FileOptions.model_fields, *Model.model_fields} - {"like"}:
        assert f"--{name.replace('_', '-')}" in usage
    flags = "--loss Squared-Hinge --rho 0.5 --C 2 --kernel polynomial --degree 1 --no-standardize"
    question = "--contamination bounded --radius 3 --seed 4 --tolerate 0 --json"
    _, out, _ = audit(*flags.split(), "--class-weight", f"{CLASSES[0]}=2", *question.split())
    request = Audit.model_validate_json(out).parts[0].request
    model = request.model
    assert (model.loss, model.rho, model.C, model.standardize) == ("squared_hinge", 0.5, 2, False)
    assert (model.kernel.degree, model.class_weight) == (1, {CLASSES[0]: 2})
    assert (request.contamination.radius, request.seed) == (3, 4)


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ("--tolerate 0.02", "--contamination"),
        ("--loss hinge --contamination label_flip --tolerate 2%", "Give --C or --regularization"),
        ('--loss hinge --standardize {"center":[0],"scale":[1]}', "--standardize has constants"),
        ("--loss hinge --contamination bounded --tolerate 2", "--tolerate"),
        ("--loss sigmoid --rho 0.5", "Leave --rho out"),
        ("--C 1 --regularization 1", "only one of --regularization, --C"),
        ("--gamma 1", "--kernel gaussian"),
        ("--class-weight nobody=2", "--class-weight names 'nobody'"),
        ("--report no/such/folder.html", "--report"),
    ],
)
def test_a_mistake_in_the_flags_is_told_in_flags(audit, flags, cure):
    code, out, err = audit(*flags.split())
    assert (code, out) == (2, "") and cure in err


def test_titanic_needs_nothing_but_the_error_message(service_url):
    command = ["audit", shared_file("titanic"), "--label", "Survived", "--loss", "logistic"]
    command += ["--contamination", "arbitrary"]
    refused = breakdown(*command, BREAKDOWN_URL=service_url)
    assert refused.returncode == 2
    cure = shlex.split(refused.stderr.partition("To go on, add: ")[2])
    done = breakdown(*command, *cure, BREAKDOWN_URL=service_url)
    assert done.returncode == 0 and "Just 1 arbitrary row of 891" in done.stdout


def interrupted(*flags, number=signal.SIGINT):
    """Signals the command once its progress bar shows a job; returns its code and children."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*COMMAND, "audit", shared_file("spambase"), *SLOW, *flags]
    # A shell starts a background job with SIGINT ignored, and the command would inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with (
        subprocess.Popen(command, stderr=theirs, preexec_fn=heed) as process,
        open(ours, "rb", 0) as terminal,
    ):
        os.close(theirs)
        shown = b""
        while b"of 14 jobs done" not in shown:
            shown += terminal.read(1000)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        return process.wait(PATIENCE_SECONDS), children


def test_ctrl_c_leaves_no_process():
    code, children = interrupted()
    _, alive = psutil.wait_procs(children, timeout=2)
    assert code == 130 and len(children) >= 3
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_stopping_the_command_cancels_its_jobs_on_a_shared_service(service_url, http):
    interrupted("--url", service_url, "--name", "stopped", number=signal.SIGTERM)
    jobs = [j for j in http.get("/v1/jobs").json()["items"] if j["request"]["name"] == "stopped"]
    assert len(jobs) == 14 and all(job["done"] for job in jobs)
