from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.cli import options
from bandwise.errors import BandwiseError


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.safetensors from classify.")],
    cubes: Annotated[
        list[str], Argument(metavar="CUBE...", help="Files, URLs, wildcards or data sets' names.")
    ],
    out: Annotated[
        Path,
        Option(metavar="PATH", help="A .tif, .hdr, .png or .gpkg; a folder for several cubes."),
    ],
    format: Annotated[
        str | None,
        Option(metavar="tif|hdr|png|gpkg", help="The format of maps in a folder. [default: tif]"),
    ] = None,
    confidence: Annotated[
        bool, Option("--confidence", help="Also write NAME-confidence.tif.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write NAME-probabilities.tif, a band per class.")
    ] = False,
    min_pixels: Annotated[
        int,
        Option(metavar="N", min=1, help="The minimum mapping unit: smaller regions are merged."),
    ] = 1,
    adapt: Annotated[
        str,
        Option(metavar="auto|never", help="Correct a cube's light where the evidence allows it."),
    ] = "auto",
    variable: options.Variable = None,
    axes: options.Axes = None,
    exclude: options.Exclude = None,
    mask: options.AreaMask = None,
    tile_size: Annotated[
        int | None,
        Option(metavar="N", min=1, help="A tile's longest side. [default: from --memory]"),
    ] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Map cubes with a saved model. The same command continues an interrupted run."""
    from bandwise.workflows.predict import predict

    results = predict(
        model,
        cubes,
        out,
        format=format,
        confidence=confidence,
        probabilities=probabilities,
        min_pixels=min_pixels,
        adapt=adapt,
        variable=variable,
        axes=axes,
        exclude=exclude,
        mask=mask,
        tile_size=tile_size,
        memory=memory,
        scheduler=scheduler,
        device=device,
        plugins=plugins,
        overwrite=overwrite,
    )
    for result in results:
        if not result.error:
            print(*result.outputs.paths, sep="\n")
    if failed := [result.source for result in results if result.error]:
        raise BandwiseError(
            f"{len(failed)} of {len(results)} cubes could not be mapped: {', '.join(failed)}. "
            "Mend them and run the same command; it skips the finished maps."
        )
