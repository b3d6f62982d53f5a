"""Doing what is left of a study's jobs, here or on Dask."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError
from bandwise.io.open_cube import open_cube
from bandwise.mapping.cluster import bounded, connect
from bandwise.models.file import model_from_bytes
from bandwise.models.plugins import load_plugins
from bandwise.progress import log
from bandwise.studies.folder import Folder
from bandwise.studies.jobs import (
    CHECKPOINT,
    FAILURE,
    FIT,
    MAP,
    MODEL,
    Job,
    Work,
    execute,
    failure,
)
from bandwise.studies.scenes import TRAIN, VALIDATION
from bandwise.studies.sources import source_digest

if TYPE_CHECKING:
    from distributed import Client, Future

Files = list[tuple[str, bytes]]

# PyTorch's random state belongs to the process, so a worker's threads train one at a time.
_one_fit = threading.Lock()


@lru_cache(maxsize=1)
def _reopened(origin: str, fingerprint: str, identity: str) -> Cube:
    """`identity` is in the cache's key, because a worker outlives a change to the file."""
    cube = open_cube(**json.loads(origin))
    if cube.fingerprint != fingerprint:
        raise BandwiseError(f"Its {cube.name} holds other data than the one here.")
    return cube


def _on_worker(scene: tuple[str, str, str], plugins: list[Path], source: str, work: Work) -> Files:
    with _one_fit:
        try:
            load_plugins(plugins)
            if source_digest(work.model) != source:
                raise BandwiseError(f"Its code for {work.model} differs from the code here.")
            cube = _reopened(*scene)
        except BandwiseError as error:
            cause = BandwiseError(
                f"A Dask worker could not start. {error} Workers need the same files at the same "
                "paths."
            )
            return [(FAILURE, failure(work.title, cause))]
        return list(execute(cube, work))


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

    def _kept_model(self, job: Job) -> bytes | None:
        path = self.folder.run(job.key) / MODEL
        if not path.is_file() or self.folder.read(job.key, FIT) is None:
            return None
        data = path.read_bytes()
        try:
            model_from_bytes(data)
        except Exception:  # noqa: BLE001  (however it is damaged, the remedy is to fit again)
            return None
        return data

    def _work(self, job: Job) -> Work:
        fitted = self._kept_model(job)
        wanted = self.folder.missing(job) if fitted else job.files
        return Work(
            title=job.title,
            model=job.model,
            settings=job.settings,
            seed=job.fold.seed,
            train=job.fold.pixels(TRAIN),
            validation=job.fold.pixels(VALIDATION) if job.fold.count(VALIDATION) else None,
            fitted=fitted,
            keep_model=job.keep_model,
            scored={name: part.labels() for name, part in job.scored.items() if name in wanted},
            embedded={name: part.labels() for name, part in job.embedded.items() if name in wanted},
            mapped=MAP in wanted,
            checkpoint=self.folder.start(job.key),
            device=self.device,
            memory=self.memory,
        )

    def _results(self, jobs: list[Job]) -> Iterator[tuple[Job, Iterable[tuple[str, bytes]]]]:
        if self.scheduler is None:
            yield from ((job, execute(job.scene.cube, self._work(job))) for job in jobs)
            return
        client = self._client = self._client or self.stack.enter_context(connect(self.scheduler))
        plugins = [path.absolute() for path in self.plugins]

        def submit(job: Job) -> "Future[Files]":
            cube = job.scene.cube
            scene = json.dumps(cube.origin), cube.fingerprint, json.dumps(job.scene.identity)
            arguments = scene, plugins, source_digest(job.model), self._work(job)
            return client.submit(_on_worker, *arguments, pure=False)

        with closing(bounded(client, submit, jobs)) as results:
            yield from results

    def run(self, jobs: Iterable[Job], outcome: Callable[[Job], str]) -> None:
        """Whole runs finish in turn, so that a study which is stopped early is still paired."""
        todo = sorted((job for job in jobs if self.folder.missing(job)), key=lambda job: job.run)
        if not todo:
            return
        for done, (job, files) in enumerate(self._results(todo), 1):
            for name, data in files:
                self.folder.write(job.key, name, data)
            if error := self.folder.error(job):
                log.info(f"[{done}/{len(todo)}] {job.title} failed: {error}")
            else:
                (self.folder.run(job.key) / CHECKPOINT).unlink(missing_ok=True)
                log.info(f"[{done}/{len(todo)}] {job.title}: {outcome(job)}")
