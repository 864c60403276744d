"""The benchmarks load, the manual's commands name them, and a missing table is explained."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import benchmarks
from benchmarks.__main__ import NAMES
from benchmarks.rig import tables

ROOT = Path(__file__).resolve().parents[1]
MODULES = [found.name for found in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", MODULES)
def test_a_module_imports(name):
    assert importlib.import_module(name).__doc__


@pytest.mark.parametrize("name", NAMES)
def test_a_listed_benchmark_can_be_started(name):
    assert callable(importlib.import_module(f"benchmarks.{name}").main)


def test_the_manuals_commands_name_real_benchmarks_and_parts(capsys):
    page = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    commands = [found.split() for found in re.findall(r"python -m benchmarks ([a-z_ ]+)", page)]
    assert commands and {name for name, *_ in commands} <= set(NAMES)
    for name, *parts in commands:
        # The parts are checked first, and then `--help` ends the command before it runs.
        with pytest.raises(SystemExit) as ending:
            importlib.import_module(f"benchmarks.{name}").main([*parts, "--help"])
        assert ending.value.code == 0, capsys.readouterr().err


@pytest.mark.parametrize(
    ("load", "words"),
    [
        (lambda: tables.binary_table("pima"), r"shared/data/pima\.csv.*diabetes.*NIDDK"),
        (tables.adult, r"shared/data/adult\.data\.gz.*UCI"),
    ],
)
def test_a_missing_table_is_named_with_its_source(load, words, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "DATA", tmp_path)
    with pytest.raises(SystemExit, match=words):
        load()


def test_every_table_has_a_source():
    assert set(tables.LABELS | tables.MORE_LABELS) <= set(tables.PUBLISHED)
