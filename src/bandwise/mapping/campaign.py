"""Mapping a campaign's cubes with one model, and joining them where they make a mosaic."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError, import_extra
from bandwise.io.campaign import Campaign, Member
from bandwise.io.gdal_settings import cache_limit
from bandwise.mapping import mosaic
from bandwise.mapping.cluster import connect
from bandwise.mapping.memory import GDAL_CACHE, check_memory
from bandwise.mapping.mosaic_grid import mosaic_grid, sites
from bandwise.mapping.store import TileStore
from bandwise.mapping.to_files import MapSummary, Outputs, map_to_files, write_outputs
from bandwise.models.adaptation import Adaptation, adapt
from bandwise.models.contract import DEFAULT_MEMORY
from bandwise.models.devices import check_device
from bandwise.models.fitted import FittedModel
from bandwise.progress import log, quietly

if TYPE_CHECKING:
    from bandwise.mapping.workers import Cluster

_TOLD_ONE_BY_ONE = 40
"""Of more cubes than this, only the warnings are logged. Their table has the rest."""


@dataclass(frozen=True)
class Mapper:
    """A model, and how it maps each cube of a run."""

    fitted: FittedModel
    memory: int | None = None
    adapt: str = "auto"
    tile_size: int | None = None
    min_pixels: int = 1
    refuse: bool = True
    """Whether too low a memory limit stops the run, which after training it must not."""
    cluster: "Cluster | None" = None

    @contextmanager
    def started(
        self, scheduler: str | None, device: str, plugins: Sequence[Path] = ()
    ) -> Iterator["Mapper"]:
        """With the model on a device of this computer, or on Dask's workers."""
        if not scheduler:
            check_device(device)
            self.fitted.classifier.to(device)
            yield self
            return
        import_extra("distributed", "cluster", "--scheduler")
        from bandwise.mapping.workers import start_cluster

        with start_cluster(scheduler, self.fitted, plugins=plugins, device=device) as cluster:
            yield replace(self, cluster=cluster)

    def limit(self, cube: Cube, outputs: Outputs | None) -> int:
        extra = outputs.memory(self.min_pixels) if outputs else 0
        return check_memory(
            self.memory,
            cube,
            self.fitted,
            extra=extra,
            tile_size=self.tile_size,
            refuse=self.refuse,
        )

    def map(
        self,
        cube: Cube,
        outputs: Outputs | None,
        scratch: Path,
        adaptation: Adaptation,
        limit: int,
        layers: Sequence[str],
    ) -> tuple[MapSummary, TileStore]:
        return map_to_files(
            cube,
            self.fitted,
            outputs,
            scratch,
            adaptation=adaptation,
            memory=limit,
            layers=layers,
            tile_size=self.tile_size,
            min_pixels=self.min_pixels,
            cluster=self.cluster,
        )


def check_scheduler(address: str | None, campaign: Campaign) -> None:
    """Refuse before training what would fail after it."""
    if not address:
        return
    import_extra("distributed", "cluster", "--scheduler")
    if any(member.cube.origin is None for member in campaign.usable):
        raise BandwiseError("Dask workers cannot read an array. Save the cube to a file first.")
    if address != "local":
        with connect(address):
            pass


@dataclass(frozen=True)
class CampaignMaps:
    summaries: dict[Member, MapSummary]
    overlap: mosaic.Overlap | None
    """Its lines are the members that have a summary, in that order."""
    covering: list[Path]
    """Maps that together show all the ground, and each place once. Some may be scratch files."""

    @property
    def unknown_share(self) -> float:
        summaries = self.summaries.values()
        return sum(own.unknown for own in summaries) / max(sum(own.valid for own in summaries), 1)


def map_campaign(
    campaign: Campaign,
    mapper: Mapper,
    outputs: Mapping[Member, Outputs],
    joined: Outputs | None,
    scratch: Path,
) -> CampaignMaps:
    """Write the `outputs` of the members that have any, and the mosaic if `joined` is given.

    They are written in place, so the caller stages them. Finished tiles stay in `scratch`.
    """
    members, fitted = campaign.usable, mapper.fitted
    numbers = sites([member.cube.grid.ground for member in members]).tolist()
    site_of, sizes = dict(zip(members, numbers, strict=True)), Counter(numbers)
    summaries: dict[Member, MapSummary] = {}
    lines: dict[Member, mosaic.Line] = {}

    def map_one(member: Member) -> None:
        cube, own = member.cube, outputs.get(member)
        keeps = sizes[site_of[member]] > 1 or bool(joined and joined.probabilities)
        settled, limit = adapt(cube, fitted, mapper.adapt), mapper.limit(cube, own)
        folder, layers = scratch / "cubes" / member.name, ["confidence", *["probabilities"] * keeps]
        summaries[member], store = mapper.map(cube, own, folder, settled, limit, layers)
        lines[member] = mosaic.Line.of(store, fitted.legend)

    def map_or_leave_nothing(member: Member) -> None:
        try:
            with quietly(len(members) > _TOLD_ONE_BY_ONE):
                map_one(member)
        except BaseException:
            for file in outputs[member].files if member in outputs else ():
                file.unlink(missing_ok=True)
            raise

    campaign.each("Mapping", map_or_leave_nothing)
    if joined:
        overlap = _join(list(lines.values()), mapper, joined, scratch / "mosaic")
        log.info(overlap.sentence)
        return CampaignMaps(summaries, overlap, [joined.map])
    by_site: dict[int, list[Member]] = {}
    for member in lines:
        by_site.setdefault(site_of[member], []).append(member)
    covering = [outputs[own[0]].map for own in by_site.values() if len(own) == 1]
    for site, own in by_site.items():
        if len(own) > 1:
            covering.append(scratch / f"site-{site}.tif")
            _join(
                [lines[member] for member in own], mapper, Outputs(covering[-1]), scratch / "mosaic"
            )
    return CampaignMaps(summaries, None, covering)


def _join(
    lines: list[mosaic.Line], mapper: Mapper, outputs: Outputs, scratch: Path
) -> mosaic.Overlap:
    grid, fitted = mosaic_grid([line.grid for line in lines]), mapper.fitted
    store, overlap = mosaic.combine(
        lines, grid, fitted.legend, scratch, probabilities=bool(outputs.probabilities)
    )
    with cache_limit(GDAL_CACHE):
        memory = mapper.memory or DEFAULT_MEMORY
        _, notes = write_outputs(store, fitted, "", outputs, mapper.min_pixels, memory)
    for note in notes:
        log.info(note)
    return overlap
