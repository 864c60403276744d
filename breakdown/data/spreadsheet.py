"""Users' text as a cell of a CSV file, which a spreadsheet must not run."""

import re

_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
_FORMULA_STARTS = tuple("=+-@＝＋－＠'")


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    is_risky = text.startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text)
    return "'" + text if is_risky else text


def csv_field(text: str) -> str:
    # Where the usual separator is the semicolon, spreadsheets split at that too.
    text = re.sub(r";(?=\s*[=+\-@])", ";'", _as_text(text))
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text
