"""What is read of a pipeline is held against scikit-learn's own steps, fitted on bad rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import (
    SelectKBest,
    SelectPercentile,
    chi2,
    f_classif,
    mutual_info_classif,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
)
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

from breakdown import RobustClassifier
from breakdown.api_schemas.contamination import CONTAMINATIONS
from breakdown.estimators.from_sklearn import read_estimator
from breakdown.estimators.selection import Selection
from tests.library.own_training import NUMBERS, people

TABLE = people(60, 0)
RAW, Y = TABLE[NUMBERS], TABLE["y"]
HOLES = TABLE[[*NUMBERS, "region"]].assign(age=lambda t: t["age"].mask(np.arange(60) % 9 == 0))
LOGISTIC = LogisticRegression(C=0.1)

pytestmark = pytest.mark.filterwarnings("ignore")


def read(model, threat, X=RAW, y=Y, scored=None, **weights):
    own = read_estimator(model, X, y, weights.get("weights"), weights.get("are_counts", False))
    assert own.failure is None
    return own.retraining(CONTAMINATIONS[threat](type=threat), None, scored)


def harmless(found):
    return min((each.harmless_rows for each in found.obstacles), default=np.inf)


def then(*steps, last=LOGISTIC):
    return make_pipeline(*steps, clone(last))


def levels(encoder, *steps, last=LOGISTIC):
    columns = make_column_transformer((encoder, ["region"]), ("passthrough", ["score"]))
    return then(columns, *steps, last=last)


@pytest.mark.parametrize("output", ["default", "pandas", "polars", "sparse"])
def test_each_column_is_traced_to_its_place(output):
    is_sparse = output == "sparse"
    numbers = make_pipeline(SimpleImputer(strategy="median"), RobustScaler())
    both = FeatureUnion([("plain", "passthrough"), ("no", "drop"), ("own", MinMaxScaler())])
    columns = ColumnTransformer(
        [
            ("levels", OneHotEncoder(drop="first", sparse_output=is_sparse), ["region"]),
            ("none", StandardScaler(), []),
            ("numbers", numbers, make_column_selector("age|income")),
            ("out", "drop", ["w"]),
            ("twice", both, ["income"]),
        ],
        remainder=make_pipeline(FunctionTransformer(np.tanh), MaxAbsScaler()),
        transformer_weights={"numbers": 3.0},
        sparse_threshold=1.0 * is_sparse,
    ).set_output(transform="default" if is_sparse else output)
    X, model = HOLES.assign(w=TABLE["w"]), then(columns, last=RidgeClassifier())
    steps, seen = read(model, "insert", X).steps, sparse.csr_array(columns.fit_transform(X))
    assert [(each.by, each.features) for each in steps.scalers] == [
        ("robust", [2, 3]),
        ("min_max", [5]),
        ("max_abs", [6]),
    ]
    assert [(each.features, each.drops_one) for each in steps.categories] == [([0, 1], True)]
    assert [(each.feature, each.missing) for each in steps.imputers] == [(2, 7), (3, 0)]
    moved = sparse.csr_array(columns.transform(X.assign(age=X["age"] + 1, income=X["income"] + 1)))
    units = [*steps.scalers[0].units, *steps.scalers[1].units]
    assert units == pytest.approx((moved - seen).toarray()[1, [2, 3, 5]])
    empty = sparse.csr_array(columns.transform(X.assign(age=np.nan, income=np.nan))).toarray()
    assert [each.fill for each in steps.imputers] == pytest.approx(empty[0, 2:4], abs=1e-12)


def test_a_scaler_after_all_the_columns_takes_their_fills_along():
    X = HOLES.astype({"age": "float32"}).assign(nothing=np.nan)
    imputer = SimpleImputer(add_indicator=True)
    columns = make_column_transformer((imputer, ["nothing", "age"]), (OneHotEncoder(), ["region"]))
    model = then(columns, StandardScaler()).fit(X, Y)
    found = read(model, "drop", X)
    (imputer,), (scaler,) = found.steps.imputers, found.steps.scalers
    assert (imputer.feature, scaler.features, harmless(found)) == (0, [*range(6)], 52)
    assert imputer.fill == pytest.approx(model[:-1].transform(X)[0, 0], abs=1e-12)
    assert "'nothing'" in read(model, "insert", X).obstacles[0].reason


def test_an_imputer_with_nothing_to_fill_matters_only_where_a_row_may_lack_a_value():
    model, lacking = then(SimpleImputer()), RAW[:2].assign(score=np.nan)
    assert read(model, "drop").steps.imputers == []
    assert [each.feature for each in read(model, "drop", scored=lacking).steps.imputers] == [2]
    assert [each.missing for each in read(model, "bounded").steps.imputers] == [0, 0, 0]
    (zero,) = read(then(SimpleImputer(missing_values=0)), "drop", RAW.clip(0)).steps.imputers
    assert (zero.feature, zero.missing) == (2, (RAW["score"] <= 0).sum())


class Scaler(StandardScaler):
    pass


NO_PENALTY = LogisticRegression(C=np.inf)
NUMBERS_WITH_HOLES = HOLES[NUMBERS]
UNDESCRIBED = [
    (then(StandardScaler(), PolynomialFeatures()), RAW, "drop", "before PolynomialFeatures"),
    (then(StandardScaler(), Normalizer()), RAW, "insert", "before Normalizer"),
    (then(StandardScaler(), FrozenEstimator(Normalizer())), RAW, "drop", "before FrozenEstimator"),
    (then(StandardScaler(), MinMaxScaler()), RAW, "drop", "before MinMaxScaler"),
    (then(StandardScaler(), SimpleImputer()), NUMBERS_WITH_HOLES, "drop", "before SimpleImputer"),
    (then(SimpleImputer(), OneHotEncoder()), NUMBERS_WITH_HOLES, "drop", "before OneHotEncoder"),
    (then(SimpleImputer(), SelectKBest(k=1)), NUMBERS_WITH_HOLES, "drop", "before SelectKBest"),
    (then(SimpleImputer(strategy=np.max)), NUMBERS_WITH_HOLES, "drop", "SimpleImputer"),
    (then(SimpleImputer(add_indicator=True)), NUMBERS_WITH_HOLES, "insert", "gain an indicator"),
    (then(MinMaxScaler(clip=True)), RAW, "drop", "MinMaxScaler"),
    (then(MaxAbsScaler(clip=True)), RAW, "drop", "MaxAbsScaler"),
    (then(Scaler()), RAW, "drop", "Scaler"),
    (
        then(StandardScaler(with_std=False), last=SVC(kernel="poly", gamma=0.1)),
        RAW[["score"]],
        "drop",
        "kernel",
    ),
    (then(StandardScaler(), last=RobustClassifier()), RAW, "drop", "standardize=True"),
    (then(MinMaxScaler(), SelectKBest(chi2, k=1)), RAW, "drop", "before SelectKBest"),
    (then(SelectKBest(k=1)), RAW, "insert", "SelectKBest"),
    (then(SelectKBest(mutual_info_classif, k=1)), RAW, "label_flip", "SelectKBest"),
    (then(SelectPercentile(percentile=50 + 1e-9)), RAW, "label_flip", "SelectPercentile"),
    (levels(OrdinalEncoder()), HOLES, "drop", "OrdinalEncoder"),
    (levels(OneHotEncoder(), PolynomialFeatures()), HOLES, "insert", "before PolynomialFeatures"),
    (levels(OneHotEncoder(drop="first"), last=NO_PENALTY), HOLES, "insert", "without a penalty"),
    (
        levels(OneHotEncoder(), StandardScaler(), last=LinearSVC()),
        HOLES,
        "insert",
        "without a free intercept",
    ),
    (
        levels(OneHotEncoder(), make_column_transformer(("passthrough", [0, 3]))),
        HOLES,
        "insert",
        "before ColumnTransformer",
    ),
    (
        then(FeatureUnion([("a", MinMaxScaler())], transformer_weights={"a": -1})),
        RAW,
        "drop",
        "transformer_weights",
    ),
    (
        GridSearchCV(then(StandardScaler()), {"standardscaler__with_std": [True, False]}),
        RAW,
        "label_flip",
        "GridSearchCV",
    ),
    (GridSearchCV(LOGISTIC, {"C": [1, 2], "tol": [1e-4, 1e-1]}), RAW, "drop", "GridSearchCV"),
    (GridSearchCV(LOGISTIC, [{"C": [1]}, {"fit_intercept": [False]}]), RAW, "drop", "GridSearchCV"),
    (GridSearchCV(LOGISTIC, {"C": [1, np.inf]}), RAW, "drop", "GridSearchCV"),
    (GridSearchCV(LogisticRegressionCV(Cs=2), {"cv": [2, 3]}, cv=2), RAW, "drop", "tunes"),
    (RandomizedSearchCV(LOGISTIC, {"C": stats.uniform()}, n_iter=2), RAW, "drop", "Randomized"),
    (
        HalvingRandomSearchCV(LOGISTIC, {"C": stats.uniform()}, random_state=0),
        RAW,
        "drop",
        "Halving",
    ),
]


@pytest.mark.parametrize(("model", "X", "threat", "cause"), UNDESCRIBED)
def test_what_steps_cannot_describe_is_an_obstacle(model, X, threat, cause):
    found = read(model, threat, X)
    assert any(cause in each.reason and not each.harmless_rows for each in found.obstacles)


def test_a_column_that_vanishes_limits_a_proof_only_where_a_penalty_does_not_stand_in():
    encoder = OneHotEncoder(handle_unknown="ignore")
    assert harmless(read(levels(encoder), "drop", HOLES, scored=HOLES)) == np.inf
    for model in (
        levels(encoder, last=NO_PENALTY),
        levels(encoder, last=SVC(gamma=0.1)),
        levels(encoder, PolynomialFeatures()),
        levels(encoder, MinMaxScaler((-1, 1)), last=LinearSVC()),
    ):
        assert harmless(read(model, "drop", HOLES)) == 19


def test_a_scaler_is_described_with_the_weights_that_it_is_given():
    model, weights = then(StandardScaler()), TABLE["w"].to_numpy()
    everywhere = dict.fromkeys(
        ["standardscaler__sample_weight", "logisticregression__sample_weight"], weights
    )

    def weighted(model, **given):
        found = read(model, "drop", **given)
        return [each.weighted for each in found.steps.scalers] if harmless(found) else None

    assert weighted(model, weights=weights) == [False]
    assert weighted(clone(model).fit(RAW, Y, **everywhere), weights=weights) == [True]
    assert weighted(model, weights=weights, are_counts=True) == [True]
    # A row of weight 0 is not in the table, and half a copy is a whole row to such a scaler.
    assert weighted(model, weights=weights - 0.5) is None
    assert weighted(then(RobustScaler()), weights=weights, are_counts=True) is None
    assert weighted(then(RobustScaler()), weights=2 * weights - 1, are_counts=True) == [False]
    with sklearn.config_context(enable_metadata_routing=True):
        for takes in (True, False):
            scaler = StandardScaler().set_fit_request(sample_weight=takes)
            last = LogisticRegression().set_fit_request(sample_weight=True)
            routed = then(make_column_transformer((scaler, NUMBERS)), last=last)
            assert weighted(routed, weights=weights) == [takes]


def test_classes_are_balanced_by_rows_only_where_the_table_has_those_rows():
    ridge, weights = RidgeClassifier(class_weight="balanced"), TABLE["w"].to_numpy()
    assert read(ridge, "drop", weights=weights).steps.balanced == "rows"
    assert harmless(read(ridge, "drop", weights=weights - 0.5)) == 0
    found = read(LogisticRegression(class_weight="balanced"), "drop", weights=weights - 0.5)
    assert (found.steps.balanced, found.obstacles) == ("weights", [])


@pytest.mark.parametrize(
    ("loss", "by"), [("logistic", "standard"), ("sigmoid", "median_deviation")]
)
@pytest.mark.parametrize("standardize", [True, None])
def test_our_classifier_scales_and_weighs_its_penalty_again_by_default(loss, by, standardize):
    steps = read(RobustClassifier(loss, standardize=standardize, effort="quick"), "drop").steps
    assert [(each.by, each.features) for each in steps.scalers] == [(by, [0, 1, 2])]
    assert steps.penalty_per_row


def encoded(steps, training, scored):
    """The columns that some row has, by name. None if the steps refuse the rows."""
    try:
        again = clone(steps).set_output(transform="pandas").fit(training)
        return again.transform(pd.concat([training, scored], ignore_index=True))
    except ValueError:
        return None


def changed_cells(cells, threat, rows):
    values = [*dict.fromkeys(cells), "A new one", "y", "z"]
    for out in itertools.combinations_with_replacement(values[:-3], rows * (threat != "insert")):
        left = [*cells]
        if all(cells.count(value) >= out.count(value) for value in out):
            for value in out:
                left.remove(value)
            for new in itertools.combinations_with_replacement(values, rows * (threat != "drop")):
                yield left, [*new]


ENCODERS = [
    ({}, [3, 5, 9], "drop", 2),
    ({"handle_unknown": "ignore", "drop": "first"}, [4, 1, 9], "drop", 3),
    ({"handle_unknown": "ignore", "drop": ["c"]}, [1, 9, 3], "drop", 2),
    ({"handle_unknown": "ignore", "drop": "if_binary"}, [9, 3], "drop", 2),
    ({"handle_unknown": "ignore", "drop": "if_binary"}, [9, 2, 1, 9], "drop", 2),
    ({"handle_unknown": "warn", "min_frequency": 4}, [6, 2, 3, 9], "drop", 2),
    ({"handle_unknown": "ignore", "min_frequency": 4}, [9, 2, 3, 9], "drop", 1),
    ({"handle_unknown": "warn", "min_frequency": 0.2}, [12, 4, 8], "drop", 3),
    ({"handle_unknown": "warn", "min_frequency": 6}, [9, 3, 2, 12], "insert", 2),
    ({"handle_unknown": "ignore", "min_frequency": 6}, [9, 3, 2, 12], "insert", 0),
    ({"handle_unknown": "warn", "max_categories": 3}, [9, 3, 6, 12], "drop", 2),
    ({"handle_unknown": "warn", "max_categories": 3}, [9, 3, 6, 12], "bounded", 1),
    ({"handle_unknown": "warn", "max_categories": 5}, [9, 3, 1], "insert", 1),
    ({"handle_unknown": "ignore", "imputes": True}, [5, 9, 2], "drop", 3),
    ({"handle_unknown": "ignore", "imputes": True}, [5, 9, 2], "bounded", 1),
]


@pytest.mark.parametrize(("options", "counts", "threat", "rows"), ENCODERS)
def test_an_encoder_gives_the_clean_rows_their_features_up_to_its_limit(
    options, counts, threat, rows
):
    options, cells = dict(options), [*np.repeat([*"abcd"][: len(counts)], counts).tolist()]
    imputer = [SimpleImputer(strategy="most_frequent")] * options.pop("imputes", False)
    cells += [np.nan] * len(imputer)
    steps = make_pipeline(*imputer, OneHotEncoder(**options, sparse_output=False))
    X = pd.DataFrame({"level": cells}, dtype=object)
    assert harmless(read(then(steps), threat, X, np.arange(len(X)) % 2, scored=X)) == rows
    clean = encoded(steps, X, X[:0])

    def stays(left, new):
        seen = encoded(steps, pd.DataFrame({"level": left + new}, dtype=object), X)
        if seen is None:
            return False
        # A column that no training row has may go, and one that no clean row has may come.
        lost = clean.columns.difference(seen.columns)
        if clean[lost][X["level"].isin(left).to_numpy()].any(axis=None):
            return False
        seen, kept = seen[-len(X) :].reset_index(drop=True), clean.drop(columns=lost)
        return kept.equals(seen.loc[:, seen.any()])

    assert all(stays(*each) for each in changed_cells(cells, threat, rows))
    if rows:
        assert not all(stays(*each) for each in changed_cells(cells, threat, rows + 1))


def test_a_scored_row_that_looks_like_the_baseline_keeps_new_rows_from_a_proof():
    model = levels(OneHotEncoder(drop="first", handle_unknown="ignore"))
    assert harmless(read(model, "insert", HOLES, scored=HOLES)) == np.inf
    assert harmless(read(model, "insert", HOLES, scored=HOLES[:3].assign(region="east"))) == 0


CS = [0.01, 0.1, 0.3]
SEARCHES = [
    (GridSearchCV(then(StandardScaler()), {"logisticregression__C": CS}, cv=3), CS),
    (then(StandardScaler(), last=GridSearchCV(LOGISTIC, {"C": CS, "tol": [1e-6]}, cv=3)), CS),
    (GridSearchCV(LOGISTIC, {"C": CS}, cv=3, refit=lambda results: 2), CS),
    (RandomizedSearchCV(LOGISTIC, {"C": CS}, n_iter=1, cv=3), CS),
    (HalvingGridSearchCV(LOGISTIC, {"C": CS}, cv=3), CS),
    (LogisticRegressionCV(Cs=CS, cv=3), CS),
    (RidgeClassifierCV(alphas=[1, 5], cv=3), [0.5, 0.1]),
    (RobustClassifier("logistic", regularization_grid=[0.1, 1]), [1 / 12, 1 / 120]),
]


@pytest.mark.parametrize(("model", "strengths"), SEARCHES)
def test_a_search_lists_every_penalty_that_it_may_end_with(model, strengths):
    found = read(model, "label_flip", RAW / RAW.std())
    assert [each.C for each in found.steps.penalties] == pytest.approx(strengths)
    assert harmless(found) == Y.value_counts().min() - (5 if strengths[0] == 1 / 12 else 3)


def test_a_seeded_search_lists_its_own_draws():
    search = RandomizedSearchCV(LOGISTIC, {"C": stats.uniform()}, n_iter=3, cv=2, random_state=1)
    drawn = clone(search).fit(RAW[5:], Y[5:]).cv_results_["param_C"].tolist()
    assert [each.C for each in read(search, "drop").steps.penalties] == drawn


def selection_of(X, y, score, k, flips):
    step = SelectKBest(score, k=k).fit(X, y)
    return Selection(X, y, step.get_support(), step.scores_, score is f_classif, flips)


def ratios(X, y, score):
    """Of a stack of label vectors, in which −1 is a dropped row."""
    present, between = y >= 0, 0
    mean = present @ X / present.sum(axis=1, keepdims=True)
    for members in (y == label for label in range(y.max() + 1)):
        size = members.sum(axis=1, keepdims=True)
        between = between + size * (members @ X / size - mean) ** 2
    squares = present @ X**2 - present.sum(axis=1, keepdims=True) * mean**2
    return between / (squares if score is f_classif else present @ X)


@pytest.mark.parametrize("flips", [True, False])
@pytest.mark.parametrize("score", [f_classif, chi2])
@pytest.mark.parametrize("classes", [2, 3])
def test_no_set_of_so_many_rows_changes_a_selection(classes, score, flips):
    y, proved, stable = np.arange(24) % classes, 0, 0
    fates = [[(at, (y[at] + by) % classes) for by in range(1, classes)] for at in range(24)]
    fates = fates if flips else [[(at, -1)] for at in range(24)]
    tables = [[y], [], [], []]
    for m in (1, 2, 3):
        for changes in (
            c for rows in itertools.combinations(fates, m) for c in itertools.product(*rows)
        ):
            tables[m].append(y.copy())
            tables[m][-1][[at for at, _ in changes]] = [label for _, label in changes]
    tables = [*map(np.array, tables)]
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X = rng.gamma(3, size=(24, 4)) + np.outer(y, rng.choice([0, 1, 3, 8], 4))
        selection = selection_of(X, y, score, 1 + seed % 3, flips)
        each = [ratios(X, labels, score) for labels in tables]
        assert each[0][0].argsort().tolist() == selection.scores.argsort().tolist()
        kept = [
            (r[:, selection.kept].min(axis=1) > r[:, ~selection.kept].max(axis=1)) for r in each
        ]
        truth = int(np.cumprod([same.all() for same in kept[1:]]).sum())
        assert min(selection.harmless_rows(), 3) <= truth
        proved, stable = proved + min(selection.harmless_rows(), 3), stable + truth
    assert proved >= stable / 4 > 0


@pytest.mark.parametrize("percentile", [25, 50, 75])
def test_a_percentile_that_falls_on_a_score_keeps_a_fixed_number_of_columns(percentile):
    y = np.arange(120) % 2
    X = np.random.default_rng(0).normal(size=(120, 5)) + np.outer(y, [0, 1, 2, 3.5, 6])
    step = SelectPercentile(percentile=percentile)
    assert harmless(read(then(step), "label_flip", X, y)) >= 1
    supports = {tuple(step.fit(X, y ^ (np.arange(120) == at)).get_support()) for at in range(121)}
    assert [sum(each) for each in supports] == [percentile // 25]


def test_a_column_that_bad_rows_can_make_perfect_is_not_proved_to_stay():
    y = np.arange(40) % 2
    X = np.column_stack([0.1 * np.append(y[:-1], 0), np.arange(40.0), np.zeros(40)])
    assert selection_of(X, y, f_classif, 1, False).harmless_rows() == 0
    X[:, 0] += 0.01 * np.sin(np.arange(40))
    dense, stored = (
        selection_of(f(X), y, f_classif, 1, False) for f in (np.array, sparse.csc_array)
    )
    assert dense.harmless_rows() == stored.harmless_rows() > 3


@pytest.mark.parametrize("threat", ["label_flip", "drop"])
def test_a_selection_after_a_scaler_outlasts_a_useful_share_of_a_real_table(threat):
    X, y = load_breast_cancer(return_X_y=True)
    found = read(then(StandardScaler(), SelectKBest(k=4)), threat, X, y)
    assert harmless(found) >= 5
    assert [each.features for each in found.steps.scalers] == [[*range(4)]] * (threat == "drop")
