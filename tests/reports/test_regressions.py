"""A Stata file on the command line and in reports, against statsmodels."""

import csv
import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

from breakdown.api_schemas.coefficients import CoefficientEstimate, CurveCoefficient
from breakdown.reports.coefficient_plots import coefficient_plots
from breakdown.reports.coefficients import CoefficientCurve
from breakdown.service.cli import main
from tests.reports.pages import ParsedPage
from tests.reports.panel import write_panel

WAGES = ["--label", "wage", "--exclude", "people", "crimes", "won", "--id-column", "code"]
EFFECTS = ["--fixed-effects", "state", "year"]
FORMULA = "wage ~ law + income + C(state) + C(year)"
OF_A_CLASSIFIER = ("accuracy", " class ", "classes", "classifier", "angle", "°", "harden")


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    path = tmp_path_factory.mktemp("panel") / "panel.dta"
    return path, write_panel(path)


@pytest.fixture
def run(panel, service_url, capsys):
    def command(name, *flags):
        shared = [panel[0], "--url", service_url, "--effort", "quick"]
        code = main([name, *map(str, [*shared, *flags])])
        out, err = capsys.readouterr()
        return code, out if code in (0, 1, 3) else err

    return command


def report_in(path):
    page = ParsedPage(path.read_text("utf-8"))
    page.assert_self_contained_and_inert()
    body = page.text.partition("Reproduce this")[0]
    assert not [word for word in OF_A_CLASSIFIER if word in body]
    return page


def clustered(frame):
    groups = {"groups": frame.state.factorize()[0]}
    return smf.ols(FORMULA, frame).fit(cov_type="cluster", cov_kwds=groups, use_t=True)


def test_a_sign_is_audited_as_least_squares_under_drops(run, panel, tmp_path, capsys):
    path, frame = panel
    files = {flag: tmp_path / flag[2:] for flag in ("--report", "--job", "--evidence")}
    outputs = [word for pair in files.items() for word in pair]
    code, text = run("audit", *WAGES, "--outcome", "number", *EFFECTS, "--sign", "law", *outputs)
    clean = smf.ols(FORMULA, frame).fit()
    assert code == 0, text
    assert text.split("\n\n")[1].startswith(f"The coefficient of 'law' is {clean.params.law:.4g}")
    assert not [word for word in OF_A_CLASSIFIER if word in text]
    dropped = json.loads(files["--job"].read_text())["result"]["witness"]["dropped_row_ids"]
    refit = smf.ols(FORMULA, frame[~frame.code.isin(dropped)]).fit()
    assert refit.params.law <= 0 < clean.params.law
    page = report_in(files["--report"])
    low, high = refit.conf_int().loc["law"]
    assert f"{refit.params.law:.4g} {low:.4g} to {high:.4g}" in page.text
    for row in frame[frame.code.isin(dropped)].itertuples():
        assert f"{row.code} {row.state} {row.year} {row.wage:.7g}" in page.text
    assert "Fixed effects: state (12 levels) and year (10 levels)." in page.text
    assert {"must not cross 0", "proved within", "its 95% interval"} <= {*page.plot_texts}
    assert main(["verify", str(files["--evidence"]), "--table", str(path)]) == 0
    frame.assign(wage=frame.wage + (frame.index == 7)).to_stata(other := tmp_path / "other.dta")
    assert main(["verify", str(files["--evidence"]), "--table", str(other)]) == 1
    assert "first differ in the row with the index 7" in capsys.readouterr().out


def test_dropped_clusters_end_a_clustered_test(run, panel, tmp_path):
    frame, report = panel[1], tmp_path / "report.html"
    flags = ["--loss", "least_squares", *EFFECTS, "--cluster", "state", "--by", "state", "--use-t"]
    code, text = run("audit", *WAGES, *flags, "--significance", "law", "--json", "--report", report)
    assert code == 0, text
    found = json.loads(text)
    result, gone = found["result"], found["result"]["witness"]["groups"]
    assert found["dataset"]["feature_names"] == ["law", "income"]
    assert result["coefficient"]["p_value"] == pytest.approx(clustered(frame).pvalues.law)
    after = clustered(frame[~frame.state.isin(gone)]).pvalues.law
    assert result["criterion_values"]["shown"] == pytest.approx(after) and after >= 0.05
    page = report_in(report)
    assert "clustered by state (12 clusters)" in page.text and "t with 11 degrees" in page.text
    assert "the level, 0.05" in page.plot_texts


def test_a_guarantee_against_wrong_outcomes_prints_p_values(run, panel, tmp_path):
    frame, report, rows = panel[1], tmp_path / "report.html", tmp_path / "rows.csv"
    flags = [*EFFECTS, "--low", "-1", "--high", "6", "--cov-type", "hc1", "--rows", "3"]
    flags += ["--features", "law", "--report", report, "--rows-csv", rows]
    code, text = run("guarantee", *WAGES, *flags, "--rows-of", "coefficient:law")
    assert code == 0, text
    clean = smf.ols(FORMULA, frame).fit(cov_type="HC1")
    assert f"{clean.pvalues.law:.3g}" in text.partition("Their p-values")[2].split("\n\n")[0]
    page, changed = report_in(report), frame.set_index("code")
    for row in csv.DictReader(rows.read_text().splitlines()):
        old, new = changed.wage[row["code"]], float(row["new_outcome"])
        changed.loc[row["code"], "wage"] = new
        assert new in (-1, 6) and f"{old:.7g} {new:g}" in page.text
    assert f"They take it to {smf.ols(FORMULA, changed).fit().params.law:.4g}." in page.text
    assert "It runs from -1 to 6." in page.text


def test_an_exposure_implies_poisson_and_a_difference_has_its_own_limit(run, panel):
    frame = panel[1]
    flags = ["--label", "crimes", "--include", "law", "income", "--exposure-column", "people"]
    code, text = run("audit", *flags, "--sign", "law", "--minus", "income", "--value", "0.01")
    params = smf.poisson("crimes ~ law + income", frame, exposure=frame.people).fit(disp=0).params
    text = " ".join(text.split())
    assert code == 0 and f"is {params.law - params.income:.4g}" in text
    assert "takes the coefficient of law less that of income to 0.01 or past it" in text
    assert "Exposure: people" in text


def test_a_logit_leads_with_its_coefficient_too(run, panel, tmp_path):
    flags = ["--label", "won", "--include", "law", "income", "--loss", "logistic"]
    flags += ["--regularization", "0", "--contamination", "drop", "--significance", "law"]
    code, text = run("audit", *flags, "--report", tmp_path / "report.html")
    assert code == 0, text
    value = smf.logit("won ~ law + income", panel[1]).fit(disp=0).params.law
    assert f"Clean: {value:.4g}." in report_in(tmp_path / "report.html").text


def test_regressions_are_compared_by_their_coefficients(client, panel, tmp_path):
    path, frame = panel
    options = {"outcome": "number", "include": ["law", "income"], "group_columns": ["state"]}
    shared = {"dataset_id": client.upload(path, label="wage", **options).id, "effort": "quick"}
    shared["model"] = {"loss": "least_squares", "fixed_effects": ["state"]}
    asked = [
        {"kind": "breakdown", "criterion": {"type": "significance", "feature": "law"}},
        {"kind": "guarantee", "rows": 2, "contamination": {"type": "drop"}},
        {"kind": "fit"},
    ]
    jobs = tmp_path / "jobs.jsonl"
    jobs.write_text("".join(json.dumps(each | shared) + "\n" for each in asked))
    outputs = {"--summary": "all.html", "--summary-csv": "all.csv", "--reports": "each"}
    flags = [word for flag, name in outputs.items() for word in (flag, str(tmp_path / name))]
    assert main(["submit", str(jobs), "--url", client.url, *flags]) == 0
    clean = smf.ols("wage ~ law + income + C(state)", frame).fit()
    lines = [*csv.DictReader((tmp_path / "all.csv").read_text().splitlines())]
    assert [float(line["coefficient"]) for line in lines[:2]] == pytest.approx(
        [clean.params.law] * 2
    )
    assert [line["feature"] for line in lines] == ["law", "law", ""]
    assert f"law: {clean.params.law:.4g}" in report_in(tmp_path / "all.html").text
    fitted = report_in(tmp_path / "each" / "line-3.html").text
    assert f"law {clean.params.law:.4g} {clean.bse.law:.4g} {clean.pvalues.law:.3g}" in fitted


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--outcome", "number"], "Give --sign or --significance"),
        (["--outcome", "number", "--cluster", "state"], "--cluster needs --sign or --significance"),
        ([*EFFECTS, "--sign", "law"], "Name its --loss"),
        (["--low", "0", "--contamination", "drop"], "belong to --contamination outcome"),
        (["--outcome", "number", "--significance", "law", "--value", "1"], "--value needs --sign"),
    ],
)
def test_a_mistake_names_the_flag_that_mends_it(run, flags, cure):
    code, text = run("audit", *WAGES, *flags)
    assert code == 2 and cure in text


def test_a_proved_step_reaches_back_and_no_further_than_its_count():
    def point(value, low, high):
        shown = CoefficientEstimate(value=value)
        return CurveCoefficient(shown=shown, proved_low=low, proved_high=high, p_value=None)

    points = {2: point(0.9, 0.8, 1.2), 5: point(0.6, 0.3, 1.7), 9: point(-0.1, None, None)}
    clean = CoefficientEstimate(value=1)
    (plot,) = coefficient_plots(CoefficientCurve("x", "rows", clean, points, 0, 0.05, {}, {}))
    plot.draw(axes := Figure().add_subplot())
    highs, edges, lows = axes.patches[0].get_data()
    assert np.array([lows, highs]).T.tolist() == [[0.8, 1.2], [0.3, 1.7]]
    assert edges.tolist() == [0, 2, 5]
