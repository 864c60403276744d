"""A proof needs the classifier to be trained on the columns and the weights that it is about."""

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import breakdown
from tests.library.test_pipeline_steps import harmless, read, then

X = np.random.default_rng(0).normal(size=(90, 60))
Y = (X[:, :20].sum(axis=1) > 0).astype(int)
ROUGH = PCA(4, svd_solver="randomized", iterated_power=2, random_state=0)

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_randomised_pca_gets_no_proof_since_it_trains_on_other_columns():
    assert np.abs(ROUGH.fit_transform(X) - ROUGH.transform(X)).max() > 0.1
    model = then(ROUGH, last=LogisticRegression(C=1e-3))
    result = breakdown.guarantee(model, X, Y, rows=1, effort="quick", draws=0)
    assert result.metrics.accuracy.proved is None
    assert "PCA gives the classifier other columns in training" in result.no_proof_reason


@pytest.mark.parametrize(
    "model",
    [
        then(LocallyLinearEmbedding(n_neighbors=10)),
        GridSearchCV(then(PCA(4)), {"pca": [ROUGH]}, cv=2),
        then(ColumnTransformer([("random", RBFSampler(), lambda rows: [0, 1])])),
    ],
)
def test_a_step_that_approximates_or_draws_is_found_wherever_it_is(model):
    assert harmless(read(model, "label_flip", X, Y)) == 0


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (then(PCA(4, svd_solver="full")), X),
        (then(PCA(svd_solver="full")), X.astype(np.float32)),
        (then(PCA().set_output(transform="pandas")), np.hstack([X, X[:, :1]])),
        (then(KernelPCA(4, kernel="rbf")), X),
        (then(TruncatedSVD(4, random_state=0)), sparse.csr_array(X)),
    ],
)
def test_a_step_that_only_rounds_keeps_its_proof(model, rows):
    assert read(model, "label_flip", rows, Y).obstacles == []
    counts = 1 + np.arange(len(Y)) % 2
    assert read(model, "label_flip", rows, Y, weights=counts, are_counts=True).obstacles == []


@pytest.mark.parametrize("takes", [True, False, "another_name"])
def test_routing_must_give_the_classifier_the_weights(takes):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        last = LogisticRegression().set_fit_request(sample_weight=takes)
        model = make_pipeline(scaler, PCA(4, svd_solver="full"), last)
        found = read(model, "label_flip", X, Y, weights=np.where(Y, 1.02, 0.98))
    assert ["routing" in each.reason for each in found.obstacles] == [True] * (takes is not True)


def test_a_classifier_with_no_router_around_it_gets_the_weights():
    with sklearn.config_context(enable_metadata_routing=True):
        found = read(LogisticRegression(), "drop", X, Y, weights=np.where(Y, 2.0, 1.0))
    assert found.obstacles == []


def test_a_step_that_shuffles_is_seeded_and_its_noise_is_shown():
    levels, model = np.round(4 * X[:, :6]), then(TargetEncoder(), last=LogisticRegression())

    def seeded(seed, y):
        np.random.seed(seed)
        return clone(model).fit(levels, y)

    theirs, asked = seeded(5, Y), {"effort": "quick", "draws": 0}
    result = breakdown.guarantee(theirs, levels, Y, rows=1, **asked)
    flipped = [at for each in result.witness.replacements for at in each.row_indices]
    bad = seeded(0, Y ^ np.isin(np.arange(len(Y)), flipped))
    accuracy, spread = result.metrics.accuracy, result.seed_spread.metrics["accuracy"]
    assert accuracy.clean == pytest.approx(seeded(0, Y).score(levels, Y))
    assert accuracy.clean != pytest.approx(theirs.score(levels, Y))
    assert accuracy.shown == pytest.approx(bad.score(levels, Y))
    assert spread.low < spread.high and "10 seeds give" in result.summary
    assert "seeded" in [each.code for each in result.assumptions]
    assert breakdown.audit(model, levels, Y, **asked).seed_spread == result.seed_spread
