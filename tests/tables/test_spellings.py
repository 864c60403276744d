"""The texts that mean missing, and the names of classes in options."""

import pytest

from breakdown.api_schemas.criteria import watched_class
from breakdown.api_schemas.models import Model
from tests.tables.reading import read, refused, upload

REGIONS = "x,region,y\n1,NA,0\n2,EU,1\n-999.0,NA,1\n4,unknown,0\n5,EU,0\n"


def test_missing_values_replaces_the_usual_texts():
    assert read(REGIONS, missing="drop").row_indices.tolist() == [1, 3, 4]
    table = read(REGIONS, missing="drop", missing_values=["Unknown", "-999"])
    assert table.row_indices.tolist() == [0, 1, 4]
    assert table.dataset.feature_names == ["x", "region=NA"]
    assert refused(REGIONS + "?,EU,1\n", missing_values=[]).code == "text_in_numeric_column"


def test_new_rows_follow_the_training_table_s(http):
    assert "region=NA" in upload(http, REGIONS, missing_values="").json()["feature_names"]
    own = upload(http, REGIONS, missing="impute", missing_values=["-999"]).json()
    held = upload(http, "x,region,y\n-999,NA,1\n", like=own["id"]).json()
    row = http.get(f"/v1/datasets/{held['id']}/table.csv").text.split()[1]
    assert [float(cell) for cell in row.split(",")] == [3, 1, 0, 1]
    table = read(REGIONS, missing="impute", missing_values=["-999"])
    assert table.encode_row({"x": -999, "region": "NA"}).tolist() == [3, 1, 0]


@pytest.mark.parametrize(
    ("classes", "typed"), [(("false", "true"), "True"), (("0", "1"), "1.0"), (("a", "b c"), "B  C")]
)
def test_every_option_spells_a_class_as_positive_does(classes, typed):
    dataset = read("x,y\n1,{}\n2,{}\n".format(*classes), positive=typed).dataset
    model = Model(loss="hinge", class_weight={typed: 3}).resolved(dataset)
    assert dataset.positive == watched_class(typed, dataset, "") == classes[1]
    assert model.class_weight == {classes[1]: 3}
