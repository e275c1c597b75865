"""What the pages share. Every text in them is escaped, and the one script is allowed by its hash."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from urllib.parse import quote

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logmine.model.time import clock
from logmine.model.words import amount, counted, visible
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases

# They make one script, in this order.
_SCRIPTS = ("morph.js", "lists.js", "hosts.js", "page.js", "live.js")


def anchor(cluster: str | None, name: str, scheduler: str) -> str:
    """Return an app's anchor, which is the same in every page."""
    suffix = "" if scheduler == next(iter(SCHEDULERS)) else f":{scheduler}"
    return f"app:{quote(visible(cluster or ''), safe='')}:{quote(visible(name))}{suffix}"


def _text_of(name: str) -> str:
    return files("logmine.views").joinpath(name).read_text(encoding="utf-8")


def _in_script(value: object) -> Markup:
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("logmine.views", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    style, script = _text_of("page.css"), "".join(map(_text_of, _SCRIPTS))
    environment.globals |= {
        "say": phrases,
        "schedulers": SCHEDULERS,
        "amount": amount,
        "clock": clock,
        "counted": counted,
        "in_script": _in_script,
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    }
    return environment


def filled(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
