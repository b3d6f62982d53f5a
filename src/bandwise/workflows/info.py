"""What was understood of a cube and its labels, before any training."""

from pathlib import Path
from typing import Any

from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs
from bandwise.io.datasets import find_dataset
from bandwise.io.open_cube import open_cube


def info(
    cube: Any,
    labels: Any = None,
    *,
    label_field: str | None = None,
    group_field: str | None = None,
    layer: str | None = None,
    unlabelled: str | float | None = None,
    preview: PathLike | None = None,
    overwrite: bool = False,
    **cube_options: Any,
) -> dict[str, Any]:
    """`Cube.describe()`, with the label audit under "labels". A data set brings its own labels.

    `preview` names a PNG file in which to draw the labels over a colour composite.
    """
    picture = None if preview is None else Path(preview)
    if picture and picture.suffix.lower() != ".png":
        raise BandwiseError(f"The preview is a PNG picture, so end the name {picture} with .png.")
    opened = open_cube(cube, **cube_options)
    if labels is None and find_dataset(cube):
        labels = cube
    if picture:
        named = [Path(labels)] if isinstance(labels, str | Path) else []
        check_outputs([picture], [*opened.files, *named], overwrite=overwrite)
    facts, read = opened.describe(), None
    if labels is not None:
        from bandwise.io.read_labels import read_labels

        read = read_labels(
            labels,
            opened,
            label_field=label_field,
            group_field=group_field,
            layer=layer,
            unlabelled=unlabelled,
        )
    if picture:
        from bandwise.report.preview import write_preview

        write_preview(picture, opened, read)
    return facts | {"labels": None if read is None else read.summary()}
