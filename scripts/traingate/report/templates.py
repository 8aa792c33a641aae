"""The Jinja environment of the pages in reports/."""

import base64
import hashlib
import json
import shlex
from collections.abc import Callable
from functools import cache, partial
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from traingate.records.assets import workflow_root
from traingate.records.summary import describe
from traingate.report import words
from traingate.report.accounts import place_of
from traingate.report.figures import sparkline
from traingate.report.findings import STATES, located, log_of, warnings_of
from traingate.report.heatmap import cell_class, cell_text, grid_of, layer_map
from traingate.report.scopes import rank_table, scope_lines, trainers_software, whereabouts

# Every state has a shape of its own, so that colour is never the only signal.
SYMBOLS = {
    "pass": "✓",
    "ok": "✓",
    "fail": "✕",
    "crashed": "!",
    "timeout": "!",
    "error": "?",
    "blocked": "?",
    "lost": "∅",
    "known": "≠",
    "skip": "–",
    "skipped": "–",
    "incomplete": "…",
    "damaged": "?",
}


@cache
def environment() -> Environment:
    folder = workflow_root() / "reports"
    jinja = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    script = (folder / "report.js").read_text(encoding="utf-8")
    jinja.globals.update(
        STATES=STATES,
        SYMBOLS=SYMBOLS,
        style=Markup("".join(file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.css")))),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    jinja.filters.update(
        as_json=partial(json.dumps, indent=2, ensure_ascii=False, default=str),
        cell_class=cell_class,
        cell_text=cell_text,
        clip=words.clip,
        counted=words.counted,
        describe=describe,
        duration=words.duration,
        first_lines=words.first_lines,
        grid_of=grid_of,
        layer_map=layer_map,
        rank_table=rank_table,
        scope_lines=scope_lines,
        trainers_software=trainers_software,
        whereabouts=whereabouts,
        located=located,
        log_of=log_of,
        place_of=place_of,
        prose=prose,
        last_lines=words.last_lines,
        link=relative_link,
        moment=words.moment,
        number=words.number,
        share=words.share,
        shell=shlex.join,
        short_hash=words.short_hash,
        some=words.some,
        warnings_of=warnings_of,
        sparkline=sparkline,
    )
    jinja.tests["build_name"] = lambda value: isinstance(value, words.BuildName)
    return jinja


def render(template: str, **context: object) -> str:
    return words.printable(environment().get_template(template).render(context))


def macro(template: str, name: str) -> Callable[..., Markup]:
    found: Callable[..., Markup] = getattr(environment().get_template(template).module, name)
    return found


def prose(text: str, limit: int = 2000) -> Markup:
    """
    >>> prose("<b> `traingate accept`")
    Markup('&lt;b&gt; <code>traingate accept</code>')
    """
    return Markup(words.CODE.sub(r"<code>\1</code>", str(escape(words.clip(text, limit)))))


def relative_link(path: str) -> str:
    """
    >>> relative_link("javascript:a b#c"), relative_link("//host/x")
    ('javascript%3Aa%20b%23c', 'host/x')
    """
    return quote(path.lstrip("/"), safe="/=,+", errors="replace")
