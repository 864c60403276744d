"""Does a regression's finding hang on a few rows?

A programme is rolled out village by village, and its effect is estimated with fixed effects and
clustered errors. This asks how many households, and how many villages, the finding rests on.

    pip install statsmodels
    python examples/published_regression.py
"""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import breakdown


def survey(villages: int = 30, years: int = 6, households: int = 4) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    village, year, _ = np.indices((villages, years, households)).reshape(3, -1)
    treated = (year >= rng.integers(1, years + 2, villages)[village]).astype(int)
    noise = rng.standard_t(3, len(year))
    income = 0.5 * treated + rng.normal(size=villages)[village] + 0.1 * year + noise
    columns = {"income": income, "treated": treated, "village": village, "year": year}
    return pd.DataFrame(columns, [f"household {number}" for number in range(len(year))])


def main() -> None:
    table, formula = survey(), "income ~ treated + C(village) + C(year)"
    fit = smf.ols(formula, table).fit(cov_type="cluster", cov_kwds={"groups": table["village"]})
    significance = {"type": "significance", "feature": "treated"}

    result = breakdown.audit(fit, criterion=significance)
    print(result, result.to_frame(), sep="\n")

    rest = table.drop(result.to_frame().index)
    again = smf.ols(formula, rest).fit(cov_type="cluster", cov_kwds={"groups": rest["village"]})
    print(f"Without those rows, statsmodels gives p = {again.pvalues['treated']:.6f}.\n")

    whole_villages = {"type": "drop", "by": "village"}
    print(breakdown.audit(fit, contamination=whole_villages, criterion=significance), end="\n\n")
    print(breakdown.guarantee(fit, rows=5, features=["treated"]))


if __name__ == "__main__":
    main()
