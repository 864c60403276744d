"""Evidence binds a table's groups, and a refitted witness must keep to the suspects."""

import json

import pytest

import breakdown
from tests.refits.test_suspects import ONLY, QUICK, SITE, X, Y

MODEL = {"estimator": "DecisionTreeClassifier", "params": {"max_depth": 2}}
THREAT = {"type": "label_flip", "only": ONLY, "by": "group"}


@pytest.fixture(scope="module")
def result():
    return breakdown.guarantee(MODEL, X, Y, rows=2, contamination=THREAT, **QUICK)


def edited(result, folder, name, change):
    result.save_evidence(folder)
    content = json.loads((folder / name).read_text())
    change(content)
    (folder / name).write_text(json.dumps(content))
    return folder


def test_a_service_gives_the_same_answer_and_both_are_verified(result, client, tmp_path):
    there = client.guarantee(MODEL, X, Y, rows=2, contamination=THREAT, **QUICK)
    assert (there.summary, there.witness) == (result.summary, result.witness)
    for name, each in {"here": result, "there": there}.items():
        each.save_evidence(tmp_path / name)
        assert breakdown.verify(tmp_path / name)


def test_a_row_moved_to_another_group_is_noticed(result, tmp_path):
    def move(provenance):
        codes = provenance["groups"][0]["codes"]
        codes[0] = (codes[0] + 1) % 6

    with pytest.raises(breakdown.Rejected, match="not the dataset"):
        breakdown.verify(edited(result, tmp_path, "provenance.json", move))


@pytest.mark.parametrize(("site", "cause"), [("a", "which is trusted"), ("c", "a part of")])
def test_a_searched_set_of_other_rows_is_rejected(result, tmp_path, site, cause):
    row = SITE.tolist().index(site)
    flip = {"row_indices": [row], "features": None, "label": str(1 - Y[row])}

    def add(certificate):
        certificate["refitted"]["searched"].append({"replacements": [flip], "groups": [site]})

    with pytest.raises(breakdown.Rejected, match=cause):
        breakdown.verify(edited(result, tmp_path, "certificate.json", add))
