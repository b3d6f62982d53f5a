"""HTML pages that open offline. Every value is escaped."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bandwise import __version__
from bandwise.data.legend import Colour
from bandwise.report import words


def _css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


_TEMPLATES = Environment(
    loader=PackageLoader("bandwise.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "area_places": words.area_places,
    "count": "{:,.0f}".format,
    "css": _css,
    "file_name": words.file_name,
    "percent": words.percent,
    "share": "{:.3%}".format,
    "span": words.span,
}


@cache
def _viewer_script() -> tuple[str, str]:
    """The one script that a page may run, and the digest by which its policy allows that."""
    text = (files("bandwise.report") / "templates/viewer.js").read_text(encoding="utf-8")
    return text, base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


_TEMPLATES.globals |= {"viewer_script": _viewer_script, "words": words}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, **values)
