"""Links in the manual lead to files and headings that exist, and so do mentions in the code."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE_FOLDERS = [
    "api_schemas",
    "benchmarks",
    "breakdown",
    "examples",
    "service",
    "tests",
    "workers",
]
SOURCE_SUFFIXES = {".py", ".js", ".ts", ".html"}


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def broken_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [
        (name, anchor)
        for name, anchor in links
        if not exists(page.parent / name if name else page, anchor)
    ]


def files_that_may_name_a_page():
    yield from [*PAGES, ROOT / "docs" / "openapi.json", ROOT / "pyproject.toml"]
    yield from (path for path in (ROOT / "scripts").iterdir() if path.is_file())
    for folder in SOURCE_FOLDERS:
        yield from (path for path in (ROOT / folder).rglob("*") if path.suffix in SOURCE_SUFFIXES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("## Evidence and `verify`\n```sh\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](other.md#evidence-and-verify) [c](https://example.org/x.md#y)\n"
        "[d](gone.md) [e](#bottom) [f](other.md#a-comment)\n"
    )
    assert broken_links(page) == [("gone.md", ""), ("", "bottom"), ("other.md", "a-comment")]


def test_every_page_that_the_code_names_exists():
    mentions = [
        (str(path.relative_to(ROOT)), name, anchor)
        for path in files_that_may_name_a_page()
        for name, anchor in re.findall(
            r"\b(docs/[\w-]+\.md)(?:#([\w-]+))?", path.read_text(encoding="utf-8")
        )
    ]
    assert mentions
    assert [mention for mention in mentions if not exists(ROOT / mention[1], mention[2])] == []
