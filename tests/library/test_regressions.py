"""Regressions in the library, against statsmodels' and scikit-learn's own refits."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.linear_model import Lasso, LinearRegression, PoissonRegressor, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import breakdown
from breakdown.estimators.inputs import InputError
from breakdown.estimators.statsmodels_regression import effects_of

SIGN, SIGNIFICANCE = ({"type": kind, "feature": "x"} for kind in ("sign", "significance"))
FAMILIES = sm.families


def survey(n=90, seed=0):
    rng = np.random.default_rng(seed)
    x, z, site = rng.normal(size=n), rng.normal(2, size=n), np.arange(n) % 15
    score, trials = 0.5 * x + 0.2 * z, rng.integers(2, 6, n)
    wins = rng.binomial(trials, 1 / (1 + np.exp(-score)))
    columns = {"x": x, "z": z, "site": site, "kind": rng.choice([*"abc"], n)}
    columns |= {"y": score + site / 9 + rng.normal(size=n), "w": rng.uniform(0.5, 2, n)}
    columns |= {"visits": rng.poisson(np.exp(score)), "wins": wins, "losses": trials - wins}
    columns |= {"ill": (2 * score + rng.logistic(size=n) > 0.8) * 1, "copies": 1 + site % 2}
    return pd.DataFrame(columns, [f"r{at}" for at in range(n)])


TABLE = survey()


def clustered(t, **options):
    return {"cov_type": "cluster", "cov_kwds": {"groups": t["site"], **options}}


def with_gaps(t):
    return t.assign(y=t["y"].mask(t.index.isin(["r3", "r40"])))


CALLS = {
    "ols": lambda t: smf.ols("y ~ x + z + kind", t).fit(),
    "effects": lambda t: smf.ols("y ~ x + kind + C(site)", t).fit(**clustered(t), use_t=True),
    "gaps": lambda t: smf.wls("y ~ x + center(z)", with_gaps(t), weights=t["w"]).fit("pinv", "HC1"),
    "robustcov": lambda t: smf.ols("y ~ x + z", t).fit().get_robustcov_results("HC0"),
    "arrays": lambda t: sm.OLS(t["y"], t[["x", "z"]]).fit(**clustered(t, use_correction=False)),
    "collinear": lambda t: smf.ols("y ~ x + z + I(2 * z)", t).fit(**clustered(t)),
    "gaussian": lambda t: smf.glm("y ~ x", t, var_weights=t["w"]).fit(cov_type="HC1"),
    "poisson": lambda t: smf.poisson("visits ~ x + z", t, exposure=t["w"]).fit(disp=0),
    "counts": lambda t: smf.glm("wins + losses ~ x", t, family=FAMILIES.Binomial()).fit(),
    "probit": lambda t: smf.probit("ill ~ x + z", t).fit(disp=0),
    "probit link": lambda t: smf.glm(
        "ill ~ x", t, family=FAMILIES.Binomial(FAMILIES.links.Probit()), offset=t["z"] / 9
    ).fit(),
    "robust logit": lambda t: smf.logit("ill ~ x + z", t).fit(disp=0, **clustered(t)),
    "standardised": lambda t: smf.ols("y ~ x + standardize(z)", t).fit(),
}


def of_x(fit, figure):
    return np.asarray(getattr(fit, figure))[fit.model.exog_names.index("x")]


def without(result, table=TABLE, of=None):
    return table.drop(result.to_frame(of).index)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("name", CALLS)
def test_a_significance_is_that_of_the_same_call(name):
    fit = CALLS[name](TABLE)
    result = breakdown.audit(fit, criterion=SIGNIFICANCE, effort="quick")
    again = CALLS[name](without(result))
    assert result.method == "proof" and 1 <= result.rows_lower <= result.rows_upper
    assert result.coefficient.p_value == pytest.approx(of_x(fit, "pvalues"), abs=1e-6)
    assert result.criterion_values.shown == pytest.approx(of_x(again, "pvalues"), abs=1e-6)
    assert of_x(fit, "pvalues") < 0.05 <= of_x(again, "pvalues")


def test_a_guarantee_holds_of_every_pair_of_rows():
    table, call = survey(24), lambda t: smf.ols("y ~ x + z", t).fit(cov_type="HC1")
    result = breakdown.guarantee(call(table), rows=2, effort="quick")
    design, limits = sm.add_constant(table[["x", "z"]]).to_numpy(), result.coefficients[0]
    fits = [
        sm.OLS(np.delete(table["y"], pair), np.delete(design, pair, 0)).fit(cov_type="HC1")
        for pair in combinations(range(24), 2)
    ]
    values = [each.params[1] for each in fits]
    assert limits.proved_low - 1e-9 <= min(values) and max(values) <= limits.proved_high + 1e-9
    assert max(each.pvalues[1] for each in fits) <= (limits.p_value.proved_high or 1) + 1e-9
    again = call(without(result, table, "p_value:x"))
    assert limits.p_value.shown_high == pytest.approx(again.pvalues["x"], abs=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * center(z)",
        "y ~ x + center(z):kind",
        "y ~ 0 + x + center(z)",
        "y ~ x + bs(z, df=4)",
        "y ~ x + I(z > z.median())",
        "center(y) ~ 0 + x + z",
    ],
)
def test_a_term_that_is_worked_out_again_gets_replayed_witnesses_and_no_proof(formula):
    result = breakdown.audit(smf.ols(formula, TABLE).fit(), criterion=SIGNIFICANCE, effort="quick")
    again = smf.ols(formula, without(result)).fit()
    assert (result.method, result.rows_lower) == ("refits", 1) and "again" in result.no_proof_reason
    assert result.criterion_values.shown == pytest.approx(again.pvalues["x"], abs=1e-9)
    assert again.pvalues["x"] >= 0.05
    assert all(point.coefficients["x"].proved_low is None for point in result.curve)


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) * center(z) + kind",
        "kind * center(z) + x",
        "0 + kind + I(z - z.mean()) + x",
        "kind + kind:standardize(z) + x",
        "x * I((z - z.mean()) / z.std()) + C(site, Sum)",
    ],
)
def test_a_coefficient_with_no_obstacle_is_that_of_the_frozen_columns(terms):
    fit, kept = smf.ols(f"y ~ {terms}", TABLE).fit(), np.arange(len(TABLE)) > 20
    frozen = sm.OLS(fit.model.endog[kept], fit.model.exog[kept]).fit()
    again, effects = smf.ols(f"y ~ {terms}", TABLE[kept]).fit(), effects_of(fit.model)
    found = [effects.obstacles(at) for at in range(len(fit.params))]
    tested = np.array([not each.to_all for each in found])
    sized = tested & [not each.to_size for each in found]
    assert sized.any() and not tested.all()
    assert np.allclose(again.tvalues[tested], frozen.tvalues[tested])
    assert np.allclose(again.params[sized], frozen.params[sized])


def test_a_standardised_coefficient_keeps_its_proved_sign_but_no_proved_size():
    name = "standardize(x)"
    fit = smf.ols(f"y ~ {name} + z", TABLE).fit()
    result = breakdown.audit(fit, criterion={"type": "sign", "feature": name}, effort="quick")
    again = smf.ols(f"y ~ {name} + z", without(result)).fit()
    assert result.rows_lower > 1 and again.params[name] <= 0
    assert result.criterion_values.shown == pytest.approx(again.params[name], abs=1e-9)
    limits = breakdown.guarantee(fit, rows=2, effort="quick").coefficients
    assert limits[0].proved_low is None and limits[1].proved_low is not None


def test_a_baseline_that_drops_can_empty_stops_the_proof():
    table = TABLE.assign(kind=np.where(np.arange(len(TABLE)) < 3, "a", TABLE["kind"] + "b"))
    table.iloc[:3, table.columns.get_loc("y")] = 9 * table["x"].iloc[:3]
    result = breakdown.audit(smf.ols("y ~ x * kind", table).fit(), criterion=SIGN, effort="quick")
    assert result.rows_lower <= 2


def test_an_estimated_scale_is_replayed():
    def call(t):
        return smf.glm("visits ~ x", t, family=FAMILIES.Poisson()).fit(scale="X2")

    result = breakdown.audit(call(TABLE), criterion=SIGNIFICANCE, effort="quick")
    assert result.rows_lower == 1 and "`scale`" in result.no_proof_reason
    assert result.criterion_values.shown == pytest.approx(call(without(result)).pvalues["x"])


@pytest.mark.parametrize("by", ["cluster", "site"])
def test_clusters_go_whole(by):
    call, threat = CALLS["effects"], {"type": "drop", "by": by}
    result = breakdown.audit(
        call(TABLE), contamination=threat, criterion=SIGNIFICANCE, effort="quick"
    )
    again = call(TABLE[~TABLE["site"].astype(str).isin(result.witness.groups)])
    assert result.criterion_values.shown == pytest.approx(again.pvalues["x"], abs=1e-6)


def test_a_criterion_may_name_other_errors():
    criterion = SIGNIFICANCE | {"cluster": "site"}
    fit = smf.ols("y ~ x + z", TABLE).fit(cov_type="HC3")
    result = breakdown.audit(fit, criterion=criterion, effort="quick")
    again = smf.ols("y ~ x + z", rest := without(result)).fit(**clustered(rest))
    assert result.criterion_values.shown == pytest.approx(again.pvalues["x"], abs=1e-6)
    sign = breakdown.audit(fit, criterion=SIGN, effort="quick")
    assert sign.rows_lower > 1 and sign.coefficient.standard_error is None


def test_wrong_outcomes_and_copies_are_replayed():
    def call(t):
        return smf.glm("visits ~ x", t, family=FAMILIES.Poisson(), freq_weights=t["copies"]).fit()

    result = breakdown.audit(call(TABLE), contamination="outcome", criterion=SIGN, effort="quick")
    changed, rest = result.to_frame(), TABLE.copy()
    rest["copies"] -= changed["count"].groupby(level=0).sum().reindex(rest.index, fill_value=0)
    wrong = TABLE.loc[changed.index].assign(visits=changed["new_outcome"], copies=changed["count"])
    again = call(pd.concat([rest, wrong], ignore_index=True))
    assert result.criterion_values.shown == pytest.approx(again.params["x"], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "proves"),
    [
        (LinearRegression(), True),
        (Ridge(30), True),
        (PoissonRegressor(alpha=0.5, solver="newton-cholesky", tol=1e-10), True),
        (make_pipeline(StandardScaler(), LinearRegression()), True),
        (make_pipeline(StandardScaler(), Ridge(30)), True),
        (make_pipeline(MinMaxScaler(), Ridge()), False),
        (LinearRegression(positive=True), False),
    ],
)
def test_a_scikit_learn_witness_is_that_of_a_copy(model, proves):
    weighs, columns = not hasattr(model, "steps"), ["x", "z"]
    weights = TABLE["w"] if weighs else None
    asked = {"criterion": SIGN, "sample_weight": weights, "effort": "quick"}
    result = breakdown.audit(model, TABLE[columns], TABLE["visits"], **asked)
    rest = without(result)
    again = clone(model).fit(
        rest[columns], rest["visits"], **{"sample_weight": rest["w"]} if weighs else {}
    )
    value = (again if weighs else again[-1]).coef_[0]
    assert (result.rows_lower > 1) == proves and value <= 0
    assert result.criterion_values.shown == pytest.approx(value, abs=1e-6)


def test_a_spec_takes_groups_and_an_exposure():
    spec, criterion = {"loss": "poisson", "fixed_effects": ["site"]}, SIGN | {"cluster": "site"}
    arguments = {"exposure": TABLE["w"], "criterion": criterion, "effort": "quick"}
    result = breakdown.audit(spec, TABLE[["x", "site"]], TABLE["visits"], **arguments)
    fit = smf.poisson("visits ~ x + C(site)", TABLE, exposure=TABLE["w"])
    expected = fit.fit(disp=0, **clustered(TABLE)).bse["x"]
    assert result.coefficient.standard_error == pytest.approx(expected, rel=1e-6)


class Shrunken(sm.OLS):
    pass


class Clipped(Ridge):
    pass


@pytest.mark.parametrize(
    ("fit", "name"),
    [
        (lambda t: smf.gls("y ~ x", t).fit(), "GLS"),
        (lambda t: smf.gee("y ~ x", "site", t).fit(), "GEE"),
        (lambda t: smf.rlm("y ~ x", t).fit(), "RLM"),
        (lambda t: smf.quantreg("y ~ x", t).fit(), "QuantReg"),
        (lambda t: smf.glm("w ~ x", t, family=FAMILIES.Tweedie()).fit(), "Tweedie"),
        (lambda t: Shrunken.from_formula("y ~ x", t).fit(), "Shrunken"),
        (lambda t: smf.ols("y ~ x", t).fit(cov_type="HC3"), "HC3"),
        (lambda t: smf.ols("y ~ x", t).fit(cov_type="HAC", cov_kwds={"maxlags": 1}), "HAC"),
        (
            lambda t: smf.ols("y ~ x", t).fit("pinv", "cluster", {"groups": t[["site", "wins"]]}),
            "Two-way",
        ),
        (lambda t: smf.ols("y ~ x", t).fit_regularized(alpha=0.1), "fit_regularized"),
        (lambda t: smf.glm("y ~ x + z", t).fit_constrained("z = 0"), "fit_constrained"),
        (lambda t: Lasso(), "Lasso"),
        (lambda t: RidgeCV(), "RidgeCV"),
        (lambda t: Clipped(), "Clipped"),
    ],
)
def test_anything_else_is_refused_by_name(fit, name):
    with pytest.raises(InputError, match=name) as refusal:
        breakdown.audit(fit(TABLE), TABLE[["x"]], TABLE["y"], criterion=SIGNIFICANCE)
    assert refusal.value.problem.code == "unsupported_estimator"


@pytest.mark.parametrize("name", ["effects", "gaps"])
def test_evidence_is_confirmed_with_the_fit_and_rejected_with_another(name, tmp_path):
    fit = CALLS[name](TABLE)
    result = breakdown.audit(fit, criterion=SIGNIFICANCE, effort="quick")
    result.save_evidence(tmp_path)
    assert "coefficient" in repr(result) and "<html" in result.report()
    assert breakdown.verify(tmp_path, model=fit) and not breakdown.verify(tmp_path)
    with pytest.raises(breakdown.Rejected):
        breakdown.verify(tmp_path, model=CALLS[name](TABLE.assign(y=TABLE["y"] + TABLE["w"] / 99)))


@pytest.mark.parametrize("name", ["effects", "poisson"])
def test_a_client_gives_the_same_answer(client, name, tmp_path):
    fit, asked = CALLS[name](TABLE), {"rows": 2, "features": ["x"], "effort": "quick"}
    here, there = breakdown.guarantee(fit, **asked), client.guarantee(fit, **asked)
    assert there.summary == here.summary and there.to_frame().equals(here.to_frame())
    there.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model=fit)


def test_a_probit_is_also_a_classifier():
    fit = CALLS["probit"](TABLE)
    result = breakdown.guarantee(fit, rows=1, threshold=0.4, effort="quick", draws=0)
    right = (fit.predict() > 0.4) == TABLE["ill"]
    assert result.metrics.accuracy.clean == pytest.approx(right.mean())


def test_a_logits_plain_test_proves_nothing_of_its_robust_one():
    fit = smf.logit("ill ~ x", survey(300)).fit(disp=0, cov_type="HC0")
    found = breakdown.guarantee(fit, rows=1, effort="quick", draws=0).coefficients[0]
    assert found.proved_low > 0 and found.p_value.proved_high is None
    assert found.p_value.clean == pytest.approx(fit.pvalues["x"])
