"""The `bandwise` command."""

import io
import logging
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from bandwise import __version__
from bandwise.cli import commands
from bandwise.errors import BandwiseError
from bandwise.progress import log

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bandwise {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Classify hyperspectral images. For sample files, try: bandwise example demo"""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn a user's mistake into one message and status 1."""
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours. With huge pages, PyTorch's large tensors cost far fewer page faults.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output on Windows cannot hold every class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="bandwise", obj=arguments)
    except (BandwiseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        log.removeHandler(handler)
