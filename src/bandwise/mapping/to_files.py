"""Mapping one cube into files, within a memory limit, continuing from an earlier attempt."""

import hashlib
import json
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import Request, urlopen

import numpy as np

from bandwise import __version__
from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.grid import Window
from bandwise.io.class_map import map_tags
from bandwise.io.gdal_settings import cache_limit
from bandwise.mapping.engine import Tiles, map_tiles
from bandwise.mapping.formats import files_of, write_map
from bandwise.mapping.geotiff import Raster, drafts, write_cog
from bandwise.mapping.ground import on_ground
from bandwise.mapping.memory import GDAL_CACHE, room_within, warm_up
from bandwise.mapping.store import TileStore
from bandwise.mapping.tiling import choose_tiling
from bandwise.models.adaptation import Adaptation
from bandwise.models.file import model_digest
from bandwise.models.fitted import FittedModel
from bandwise.progress import log, progress

if TYPE_CHECKING:
    from bandwise.mapping.workers import Cluster

# What tracing polygons and sieving add to the process, mostly by the libraries that they load.
_POLYGON_BYTES = 180_000_000
_SIEVE_BYTES = 150_000_000


@dataclass(frozen=True)
class Outputs:
    map: Path
    """Its ending chooses the format."""
    confidence: Path | None = None
    probabilities: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.map, self.confidence, self.probabilities) if path]

    @property
    def files(self) -> list[Path]:
        """Every file that belongs to these outputs, sidecars included."""
        return [file for path in self.paths for file in files_of(path)]

    def memory(self, min_pixels: int) -> int:
        """Bytes that writing these needs, beyond what writing any GeoTIFF does."""
        polygons = self.map.suffix.lower() == ".gpkg"
        return _POLYGON_BYTES * polygons + _SIEVE_BYTES * (min_pixels > 1)

    def inside(self, folder: Path) -> "Outputs":
        paths = self.map, self.confidence, self.probabilities
        return Outputs(folder / self.map.name, *(path and folder / path.name for path in paths[1:]))


@dataclass(frozen=True)
class MapSummary:
    pixels: dict[int, int]
    """By class id, for every class."""
    unknown: int
    familiar_share: float
    """Of the cube's valid pixels, those like the training scene's, after any correction."""
    corrected: bool
    """Whether the cube's light was corrected. The notes say how."""
    reused_pixels: int
    """Pixels that an earlier, interrupted run had finished."""
    notes: list[str]
    """Sentences for the user, already logged."""
    timings: dict[str, float]

    @property
    def valid(self) -> int:
        return sum(self.pixels.values()) + self.unknown

    @property
    def unknown_share(self) -> float:
        return self.unknown / max(self.valid, 1)


def _remote_version(source: object) -> list[str | None]:
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        # Some servers, and signed addresses, refuse this. The fingerprint still stands guard.
        with (
            suppress(OSError, ValueError),
            urlopen(Request(source, method="HEAD"), timeout=10) as reply,
        ):
            return [reply.headers[name] for name in ("ETag", "Last-Modified", "Content-Length")]
    return []


def cube_version(cube: Cube) -> str:
    """A digest that changes with the cube's files or with how it was opened."""
    if cube.origin is None:
        return uuid.uuid4().hex
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, cube.files)]
    remote = _remote_version(cube.origin["source"])
    facts = [
        cube.origin,
        stamps,
        remote,
        fingerprint(cube.source),
        cube.grid.to_json(),
        asdict(cube.bands),
    ]
    return digest(facts)


def digest(facts: Any) -> str:
    return hashlib.sha256(json.dumps([__version__, facts]).encode()).hexdigest()[:32]


def _store_tiles(tiles: Tiles, store: TileStore, advance: Callable[[float], object]) -> None:
    with closing(tiles), ThreadPoolExecutor(1, "bandwise-writer") as writer:
        writing = None
        for tile, mapped in tiles:
            if writing:
                writing.result()
            writing = writer.submit(store.write, tile, mapped._asdict())
            advance(tile.pixels)
        if writing:
            writing.result()


def _count(raster: Raster) -> Counter[int]:
    counts: Counter[int] = Counter()
    for strip in raster.strips():
        values = raster.read(strip).ravel()
        if raster.dtype.itemsize <= 2:
            tally = np.bincount(values)
            found = np.flatnonzero(tally)
            tally = tally[found]
        else:
            found, tally = np.unique(values, return_counts=True)
        counts.update(dict(zip(found.tolist(), tally.tolist(), strict=True)))
    return counts


def _write_outputs(
    cube: Cube,
    fitted: FittedModel,
    store: TileStore,
    outputs: Outputs,
    min_pixels: int,
    memory: int,
) -> tuple[Counter[int], list[str]]:
    legend, grid = fitted.legend, cube.grid
    ids = Raster(
        grid,
        legend.dtype,
        legend.nodata,
        partial(store.read, "ids"),
        ("class",),
        legend.with_unknown.classes,
        map_tags(legend, fitted.training_pixels, grid, fingerprint(cube.source)),
    )
    with ExitStack() as stack:
        if min_pixels > 1:
            from bandwise.mapping.sieve import sieved

            folder = stack.enter_context(drafts(outputs.map, 0))
            ids = sieved(ids, min_pixels, folder, memory)
        counts = _count(ids)
        if not counts[legend.unknown]:
            ids = replace(ids, classes=legend.classes)
        notes = write_map(outputs.map, on_ground(ids), room_within(memory))
    for name, path, bands in [
        ("confidence", outputs.confidence, ["confidence"]),
        ("probabilities", outputs.probabilities, legend.names),
    ]:
        if path:
            read = partial(store.read, name)
            layer = Raster(grid, np.dtype(np.float32), np.nan, read, tuple(bands))
            write_cog(path, on_ground(layer))
    # A rename can reach the disk before the data does, and a power cut would show it.
    for path in filter(Path.exists, outputs.files):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    return counts, notes


def map_to_files(
    cube: Cube,
    fitted: FittedModel,
    outputs: Outputs,
    scratch: Path,
    *,
    adaptation: Adaptation,
    memory: int,
    tile_size: int | None = None,
    min_pixels: int = 1,
    cluster: "Cluster | None" = None,
) -> MapSummary:
    """Write `outputs` in place, so the caller stages them. Finished tiles stay in `scratch`.

    `memory` is the limit on the process, which `memory.check_memory` has found to be enough.
    """
    start = time.perf_counter()
    legend, classifier, scene = fitted.legend, fitted.classifier, cube.grid.window
    notes = adaptation.report()

    def note(*sentences: str | None) -> None:
        for sentence in filter(None, sentences):
            log.info(sentence)
            notes.append(sentence)

    with cache_limit(GDAL_CACHE):
        ready, fitted = adaptation.apply(cube, fitted)
        layers = {"ids": legend.dtype}
        if outputs.confidence:
            layers["confidence"] = np.dtype(np.float32)
        if outputs.probabilities:
            layers["probabilities"] = np.dtype((np.float32, (len(legend),)))
        identity = digest([cube_version(cube), model_digest(fitted), list(layers), notes])
        store = TileStore(scratch, identity, cube.grid, layers)
        if store.discarded:
            log.info(
                "The cube, model or settings have changed since the last run: starting afresh."
            )
        if store.earlier_pixels:
            share = min(store.earlier_pixels / scene.pixels, 1)
            log.info(f"Resuming: {share:.0%} of the map was finished by an earlier run.")

        warm_up(classifier)
        room = room_within(memory) - outputs.memory(min_pixels)
        room //= cluster.threads if cluster else 1
        tiling = choose_tiling(
            ready, classifier, len(legend), room, tile_size=tile_size, separate=bool(cluster)
        )
        log.debug("%s", tiling)
        probabilities, reused = "probabilities" in layers, 0
        with progress("Mapping", scene.pixels, "pixels") as advance:

            def finished(tile: Window) -> bool:
                nonlocal reused
                if found := store.finished(tile):
                    reused += tile.pixels
                    advance(tile.pixels)
                return found

            if cluster:
                tiles = cluster.map_tiles(
                    cube, adaptation, classifier.halo, tiling, probabilities, finished
                )
            else:
                tiles = map_tiles(
                    ready, fitted, tiling, probabilities=probabilities, finished=finished
                )
            _store_tiles(tiles, store, advance)
        mapped = time.perf_counter()
        counts, remarks = _write_outputs(cube, fitted, store, outputs, min_pixels, memory)

    timings = {"mapping": mapped - start, "writing": time.perf_counter() - mapped}
    pixels = {entry.id: counts[entry.id] for entry in legend}
    summary = MapSummary(
        pixels,
        counts[legend.unknown],
        adaptation.familiar_share,
        adaptation.correction is not None,
        reused,
        notes,
        timings,
    )
    note(*remarks)
    if summary.unknown:
        note(
            f"{summary.unknown_share:.1%} of the mapped pixels are unlike every class, and are "
            f"marked unknown ({legend.unknown})."
        )
    return summary
