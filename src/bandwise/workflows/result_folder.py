"""The files that `classify` writes, and those of an earlier run that they replace."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from bandwise.assess.folds import Folds
from bandwise.io.campaign import OUTPUT_ENDS, Campaign, Member
from bandwise.mapping.formats import files_of
from bandwise.mapping.mosaic_grid import natural_mosaic
from bandwise.mapping.output_plan import CUBE_TABLE
from bandwise.mapping.sparse import write_sparse
from bandwise.mapping.to_files import Outputs
from bandwise.report.classification import SPLIT_LEGEND

_FILES = ("model.safetensors", "metrics.json", "report.html", "held-out.csv")


def _outputs(folder: Path, name: str | None, probabilities: bool) -> Outputs:
    """Those of one of several cubes or, with no name, of a lone cube or a mosaic."""
    paths = [folder / f"{layer}.tif" for layer in ("map", "confidence", "probabilities")]
    if name:
        paths = [folder / "maps" / f"{name}{end}.tif" for end in OUTPUT_ENDS]
    return Outputs(*paths[: 3 if probabilities else 2])


def map_outputs(
    folder: Path, campaign: Campaign, probabilities: bool
) -> tuple[dict[Member, Outputs], Outputs | None]:
    """Each cube's, and their mosaic's if they make one."""
    whole, members = _outputs(folder, None, probabilities), campaign.usable
    if not campaign.several:
        return {members[0]: whole}, None
    own = {member: _outputs(folder, member.name, probabilities) for member in members}
    return own, whole if natural_mosaic([member.cube.grid.ground for member in members]) else None


def files_replaced(folder: Path, campaign: Campaign, probabilities: bool) -> list[Path]:
    """With sidecars, and what an earlier run wrote beside, which would describe the wrong maps."""
    names = {member.name for member in campaign.members if campaign.several}
    with suppress(OSError, ValueError, LookupError, TypeError):
        earlier = json.loads((folder / "metrics.json").read_bytes())
        probabilities |= earlier["probabilities_written"]
        names |= {Path(row["name"]).name for row in earlier["cubes"]}
    maps = (_outputs(folder, name, probabilities) for name in (None, *sorted(names)))
    others = (*_FILES, CUBE_TABLE) if names else _FILES
    return [
        *(file for own in maps for file in own.files),
        *files_of(folder / "split.tif"),
        *(folder / name for name in others),
    ]


def write_split(path: Path, split: Folds) -> None:
    flat = split.labels.flat
    everything = np.ones(len(flat), bool)
    bands = {
        f"fold {number}": (flat, train + np.uint8(2) * test)
        for number, (train, test) in enumerate(split.masks or [(everything, ~everything)], 1)
    }
    write_sparse(path, split.labels.grid, bands, SPLIT_LEGEND)
