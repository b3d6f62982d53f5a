"""`bandwise info`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bandwise.cli import options


def command(
    cubes: options.Cubes,
    labels: Annotated[list[str] | None, Option(metavar="FILE", help="Labels to audit.")] = None,
    label_field: options.LabelField = None,
    group_field: options.GroupField = None,
    layer: options.Layer = None,
    unlabelled: options.Unlabelled = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    exclude: options.Exclude = None,
    mask: options.AreaMask = None,
    white: options.White = None,
    dark: options.Dark = None,
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the labels over a colour composite.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Show what was understood of cubes and their labels, before any training."""
    from bandwise.workflows.info import info

    facts = info(
        cubes,
        options.label_files(labels),
        label_field=label_field,
        group_field=group_field,
        layer=layer,
        unlabelled=unlabelled,
        variable=variable,
        axes=axes,
        exclude=exclude,
        mask=mask,
        white=white,
        dark=dark,
        preview=preview,
        overwrite=overwrite,
    )
    if as_json:
        options.print_json(facts)
        return
    (_print_campaign if "cubes" in facts else _print_cube)(facts)
    if facts["labels"]:
        _print_labels(facts["labels"])
    if preview:
        print(f"\nWrote {preview}")


def _grid(facts: dict[str, Any]) -> str:
    import math

    if not facts["transform"]:
        return "not georeferenced"
    a, b, x, d, e, y = facts["transform"]
    parts = ["no CRS"]
    if facts["crs"]:
        from pyproj import CRS

        crs = CRS(facts["crs"])
        code = crs.to_epsg()
        parts = [f"{CRS(code).name} (EPSG:{code})" if code else crs.name]
    parts.append(f"pixels of {math.hypot(a, d):.6g} x {math.hypot(b, e):.6g}")
    parts.append(f"first corner at ({x:.10g}, {y:.10g})")
    if b or d:
        parts.append(f"rotated {math.degrees(math.atan2(d, a)):.4g} degrees")
    elif e > 0:
        parts.append("south up")
    return ", ".join(parts)


def _print_cube(facts: dict[str, Any]) -> None:
    centres = [centre for centre in facts["wavelengths_nm"] or () if centre]
    scaled = "" if facts["scale"] == 1 else f", scaled by {facts['scale']:g}"
    declared = "" if facts["nodata"] is None else f" (declared value {facts['nodata']})"
    about = "about " if facts["sampled"] else ""
    lines = {
        "Size": f"{facts['rows']} rows x {facts['columns']} columns x {facts['bands']} bands",
        "Values": f"{facts['data_type']}{scaled}",
        "Grid": _grid(facts),
        "Wavelengths": f"{min(centres):.1f} to {max(centres):.1f} nm" if centres else "not stated",
        "Used bands": facts["used_bands"],
        "No-data": f"{about}{100 * facts['nodata_share']:.1f} % of pixels{declared}",
    }
    print(facts["name"])
    for heading, line in lines.items():
        print(f"  {heading:<13}{line}")
    for note in facts["notes"]:
        print(f"  {note}")


def _print_campaign(facts: dict[str, Any]) -> None:
    rows = [
        (
            cube["name"],
            f"{cube['rows']} x {cube['columns']} x {cube['bands']}",
            cube["used_bands"],
            f"{100 * cube['nodata_share']:.0f} %",
            f"{cube['labels']['pixels']:,}" if cube["labels"] else "none",
            _grid(cube).partition(", first corner")[0],
        )
        for cube in facts["cubes"]
        if not cube["error"]
    ]
    options.print_table(("Cube", "Size", "Used bands", "No-data", "Labelled", "Grid"), rows)
    for cube in facts["cubes"]:
        if cube["error"]:
            print(f"Skipped {cube['name']}. {cube['error']}")
    for note in facts["notes"]:
        print(note)


def _print_labels(labels: dict[str, Any]) -> None:
    classes = labels["classes"]
    print(f"\n{labels['name']}: {labels['pixels']:,} pixels in {len(classes)} classes")
    width = max(len("Class"), *(len(entry["name"]) for entry in classes))
    print(f"  {'Id':>5}  {'Class':<{width}}  {'Pixels':>10}  {'Groups':>7}")
    for entry in classes:
        counts = f"{entry['pixels']:>10,}  {entry['groups']:>7,}"
        print(f"  {entry['id']:>5}  {entry['name']:<{width}}  {counts}")
    for note in labels["notes"]:
        print(f"  {note}")
