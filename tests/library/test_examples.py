"""The examples use only what the manual promises."""

import ast
from pathlib import Path

import pytest

import breakdown

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
OUR_PACKAGES = ("breakdown", "service", "workers", "api_schemas", "benchmarks", "tests")
PUBLIC = {"breakdown", *(f"breakdown.{name}" for name in breakdown.__all__)}


def internal_names(program):
    names = set()
    for node in ast.walk(ast.parse(program)):
        match node:
            case ast.Import():
                names |= {each.name for each in node.names}
            case ast.ImportFrom():
                names |= {f"{node.module}.{each.name}" for each in node.names}
            case ast.Attribute(value=ast.Name(id="breakdown")):
                names.add(f"breakdown.{node.attr}")
    return {name for name in names if name.split(".")[0] in OUR_PACKAGES} - PUBLIC


def test_examples_use_only_public_names():
    found = {path.name: internal_names(path.read_bytes()) for path in EXAMPLES.rglob("*.py")}
    assert found and not any(found.values()), found


@pytest.mark.parametrize(
    "program",
    [
        "import breakdown.reports",
        "from breakdown import reports",
        "from workers.store import open_store",
        "import breakdown; breakdown.library.calls",
    ],
)
def test_an_internal_name_is_noticed(program):
    assert internal_names(program)
