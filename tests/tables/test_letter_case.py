"""Levels that differ only in letter case: one word, several genotypes, or in doubt."""

import numpy as np
import pandas as pd
import pytest

from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.spelling import class_named
from breakdown.estimators.inputs import InputError, as_frame
from breakdown.library.columns import Encoder
from tests.tables.reading import column, held_out, read, refused

GENOTYPES = ["aa", "Aa", "AA", "Aa", "aa", "aa"]
SETTLED = {
    "genotypes": (GENOTYPES, ["AA", "Aa", "aa"]),
    "two genes": (["AaBb", "AABB", "aabb", "AAbb"], ["AABB", "AAbb", "AaBb", "aabb"]),
    "with slashes": (["T/t", "T/T", "t/t"], ["T/T", "T/t", "t/t"]),
    "beside a word": (["Rr", "RR", "other", "Other"], ["Other", "RR", "Rr"]),
    "yes and no": (["Yes", "yes", "YEs", "Yes", "No", "NO", "No"], ["No", "Yes"]),
    "initials": (["M", "m", "F", "f"], ["F", "M"]),
    "phrases": (["Type A", "type a", "Type B"], ["Type A", "Type B"]),
    "a brand": (["iPhone", "IPHONE", "iphone", "iPhone", "Pixel"], ["iPhone", "Pixel"]),
}
IN_DOUBT = {
    "alleles": ["A", "a"],
    "no heterozygote": ["AA", "aa"],
    "ratings": ["AAA", "Aaa"],
    "a full stop": ["north", "north."],
    "full width": ["north", "ｎｏｒｔｈ"],
    "states": ["CA", "Ca", "NY"],
    "prefixes": ["MW", "mW"],
    "codes": ["AbC1", "aBc1"],
    "after a word": ["allele A", "allele a"],
}


def library_levels(values, dtype):
    frame = as_frame(pd.DataFrame({"x": pd.Series(values, dtype=dtype)}))
    encoder = Encoder.of(frame, as_upload=True)
    return encoder.encoding.columns[0].levels, encoder(frame)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("name", SETTLED)
def test_features_labels_and_frames_have_the_same_levels(name, named):
    values, levels = SETTLED[name]
    content, options = column(*values * 2), {"categorical": ["x"] * named}
    table = read(content, include=["x"], **options)
    assert table.encoding.columns[0].levels == levels
    assert read(content, label="x", **options).dataset.class_values == levels
    found, features = library_levels(values * 2, "category" if named else object)
    assert (found, features.tolist()) == (levels, table.features.tolist())


@pytest.mark.parametrize("name", IN_DOUBT)
def test_what_may_be_a_slip_is_asked_about(name):
    values = IN_DOUBT[name]
    content = column(*values * 2)
    for label in ("x", "y"):
        problem = refused(content, label=label)
        assert problem.code == "ambiguous_spelling"
        assert all(repr(value) in problem.detail for value in values[:2])
    assert read(content, categorical=["x"]).encoding.columns[0].levels == values
    assert read(content, label="x", categorical=["x"]).dataset.class_values == values
    with pytest.raises(InputError, match="categorical dtype"):
        library_levels(values, object)
    assert library_levels(values, "category")[0] == values


def test_new_rows_keep_their_genotype():
    table = read(column(*GENOTYPES), include=["x"])
    expected = pd.get_dummies(GENOTYPES, drop_first=True, dtype=float).to_numpy()
    np.testing.assert_array_equal(table.features, expected)
    np.testing.assert_array_equal(held_out(table, column(*GENOTYPES)).features, expected)
    np.testing.assert_array_equal([table.encode_row({"x": x}) for x in GENOTYPES], expected)
    for encode_new in (lambda x: held_out(table, column(x)), lambda x: table.encode_row({"x": x})):
        with pytest.raises(ServiceError, match="'aA'"):
            encode_new("aA")


def test_a_class_is_found_in_its_own_case():
    table = read(column(*GENOTYPES), label="x", positive="aa")
    assert table.signs().tolist() == [1, -1, -1, -1, 1, 1]
    assert held_out(table, column("Aa", "aa.", "AA")).class_index.tolist() == [1, 2, 0]
    assert refused(column(*GENOTYPES), label="x", positive="aA").code == "unknown_positive"
    assert [class_named(x, ["A", "a", "B", "other"]) for x in ("a", "b", "OTHER")] == [
        "a",
        None,
        "other",
    ]


def test_a_dataset_with_no_such_pair_takes_new_rows_in_any_case():
    """Every dataset that an earlier release stored is of this kind."""
    table = read(column("AA", "b", "AA"), include=["x"])
    assert held_out(table, column("aa", "Aa", "B", "b")).features.ravel().tolist() == [0, 0, 1, 1]
    assert table.encode_row({"x": "B"}).tolist() == [1]
