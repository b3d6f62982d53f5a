"""Mapping on Dask's workers, which read the cube themselves and send back finished tiles."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Client, Future, WorkerPlugin, get_worker

from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.grid import Window
from bandwise.errors import BandwiseError, RunError
from bandwise.io.open_cube import open_cube
from bandwise.mapping.cluster import bounded, connect
from bandwise.mapping.engine import Mapped, Step, Tiles, map_steps, pending_steps
from bandwise.mapping.tiling import Tiling
from bandwise.models.adaptation import Adaptation
from bandwise.models.file import model_bytes, model_from_bytes
from bandwise.models.fitted import FittedModel
from bandwise.models.plugins import load_plugins

_opening = threading.Lock()


class _Model(WorkerPlugin):
    """Dask hands a plug-in to each worker once, including workers that join later."""

    def __init__(self, data: bytes, plugins: Sequence[Path], device: str) -> None:
        self._data, self._plugins, self._device = data, plugins, device
        self._fitted: FittedModel | None = None
        self._cube: tuple[str, Cube] | None = None

    def open(self, origin: str, expected: str) -> tuple[Cube, FittedModel]:
        """Called from tasks: slow imports in `setup` would make the worker miss its heartbeats."""
        with _opening:
            if self._fitted is None:
                load_plugins(self._plugins)
                fitted = model_from_bytes(self._data)
                fitted.classifier.to(self._device)
                self._fitted, self._data = fitted, b""
            if self._cube is None or self._cube[0] != origin:
                cube = open_cube(**json.loads(origin))
                if fingerprint(cube.source) != expected:
                    raise BandwiseError(f"Its {cube.name} holds other data than the one here.")
                self._cube = origin, cube
            return self._cube[1], self._fitted


def _map_region(
    model: str,
    origin: str,
    expected: str,
    adaptation: Adaptation,
    todo: tuple[Step, ...],
    readers: int,
    probabilities: bool,
) -> list[tuple[Window, Mapped]]:
    plugin = get_worker().plugins[model]
    assert isinstance(plugin, _Model)
    try:
        cube, fitted = adaptation.apply(*plugin.open(origin, expected))
    except BandwiseError as error:
        raise RunError(
            f"A Dask worker could not start. {error} Workers need the same files at the same paths."
        ) from error
    return list(
        map_steps(cube, fitted, list(todo), readers, probabilities=probabilities, read_ahead=False)
    )


@dataclass(frozen=True)
class Cluster:
    """Workers that hold one model."""

    client: Client
    model: str

    @property
    def threads(self) -> int:
        """The most tasks that one worker runs at once."""
        return max(self.client.nthreads().values(), default=1)

    def map_tiles(
        self,
        cube: Cube,
        adaptation: Adaptation,
        halo: int,
        tiling: Tiling,
        probabilities: bool,
        finished: Callable[[Window], bool],
    ) -> Tiles:
        """As `engine.map_tiles`, but in any order, and from the cube as it was opened."""
        if cube.origin is None:
            raise BandwiseError("Dask workers cannot read an array. Save the cube to a file first.")
        scene, origin = cube.grid.window, json.dumps(cube.origin)

        def submit(todo: list[Step]) -> Future[list[tuple[Window, Mapped]]]:
            arguments = (
                self.model,
                origin,
                fingerprint(cube.source),
                adaptation,
                tuple(todo),
                tiling.readers,
                probabilities,
            )
            return self.client.submit(_map_region, *arguments, pure=False)

        regions = (
            pending_steps(tiling, region, scene, halo, finished) for region in tiling.regions(scene)
        )
        with closing(bounded(self.client, submit, filter(None, regions))) as results:
            for _, tiles in results:
                yield from tiles


@contextmanager
def start_cluster(
    address: str, fitted: FittedModel, *, plugins: Sequence[Path] = (), device: str = "auto"
) -> Iterator[Cluster]:
    name = f"bandwise-model-{uuid.uuid4().hex}"
    with connect(address) as client:
        absolute = [path.absolute() for path in plugins]
        client.register_plugin(_Model(model_bytes(fitted), absolute, device), name=name)
        try:
            yield Cluster(client, name)
        finally:
            # With the scheduler gone there is nothing to tidy, and the first error matters more.
            with suppress(Exception):
                client.unregister_worker_plugin(name)
