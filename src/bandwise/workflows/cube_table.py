"""cubes.csv: a row for each cube of a campaign, with its verdict."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.assessment import Assessment
from bandwise.data.legend import Legend
from bandwise.io.campaign import Member
from bandwise.io.read_campaign import Labelled
from bandwise.mapping.campaign import CampaignMaps
from bandwise.mapping.to_files import MapSummary
from bandwise.tables import write_csv

_FIRST = ["cube", "verdict", "confidence", "reference"]
_HELD_OUT = ["held_out_verdict", "accuracy", "labelled_pixels", "test_pixels"]
_LAST = ["pixels", "familiar_share", "corrected", "disagreement", "name", "error"]

Row = dict[str, Any]


def cube_row(member: Member, summary: MapSummary | None, legend: Legend) -> Row:
    """The verdict is the class of most pixels. A skipped cube has no figures."""
    row: Row = dict.fromkeys([*_FIRST, *_HELD_OUT, *_LAST, "shares"])
    row |= {"cube": member.entry.title, "name": member.name, "error": member.error}
    row["reference"] = member.entry.class_name
    if summary is None:
        return row
    pixels, valid = summary.pixels | {legend.unknown: summary.unknown}, max(summary.valid, 1)
    names = {entry.id: entry.name for entry in legend.with_unknown}
    verdict = max(pixels, key=pixels.__getitem__)
    return row | {
        "verdict": names[verdict],
        "confidence": summary.confidence.get(verdict, 0) / valid,
        "shares": {names[i]: n / valid for i, n in pixels.items() if n or i != legend.unknown},
        "pixels": summary.valid,
        "familiar_share": summary.familiar_share,
        "corrected": summary.corrected,
    }


def cube_rows(members: Sequence[Member], maps: CampaignMaps, legend: Legend) -> dict[Member, Row]:
    rows = {member: cube_row(member, maps.summaries.get(member), legend) for member in members}
    for line, member in enumerate(maps.summaries if maps.overlap else ()):
        rows[member]["disagreement"] = maps.overlap and maps.overlap.disagreement(line)
    return rows


def add_held_out(rows: dict[Member, Row], labelled: Labelled, assessment: Assessment) -> None:
    """What the folds' models made of each cube's labels. The map's own model has seen them."""
    scene, legend = labelled.data.ground, assessment.split.labels.legend.with_unknown
    size, cubes = len(legend), len(labelled.members)
    votes, right = np.zeros(cubes * size, np.int64), np.zeros(cubes)
    for fold in assessment.folds:
        owners, found = (
            scene.cube_numbers(fold.test.rows),
            np.searchsorted(legend.ids, fold.predicted),
        )
        votes += np.bincount(owners * size + found, minlength=len(votes))
        right += np.bincount(owners, fold.predicted == fold.test.ids, cubes)
    rows_labelled = labelled.data.labels.rows[: 0 if labelled.data.library else None]
    counts = np.bincount(scene.cube_numbers(rows_labelled), minlength=cubes)
    for member, row in rows.items():
        row["reference"] = labelled.classes[member].name if member in labelled.classes else None
        if member.error is None:
            row |= {"labelled_pixels": 0, "test_pixels": 0}
    for number, own in enumerate(votes.reshape(cubes, size)):
        row = rows[labelled.members[number]]
        row |= {"labelled_pixels": int(counts[number]), "test_pixels": int(own.sum())}
        if own.any():
            row["held_out_verdict"] = legend.names[own.argmax()]
            row["accuracy"] = float(right[number] / own.sum())


def is_cube_table(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(200).startswith(",".join(_FIRST))


def write_cube_table(path: Path, rows: Sequence[Row], *, earlier: Path | None = None) -> None:
    """The rows of an `earlier` table stay, unless their maps were replaced."""
    table: dict[str, Row] = {}
    if earlier and earlier.is_file() and is_cube_table(earlier):
        with earlier.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            table = {old.get("name", "").lstrip("'"): old for old in csv.DictReader(file)}
    for row in rows:
        cells = row | {f"share_{name}": share for name, share in (row["shares"] or {}).items()}
        table[row["name"]] = {k: round(v, 4) if type(v) is float else v for k, v in cells.items()}
    shares = dict.fromkeys(
        key for row in table.values() for key in row if str(key).startswith("share_")
    )
    held_out = [key for key in _HELD_OUT if any(row.get(key) for row in table.values())]
    columns = [*_FIRST, *held_out, *shares, *_LAST]
    write_csv(path, columns, ([row.get(key) for key in columns] for row in table.values()))
