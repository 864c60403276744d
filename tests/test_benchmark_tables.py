"""Without the public tables, a benchmark says what it lacks."""

import pytest

from benchmarks.rig import mixed_tables, tables


@pytest.mark.parametrize(
    ("load", "words"),
    [
        (lambda: tables.binary_table("pima"), r"shared/data/pima\.csv.*diabetes.*NIDDK"),
        (mixed_tables.adult, r"shared/data/adult\.data\.gz.*UCI"),
    ],
)
def test_a_missing_table_is_named_with_its_source(load, words, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "DATA", tmp_path)
    with pytest.raises(SystemExit, match=words):
        load()


def test_every_table_has_a_source():
    assert set(tables.LABELS | tables.MORE_LABELS) <= set(tables.PUBLISHED)
