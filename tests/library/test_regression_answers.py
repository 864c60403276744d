"""What a regression's answer says, and what it refuses, beside the user's own fits."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from tests.library.test_regressions import SIGN, SIGNIFICANCE, TABLE

X = TABLE[["x", "z"]]


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize(
    ("model", "outcome", "formula"),
    [
        (LinearRegression(), "y", smf.ols),
        (make_pipeline(StandardScaler(), LinearRegression()), "y", smf.ols),
        (PoissonRegressor(alpha=0), "visits", smf.poisson),
    ],
)
def test_scikit_learn_borrows_the_test_that_statsmodels_makes(model, outcome, formula):
    criterion = SIGNIFICANCE | {"cov_type": "HC1"}
    result = breakdown.audit(model, X, TABLE[outcome], criterion=criterion, effort="quick")
    clean, shown = (
        formula(f"{outcome} ~ x + z", rows).fit(disp=0, cov_type="HC1").pvalues["x"]
        for rows in (TABLE, TABLE.drop(result.to_frame().index))
    )
    assert result.coefficient.p_value == pytest.approx(clean, rel=0.02)
    assert result.criterion_values.shown == pytest.approx(shown, rel=0.02)
    assert clean < 0.05 <= shown


def test_a_ridge_that_was_fitted_on_other_rows_is_refused():
    model = Ridge().fit(X[:30], TABLE["y"][:30])
    with pytest.raises(breakdown.InputError, match="another model than yours"):
        breakdown.audit(model, X, TABLE["y"], criterion=SIGN, effort="quick")


@pytest.mark.parametrize(
    ("formula", "feature", "is_warned"),
    [
        ("y ~ x", "Intercept", False),
        ("y ~ 0 + kind + x", "x", False),
        ("y ~ 0 + x + z + I(2 * z)", "x", True),
    ],
)
@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_columns_that_stand_for_the_intercept_are_not_collinear(formula, feature, is_warned):
    fit = smf.ols(formula, TABLE).fit()
    result = breakdown.guarantee(fit, rows=1, features=[feature], effort="quick")
    assert ("collinear_features" in codes(result)) == is_warned


def test_a_treated_group_that_can_be_dropped_whole_is_named(tmp_path):
    treated = 1 * (np.arange(40) < 3)
    fit = smf.ols("I(y + 6 * t) ~ t + x", TABLE[:40].assign(t=treated)).fit()
    bracket = breakdown.audit(fit, criterion={"type": "sign", "feature": "t"}, effort="quick")
    assert bracket.rows_lower == 3 < bracket.rows_upper
    assert "'t' is 0 in all but 3 rows" in bracket.warnings[0].message
    bracket.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model=fit)
    for rows, expected in ((2, []), (3, ["scarce_feature"])):
        assert codes(breakdown.guarantee(fit, rows=rows, effort="quick")) == expected


@pytest.mark.parametrize(("loss", "formula"), [("logistic", smf.logit), ("probit", smf.probit)])
def test_a_ranking_from_a_spec_is_not_centred(loss, formula):
    spec = {"loss": loss, "regularization": 0, "fit_intercept": False}
    ranking = SIGN | {"minus": "z"}
    result = breakdown.audit(spec, X, TABLE["ill"], "drop", ranking, effort="quick")
    own = formula("ill ~ 0 + x + z", TABLE).fit(disp=0).params
    assert result.coefficient.value == pytest.approx(own["x"] - own["z"], abs=1e-6)


def test_a_spec_verifies_its_own_evidence(tmp_path):
    spec = {"loss": "least_squares"}
    breakdown.audit(spec, X, TABLE["y"], criterion=SIGN, effort="quick").save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model=spec)
    with pytest.raises(breakdown.Rejected, match="another model"):
        breakdown.verify(tmp_path, model=spec | {"regularization": 0.1})


def audit_by_place(names):
    table = TABLE.assign(place=TABLE["site"].map(lambda site: names[site]))
    fit = smf.ols("y ~ x + C(place)", table).fit()
    return table, fit, breakdown.audit(fit, criterion=SIGNIFICANCE, effort="quick", prove=False)


def test_a_report_gives_a_fixed_effect_its_own_levels():
    table, _, result = audit_by_place([f"town {1990 + site}" for site in range(15)])
    report = result.report()
    assert all(place in report for place in table.loc[result.to_frame().index, "place"])


def test_levels_that_differ_only_in_case_keep_an_effect_each():
    _, fit, result = audit_by_place([*"aAbBcCdDeEfFg", "yes", "Yes"])
    assert result.coefficient.p_value == pytest.approx(fit.pvalues["x"], rel=1e-6)
