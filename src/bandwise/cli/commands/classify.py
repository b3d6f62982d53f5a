from pathlib import Path
from typing import Annotated

from typer import Context, Option

from bandwise.cli import options


def command(
    context: Context,
    cubes: options.Cubes,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the map and the report.")],
    labels: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="Polygons, points, a class raster or a spectral library. Repeat it for more.",
        ),
    ] = None,
    label_field: options.LabelField = None,
    test_labels: Annotated[
        list[str] | None, Option(metavar="FILE", help="Test on these, and train on --labels alone.")
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="RULE", help="spatial, spatial:5, cube, disjoint:13, random:10% or random:10."
        ),
    ] = None,
    group_field: options.GroupField = None,
    gap: Annotated[
        int | None,
        Option(metavar="PIXELS", min=0, help="Groups of one class this close count as one."),
    ] = None,
    model: Annotated[str, Option(metavar="NAME", help="See `bandwise models`.")] = "auto",
    settings: options.Settings = None,
    prepare: options.Prepare = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write every class's probability.")
    ] = False,
    layer: options.Layer = None,
    unlabelled: options.Unlabelled = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    exclude: options.Exclude = None,
    mask: options.AreaMask = None,
    white: options.White = None,
    dark: options.Dark = None,
    plugins: options.Plugins = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train, assess and map one cube or many, and write a report."""
    from bandwise.workflows.classify import classify
    from bandwise.workflows.provenance import shell_command

    result = classify(
        cubes,
        options.label_files(labels),
        out=out,
        test_labels=options.label_files(test_labels),
        label_field=label_field,
        group_field=group_field,
        layer=layer,
        unlabelled=unlabelled,
        split=split,
        gap=gap,
        model=model,
        settings=options.parse_settings(settings),
        prepare=prepare,
        variable=variable,
        axes=axes,
        exclude=exclude,
        mask=mask,
        white=white,
        dark=dark,
        scheduler=scheduler,
        plugins=plugins,
        seed=seed,
        device=device,
        memory=memory,
        probabilities=probabilities,
        overwrite=overwrite,
        command=shell_command(context.obj),
    )
    print(result)
