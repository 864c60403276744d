"""The dropped rows that overturn published regressions, beside what ACRE proves."""

import gzip
import io
import time
from typing import NamedTuple

import polars as pl

from benchmarks.rig.in_process import run
from benchmarks.rig.measuring import add_effort, alone, parser_of, peak_bytes, print_table
from benchmarks.rig.tables import public_file
from breakdown.api_schemas.datasets import FileOptions
from breakdown.jobs.running import LocalContext
from breakdown.service.tables.encode import encode
from breakdown.service.tables.formats import read_file
from breakdown.service.tables.limits import TableLimits

COLUMNS = ["table", "rows", "bracket", "ACRE", "processor s", "peak GB"]


class Finding(NamedTuple):
    """Least squares, and the sign of its first term. `a:b` is a product of two columns."""

    file: str
    outcome: str
    terms: str
    fixed_effects: str = ""
    acre: int | str = "—"
    """The bound that the code of Rubinstein and Hopkins gives on the same file."""
    criterion: tuple[tuple[str, str], ...] = (("type", "sign"),)


def _trial(country, acre="—"):
    return Finding(f"microcredit_{country}.csv", "profit", "treatment", acre=acre)


def _cash(file, acre):
    terms = "treatment avg_shock hhhage yycali_1 indice hectareas vhhnum"
    return Finding(file, "Cind", terms, "hhhsex p16 hhhalpha hhhspouse region_1", acre)


_GEOGRAPHY = "rugged diamonds soil tropical dist_coast"
_IN_AFRICA = " ".join(f"{column}:cont_africa" for column in _GEOGRAPHY.split())
_RUGGED = Finding("rugged.csv", "log_gdp", f"{_IN_AFRICA} {_GEOGRAPHY} cont_africa")
SATURATED = {
    "microcredit, Bosnia": _trial("bosnia", 13),
    "microcredit, Ethiopia": _trial("ethiopia"),
    "microcredit, India": _trial("india"),
    "microcredit, Mexico": _trial("mexico"),
    "microcredit, Mongolia": _trial("mongolia", 15),
    "Card and Krueger": Finding("card_krueger.csv", "delta", "nj", acre=9),
}
CONTROLLED = {
    "eubank": Finding(
        "eubank.csv",
        "st_icpsr_MI_rate_black",
        "vra2_x_post1965 st_census_urban_perc",
        "state year",
        13,
    ),
    "nightlights": Finding(
        "nightlights.csv", "lngdp14", "lndn13_fiw fiw fiw2 lndn13", "year countrycode", 29
    ),
    "cash_nonpoor_t9": _cash("cash_nonpoor_t9.csv", 14),
    "cash_poor_t10": _cash("cash_poor_t10.csv.gz", "out of memory"),
    "tsetse": Finding(
        "tsetse.csv",
        "animals",
        "TSI prop_tropics meantemp meanrh itx malaria_index coast river lon abslat meanalt SI",
        acre=16,
    ),
    "rugged": _RUGGED,
    "rugged, significance with HC1": _RUGGED._replace(
        criterion=(("type", "significance"), ("cov_type", "HC1"))
    ),
}


def _uploaded(finding):
    path, groups = public_file(f"regression/{finding.file}"), finding.fixed_effects.split()
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    frame, terms = pl.read_csv(content, infer_schema_length=None), finding.terms.split()
    for first, _, second in (term.partition(":") for term in terms if ":" in term):
        frame = frame.with_columns((pl.col(first) * pl.col(second)).alias(f"{first}:{second}"))
    content = frame.select(finding.outcome, *terms, *groups).drop_nulls().write_csv().encode()
    options = FileOptions(
        label=finding.outcome, outcome="number", include=terms, group_columns=groups
    )
    cells = read_file(io.BytesIO(content), options, [finding.outcome], TableLimits())
    table = encode(cells, options, TableLimits())
    table.dataset.id = "table"
    return table


def bracket_of(finding, effort="standard"):
    return run(
        "breakdown",
        LocalContext(_uploaded(finding)),
        model={"loss": "least_squares", "fixed_effects": finding.fixed_effects.split()},
        contamination={"type": "drop"},
        criterion=dict(finding.criterion, feature=finding.terms.split()[0]),
        effort=effort,
    )


def measured(finding, effort="standard"):
    """The result, the processor seconds from the file to it, and the process's peak bytes."""
    started = time.process_time()
    result = bracket_of(finding, effort)
    return result, time.process_time() - started, peak_bytes()


def _line(name, finding, effort):
    result, seconds, peak = alone(measured, finding, effort)
    bracket = f"{result.rows_lower}–{result.rows_upper}"
    rows = f"{result.n_rows:,}"
    return name, rows, bracket, finding.acre, f"{seconds:.1f}", f"{peak / 1e9:.2f}"


def saturated(effort):
    print_table(COLUMNS, (_line(*each, effort) for each in SATURATED.items()))


def controlled(effort):
    print_table(COLUMNS, (_line(*each, effort) for each in CONTROLLED.items()))


def main(arguments):
    parser = parser_of("regressions", [saturated, controlled])
    add_effort(parser)
    chosen = parser.parse_args(arguments)
    for part in chosen.parts:
        part(chosen.effort)
    return 0
