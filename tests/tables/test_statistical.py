"""Value labels, nominal variables and WEIGHT BY."""

import numpy as np
import pandas as pd
import pytest

from tests.tables.programs import spss, stata
from tests.tables.reading import held_out, read, refused, warnings

FRAME = pd.DataFrame(
    {"region": [1.0, 2, 10, 2, 1, 10], "age": [30.0, 41, 99, 52, 63, 24], "y": [0.0, 1, 0, 1, 1, 0]}
)
LABELS = {
    "region": {1: "west", 2: "north", 10: "south"},
    "age": {99: "refused"},
    "y": {0: "survived", 1: "died"},
}
both = pytest.mark.parametrize("save", [stata, spss])


@both
def test_labelled_codes_are_a_category_in_the_order_of_the_codes(save):
    content = save(FRAME, variable_value_labels=LABELS)
    table = read(content)
    assert table.dataset.feature_names == ["region=north", "region=south", "age"]
    expected = pd.get_dummies(FRAME.region, drop_first=True).assign(age=FRAME.age)
    np.testing.assert_array_equal(table.features, expected.to_numpy(float))
    assert (table.dataset.class_values, table.dataset.positive) == (["survived", "died"], "died")
    for name in ("Survived", "0"):
        assert read(content, positive=name).dataset.positive == "survived"
    assert "99 is 'refused'" in warnings(table)["labelled_numbers"].message
    for code in ("99", "10", "south"):
        assert 2 not in read(content, missing_values=[code], missing="drop").row_indices


@both
def test_new_rows_may_give_labels_or_codes(save):
    content = save(FRAME, variable_value_labels=LABELS)
    table = read(content)
    recoded = LABELS | {"region": {10: "west", 2: "north", 1: "south"}}
    for new in (
        content,
        save(
            FRAME.assign(region=FRAME.region.replace({1: 10, 10: 1})), variable_value_labels=recoded
        ),
        FRAME.to_csv(index=False),
        FRAME.replace({name: LABELS[name] for name in ("region", "y")}).to_csv(index=False),
    ):
        held = held_out(table, new)
        np.testing.assert_array_equal(held.features, table.features)
        np.testing.assert_array_equal(held.class_index, table.class_index)
    for region in ("south", 10):
        assert table.encode_row({"region": region, "age": 5}).tolist() == [0, 1, 5]


@both
@pytest.mark.parametrize("categorical", [[], ["region"]])
def test_a_dataset_of_bare_codes_reads_a_labelled_file_by_its_codes(save, categorical):
    """Earlier releases stored such datasets. Here the labels are each other's codes."""
    table = read(FRAME.to_csv(index=False), categorical=categorical)
    labels = LABELS | {"region": {1: "2", 2: "10", 10: "1"}}
    held = held_out(table, save(FRAME, variable_value_labels=labels))
    np.testing.assert_array_equal(held.features, table.features)
    np.testing.assert_array_equal(held.class_index, table.class_index)


@both
def test_codes_that_share_a_label_or_lack_one_stay_apart(save):
    content = save(FRAME, variable_value_labels={"region": {1: "other", 2: "other"}})
    table = read(content)
    assert table.encoding.columns[0].levels == ["other (1)", "other (2)", "10"]
    np.testing.assert_array_equal(held_out(table, content).features, table.features)


def test_a_nominal_variable_is_a_category_unless_it_is_plainly_none():
    frame = pd.DataFrame(
        {"code": np.arange(60) % 3, "rank": np.arange(60) % 4, "y": np.arange(60) % 2}
    )
    frame = frame.assign(dose=frame.code + 0.5, serial=np.arange(60))
    measures = dict.fromkeys(frame, "nominal") | {"rank": "ordinal"}
    names = read(spss(frame, variable_measure=measures)).dataset.feature_names
    assert names == ["code=1", "code=2", "rank", "dose", "serial"]


COUNTED = pd.DataFrame({"dose": [1.0, 1, 2, 2], "n": [45.0, 5, 8, 42], "y": [0.0, 1, 0, 1]})


@pytest.mark.parametrize("options", [{}, {"compress": True}, {"row_compress": True}])
def test_weight_by_gives_counts(options):
    content = spss(COUNTED, 2, **options)
    table, expected = read(content), read(COUNTED.to_csv(index=False), count_column="n")
    assert table.dataset == expected.dataset
    assert table.dataset.n_rows == held_out(table, content).dataset.n_rows == 100


@pytest.mark.parametrize(("length", "records"), [(8, 1), (20, 3), (300, 38)])
def test_weight_by_is_found_behind_texts_labels_and_missing_values(length, records):
    frame = pd.concat([pd.DataFrame({"note": ["x" * length] * 4}), COUNTED], axis=1)
    described = {
        "column_labels": {"dose": "In mg"},
        "missing_ranges": {"dose": [{"lo": 8, "hi": 9}]},
    }
    assert read(spss(frame, records + 2, **described)).dataset.count_column == "n"
    assert refused(spss(frame, 1)).code == refused(spss(frame, 99)).code == "unreadable_file"


def test_the_user_s_own_options_come_before_weight_by():
    content = spss(COUNTED, 2)
    assert read(content, exclude=["N"]).dataset.n_rows == 4
    assert read(content, weight_column="n").weights.tolist() == [45, 5, 8, 42]
    as_feature = read(content, include=["dose", "n"])
    assert as_feature.dataset.feature_names == ["dose", "n"]
    assert held_out(as_feature, content).features.tolist() == as_feature.features.tolist()
