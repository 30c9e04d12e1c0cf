"""Render a page's JSON document as self-contained HTML."""

import base64
import hashlib
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from whyred.ci.grouping import grouped
from whyred.ci.triage import render
from whyred.ci.triage.model import short
from whyred.core.text import count, duration, percent, plain
from whyred.diagnosis.document import decode_diagnosis
from whyred.diagnosis.registry import BY_NAME
from whyred.diagnosis.render import report
from whyred.diagnosis.render.comment import headline
from whyred.forge.bot.model import REVERT_CLASSES
from whyred.frontends.web import charts, columns
from whyred.trials.model.conditions import size_in_words

AGES = (("d", 86400), ("h", 3600), ("min", 60))


def page(name: str, **values: Any) -> bytes:
    text = _templates().get_template(f"{name}.html").render(values)
    return text.encode(errors="backslashreplace")


@cache
def content_policy() -> str:
    """Return a Content Security Policy that allows only our own style and script."""

    def allowed(name: str) -> str:
        digest = hashlib.sha256(_asset(name).encode()).digest()
        return f"'sha256-{base64.b64encode(digest).decode()}'"

    return (
        f"default-src 'none'; style-src {allowed('page.css')}; script-src {allowed('page.js')}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


@cache
def _asset(name: str) -> str:
    return (resources.files("whyred.frontends.web") / "templates" / name).read_text("utf-8")


@cache
def _templates() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.PackageLoader("whyred.frontends.web"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: "" if value is None else value,
    )
    filters: dict[str, Callable[..., Any]] = {
        "short": short,
        "plain": plain,
        "breakable": lambda test: Markup("::<wbr>").join(plain(test).split("::")),
        # A parser of HTML would turn a bare carriage return into a line feed.
        "exact": lambda text: escape(text).replace("\r", Markup("&#13;")),
        "counted": count,
        "thousands": "{:,}".format,
        "duration": duration,
        "percent": percent,
        "size": size_in_words,
        "span": _span,
        "age": _age,
        "moment": lambda at: f"{datetime.fromtimestamp(min(at, 2**37), UTC):%Y-%m-%d %H:%M} UTC",
        "quoted": lambda text: quote(str(text), safe="", errors="replace"),
        "as_diagnosis": decode_diagnosis,
        "headline": headline,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    }
    found.filters |= filters
    found.tests["web"] = lambda url: str(url).startswith(("https://", "http://"))
    found.globals |= {
        "style": Markup(_asset("page.css")),
        "script": Markup(_asset("page.js")),
        "policy": content_policy(),
        "charts": charts,
        "column_groups": columns.groups,
        "short_names": columns.shortened,
        "alike": _alike,
        "CLASSES": render.TITLES,
        "NEXT": {name: cause.advice for name, cause in BY_NAME.items()},
        "STOPPED": report.STOPPED,
        "SEPARATE_FINDING": report.SEPARATE_FINDING,
        "REVERTS": REVERT_CLASSES,
    }
    return found


def _alike(rows: list[dict[str, Any]], *keys: str) -> list[list[dict[str, Any]]]:
    """Group the rows that agree in those keys, as the jobs of a matrix often do."""
    return list(grouped(rows, lambda row: repr([row[key] for key in keys])).values())


def _span(seconds: float) -> str:
    whole = (f"{seconds / each:.0f} {unit}" for unit, each in AGES if seconds >= 2 * each)
    return next(whole, f"{seconds:.0f} s")


def _age(at: float) -> str:
    return "just now" if (seconds := time.time() - at) < 120 else f"{_span(seconds)} ago"
