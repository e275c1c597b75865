"""What the pages share. Every text in them is escaped, and the one script is allowed by its hash."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logmine.model.time import clock
from logmine.model.words import amount, counted, visible
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases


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
    style, script = (
        files("logmine.views").joinpath(name).read_text(encoding="utf-8") for name in ("page.css", "page.js")
    )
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
