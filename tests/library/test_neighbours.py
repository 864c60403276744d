"""Installed beside a user's own packages, on a Windows that is simulated, and under Ctrl-C."""

import os
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from benchmarks.rig.cluster import clean_environment
from breakdown.client import Client
from tests.library.tables import numbers

ROOT = Path(__file__).resolve().parents[2]
NAMES = ("api_schemas", "service", "workers")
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


def python(folder, *arguments, executable=sys.executable, **variables):
    command, variables = [executable, *arguments], os.environ | variables
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, timeout=600)


def built(builder, source, folder):
    (path,) = builder(str(source)).build(directory=str(folder), versions=["standard"])
    return Path(path)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return built(WheelBuilder, ROOT, tmp_path_factory.mktemp("wheel"))


class Installed:
    """An environment with the wheel, which borrows our dependencies and our compiled kernels."""

    def __init__(self, wheel, folder):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        install = ["-m", "uv", "pip", "install", "--offline", "--no-cache", "--no-deps", wheel]
        done = python(folder, *install, "--python", self.bin / "python")
        assert done.returncode == 0, done.stderr.decode()
        # Python reads no .pth file in a folder that another names, so the checkout stays unseen.
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        for kernel in ROOT.glob("breakdown/**/__pycache__/*.nb[ic]"):
            copy = self.packages / kernel.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(kernel, copy)

    def python(self, folder, *arguments, path=""):
        done = python(folder, *arguments, executable=self.bin / "python", PYTHONPATH=str(path))
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Installed(wheel, tmp_path_factory.mktemp("environment"))


def test_the_wheel_has_every_file_and_takes_no_other_names(wheel):
    tracked = subprocess.check_output(["git", "ls-files", "breakdown", *NAMES], cwd=ROOT, text=True)
    wanted = {
        f"breakdown/{name.removeprefix('breakdown/')}"
        for name in tracked.splitlines()
        if (ROOT / name).is_file()
    }
    assert {Path(name).suffix for name in wanted} >= {".py", ".html", ".css", ".js"}
    found = {name for name in contents(wheel) if ".dist-info/" not in name}
    assert found >= wanted
    outside = {name for name in found if not name.startswith("breakdown/")}
    assert outside == {"angular_breakdown.pth"}
    assert not any("__pycache__" in name for name in found)


def test_the_sdist_gives_the_same_wheel(wheel, tmp_path):
    with tarfile.open(built(SdistBuilder, ROOT, tmp_path)) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (source,) = (tmp_path / "unpacked").iterdir()
    assert contents(built(WheelBuilder, source, tmp_path)) == contents(wheel)


@pytest.mark.parametrize("links", ["links", "plain files"])
def test_what_docker_is_sent_gives_the_same_wheel(wheel, tmp_path, links):
    """Git on Windows writes each link as a file that holds its target."""
    source, rules = tmp_path / "source", (ROOT / ".dockerignore").read_text().split()
    source.mkdir()
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, source)
    for name in NAMES if links == "plain files" else ():
        (source / "breakdown" / name).unlink()
        (source / "breakdown" / name).write_text(f"../{name}")
    assert contents(built(WheelBuilder, source, tmp_path)) == contents(wheel)


def test_the_names_of_the_manual_import_if_the_user_has_none(installed, tmp_path):
    script = "import breakdown, service.client, service.private\n"
    script += "assert service.client.Client is breakdown.Client\n"
    script += "print(breakdown.__file__, service.private.__file__)"
    files = installed.python(tmp_path, "-c", script).split()
    assert [Path(name).is_relative_to(installed.packages) for name in files] == [True, True]


def test_the_library_leaves_the_import_system_alone(installed, project):
    script = f"""
import builtins, sys
import six  # matplotlib needs it, and it adds a finder of its own.
state = lambda: ([*sys.meta_path], [*sys.path], [*sys.path_hooks], builtins.__import__)
before = state()
{AUDIT}
assert not {{"fastapi", "redis", "rq", "pandas", "statsmodels"}} & {{*sys.modules}}
result.report(), breakdown.Client, breakdown.RobustClassifier, breakdown.private_service
assert state() == before
assert not {{*{NAMES}}} & {{*sys.modules}}
"""
    installed.python(project, "-c", script)


@pytest.fixture
def namesakes(form, place, installed, project, tmp_path_factory):
    """Writes the user's three modules. Yields their names, and the PYTHONPATH that they need."""
    elsewhere = tmp_path_factory.mktemp("path")
    folder = {"current": project, "PYTHONPATH": elsewhere, "installed": installed.packages}[place]
    ends = {"module": [".py"], "package": ["/__init__.py", "/jobs.py"], "folder": ["/jobs.py"]}
    files = [folder / f"{name}{end}" for name in NAMES for end in ends[form]]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("MINE = True\n")
    yield [name if form == "module" else f"{name}.jobs" for name in NAMES], elsewhere
    for file in files:
        file.unlink()


@pytest.mark.parametrize("place", ["current", "PYTHONPATH", "installed"])
@pytest.mark.parametrize("form", ["module", "package", "folder"])
def test_the_users_modules_and_ours_both_import(installed, project, namesakes):
    names, path = namesakes
    theirs = "".join(f"from {name} import MINE\n" for name in names)
    ours = "import breakdown.service.cli; breakdown.Client, breakdown.private_service\n"
    installed.python(project, "-c", ours + theirs, path=path)


@pytest.mark.parametrize(
    ("form", "place"), [("module", "current"), ("folder", "PYTHONPATH"), ("package", "installed")]
)
def test_the_library_the_command_and_its_workers_run_beside_them(installed, project, namesakes):
    names, path = namesakes
    theirs = "".join(f"from {name} import MINE\n" for name in names)
    installed.python(project, "-c", theirs + AUDIT, path=path)
    assert "PASS" in installed.python(project, "-m", "breakdown", *GATE, path=path)


def test_a_served_page_and_its_workers_need_nothing_of_the_current_folder(installed, project):
    for name in ("polars", "numba"):
        (project / f"{name}.py").write_text("raise SystemExit('the current folder was imported')")
    serve = [installed.bin / "breakdown", "serve", "--port=0", "--workers=1", "--compile-on-demand"]
    variables = clean_environment() | {"PYTHONPATH": ""}
    with subprocess.Popen(serve, cwd=project, env=variables, stdout=subprocess.PIPE) as process:
        try:
            with Client(process.stdout.readline().split()[-1].decode()) as client:
                assert 'value="logistic"' in client.request("GET", "/").text
                assert "import" in client.request("GET", "/page/page.js").text
                fit = {"kind": "fit", "model": {"loss": "square"}}
                job = client.run(fit | {"dataset_id": client.sample("wdbc").id})
                assert b"569 rows" in client.download(job.id, "report")
        finally:
            process.terminate()


def test_importing_loads_nothing_heavy_and_needs_no_service(tmp_path):
    script = "import sys, breakdown\n"
    script += "sys.modules['breakdown.service'] = sys.modules['breakdown.workers'] = None\n"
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
