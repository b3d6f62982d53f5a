"""The hidden folder beside an output, which holds its lock and its unfinished work."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bandwise.errors import BandwiseError, is_disk_full
from bandwise.files import recover
from bandwise.progress import log


@dataclass(frozen=True)
class Workspace:
    folder: Path
    """Outlives a failure or a kill."""

    @property
    def tiles(self) -> Path:
        return self.folder / "tiles"

    @property
    def staged(self) -> Path:
        """Starts empty, on the output's own disk, for files that are then published."""
        return self.folder / "staged"


@contextmanager
def workspace(output: Path) -> Iterator[Workspace]:
    """Be the only run that writes `output`. Nothing is left behind after a success."""
    work = Workspace(output.with_name(f".{output.name}.bandwise"))
    work.folder.mkdir(parents=True, exist_ok=True)
    lock_file = work.folder / "lock"
    lock = FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise BandwiseError(
            f"Another run is writing {output}. Wait for it to end, or choose another --out."
        ) from None
    recover(output.parent)
    try:
        shutil.rmtree(work.staged, ignore_errors=True)
        work.staged.mkdir()
        yield work
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise BandwiseError(
            f"Cannot write {output}: {error.strerror}. The finished tiles are kept: "
            "free some disk space and run the same command to continue."
        ) from error
    except KeyboardInterrupt:
        if work.tiles.exists():
            log.info("Stopped. Run the same command to continue from the finished tiles.")
        raise
    else:
        for entry in work.folder.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            elif entry != lock_file:
                entry.unlink()
    finally:
        shutil.rmtree(work.staged, ignore_errors=True)
        # Removed while held, so that it is never the next run's lock that goes. Windows
        # refuses, and there the release removes it.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()
        with suppress(OSError):
            work.folder.rmdir()
