from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.cli import options


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.safetensors from classify.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    plugins: options.Plugins = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a network, with its preprocessing and classes, as ONNX."""
    from bandwise.workflows.export import export

    print(export(model, out, plugins=plugins, overwrite=overwrite))
