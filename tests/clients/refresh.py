"""Rewrite docs/openapi.json from the code: `python -m tests.clients.refresh`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from breakdown.service.app import create_app
from breakdown.service.settings import Settings
from tests.clients.compatibility import breaking_changes

ROOT = Path(__file__).resolve().parents[2]
COMMITTED = ROOT / "docs" / "openapi.json"


def current_document():
    with tempfile.TemporaryDirectory() as folder:
        document = create_app(Settings(data_dir=folder, redis_url=None)).openapi()
    return json.loads(json.dumps(document))


def committed_document():
    return json.loads(COMMITTED.read_text(encoding="utf-8"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allow-breaking", action="store_true", help="only for the unreleased")
    may_break = parser.parse_args().allow_breaking
    document = current_document()
    if not may_break and (changes := breaking_changes(committed_document(), document)):
        sys.exit("\n  ".join(["Not written, since these changes would break clients:", *changes]))
    COMMITTED.write_text(
        json.dumps(document, indent=2, ensure_ascii=False) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
