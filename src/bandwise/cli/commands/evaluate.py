from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.cli import options


def command(
    class_map: Annotated[Path, Argument(metavar="MAP", help="A raster of class ids.")],
    labels: Annotated[
        list[str],
        Option(metavar="FILE", help="Reference labels, or the points that `sample` drew."),
    ],
    other_map: Annotated[
        Path | None, Argument(metavar="[OTHER_MAP]", help="A map to compare by McNemar's test.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="PAGE.html", help="Also write the figures as a page.")
    ] = None,
    label_field: options.LabelField = None,
    group_field: options.GroupField = None,
    layer: options.Layer = None,
    unlabelled: options.Unlabelled = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Check a map against labels that did not train it."""
    from bandwise.progress import log
    from bandwise.report.map_checks import evaluation_text
    from bandwise.workflows.evaluate import evaluate

    result = evaluate(
        class_map,
        options.label_files(labels),
        other_map,
        label_field=label_field,
        group_field=group_field,
        layer=layer,
        unlabelled=unlabelled,
        seed=seed,
        report=report,
        overwrite=overwrite,
    )
    for note in result["notes"]:
        log.info(note)
    if as_json:
        options.print_json(result)
    else:
        print(evaluation_text(result) + (f"\n\nReport: {report}" if report else ""))
