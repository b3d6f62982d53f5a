from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.cli import options


def command(
    class_map: Annotated[Path, Argument(metavar="MAP", help="A raster of class ids.")],
    out: Annotated[
        Path | None,
        Option(metavar="TABLE.csv|.gpkg", help="The table's file. Without one, it is printed."),
    ] = None,
    zones: Annotated[
        Path | None, Option(metavar="FILE", help="A vector file of parcels or other zones.")
    ] = None,
    zone_field: Annotated[
        str | None, Option(metavar="NAME", help="The attribute that names each zone.")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer to read in the file of zones.")
    ] = None,
    objects: Annotated[
        bool, Option("--objects", help="Take each connected region of mapped pixels as a zone.")
    ] = False,
    min_pixels: Annotated[int, Option(metavar="N", min=1, help="Leave out smaller objects.")] = 1,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Give the area of each class: in each zone, in each object, or on the whole map."""
    from bandwise.workflows.tabulate import tabulate

    rows = tabulate(
        class_map,
        out,
        zones=zones,
        zone_field=zone_field,
        layer=layer,
        objects=objects,
        min_pixels=min_pixels,
        overwrite=overwrite,
    )
    if as_json:
        options.print_json(rows)
    elif out:
        print(out)
    elif rows:
        cells = (["" if value is None else value for value in row.values()] for row in rows)
        options.print_table(list(rows[0]), cells)
