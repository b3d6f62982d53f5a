"""Options that several commands share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Cubes = Annotated[
    list[str],
    Argument(
        metavar="CUBE...",
        help="Files, capture folders, URLs, wildcards, a data set's name or a manifest (.csv).",
    ),
]

Variable = Annotated[
    str | None, Option(metavar="NAME", help="The array to read in a MATLAB, HDF5 or NetCDF file.")
]
Axes = Annotated[
    str | None, Option(metavar="ORDER", help="The stored axis order, such as row,band,column.")
]
Exclude = Annotated[
    str | None,
    Option(metavar="BANDS", help="Bands (from 1) or wavelengths to drop: 1-4,220,1340-1460nm."),
]
AreaMask = Annotated[
    str | None,
    Option(
        "--mask",
        metavar="FILE|auto|none",
        help="A raster or polygons that limit the area; auto leaves out a belt or tray.",
    ),
]
White = Annotated[
    str | None, Option(metavar="FILE|none", help="A white reference; none keeps the counts.")
]
Dark = Annotated[str | None, Option(metavar="FILE|none", help="A dark reference.")]

LabelField = Annotated[
    str | None, Option(metavar="NAME", help="The attribute that holds the class.")
]
GroupField = Annotated[
    str | None, Option(metavar="NAME", help="The attribute whose features are held out together.")
]
Layer = Annotated[
    str | None, Option(metavar="NAME", help="The layer or array to read in the label file.")
]
Unlabelled = Annotated[
    str | None, Option(metavar="VALUE", help="The label value that is no class, or 'none'.")
]

Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; `bandwise models NAME` lists them."),
]
Prepare = Annotated[
    str | None,
    Option(metavar="STEP,...", help="snv, absorbance, smooth, derivative, continuum-removal."),
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds every random choice.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where networks run.")]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="The limit on the process's memory. [default: 2GB]")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or 'local' to start workers.")
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="Python code that registers a model."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def label_files(files: list[str] | None) -> Any:
    """All the files of an option that may be repeated, as one source of labels."""
    from bandwise.io.labels.several import Several

    return None if not files else files[0] if len(files) == 1 else Several.of_files(files)


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Values stay text: each model's settings convert them to their own types."""
    for pair in pairs or ():
        if "=" not in pair:
            raise BadParameter(f"write KEY=VALUE, not {pair!r}.", param_hint="--set")
    parts = (pair.partition("=") for pair in pairs or ())
    return {key.strip().replace("-", "_"): value.strip() for key, _, value in parts}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(map(str, row)) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(value: Any) -> None:
    import json

    print(json.dumps(value, indent=2, allow_nan=False))
