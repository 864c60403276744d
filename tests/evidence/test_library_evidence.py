import json
import pickle
import shutil
import stat
import time
from fractions import Fraction
from functools import wraps
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown.verification.folder import digest
from tests.evidence.folders import clouds, edit, verified

ROWS, Y = clouds(1)
X = pd.DataFrame(ROWS, np.arange(80) * 2, ["a", "b"])
X["kind"] = pd.Categorical(np.array(["u", "w", "v"])[np.arange(80) % 3], ["w", "v", "u"])
SITES = np.arange(80) // 2
SPEC = {"loss": "logistic", "C": 0.3}
QUICK = {"effort": "quick", "draws": 2}


def pipeline(C=0.3):
    steps = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))
    return make_pipeline(steps, LogisticRegression(C=C, tol=1e-8))


def saved(result, folder):
    result.save_evidence(folder)
    return folder


@pytest.fixture(scope="module")
def of_spec():
    # Neither label says that it is the positive one, so admission leaves recall out.
    return breakdown.guarantee(SPEC, X, np.array(["cat", "dog"])[Y], rows=2, **QUICK)


def test_a_spec_is_verified_with_no_service_and_after_pickling(of_spec, tmp_path, capsys):
    folder = saved(pickle.loads(pickle.dumps(of_spec)), tmp_path / "new" / "evidence")
    code, text = verified(capsys, folder)
    assert code == 0 and of_spec.summary in text, text
    assert breakdown.verify(folder, SPEC)
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for other in (SPEC | {"C": 1}, LogisticRegression()):
        with pytest.raises(breakdown.Rejected):
            breakdown.verify(folder, other)


def test_saving_replaces_earlier_evidence_and_nothing_else(of_spec, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    tested = breakdown.guarantee(pipeline(), X, Y, rows=1, X_test=X[:20], y_test=Y[:20], **QUICK)
    tested.save_evidence(tmp_path)
    of_spec.save_evidence(tmp_path)
    alone = {each.name for each in saved(of_spec, tmp_path / "alone").iterdir()}
    assert {each.name for each in tmp_path.iterdir()} == alone | {"notes.txt", "alone"}
    (tmp_path / "test_table.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"test_table\.csv"):
        tested.save_evidence(tmp_path)
    assert (tmp_path / "test_table.csv").read_text() == "mine" and breakdown.verify(tmp_path)


def test_a_kind_with_no_evidence_says_so(tmp_path):
    with pytest.raises(breakdown.InputError, match="`overlap` result has no evidence"):
        breakdown.overlap(ROWS, Y, effort="quick").save_evidence(tmp_path / "none")
    assert not (tmp_path / "none").exists()


@pytest.fixture(scope="module")
def of_pipeline(tmp_path_factory):
    rows, threat = X.copy(), {"type": "label_flip", "by": "group"}
    result = breakdown.guarantee(pipeline(), rows, Y, 1, None, threat, groups=SITES, **QUICK)
    rows["predicted"] = 1
    assert result.metrics.accuracy.proved
    return saved(pickle.loads(pickle.dumps(result)), tmp_path_factory.mktemp("pipeline"))


@pytest.fixture
def folder(of_pipeline, tmp_path):
    return shutil.copytree(of_pipeline, tmp_path / "copy")


def forge(folder, name, change):
    """As someone who also mends the file's hash."""
    edit(folder / name, change)
    mended = {name: digest(name, (folder / name).read_bytes())}
    edit(folder / "own_model.json", lambda own: own["sha256"].update(mended))


def test_a_pipeline_is_confirmed_only_with_itself(folder, capsys):
    code, text = verified(capsys, folder)
    assert code == 3 and "Of the stand-in: " in text and "The proof holds" in text, text
    assert not breakdown.verify(folder) and breakdown.verify(folder).unchecked
    assert breakdown.verify(folder, pipeline())
    assert breakdown.verify(folder, pipeline().fit(X, Y), X=X, y=Y)
    for other in (pipeline(C=0.31), make_pipeline(pipeline()[0], DecisionTreeClassifier())):
        with pytest.raises(breakdown.Rejected):
            breakdown.verify(folder, other)
    others = {"X": X.assign(a=X["a"].where(X.index != 8, 0.5)), "groups": np.roll(SITES, 1)}
    for name, other in others.items():
        with pytest.raises(breakdown.Rejected, match="The table is not the one"):
            breakdown.verify(folder, pipeline(), **{name: other})


def test_an_edit_is_noticed_without_the_model(folder, capsys):
    edit(folder / "job.json", lambda job: job["result"]["metrics"]["accuracy"].update(shown=0.5))
    assert verified(capsys, folder) == (1, "REJECTED. job.json has changed since it was saved.\n")


@pytest.mark.parametrize(
    "place", [lambda r: r["metrics"], lambda r: r["curve"][0]["metrics"]], ids=["headline", "curve"]
)
def test_a_forged_proof_is_rejected_without_the_model(folder, place, capsys):
    forge(folder, "job.json", lambda job: place(job["result"])["accuracy"].update(proved=0.999))
    code, text = verified(capsys, folder)
    assert code == 1 and "The proof supports less" in text


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r["metrics"]["recall"].update(shown=0.99),
        lambda r: r["random"]["metrics"]["accuracy"].update(worst=0.99),
        lambda r: r["witnesses"]["recall"].update(replacements=[]),
        lambda r: r["witnesses"]["recall"].update(groups=["39", "38"]),
    ],
)
def test_a_forged_witness_is_rejected_with_the_model(folder, change):
    forge(folder, "job.json", lambda job: change(job["result"]))
    with pytest.raises(breakdown.Rejected, match="does not give this result"):
        breakdown.verify(folder, pipeline())


def test_a_model_that_is_only_refitted(tmp_path):
    tree = DecisionTreeClassifier(max_depth=2)
    saved(breakdown.audit(tree, ROWS, Y, tolerate=0.02, **QUICK), tmp_path)
    assert not breakdown.verify(tmp_path) and breakdown.verify(tmp_path, tree)
    with pytest.raises(breakdown.Rejected):
        breakdown.verify(tmp_path, DecisionTreeClassifier(max_depth=3))
    forge(tmp_path, "job.json", lambda job: job["result"].update(verdict="pass"))
    with pytest.raises(breakdown.Rejected, match="no `pass`"):
        breakdown.verify(tmp_path)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(max_depth=2), LogisticRegression()])
def test_a_call_that_was_cut_short_is_repeated_as_far_as_it_got(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patched:
        # Time is up once the model has been trained a few times.
        fits, fit, start = [], type(model).fit, time.monotonic()
        patched.setattr(type(model), "fit", wraps(fit)(lambda *a: fits.append(1) or fit(*a)))
        clock = SimpleNamespace(monotonic=lambda: start + 1e6 * (len(fits) > 15))
        patched.setattr("breakdown.budget.time", clock)
        result = breakdown.guarantee(model, ROWS, Y, rows=1, effort="quick", time_limit_s=600)
    assert result.truncated and breakdown.verify(saved(result, tmp_path), model)


def test_statsmodels_keeps_the_users_row_numbers(tmp_path):
    gappy = sm.add_constant(
        np.where(np.arange(80)[:, None] % 9 == 0, np.nan, clouds(1, apart=1)[0])
    )
    fitted = sm.Logit(Y, gappy, missing="drop").fit(disp=0)
    result = breakdown.guarantee(fitted, rows=2, **QUICK)
    stated = json.loads((saved(result, tmp_path) / "job.json").read_text())["result"]
    assert stated == result.job.result.model_dump(mode="json")
    for name in result.witnesses:
        listed = result.to_frame(name)
        assert listed["old_label"].to_list() == Y[listed["row_index"].to_list()].tolist()
    assert breakdown.verify(tmp_path, fitted)


def as_floats(rows):
    return np.array(rows, float)


def test_rows_that_cannot_be_saved_are_asked_for(tmp_path):
    rows = np.vectorize(Fraction, [object])(ROWS)
    model = make_pipeline(FunctionTransformer(as_floats), LogisticRegression())
    saved(breakdown.guarantee(model, rows, Y, rows=1, **QUICK), tmp_path)
    with pytest.raises(breakdown.InputError, match="X=…"):
        breakdown.verify(tmp_path, model)
    assert breakdown.verify(tmp_path, model, X=rows)


WEIGHTS = np.arange(80) % 4 * 0.5
WITH_A_CONSTANT = pd.DataFrame(ROWS, [f" r{at}" for at in range(80)], ["a", " b"]).assign(c=1.0)
WIDE = sparse.hstack([ROWS, sparse.csr_array((80, 3000))]).tocsr()
TESTED = {"X_test": clouds(2, n=20)[0], "y_test": clouds(2, n=20)[1]}
GATE = {"criterion": {"type": "metric", "metric": "accuracy", "at_least": 0.7}}
CHOICE = {"losses": ["logistic"], "rhos": [1], "effort": "quick", **GATE, **TESTED}
BOUNDED = {"contamination": {"type": "bounded", "radius": 3}, **QUICK}


@pytest.mark.parametrize("remote", [False, True], ids=["here", "client"])
@pytest.mark.parametrize(
    ("call", "model", "rows", "fields"),
    [
        ("audit", SPEC, X, {"tolerate": 0.02, "sample_weight": WEIGHTS, **QUICK}),
        ("guarantee", LogisticRegression(), WITH_A_CONSTANT, {"rows": 1, **BOUNDED}),
        ("guarantee", LogisticRegression(), WIDE, {"rows": 1, "counts": 2 * WEIGHTS, **QUICK}),
        ("harden", LogisticRegression(), ROWS, CHOICE),
    ],
    ids=["weights", "constant", "sparse", "harden"],
)
def test_each_call_verifies(remote, call, model, rows, fields, request, tmp_path):
    caller = request.getfixturevalue("client") if remote else breakdown
    result = getattr(caller, call)(model, rows, Y, **fields)
    found = breakdown.verify(saved(pickle.loads(pickle.dumps(result)), tmp_path), model)
    assert found and result.summary in repr(found), found
