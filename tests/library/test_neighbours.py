"""Beside a user's own packages, on a Windows that is simulated, and under Ctrl-C."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.library.tables import numbers

ROOT = Path(__file__).resolve().parents[2]
AUDIT = """
import pickle, sys, breakdown
X, y = [[0], [1], [2], [4], [5], [6]], [*"aaabbb"]
result = breakdown.audit({"loss": "square"}, X, y, effort="quick")
assert pickle.loads(pickle.dumps(result)).rows_upper == 2  # Flipping both ends leaves no slope.
"""
GATE = ["audit", "table.csv", "--label", "state", "--loss", "square", "--effort", "quick"]
GATE += ["--contamination", "label_flip", "--tolerate", "2%", "--C", "1"]
WINDOWS = """
import asyncio, multiprocessing.context as context, os, signal, subprocess, sys
del context.ForkContext, context.ForkServerContext, os.fork, os.killpg, signal.SIGKILL
for name in ("fcntl", "resource", "pwd", "grp", "multiprocessing.forkserver"):
    sys.modules[name] = None
"""


@pytest.fixture
def project(tmp_path):
    X, y = numbers()
    X.join(y).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path


def python(folder, *arguments, **variables):
    command, variables = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, timeout=600)


def with_namesakes(folder):
    (folder / "workers").mkdir()
    for name in ("service.py", "api_schemas.py", "workers/__init__.py", "workers/tasks.py"):
        (folder / name).write_text("MINE = True\n")
    return folder


def test_the_library_and_the_users_modules_both_import(project):
    theirs = "import api_schemas, service, workers.tasks as tasks\n"
    theirs += "assert api_schemas.MINE and service.MINE and tasks.MINE\n"
    light = "assert not {'fastapi', 'redis', 'rq', 'pandas', 'statsmodels'} & {*sys.modules}\n"
    done = python(with_namesakes(project), "-c", AUDIT + theirs + light + "result.report()")
    assert done.returncode == 0, done.stderr.decode()


def test_the_command_and_its_workers_ignore_the_users_modules(project):
    done = python(with_namesakes(project), "-m", "breakdown", *GATE, PYTHONPATH=str(project))
    assert done.returncode == 0 and b"PASS" in done.stdout, done.stderr.decode()


def test_a_folder_without_init_is_not_hidden(project):
    (project / "workers").mkdir()
    (project / "workers" / "tasks.py").write_text("MINE = True\n")
    done = python(project, "-c", "from workers.tasks import MINE")
    assert done.returncode == 0, done.stderr.decode()


def test_importing_loads_nothing_heavy_and_needs_no_service(tmp_path):
    for package in ("breakdown", "api_schemas"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__py*"))
    script = "import sys; sys.modules.update(service=None, workers=None); import breakdown\n"
    script += "breakdown.Client; assert not {'numba', 'numpy', 'cvxpy'} & {*sys.modules}\n"
    script += "breakdown.RobustClassifier; assert 'numba' not in sys.modules; breakdown.audit"
    done = python(tmp_path, "-c", script)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("error", ["ImportError", "BaseException"])
def test_a_crash_while_loading_exits_with_2(project, error):
    (project / "pydantic.py").write_text(f"raise {error}('broken')\n")
    done = python(project, "-m", "breakdown", *GATE)
    assert done.returncode == 2 and b"broken" in done.stderr


def test_without_fork_all_but_serving_works(project, service_url):
    script = f"""{WINDOWS}{AUDIT}
from breakdown.service.cli import main
gate = {GATE!r}
assert main([*gate, "--url", {service_url!r}, "--report", "report.html"]) == 0
assert main(["serve"]) == main(["worker"]) == main(gate) == 2
"""
    done = python(project, "-c", script, PYTHONIOENCODING="cp1252", BREAKDOWN_URL="")
    assert done.returncode == 0, done.stderr.decode("cp1252")
    assert done.stderr.count(b"WSL") == 3


def test_long_work_shows_its_progress_and_ctrl_c_stops_it():
    script = "import breakdown; breakdown.pab(scenario='wdbc', replications=10_000, progress=True)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            shown = b""
            while b"replicat" not in shown and process.poll() is None:
                shown += process.stderr.read1()
            process.send_signal(signal.SIGINT)
            last = process.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            process.kill()
    assert b"% |" in shown and last == b"KeyboardInterrupt"
