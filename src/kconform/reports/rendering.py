"""The templates. Whatever they print is escaped: for HTML in pages, for Markdown in summaries."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_eval_context, select_autoescape
from jinja2.nodes import EvalContext
from markupsafe import Markup

from kconform import __version__, text
from kconform.reports.columns import headline
from kconform.reports.rows import FIGURES, pairs
from kconform.reports.statuses import BADGES
from kconform.reports.timings import duration, rate

_FOLDER = Path(__file__).with_name("templates")


@pass_eval_context
def _finalize(context: EvalContext, value: object) -> object:
    return value if context.autoescape else text.markdown(value)


def _inline(*names: str) -> Markup:
    return Markup("\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in names))


def _short_dtype(dtype: str) -> str:
    return dtype.replace("bfloat", "bf").replace("float", "fp")


def _link(section: str, **filters: object) -> str:
    """The page keeps its whole state in the address, after the "#"."""
    return f"#{section}?{urlencode(filters, safe=':')}"


def _script_hash(script: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


templates = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=select_autoescape(["html.j2"]),
    finalize=_finalize,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
templates.globals.update(inline=_inline, link=_link, version=__version__, FIGURES=FIGURES, BADGES=BADGES)
templates.filters.update(
    counted=text.count,
    duration=duration,
    figure=text.figure,
    headline=headline,
    listed=text.listed,
    one_line=text.one_line,
    pairs=pairs,
    rate=rate,
    script_hash=_script_hash,
    short_dtype=_short_dtype,
    thousands="{:,}".format,
)
