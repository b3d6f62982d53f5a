"""`bandwise datasets`"""

from typing import Annotated, Any

from typer import Argument, Option

from bandwise.cli.options import Json, print_json
from bandwise.errors import BandwiseError, unknown_name

_UNTRIED = "Download addresses come from other projects' loaders, and have not been tried."


def command(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="One data set, in full.")] = None,
    fetch: Annotated[
        bool, Option("--fetch", help="Download NAME if need be, and check its files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the public scenes that open by name."""
    from bandwise.io.datasets import DATASETS, find_dataset
    from bandwise.io.open_cube import open_cube

    if name is None:
        if fetch:
            raise BandwiseError("--fetch needs a name, such as: bandwise datasets salinas --fetch")
        (print_json if as_json else _print_all)([dataset.to_json() for dataset in DATASETS])
        return
    if (dataset := find_dataset(name)) is None:
        raise unknown_name("data set", name, (each.name for each in DATASETS))
    notes = list(dataset.labels(open_cube(dataset.name)).audit.notes) if fetch else []
    (print_json if as_json else _print_one)(dataset.to_json() | {"notes": notes})


def _size(entry: dict[str, Any]) -> str:
    return f"{entry['rows']} x {entry['columns']} x {entry['bands']}"


def _status(entry: dict[str, Any]) -> str:
    return "here" if entry["available"] and entry["access"] != "bundled" else str(entry["access"])


def _print_all(entries: list[dict[str, Any]]) -> None:
    row = "{:<18}{:<20}{:>7}{:>11}  {}".format
    print(row("Name", "Size", "Classes", "Labelled", "Files"))
    for entry in entries:
        counts = len(entry["classes"]), f"{entry['labelled_pixels']:,}"
        print(row(entry["name"], _size(entry), *counts, _status(entry)))
    print(f"\n{_UNTRIED}\nFor a scene's credit, terms and files: bandwise datasets NAME")


def _print_one(entry: dict[str, Any]) -> None:
    facts = {
        "Size": [f"{_size(entry)}, with {entry['labelled_pixels']:,} labelled pixels"],
        "Credit": [entry["credit"]],
        "Terms": [entry["terms"]],
        "Page": [entry["page"]],
        "Status": [_status(entry)],
        "Folder": [entry["folder"]],
        "Files": dict.fromkeys(" or ".join(names) for names in entry["files"]),
        "Download": entry["addresses"] and [*entry["addresses"], _UNTRIED],
        "Masks": [entry["official_masks"] or "no official split"],
        "Classes": [f"{id_:>2} {name}" for id_, name in enumerate(entry["classes"], 1)],
        "Notes": entry["notes"],
    }
    print(entry["title"])
    for heading, lines in facts.items():
        for position, line in enumerate(lines):
            print(f"  {'' if position else heading:<10}{line}")
