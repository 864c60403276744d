"""What a report is made of, and the page that holds it. All text is escaped on the way in."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic import BaseModel

from breakdown.api_schemas.estimators import NamedEstimator, trained_in
from breakdown.reports import CONTENT_POLICY
from breakdown.reports.drawing import Plot, svg
from breakdown.reports.wording import printable

_MOST_OPEN_CHARACTERS, _MOST_CHARACTERS = 1500, 30_000
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+\d.e,\s]+\]")
# Users' own text stands in quotes, and keeps its backticks.
_QUOTED_OR_FIELD = re.compile(r"""(?<!\w)'[^']*'(?!\w)|“[^”]*”|`([\w.=-]+)`""")


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Finding:
    """A number, and how far it can be trusted."""

    standing: Literal["proved", "estimated", "shown", "random"]
    figure: str
    meaning: str


@dataclass(frozen=True)
class Findings:
    items: Sequence[Finding]


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    most: int = 200
    wordy: bool = False
    """Its cells are words more than figures, so they start at the left and may wrap."""
    n_rows: int | None = None
    """Given if `rows` has only the first of them."""
    caption: str = ""
    stacked: bool = False
    """On a narrow screen, each row's first cell gets a line of its own, above the others."""


@dataclass(frozen=True)
class RowNames:
    intro: str
    names: Sequence[str | int]
    most: int = 150


@dataclass(frozen=True)
class Plots:
    items: Sequence[Plot]


@dataclass(frozen=True)
class Folded:
    """Detail that stays closed until it is asked for."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


@dataclass(frozen=True)
class Code:
    text: str


Block = Text | Bullets | Findings | Grid | RowNames | Plots | Folded | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Body:
    """`lead` follows the verdict at once. The sections give the rows, then the plots."""

    title: str
    lead: Sequence[Block] = ()
    sections: Sequence[Section] = ()
    verdict: str | None = None
    verdict_reason: str | None = None


@dataclass(frozen=True)
class Page:
    body: Body
    about: str
    summary: str
    warnings: Sequence[str]
    reproduce: Sequence[Block]
    footer: Sequence[str] = field(default_factory=list)

    def html(self) -> str:
        return _TEMPLATES.get_template("report.html").render(page=self, policy=CONTENT_POLICY)


def request_block(request: BaseModel) -> Block:
    fields = request.model_dump(mode="json", exclude_none=True)
    if getattr(request, "max_cost", 0) is None:
        fields["max_cost"] = None  # It lifts the limit, whereas any other null is the default.
    models = getattr(request, "models", None) or [getattr(request, "model", None)]
    each = fields.get("models", [fields.get("model")])
    for model, written in [(request, fields), *zip(models, each, strict=True)]:
        if isinstance(named := trained_in(model), NamedEstimator):
            # Here a null may differ from the default.
            written.get("vote", written)["params"] = named.params.model_dump(exclude_defaults=True)
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    return long_code(_LIST_OF_NUMBERS.sub(lambda found: " ".join(found[0].split()), text))


def long_code(text: str) -> Block:
    """A scaling has two constants for each feature, which would bury the rest of the page."""
    if len(text) > _MOST_CHARACTERS:
        return Text("This is too long to print. The job's JSON holds it in full.")
    if len(text) > _MOST_OPEN_CHARACTERS:
        return Folded(f"In full ({len(text):,} characters)", [Code(text)])
    return Code(text)


def _prose(text: str) -> Markup:
    """Messages put a field's name in backticks, which a page sets as code."""
    text, pieces, done = printable(text), [], 0
    for found in _QUOTED_OR_FIELD.finditer(text):
        if found[1]:
            pieces += [text[done : found.start()], Markup("<code>{}</code>").format(found[1])]
            done = found.end()
    return Markup().join([*pieces, text[done:]])


_TEMPLATES = Environment(
    loader=PackageLoader("breakdown.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "kind": lambda block: type(block).__name__,
    "plain": printable,
    "prose": _prose,
    "svg": lambda plot: Markup(svg(plot)),
}
