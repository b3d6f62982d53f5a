"""HTML pages that open offline. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bandwise import __version__
from bandwise.data.legend import Colour
from bandwise.report.words import percent


def _css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


_TEMPLATES = Environment(
    loader=PackageLoader("bandwise.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"percent": percent, "count": "{:,.0f}".format, "css": _css}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, **values)
