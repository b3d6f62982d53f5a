"""Doing what is left of a study's fits, here or on Dask."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.mapping.cluster import bounded, connect
from bandwise.models.file import model_from_bytes
from bandwise.models.plugins import load_plugins
from bandwise.models.weights import names_a_file
from bandwise.progress import log
from bandwise.studies.cubes import StudyCubes
from bandwise.studies.file import SceneEntry
from bandwise.studies.fits import (
    CHECKPOINT,
    FAILURE,
    FIT,
    MAP,
    MODEL,
    Fit,
    Task,
    execute,
    failure,
)
from bandwise.studies.folder import Folder
from bandwise.studies.scenes import TRAIN, VALIDATION, digest_of
from bandwise.studies.sources import source_digest

if TYPE_CHECKING:
    from distributed import Client, Future

Files = dict[str, bytes]

# PyTorch's random state belongs to the process, so a worker's threads train one at a time.
_one_fit = threading.Lock()


@lru_cache(maxsize=1)
def _reopened(entry: str, fingerprints: str, identity: str) -> StudyCubes:
    """`identity` is in the cache's key, because a worker outlives a change to the files."""
    cubes = StudyCubes.of(SceneEntry.model_validate_json(entry))
    if digest_of(cubes.fingerprints) != fingerprints:
        raise BandwiseError(f"Its {cubes.layout.name} holds other data than the one here.")
    return cubes


def _on_worker(scene: tuple[str, str, str], plugins: list[Path], source: str, task: Task) -> Files:
    with _one_fit:
        try:
            load_plugins(plugins)
            if source_digest(task.model) != source:
                raise BandwiseError(f"Its code for {task.model} differs from the code here.")
            cubes = _reopened(*scene)
        except BandwiseError as error:
            cause = BandwiseError(
                f"A Dask worker could not start. {error} Workers need the same files at the same "
                "paths."
            )
            return {FAILURE: failure(task.title, cause)}
        files: Files = {}
        execute(cubes, task, files.__setitem__)
        return files


@dataclass
class Runner:
    folder: Folder
    device: str
    memory: int | None
    scheduler: str | None
    plugins: Sequence[Path]
    stack: ExitStack
    """Holds the connection to Dask, which is made only if there is work."""
    _client: "Client | None" = None

    def _kept_model(self, fit: Fit) -> bytes | None:
        path = self.folder.run(fit.key) / MODEL
        if not path.is_file() or self.folder.read(fit.key, FIT) is None:
            return None
        data = path.read_bytes()
        try:
            model_from_bytes(data)
        except Exception:  # noqa: BLE001  (however it is damaged, the remedy is to fit again)
            return None
        return data

    def _task(self, fit: Fit) -> Task:
        fitted = self._kept_model(fit)
        wanted = self.folder.missing(fit) if fitted else fit.files
        settings = fit.given
        if names_a_file(weights := settings.get("weights")):  # A worker has its own folder.
            settings = settings | {"weights": str(expanded(str(weights)).absolute())}
        return Task(
            title=fit.title,
            model=fit.request.model,
            settings=settings,
            weights=fit.request.settings.get("weights"),
            seed=fit.fold.seed,
            train=fit.fold.pixels(TRAIN),
            validation=fit.fold.pixels(VALIDATION) if fit.fold.count(VALIDATION) else None,
            fitted=fitted,
            keep_model=fit.keep_model,
            scored={
                name: (part.labels(), part.light)
                for name, part in fit.scored.items()
                if name in wanted
            },
            embedded={name: part.labels() for name, part in fit.embedded.items() if name in wanted},
            mapped=MAP in wanted,
            checkpoint=self.folder.start(fit),
            device=self.device,
            memory=self.memory,
        )

    def _attempt(self, fits: list[Fit]) -> Iterator[Fit]:
        """Yield each fit once its files are written."""
        if self.scheduler is None:
            for fit in fits:
                execute(fit.scene.cubes, self._task(fit), partial(self.folder.write, fit.key))
                yield fit
            return
        client = self._client = self._client or self.stack.enter_context(connect(self.scheduler))
        plugins = [path.absolute() for path in self.plugins]

        def submit(fit: Fit) -> "Future[Files]":
            entry = fit.scene.entry.model_dump_json(exclude={"name", "split", "settings"})
            scene = entry, digest_of(fit.scene.cubes.fingerprints), fit.scene.identity
            arguments = scene, plugins, source_digest(fit.request.model), self._task(fit)
            return client.submit(_on_worker, *arguments, pure=False)

        with closing(bounded(client, submit, fits)) as results:
            for fit, files in results:
                for name, data in files.items():
                    self.folder.write(fit.key, name, data)
                yield fit

    def run(self, fits: Iterable[Fit], outcome: Callable[[Fit], str]) -> None:
        """Whole runs finish in turn, so that a study which is stopped early is still paired."""
        todo = sorted((fit for fit in fits if self.folder.missing(fit)), key=lambda fit: fit.run)
        if not todo:
            return
        for done, fit in enumerate(self._attempt(todo), 1):
            if error := self.folder.error(fit):
                log.info(f"[{done}/{len(todo)}] {fit.title} failed: {error}")
            else:
                (self.folder.run(fit.key) / CHECKPOINT).unlink(missing_ok=True)
                log.info(f"[{done}/{len(todo)}] {fit.title}: {outcome(fit)}")
