"""Steps that look harmless before a vote, and by which one bad row spoils other parts."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import breakdown
from breakdown import VoteClassifier
from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import DropContamination, InsertContamination
from breakdown.api_schemas.estimators import Vote, is_vote
from breakdown.data.table import table_from_arrays
from breakdown.results.retraining.named import named_vote
from tests.evidence.folders import edit
from tests.votes.small import QUICK, NearestMean, clouds

pytestmark = pytest.mark.filterwarnings("ignore")

SPEC = {"vote": {"loss": "logistic", "C": 1}, "parts": 9}


def before_a_vote(step):
    return make_pipeline(step, VoteClassifier(NearestMean(), 9))


def asked(model, X, y, threat):
    """With no bad rows there is no search."""
    return breakdown.guarantee(model, X, y, 0, None, threat, **QUICK)


def rows_moved_by_a_drop(model, X, y):
    whole, rest = clone(model).fit(X, y), clone(model).fit(X[1:], y[1:])
    before, after = (each[-1].parts_of(each[:-1].transform(X[1:])) for each in (whole, rest))
    return int((before != after).sum())


def test_an_imputer_that_leaves_out_an_empty_column_stops_the_proof():
    X, y = clouds(60)
    X = np.column_stack([np.where(np.arange(60) == 0, 1, np.nan), X])
    losing = before_a_vote(SimpleImputer(strategy="constant"))
    keeping = before_a_vote(SimpleImputer(strategy="constant", keep_empty_features=True))
    assert rows_moved_by_a_drop(losing, X, y) > 30 and not rows_moved_by_a_drop(keeping, X, y)
    assert "keep_empty_features" in asked(losing, X, y, "drop").no_proof_reason
    assert asked(keeping, X, y, "drop").method == "proof"
    assert asked(losing, X, y, "label_flip").method == "proof"


def test_columns_that_turn_sparse_by_their_density_stop_the_proof():
    X, y = clouds(60)
    X = np.column_stack([X[:, 0], np.arange(60) % 4])

    def columns(**options):
        encoder = OneHotEncoder(categories=[[0.0, 1.0, 2.0, 3.0]], drop="first")
        return make_column_transformer((encoder, [1]), remainder="passthrough", **options)

    near = {"sparse_threshold": 0.4374}
    assert type(columns(**near).fit_transform(X)) is np.ndarray
    assert type(columns(**near).fit_transform(np.delete(X, 1, 0))) is not np.ndarray
    assert "sparse_threshold" in asked(before_a_vote(columns(**near)), X, y, "drop").no_proof_reason
    assert asked(before_a_vote(columns(sparse_threshold=0)), X, y, "drop").method == "proof"


def with_a_rounded_tail(rows):
    """As a matrix product treats the rows past its last whole block."""
    rows = np.array(rows, np.float32)
    tail = rows[len(rows) - len(rows) % 8 :]
    tail[:] = np.nextafter(tail, np.float32(np.inf))
    return rows


def test_rounding_that_depends_on_a_rows_place_stops_the_proof():
    X, y = clouds(238)
    uneven = before_a_vote(FrozenEstimator(FunctionTransformer(with_a_rounded_tail).fit(X)))
    even = before_a_vote(FrozenEstimator(StandardScaler().fit(X)))
    assert "rounding" in asked(uneven, X, y, "drop").no_proof_reason
    assert asked(uneven, X, y, "label_flip").method == "proof"
    assert asked(even, X.astype(np.float32), y, "drop").method == "proof"


def test_harden_tries_no_vote_after_such_rounding(tmp_path):
    X, y = clouds(62)
    model = make_pipeline(FunctionTransformer(with_a_rounded_tail), RidgeClassifier())
    options = {"losses": ["square"], "vote_parts": [9], "effort": "quick"}
    result = breakdown.harden(model, X, y, tolerate=0.02, contamination="drop", **options)
    assert not any(is_vote(each.model) for each in result.candidates)
    assert "no_votes" in [each.code for each in result.warnings]
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model)


def test_new_rows_can_fill_an_uploads_empty_column():
    X, y = clouds(60, apart=4)
    table = table_from_arrays(X, y)
    table.dataset.warnings.append(Notice(code="empty_column", message="", columns=["blank"]))
    for threat in (InsertContamination(type="insert"), DropContamination(type="drop")):
        request = SimpleNamespace(contamination=threat)
        obstacles = named_vote(Vote(**SPEC), request, table, table).obstacles
        assert any("blank" in each.reason for each in obstacles) == (threat.type == "insert")


def test_another_scikit_learn_excuses_no_forged_figure_of_a_spec(tmp_path):
    X, y = clouds(60)
    breakdown.guarantee(SPEC, X, y, 1, curve=False, **QUICK).save_evidence(tmp_path)
    edit(tmp_path / "certificate.json", lambda c: c["refitted"].update(scikit_learn="0.1"))
    assert not breakdown.verify(tmp_path).unchecked
    edit(tmp_path / "job.json", lambda job: job["result"]["metrics"]["accuracy"].update(proved=1))
    with pytest.raises(breakdown.Rejected):
        breakdown.verify(tmp_path)
