"""How a run came about, fit to be shown to someone else."""

import os
import platform
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from bandwise import __version__
from bandwise.io.cubes.gdal import public


def versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "scikit-learn", "numba", "torch", "rasterio")
    return {
        "bandwise": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in libraries},
    }


def shell_command(arguments: Iterable[str]) -> str:
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quote(["bandwise", *map(public, arguments)])


def python_call(function: str, arguments: Mapping[str, Any]) -> str:
    """An array or another object appears as the name of its parameter."""

    def shown(name: str, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return repr(public(os.fspath(value)))
        return repr(value) if isinstance(value, int | float | dict) else name

    given = (f"{k}={shown(k, v)}" for k, v in arguments.items() if v is not None and v is not False)
    return f"bandwise.{function}({', '.join(given)})"
