import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from bandwise.cli import options
from bandwise.errors import import_extra
from bandwise.progress import log


def command(
    cubes: options.Cubes,
    labels: Annotated[
        Path, Option(metavar="FILE.gpkg", help="Where the labels are kept. It is made if need be.")
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Where Finish writes. [default: a new folder beside the labels]"
        ),
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, show_default=False, help="[default: a free one]")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    label_field: options.LabelField = None,
    layer: options.Layer = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    exclude: options.Exclude = None,
    mask: options.AreaMask = None,
    white: options.White = None,
    dark: options.Dark = None,
) -> None:
    """Draw labels in the browser, and watch the map change."""
    import_extra("nicegui", "label", "The labelling page")
    from bandwise.app.server import serve
    from bandwise.app.session import Session

    # The address is the first line of output, and the page shows the rest.
    log.setLevel(logging.ERROR)
    session = Session.open(
        cubes,
        labels,
        out,
        label_field=label_field,
        layer=layer,
        variable=variable,
        axes=axes,
        exclude=exclude,
        mask=mask,
        white=white,
        dark=dark,
    )

    def ready(address: str) -> None:
        print(f"Open {address}")
        print(f"Every change is saved to {labels}. Press Ctrl-C to stop.", flush=True)

    serve(session, port, ready, browser=not no_browser)
