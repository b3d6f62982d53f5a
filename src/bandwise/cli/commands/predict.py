from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.cli import options
from bandwise.errors import BandwiseError


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.safetensors from classify.")],
    cubes: options.Cubes,
    out: Annotated[
        Path,
        Option(metavar="PATH", help="A .tif, .hdr, .png or .gpkg; a folder for several cubes."),
    ],
    mosaic: Annotated[
        bool, Option("--mosaic", help="Join the maps: into --out, or into map.tif in that folder.")
    ] = False,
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
    white: options.White = None,
    dark: options.Dark = None,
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
    from bandwise.data.matching import listed
    from bandwise.workflows.predict import predict

    results = predict(
        model,
        cubes,
        out,
        mosaic=mosaic,
        format=format,
        confidence=confidence,
        probabilities=probabilities,
        min_pixels=min_pixels,
        adapt=adapt,
        variable=variable,
        axes=axes,
        exclude=exclude,
        mask=mask,
        white=white,
        dark=dark,
        tile_size=tile_size,
        memory=memory,
        scheduler=scheduler,
        device=device,
        plugins=plugins,
        overwrite=overwrite,
    )
    written = (own for r in results if not r.error for own in (r.mosaic, r.outputs) if own)
    for outputs in dict.fromkeys(written):
        print(*outputs.paths, sep="\n")
    if failed := [result.source for result in results if result.error]:
        again = " with --overwrite." if mosaic else "; it skips the finished maps."
        raise BandwiseError(
            f"{len(failed)} of {len(results)} cubes could not be mapped: {listed(failed)}. "
            f"Mend them and run the same command{again}"
        )
