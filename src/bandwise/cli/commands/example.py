from pathlib import Path
from typing import Annotated

from typer import Argument

from bandwise.cli import options


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder for the files.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Write sample files to follow the guides with: a flight, labels, a survey and captures."""
    from bandwise.workflows.example import example
    from bandwise.workflows.provenance import shell_command

    flight, fields, reference, area = map(str, example(folder, overwrite=overwrite))
    result = folder / "result"
    inputs = [flight, "--labels", fields, "--mask", area]
    print("Wrote the sample files. Map the flight, then check the map:")
    print(" ", shell_command(["classify", *inputs, "--out", str(result)]))
    print(" ", shell_command(["evaluate", str(result / "map.tif"), "--labels", reference]))
