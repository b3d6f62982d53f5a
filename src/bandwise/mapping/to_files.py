"""Mapping one cube into files, within a memory limit, continuing from an earlier attempt."""

import hashlib
import json
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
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
from bandwise.data.regions import run_starts
from bandwise.io.class_map import map_tags
from bandwise.io.gdal_settings import cache_limit
from bandwise.mapping.engine import Tiles, map_tiles
from bandwise.mapping.formats import check_grid, files_of, write_map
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
    confidence: dict[int, float]
    """By id, the sum over its pixels, if the confidence was kept."""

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


def _count(ids: Raster, store: TileStore) -> tuple[Counter[int], dict[int, float]]:
    """By id, the pixels and, if the store has it, the sum of their confidence."""
    known = np.array([entry.id for entry in ids.classes])
    pixels, confidence = np.zeros((2, len(known)))
    for strip in ids.strips():
        values = ids.read(strip).ravel()
        starts = run_starts(values)
        mapped = values[starts] != ids.nodata
        positions = np.searchsorted(known, values[starts][mapped])
        pixels += np.bincount(positions, np.diff(starts, append=len(values))[mapped], len(known))
        if "confidence" in store.layers:
            sums = np.add.reduceat(store.read("confidence", strip).ravel(), starts, dtype=float)
            confidence += np.bincount(positions, sums[mapped], len(known))
    counts = Counter(dict(zip(known.tolist(), pixels.astype(int).tolist(), strict=True)))
    return counts, dict(zip(known.tolist(), confidence.tolist(), strict=True))


def write_outputs(
    store: TileStore,
    fitted: FittedModel,
    fingerprint: str,
    outputs: Outputs | None,
    min_pixels: int,
    memory: int,
) -> tuple[tuple[Counter[int], dict[int, float]], list[str]]:
    """Write any outputs from a finished store. Gives the map's `_count`, and notes."""
    legend, grid = fitted.legend, store.grid
    read = partial(store.read, "ids")
    ids = Raster(grid, legend.dtype, legend.nodata, read, ("class",), legend.with_unknown.classes)
    if outputs is None:
        return _count(ids, store), []
    ids = replace(ids, tags=map_tags(legend, fitted.seen_pixels, grid, fingerprint))
    outputs.map.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        if min_pixels > 1:
            from bandwise.mapping.sieve import sieved

            folder = stack.enter_context(drafts(outputs.map, 0))
            ids = sieved(ids, min_pixels, folder, memory)
        counts = _count(ids, store)
        if not counts[0][legend.unknown]:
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
    outputs: Outputs | None,
    scratch: Path,
    *,
    adaptation: Adaptation,
    memory: int,
    layers: Sequence[str] = (),
    tile_size: int | None = None,
    min_pixels: int = 1,
    cluster: "Cluster | None" = None,
) -> tuple[MapSummary, TileStore]:
    """Write `outputs` in place, so the caller stages them. Finished tiles stay in `scratch`.

    `memory` is the limit on the process, which `memory.check_memory` has found to be enough.
    The store keeps what the outputs need, and any further `layers`.
    """
    start = time.perf_counter()
    if outputs:
        check_grid(outputs.map, cube.grid.ground)
    legend, classifier, scene = fitted.legend, fitted.classifier, cube.grid.window
    notes = adaptation.report()

    def note(*sentences: str | None) -> None:
        for sentence in filter(None, sentences):
            log.info(sentence)
            notes.append(sentence)

    with cache_limit(GDAL_CACHE):
        types = {"ids": legend.dtype}
        if "confidence" in layers or (outputs and outputs.confidence):
            types["confidence"] = np.dtype(np.float32)
        if "probabilities" in layers or (outputs and outputs.probabilities):
            types["probabilities"] = np.dtype((np.float32, (len(legend),)))
        identity = digest([cube_version(cube), model_digest(fitted), list(types), notes])
        store = TileStore(scratch, identity, cube.grid, types)
        ready, fitted = adaptation.apply(cube, fitted)
        if store.discarded:
            log.info(
                "The cube, model or settings have changed since the last run: starting afresh."
            )
        if store.earlier_pixels:
            share = min(store.earlier_pixels / scene.pixels, 1)
            log.info(f"Resuming: {share:.0%} of the map was finished by an earlier run.")

        warm_up(classifier)
        room = room_within(memory) - (outputs.memory(min_pixels) if outputs else 0)
        room //= cluster.threads if cluster else 1
        tiling = choose_tiling(
            ready, classifier, len(legend), room, tile_size=tile_size, separate=bool(cluster)
        )
        log.debug("%s", tiling)
        probabilities, reused = "probabilities" in types, 0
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
        (counts, confidence), remarks = write_outputs(
            store, fitted, fingerprint(cube.source), outputs, min_pixels, memory
        )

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
        confidence,
    )
    note(*remarks)
    if summary.unknown:
        note(
            f"{summary.unknown_share:.1%} of the mapped pixels are unlike every class, and are "
            f"marked unknown ({legend.unknown})."
        )
    return summary, store
