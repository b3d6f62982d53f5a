from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.cli import options


def command(
    class_map: Annotated[Path, Argument(metavar="MAP", help="A raster of class ids.")],
    out: Annotated[Path, Option(metavar="FILE.gpkg", help="The GeoPackage for the points.")],
    standard_error: Annotated[
        float, Option(metavar="FRACTION", help="The target for overall accuracy's standard error.")
    ] = 0.02,
    expected_accuracy: Annotated[
        float, Option(metavar="FRACTION", help="A guess at the map's accuracy, to size the sample.")
    ] = 0.8,
    points: Annotated[
        int | None, Option(metavar="N", help="The number of points, instead of a target.")
    ] = None,
    min_per_class: Annotated[int, Option(metavar="N", help="Points for a rare class.")] = 30,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Draw stratified random points at which to check a map."""
    from bandwise.report.map_checks import sample_text
    from bandwise.workflows.sample import sample

    result = sample(
        class_map,
        out,
        standard_error=standard_error,
        expected_accuracy=expected_accuracy,
        points=points,
        min_per_class=min_per_class,
        seed=seed,
        overwrite=overwrite,
    )
    if as_json:
        options.print_json(result)
    else:
        print(sample_text(result, out))
