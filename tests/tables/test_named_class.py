"""Uploads that differ only in whether they name the positive class share an id."""


def test_the_latest_upload_says_whether_the_class_is_named(client, http, tmp_path):
    rows = [f"{at * 7 % 13},{'well' if at % 2 else 'ill'}" for at in range(20)]
    (table := tmp_path / "rows.csv").write_text("\n".join(["dose,y", *rows]))
    criterion = {"type": "metric", "metric": "recall", "at_least": 1}
    gate = {"kind": "breakdown", "model": {"loss": "square"}, "criterion": criterion}
    ids = set()
    for positive in (None, "well", None):
        dataset, named = client.upload(table, label="y", positive=positive), positive is not None
        assert dataset.positive_named == client.dataset(dataset.id).positive_named == named
        answer = http.post("/v1/jobs", json=gate | {"dataset_id": dataset.id, "effort": "quick"})
        assert answer.json().get("code") == (None if named else "class_required")
        ids.add(dataset.id)
    assert len(ids) == 1
