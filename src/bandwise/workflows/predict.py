"""Mapping cubes into files with a fitted model."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.campaign import OUTPUT_ENDS, Campaign, Member, ReadOptions
from bandwise.mapping.campaign import Mapper, map_campaign
from bandwise.mapping.engine import check_tile_size
from bandwise.mapping.formats import check_format, is_derived
from bandwise.mapping.memory import parse_memory
from bandwise.mapping.mosaic_grid import mosaic_grid
from bandwise.mapping.output_plan import OutputPlan
from bandwise.mapping.to_files import MapSummary, Outputs, cube_version, digest
from bandwise.mapping.workspace import workspace
from bandwise.models import adaptation
from bandwise.models.file import model_digest, read_model
from bandwise.models.fitted import FittedModel
from bandwise.models.intake import for_model
from bandwise.models.plugins import load_plugins
from bandwise.models.reading import Reading
from bandwise.progress import log
from bandwise.workflows import cube_table

if TYPE_CHECKING:
    from bandwise.workflows.model import Model


@dataclass(frozen=True)
class Prediction:
    source: str
    outputs: Outputs
    """Those of the mosaic, where a cube has no map of its own."""
    summary: MapSummary | None = None
    """None if the cube failed, or if an interrupted run over several had already mapped it."""
    error: str | None = None
    verdict: str | None = None
    """The name of the class that most of its pixels got."""
    mosaic: Outputs | None = None


def predict(
    model: "PathLike | Model",
    cubes: Any,
    out: PathLike,
    *,
    mosaic: bool = False,
    format: str | None = None,
    confidence: bool = False,
    probabilities: bool = False,
    min_pixels: int = 1,
    adapt: str = "auto",
    tile_size: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    plugins: Iterable[PathLike] | None = None,
    overwrite: bool = False,
    **cube_options: Any,
) -> list[Prediction]:
    """Map files, URLs, wildcards or a manifest into `out`: a file, or a folder for several cubes.

    A folder also gets cubes.csv. With `mosaic`, the maps are joined: into `out` if it is a file,
    and otherwise into `map` in that folder. With `adapt="auto"`, a cube's light is corrected where
    the evidence shows that to be right. Other keywords are those of `open_cube`.

    A lone cube's failure is raised. Among several, it is recorded in that cube's `error`, and the
    others finish. The same call continues an interrupted one.
    """
    budget = parse_memory(memory)
    check_tile_size(tile_size)
    adaptation.check_mode(adapt)
    inputs = [Path(plugin) for plugin in plugins or ()]
    plugin_files = inputs.copy()
    load_plugins(plugin_files)
    if isinstance(model, str | os.PathLike):
        fitted = read_model(model)
        inputs.append(Path(model))
    else:
        fitted = model.fitted
    one = isinstance(cubes, str | os.PathLike) or hasattr(cubes, "shape")
    ends = ("", OUTPUT_ENDS[1] * confidence, OUTPUT_ENDS[2] * probabilities)
    campaign = Campaign.of(
        [cubes] if one else list(cubes), None, ReadOptions(**cube_options), dict.fromkeys(ends)
    )
    plan = OutputPlan.of(campaign, Path(out), format, ends, mosaic=mosaic)
    check_format(next(iter(plan.every)).map, fitted.legend)
    if any(file.exists() for file in plan.files):
        for member in campaign.members:
            # A cube that does not open is reported when its turn comes.
            with suppress(BandwiseError, OSError):
                inputs += campaign.open(member).files
    inputs += campaign.files
    mapper = Mapper(fitted, budget, adapt, tile_size, min_pixels)
    receipts = {} if mosaic else _receipts(campaign, plan, mapper)
    _check_outputs(plan, receipts, inputs, overwrite=overwrite)
    with mapper.started(scheduler, device, plugin_files) as mapper:
        if plan.mosaic:
            summaries, rows = _map_and_join(campaign, plan, plan.mosaic, mapper)
        else:
            summaries, rows = _map_each(campaign, plan, receipts, mapper, overwrite=overwrite)
    return [
        Prediction(
            member.entry.title,
            plan.outputs.get(member) or plan.every[-1],
            summaries.get(member),
            member.error,
            rows[member]["verdict"],
            plan.mosaic,
        )
        for member in campaign.members
    ]


@dataclass(frozen=True)
class _Receipt:
    """The hidden file by which an unfinished run over several cubes knows one that is mapped."""

    path: Path
    outputs: Outputs

    def write(self, staged: Outputs, version: str, row: cube_table.Row) -> None:
        self.path.write_text(json.dumps([_stamp(staged), version, row]), encoding="utf-8")

    def read(self) -> tuple[str, cube_table.Row] | None:
        """The version of the cube that this very command mapped into the present outputs."""
        with suppress(OSError, ValueError):
            stamp, version, row = json.loads(self.path.read_bytes())
            return (version, row) if stamp == _stamp(self.outputs) else None
        return None


def _stamp(outputs: Outputs) -> str:
    return digest(
        [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, outputs.paths)]
    )


def _receipts(campaign: Campaign, plan: OutputPlan, mapper: Mapper) -> dict[Member, _Receipt]:
    command = [model_digest(mapper.fitted), mapper.min_pixels, mapper.adapt, str(campaign.reading)]
    receipts = {}
    for member, own in plan.outputs.items():
        name = digest([command, member.entry.title, own.map.name])
        receipts[member] = _Receipt(own.map.with_name(f".{name}.mapped"), own)
    return receipts


def _check_outputs(
    plan: OutputPlan, receipts: dict[Member, _Receipt], inputs: Sequence[Path], *, overwrite: bool
) -> None:
    """What this command finished before, a GIS's leftovers and our own table may be replaced."""
    ours = {file for own in receipts.values() if own.read() for file in own.outputs.files}
    if plan.table and plan.table.is_file() and cube_table.is_cube_table(plan.table):
        ours.add(plan.table)
    free = {file for file in plan.files if file in ours or is_derived(file)}
    check_outputs(free, inputs, overwrite=True)
    check_outputs([file for file in plan.files if file not in free], inputs, overwrite=overwrite)


def _open(campaign: Campaign, member: Member, fitted: FittedModel) -> Cube:
    cube = campaign.open(member)
    Reading.of(cube, fitted).apply(cube, fitted)
    return for_model(cube, fitted, find_mask=member.finds_background)


_Done = tuple[dict[Member, MapSummary], dict[Member, cube_table.Row]]


def _map_each(
    campaign: Campaign,
    plan: OutputPlan,
    receipts: dict[Member, _Receipt],
    mapper: Mapper,
    *,
    overwrite: bool,
) -> _Done:
    """Each cube's files appear as soon as they are finished."""
    fitted, every = mapper.fitted, {path for own in plan.every for path in own.paths}
    summaries: dict[Member, MapSummary] = {}
    rows: dict[Member, cube_table.Row] = {}

    def map_one(member: Member) -> cube_table.Row:
        cube, final, receipt = (
            _open(campaign, member, fitted),
            plan.outputs[member],
            receipts[member],
        )
        version = cube_version(cube)
        if (earlier := receipt.read()) and earlier[0] == version:
            log.info(f"{final.map} was finished by an earlier run.")
            return earlier[1]
        for note in cube.notes:
            log.info(note)
        settled, limit = adaptation.adapt(cube, fitted, mapper.adapt), mapper.limit(cube, final)
        with workspace(final.map) as work:
            # Another run may have finished since the first look.
            alone = OutputPlan({member: final}, None, None)
            _check_outputs(alone, {member: receipt}, cube.files, overwrite=overwrite)
            staged, layers = final.inside(work.staged), ["confidence"] if plan.table else []
            summaries[member], _ = mapper.map(cube, staged, work.tiles, settled, limit, layers)
            row = cube_table.cube_row(member, summaries[member], fitted.legend)
            if campaign.several:
                receipt.write(staged, version, row)
            publish(work.staged, final.map.parent, [file.name for file in final.files])
        for end in OUTPUT_ENDS[1:]:
            old = final.map.with_name(f"{final.map.stem}{end}.tif")
            if old.exists() and old not in every:
                log.info(f"{old} is from an earlier run, and may not match the new map.")
        return row

    for number, member in enumerate(campaign.members, 1):
        if campaign.several:
            log.info(f"Cube {number} of {len(campaign.members)}: {member.entry.title}")
        try:
            rows[member] = map_one(member)
        except (BandwiseError, OSError) as error:
            if not campaign.several:
                raise
            log.warning(f"Cannot map {member.entry.title}. {error}")
            member.error = str(error)
            summaries.pop(member, None)
            rows[member] = cube_table.cube_row(member, None, fitted.legend)
    if plan.table:
        cube_table.write_cube_table(plan.table, list(rows.values()), earlier=plan.table)
    if len(campaign.usable) == len(campaign.members):
        for receipt in receipts.values():
            receipt.path.unlink(missing_ok=True)
    return summaries, rows


def _map_and_join(campaign: Campaign, plan: OutputPlan, joined: Outputs, mapper: Mapper) -> _Done:
    """All the files appear together, once the mosaic is finished."""
    fitted, folder = mapper.fitted, joined.map.parent

    def open_one(member: Member) -> None:
        member.opened = _open(campaign, member, fitted)

    campaign.each("Opening", open_one)
    for member in campaign.usable:
        if member.cube.grid.ground.transform is None:
            raise BandwiseError(
                f"{member.cube.name} has no georeference, so it has no place in a mosaic. "
                "Georeference it, or leave out --mosaic."
            )
    mosaic_grid([member.cube.grid.ground for member in campaign.usable])  # It refuses a vast one.
    with workspace(joined.map) as work:
        outputs = {member: own.inside(work.staged / "maps") for member, own in plan.outputs.items()}
        maps = map_campaign(campaign, mapper, outputs, joined.inside(work.staged), work.tiles)
        rows = cube_table.cube_rows(campaign.members, maps, fitted.legend)
        if plan.table:
            cube_table.write_cube_table(work.staged / plan.table.name, list(rows.values()))
        publish(work.staged, folder, [str(file.relative_to(folder)) for file in plan.files])
    return maps.summaries, rows
