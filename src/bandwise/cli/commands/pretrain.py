from pathlib import Path
from typing import Annotated

from typer import Option

from bandwise.cli import options
from bandwise.errors import BandwiseError


def command(
    cubes: options.Cubes,
    out: Annotated[Path, Option(metavar="FILE.safetensors", help="The weights to write.")],
    model: Annotated[str, Option(metavar="NAME", help="A network that can pretrain.")] = "hsimae",
    settings: options.Settings = None,
    prepare: options.Prepare = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    memory: options.Memory = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    exclude: options.Exclude = None,
    mask: options.AreaMask = None,
    white: options.White = None,
    dark: options.Dark = None,
    plugins: options.Plugins = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a network on unlabelled cubes, for --set weights=FILE to start from."""
    given = {key: value for key, value in locals().items() if key != "settings"}
    from bandwise.workflows.pretrain import pretrain

    own = options.parse_settings(settings)
    if taken := sorted(own.keys() & given.keys()):
        raise BandwiseError(f"{taken[0]} is an option, and no setting. Pass --{taken[0]}.")
    print(pretrain(**given, **own))
