"""The answers about regressions, against statsmodels' and scikit-learn's own refits."""

import itertools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pydantic import TypeAdapter
from sklearn.linear_model import Ridge

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.data.identity import dataset_id
from breakdown.errors import MethodError
from breakdown.jobs.running import LocalContext, answer
from breakdown.results.admission import Described, admitted
from breakdown.results.certificates import CertificateFile
from breakdown.results.regressions import fit_regression
from breakdown.service.cli import main
from breakdown.verification import NOT_CHECKED, Evidence, Rejected, verify
from breakdown.verification.regression_fits import check_stationary
from tests.tables.reading import read

DROP = {"type": "drop"}
SIGN = {"type": "sign", "feature": "x"}
SIGNIFICANCE = {"type": "significance", "feature": "x"}
OLS = {"loss": "least_squares"}


def frame(n=80, seed=0):
    rng = np.random.default_rng(seed)
    x, z, site = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 8, n)
    score, trials = 0.45 * x + 0.3 * z + site / 10, rng.integers(1, 6, n)
    time = rng.uniform(0.5, 2, n)
    return pd.DataFrame(
        {
            "id": [f"r{at}" for at in range(n)],
            "x": x,
            "z": z,
            "site": [f"s{at}" for at in site],
            "w": rng.uniform(0.5, 2, n),
            "copies": rng.integers(1, 4, n),
            "time": time,
            "trials": trials,
            "y": score + rng.normal(size=n),
            "count": rng.poisson(time * np.exp(score)),
            "wins": rng.binomial(trials, 1 / (1 + np.exp(-score))),
            "won": 1 * (rng.normal(size=n) < 1.5 * score - 0.5),
        }
    )


def table_of(data, label="y", **options):
    usual = {"include": ["x", "z"], "id_column": "id", "group_columns": ["site"]}
    outcome = "class" if label == "won" else "number"
    table = read(data.to_csv(index=False), label=label, outcome=outcome, **usual | options)
    table.dataset.id = dataset_id(table, table.encoding)
    return table


def run(table, kind, **fields):
    fields = {"kind": kind, "dataset_id": table.dataset.id, "effort": "quick", **fields}
    asked, context = TypeAdapter(JobRequest).validate_python(fields), LocalContext(table)
    result = answer(asked, context)
    if kind == "fit":
        return result
    file = CertificateFile.model_validate_json(context.attachments["certificate"])
    result = type(result).model_validate_json(result.model_dump_json())
    request, scores = (
        admitted(asked, Described.of(table), None)[0],
        context.attachments.get("scores"),
    )
    return Evidence(
        request, result, file, table, scores=scores and Scores.model_validate_json(scores)
    )


def verified(evidence):
    assert not [line for line in verify(evidence) if line.startswith(NOT_CHECKED)]
    return evidence.result


def gone_bad(data, bad, label):
    """By the rows' ids, as a user would."""
    data = data.set_index("id").astype({label: float})
    for one in bad.replacements:
        data.loc[one.row_ids, label] = float(one.label)
    if bad.dropped_counts and max(data["copies"]) > 1:
        data.loc[bad.dropped_row_ids, "copies"] -= bad.dropped_counts
        return data[data["copies"] > 0]
    return data.drop(bad.dropped_row_ids or [])


def clustered(data):
    return {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(data["site"])[0]}}


def binomial(data):
    return smf.glm("wins + I(trials - wins) ~ x + z", data, family=sm.families.Binomial())


BY_SITE = {"cov_type": "cluster", "cluster": "site"}
EFFECTS = {"fixed_effects": ["site"]}
CASES = {
    "ols": ({}, OLS, {}, DROP, lambda d: smf.ols("y ~ x + z", d).fit()),
    "no intercept": (
        {},
        OLS | {"fit_intercept": False},
        {"cov_type": "HC0"},
        {"type": "outcome", "low": -2, "high": 3},
        lambda d: smf.ols("y ~ 0 + x + z", d).fit(cov_type="HC0"),
    ),
    "weights and effects": (
        {"weight_column": "w"},
        OLS | EFFECTS,
        {"cov_type": "HC1"},
        DROP,
        lambda d: smf.wls("y ~ x + z + site", d, weights=d["w"]).fit(cov_type="HC1"),
    ),
    "counts": (
        {"count_column": "copies"},
        OLS,
        {},
        DROP,
        lambda d: smf.ols("y ~ x + z", d.loc[d.index.repeat(d["copies"])]).fit(),
    ),
    "clusters": (
        {},
        OLS | EFFECTS,
        BY_SITE | {"use_t": True},
        DROP | {"by": "site"},
        lambda d: smf.ols("y ~ x + z + site", d).fit(**clustered(d), use_t=True),
    ),
    "poisson": (
        {"label": "count", "exposure_column": "time"},
        {"loss": "poisson"} | EFFECTS,
        BY_SITE,
        DROP,
        lambda d: smf.poisson("count ~ x + z + site", d, exposure=d["time"]).fit(
            disp=0, **clustered(d)
        ),
    ),
    "binomial": (
        {"label": "wins", "trials_column": "trials"},
        {"loss": "logistic", "regularization": 0},
        {},
        {"type": "outcome"},
        lambda d: binomial(d).fit(tol=1e-12),
    ),
    "probit": (
        {"label": "won"},
        {"loss": "probit"},
        {"cov_type": "HC0"},
        {"type": "label_flip"},
        lambda d: smf.probit("won ~ x + z", d).fit(disp=0, cov_type="HC0"),
    ),
    "logit, as a classifier": (
        {"label": "won"},
        {"loss": "logistic", "regularization": 0},
        {},
        DROP,
        lambda d: smf.logit("won ~ x + z", d).fit(disp=0),
    ),
}


def case(name):
    options, model, test, threat, theirs = CASES[name]
    data = frame() if name == "counts" else frame().assign(copies=1)
    label = options.get("label", "y")

    def refitted(bad=None):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return theirs(data if bad is None else gone_bad(data, bad, label))

    return table_of(data, **options), {"model": model, "contamination": threat}, test, refitted


def assert_same_fit(fit, theirs):
    ours = [fit.coefficients, fit.standard_errors, fit.p_values]
    expected = [each[["x", "z"]] for each in (theirs.params, theirs.bse, theirs.pvalues)]
    np.testing.assert_allclose(ours, expected, rtol=1e-6, atol=1e-7)


def figures(estimate):
    return [estimate.value, estimate.interval_low, estimate.interval_high, estimate.p_value]


def their_figures(theirs):
    return [theirs.params["x"], *theirs.conf_int().loc["x"], theirs.pvalues["x"]]


def assert_curve_holds(evidence, refitted):
    """Each point shows one of the refits, and its proved range holds all that are as small."""
    result = evidence.result
    sets = [*evidence.certificate.attacks, *filter(None, [result.witness])]
    fits = [(0, their_figures(refitted()))]
    fits += [(bad.n_units, their_figures(refitted(bad))) for bad in sets]
    for point in result.curve:
        own, within = point.coefficients["x"], [f for rows, f in fits if rows <= point.rows]
        assert any(np.allclose(figures(own.shown), each, 0, 1e-6) for each in within)
        assert own.p_value.shown_high == pytest.approx(max(f[3] for f in within), abs=1e-6)
        if own.proved_low is not None:
            assert all(own.proved_low - 1e-7 <= f[0] <= own.proved_high + 1e-7 for f in within)


@pytest.mark.parametrize("name", CASES)
def test_a_bracket_is_true_of_statsmodels(name):
    table, asked, test, refitted = case(name)
    assert_same_fit(run(table, "fit", model=asked["model"], **test).fit, refitted())
    evidence = run(table, "breakdown", criterion=SIGNIFICANCE | test, **asked)
    result = verified(evidence)
    theirs = refitted(result.witness)
    assert_same_fit(result.witness.fit, theirs)
    assert (theirs.pvalues["x"] < 0.05) != (refitted().pvalues["x"] < 0.05)
    assert figures(result.coefficient) == pytest.approx(their_figures(refitted()), abs=1e-6)
    assert result.summary.startswith("The coefficient of 'x' is")
    assert {result.rows_lower - 1, result.rows_upper} <= {0, *(p.rows for p in result.curve)}
    assert_curve_holds(evidence, refitted)


@pytest.mark.parametrize("name", CASES)
def test_a_guarantee_is_true_of_statsmodels(name):
    table, asked, test, refitted = case(name)
    evidence = run(table, "guarantee", rows=2, features=["x"], draws=0, **asked, **test)
    result = verified(evidence)
    own = result.coefficients[0]
    lowest, weakest = (refitted(result.witnesses[key]) for key in ("coefficient:x", "p_value:x"))
    assert own.shown_low == pytest.approx(lowest.params["x"], abs=1e-6)
    assert own.p_value.shown_high == pytest.approx(weakest.pvalues["x"], abs=1e-6)
    assert own.shown_low < own.value and own.p_value.clean < own.p_value.shown_high
    assert result.curve[0].coefficients["x"].proved_low is not None
    assert result.summary.startswith("The coefficient of 'x' is")
    assert (result.metrics is None) == (result.predictions is None) == ("classifier" not in name)
    assert_curve_holds(evidence, refitted)


@pytest.mark.parametrize("threat", ["bounded", "insert", "label_flip"])
def test_a_logit_leads_with_its_coefficient_under_a_classifiers_threats(threat):
    table = table_of(with_a_rare_first_level()[1:], "won", include=["x", "kind"])
    asked = {"model": {"loss": "logistic", "regularization": 0}, "contamination": {"type": threat}}
    bracket = verified(run(table, "breakdown", criterion=SIGN, **asked))
    assert bracket.curve[-1].rows == bracket.rows_upper
    assert bracket.curve[-1].coefficients["x"].shown.value <= 0 < bracket.coefficient.value
    result = verified(run(table, "guarantee", rows=2, draws=0, **asked))
    own = result.coefficients[0].p_value
    assert own.clean < own.shown_high
    assert own.shown_high == pytest.approx(result.witnesses["p_value:x"].fit.p_values[0])


def test_a_guarantee_holds_for_every_pair_of_rows():
    data = frame(16, 3).assign(y=lambda d: d["y"] + 2 * d["x"])
    asked = {"model": OLS, "contamination": DROP, "rows": 2, "cov_type": "HC1"}
    result = verified(run(table_of(data), "guarantee", **asked))
    rows, y = sm.add_constant(data[["x", "z"]]).to_numpy(), data["y"].to_numpy()
    fits = [
        sm.OLS(np.delete(y, gone), np.delete(rows, gone, 0)).fit(cov_type="HC1")
        for size in (1, 2)
        for gone in itertools.combinations(range(16), size)
    ]
    x, values = result.coefficients[0], [each.params[1] for each in fits]
    assert [x.proved_low, x.proved_high] == pytest.approx([min(values), max(values)], abs=1e-5)
    assert max(each.pvalues[1] for each in fits) <= x.p_value.proved_high < 0.05


@pytest.mark.parametrize(
    ("fields", "is_proved"),
    [
        ({"rows": 0}, True),
        ({"rows": 80, "curve": False}, False),
        ({"rows": 2, "prove": False}, False),
        ({"rows": 2, "prove_up_to": 1}, False),
    ],
)
def test_a_guarantee_at_the_edges_verifies(fields, is_proved):
    result = verified(run(table_of(frame()), "guarantee", model=OLS, contamination=DROP, **fields))
    assert (result.coefficients[0].proved_low is not None) == is_proved
    assert (result.no_proof_reason is None) == is_proved


def test_a_time_limit_leaves_answers_that_verify():
    asked = {"model": OLS, "contamination": DROP, "time_limit_s": 1e-6}
    assert verified(run(table_of(frame()), "guarantee", rows=3, **asked)).truncated
    assert verified(run(table_of(frame()), "breakdown", criterion=SIGN, **asked)).truncated


def test_a_guarantee_of_too_many_rows_says_how_many_leave_the_sign():
    asked = {"model": OLS, "contamination": DROP}
    safe = run(table_of(frame()), "breakdown", criterion=SIGN, **asked).result.rows_lower - 1
    result = verified(run(table_of(frame()), "guarantee", rows=60, features=["x"], **asked))
    assert f"Its sign is proved to hold for up to {safe} rows." in result.summary
    assert result.coefficients[0].shown_low < 0


@pytest.mark.parametrize("standardize", [False, True, "fixed"])
def test_a_ridge_is_scikit_learns(standardize):
    data = frame().assign(x=lambda d: 10 * d["x"], copies=1)
    model = OLS | {"C": 0.05, "standardize": standardize}
    asked = {"model": model, "contamination": DROP, "criterion": SIGN}
    result = verified(run(table_of(data), "breakdown", **asked))
    kept = gone_bad(data, result.witness, "y")
    scale = (kept if standardize is True else data)[["x", "z"]].std(ddof=0) ** bool(standardize)
    theirs = Ridge(alpha=10).fit(kept[["x", "z"]] / scale, kept["y"]).coef_ / scale
    assert result.witness.fit.coefficients == pytest.approx([*theirs], abs=1e-7)
    assert result.rows_lower > 1 and result.coefficient.p_value is None


def with_a_rare_first_level():
    data = frame(40, 1).assign(kind=["a"] + ["b", "c", "d"] * 13, copies=1)
    return data.assign(y=data["y"] + 2 * (data["kind"] == "c"))


@pytest.mark.parametrize("penalty", [{}, {"C": 1}])
def test_an_emptied_first_level_is_refitted_as_the_bad_table_would_be(penalty):
    data, options = with_a_rare_first_level(), {"include": ["x", "kind"]}
    threat = DROP | {"only": {"column": "id", "values": ["r0"]}}
    table = table_of(data, **options, group_columns=["id"])
    asked = {"model": OLS | penalty, "contamination": threat, "rows": 1}
    result = verified(run(table, "guarantee", features=["kind=c", "x"], **asked))
    own = run(table_of(data[1:], **options), "fit", model=OLS | penalty).fit
    level = result.coefficients[0]
    assert [level.shown_low, level.shown_high] == pytest.approx(
        sorted([level.value, own.coefficients[1]]), abs=1e-7
    )
    assert level.proved_low is None or level.proved_low <= own.coefficients[1] <= level.proved_high
    assert not penalty or "the first level of 'kind'" in result.no_proof_reason


@pytest.mark.parametrize("penalty", [{}, {"C": 1, "standardize": True}])
def test_a_fixed_effect_that_is_a_feature_too_changes_nothing(penalty):
    data = frame()[["id", "site", "x", "z", "y"]]
    asked = {"model": OLS | EFFECTS | penalty, "contamination": DROP}
    tables = table_of(data), table_of(data, include=["site", "x", "z"])
    for kind, fields in (("breakdown", {"criterion": SIGN}), ("guarantee", {"rows": 2})):
        plain, wide = (verified(run(each, kind, **asked, **fields)) for each in tables)
        assert wide.summary == plain.summary
        assert wide.fit.coefficients == pytest.approx([0] * 7 + plain.fit.coefficients)


def test_a_ranking_is_asked_by_a_difference_though_no_strength_is_identified():
    rng = np.random.default_rng(2)
    pairs = np.array([rng.choice(3, 2, replace=False) for _ in range(90)])
    games = pd.DataFrame(np.eye(3)[pairs[:, 0]] - np.eye(3)[pairs[:, 1]], columns=["x", "z", "v"])
    data = frame(90).assign(
        **games, won=1 * (rng.logistic(size=90) < games @ [1, 0, -0.5]), copies=1
    )
    model = {"loss": "logistic", "regularization": 0, "fit_intercept": False}
    table = table_of(data, "won", include=["x", "z", "v"])
    criterion = SIGN | {"minus": "z", "cov_type": "HC0"}
    result = verified(run(table, "breakdown", model=model, contamination=DROP, criterion=criterion))
    clean, broken = (
        smf.logit("won ~ 0 + x + v", each).fit(disp=0, cov_type="HC0")
        for each in (data, gone_bad(data, result.witness, "won"))
    )
    assert figures(result.coefficient) == pytest.approx(their_figures(clean), abs=1e-6)
    last, first = (result.curve[at].coefficients["x"] for at in (-1, 0))
    assert figures(last.shown) == pytest.approx(their_figures(broken), abs=1e-6)
    assert last.shown.value < 0 < first.proved_low


def test_a_gate_that_a_lost_coefficient_fails_says_so():
    data = frame().assign(x=[1.0, 1.0] + [0.0] * 78, y=lambda d: d["y"] + 9 * d["x"])
    asked = {"model": OLS, "contamination": DROP, "criterion": SIGN, "tolerate_fraction": 0.05}
    result = verified(run(table_of(data), "breakdown", **asked))
    assert (result.verdict, result.rows_upper, result.witness.unidentified) == ("fail", 2, True)
    assert "undetermined" in result.summary and result.criterion_values.shown is None
    assert "unidentified_witness" in [each.code for each in result.warnings]
    assert result.harden_request is None and not result.recommendations


def test_imputed_values_get_no_proof_under_drops():
    data = frame()
    data.loc[:5, "z"] = np.nan
    table, asked = table_of(data, missing="impute"), {"model": OLS, "criterion": SIGN}
    evidence = run(table, "breakdown", contamination=DROP, **asked)
    result = verified(evidence)
    assert result.rows_lower == 1 and "imputed median of 'z'" in result.no_proof_reason
    assert all(point.coefficients["x"].proved_low is None for point in result.curve)
    assert run(table, "breakdown", contamination={"type": "outcome"}, **asked).result.rows_lower > 1


def test_a_question_with_no_answer_gets_a_clear_error():
    data, asked = frame(), {"contamination": DROP, "criterion": SIGN}
    with pytest.raises(MethodError, match="'x' is constant or collinear"):
        run(table_of(data.assign(z=2 * data["x"])), "breakdown", model=OLS, **asked)
    separated = table_of(
        data.assign(wins=data["trials"] * (data["x"] > 0)), "wins", trials_column="trials"
    )
    with pytest.raises(MethodError, match="No fit was found"):
        run(separated, "fit", model={"loss": "logistic", "regularization": 0})


@pytest.fixture(scope="module")
def honest():
    table, asked = table_of(frame()), {"model": OLS | EFFECTS}
    return {
        "breakdown": run(table, "breakdown", contamination=DROP, criterion=SIGN, **asked),
        "guarantee": run(table, "guarantee", contamination={"type": "outcome"}, rows=2, **asked),
    }


def scaled(owner, name, factor=1.01):
    setattr(owner, name, getattr(owner, name) * factor)


def claims_more_rows(result, file):
    result.rows_lower = file.rows_lower = result.rows_upper + 1


def moves_an_outcome(result, file):
    change = file.shots[0].bad_rows.replacements[0]
    change.outcome, change.label = 99.5, "99.5"


def spares_a_row(result, file):
    result.witness.dropped_row_indices.pop()
    result.witness.dropped_row_ids.pop()


def first(result):
    return result.curve[0].coefficients["x"]


FORGERIES = [
    ("breakdown", claims_more_rows),
    ("breakdown", spares_a_row),
    ("breakdown", lambda result, file: scaled(result.coefficient, "p_value")),
    ("breakdown", lambda result, file: scaled(first(result), "proved_low")),
    ("breakdown", lambda result, file: scaled(first(result).shown, "interval_low")),
    ("breakdown", lambda result, file: setattr(result.witness, "unidentified", True)),
    ("breakdown", lambda result, file: result.witness.fit.standard_errors.reverse()),
    ("breakdown", lambda result, file: file.fit.reverse()),
    ("breakdown", lambda result, file: file.witness_fit.reverse()),
    ("breakdown", lambda result, file: file.shots.clear()),
    ("breakdown", lambda result, file: setattr(file.curve[0], "grounds", [])),
    ("guarantee", moves_an_outcome),
    ("guarantee", lambda result, file: scaled(result.coefficients[1], "proved_high", 0.99)),
    ("guarantee", lambda result, file: scaled(result.coefficients[0].p_value, "shown_high")),
    ("guarantee", lambda result, file: setattr(first(result).p_value, "proved_high", 1e-9)),
    ("guarantee", lambda result, file: file.shots[0].fit.reverse()),
    ("guarantee", lambda result, file: file.grounds.clear()),
]


@pytest.mark.parametrize(("kind", "forge"), FORGERIES)
def test_a_forgery_is_rejected(honest, kind, forge):
    evidence = honest[kind]
    result, file = (each.model_copy(deep=True) for each in (evidence.result, evidence.certificate))
    forge(result, file)
    with pytest.raises(Rejected):
        [*verify(replace(evidence, result=result, certificate=file))]


def test_the_second_opinion_rejects_what_a_faulty_solver_might_give(honest):
    evidence = honest["breakdown"]
    verified(evidence)
    fitted = fit_regression(evidence.request, evidence.table)
    problem, fit = fitted.problem, fitted.solution
    theta, scores = fit.theta + np.array([0, 1e-3, 0]), fit.scores + 1e-3 * problem.features[:, 0]
    for wrong, failure in (({"scores": scores}, "is not 0"), ({}, "not a model's")):
        with pytest.raises(Rejected, match=failure):
            [*check_stationary("it", "least_squares", problem, replace(fit, theta=theta, **wrong))]


@pytest.mark.parametrize("name", ["binomial", "clusters"])
def test_a_services_guarantee_verifies_from_a_folder(client, tmp_path, name):
    options, model, test, threat, _ = CASES[name]
    frame().to_csv(path := tmp_path / "table.csv", index=False)
    usual = {"label": "y", "outcome": "number", "include": ["x", "z"], "group_columns": ["site"]}
    asked = {"kind": "guarantee", "model": model, "contamination": threat, "rows": 2, **test}
    job = client.run(asked | {"dataset_id": client.upload(path, **usual | options).id})
    client.save_evidence(job.id, tmp_path / "evidence")
    assert main(["verify", str(tmp_path / "evidence")]) == 0
