"""A study's folder: a manifest, a subfolder per fit, and the outputs. It holds no pickle."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from bandwise.errors import BandwiseError
from bandwise.files import atomic, check_outputs
from bandwise.progress import log
from bandwise.studies.fits import CHECKPOINT, FAILURE, FIT, REQUEST, Fit

FORMAT_VERSION = 2
FORMAT_1 = "format-1"
"""The subfolder that keeps the manifest and outputs which a folder had in format 1."""

_MANIFEST = "study.json"
_OWNED = (
    "results.csv",
    "sweep.csv",
    "light.csv",
    "report.html",
    "tables.tex",
    "tables.md",
    "tables",
    "figures",
    "paired-tests.csv",
    "confusion.csv",
    "learning-curves.csv",
)


def _write(path: Path, data: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(data)


def _load(path: Path) -> dict[str, Any]:
    if path.suffix == ".json":
        return dict(json.loads(path.read_bytes()))
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def read_stored(path: Path) -> dict[str, Any] | None:
    """JSON or arrays. A file that a crash left damaged counts as not made."""
    try:
        return _load(path)
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile):
        return None


class Folder:
    """Making one only reads. Write inside `claimed`."""

    def __init__(self, path: Path | None) -> None:
        self.path = (path or Path()).absolute()
        self.exists = path is not None and self._read_manifest()
        self.writable = False
        if not self.exists:
            self._manifest: dict[str, Any] = {
                "format": "bandwise-study",
                "format_version": FORMAT_VERSION,
                "study": None,
                "outputs": [],
                "files": {},
            }
        if path is not None and not self.exists:
            if taken := [name for name in (*_OWNED, "runs") if (path / name).exists()]:
                raise BandwiseError(
                    f"{path} is not a study's folder, and already holds {', '.join(taken)}. "
                    "Choose another --out."
                )
            check_outputs([path / _MANIFEST], [], overwrite=False)

    def _read_manifest(self) -> bool:
        path = self.path / _MANIFEST
        if not path.is_file():
            return False
        try:
            manifest = _load(path)
        except (ValueError, TypeError):
            manifest = {}
        if manifest.get("format") != "bandwise-study":
            raise BandwiseError(f"{path} is damaged or is not Bandwise's. Choose another --out.")
        if (version := manifest.get("format_version")) not in (1, FORMAT_VERSION):
            raise BandwiseError(
                f"{self.path} has format version {version}, and this Bandwise reads up to "
                f"{FORMAT_VERSION}. Upgrade Bandwise, or choose another --out."
            )
        self._manifest = manifest
        return True

    @property
    def format_1(self) -> Path:
        """Where the manifest and the outputs of format 1 are, if it ever had any."""
        return self.path if self._manifest["format_version"] == 1 else self.path / FORMAT_1

    def _save_manifest(self) -> None:
        _write(self.path / _MANIFEST, json.dumps(self._manifest, indent=1).encode())

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder. The system frees the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise BandwiseError(
                f"Another study is running in {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            digests = self._manifest["files"]
            self._read_manifest()
            if self._manifest["format_version"] == 1:
                self._keep_format_1()
            self._manifest["files"] |= digests
            self._save_manifest()
            self.exists = self.writable = True
            yield
        finally:
            self.writable = False
            lock.release()

    def _keep_format_1(self) -> None:
        """Its outputs are the only record of some things, so they are never replaced."""
        for name in [_MANIFEST, *filter(_is_output, self._manifest["outputs"])]:
            if (self.path / name).is_file():
                (self.path / FORMAT_1 / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / name, self.path / FORMAT_1 / name)
        self._manifest["format_version"] = FORMAT_VERSION

    def file_digest(self, path: Path) -> str:
        """Of a data file's content, which is read again only when its size or time changes."""
        if path.is_dir():
            return "".join(map(self.file_digest, sorted(path.iterdir())))
        status, name = path.stat(), str(path.absolute())
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        known = self._manifest["files"].get(name)
        if not known or known["stamp"] != stamp:
            with path.open("rb") as file:
                known = {"stamp": stamp, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
            self._manifest["files"][name] = known
        return str(known["sha256"])

    def run(self, key: str) -> Path:
        return self.path / "runs" / key

    def read(self, key: str, name: str) -> dict[str, Any] | None:
        return read_stored(self.run(key) / name) if self.exists else None

    def read_all(self, name: str) -> dict[str, dict[str, Any]]:
        """One file of every fit that has it, by key. The newest comes first."""
        files = self.path.glob(f"runs/*/{name}") if self.exists else []
        newest = sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)
        return {file.parent.name: stored for file in newest if (stored := read_stored(file))}

    def missing(self, fit: Fit) -> set[str]:
        return {name for name in fit.files if self.read(fit.key, name) is None}

    def error(self, fit: Fit) -> str | None:
        """Why the last attempt at a fit did not finish it."""
        failed = self.read(fit.key, FAILURE)
        return failed["error"] if failed and self.missing(fit) else None

    def write(self, key: str, name: str, data: bytes) -> None:
        folder = self.run(key)
        if name == FIT:
            # Nothing of an earlier fit may stand beside this one.
            for file in filter(Path.is_file, folder.iterdir()):
                if file.name not in (CHECKPOINT, REQUEST):
                    file.unlink()
        _write(folder / name, data)

    def record(self, fit: Fit) -> None:
        self.write(fit.key, REQUEST, json.dumps(fit.request._asdict()).encode())

    def start(self, fit: Fit) -> Path:
        """Prepare a fit's folder for an attempt, and name its checkpoint."""
        self.record(fit)
        (self.run(fit.key) / FAILURE).unlink(missing_ok=True)
        return self.run(fit.key) / CHECKPOINT

    def publish(self, study: str, outputs: Mapping[str, bytes], summary: dict[str, Any]) -> None:
        """Replace the last outputs. Those of a study of another name are kept, under earlier/."""
        before, previous = self._manifest["study"], self._manifest["outputs"]
        with TemporaryDirectory(prefix=".bandwise-", dir=self.path) as scratch:
            staged, old = Path(scratch, "new"), Path(scratch, "old")
            for name, data in outputs.items():
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).write_bytes(data)
            if before not in (None, study):
                old = self.path / "earlier" / Path(before).name
                log.info(f"This folder last held the study {before}. Its outputs are now in {old}.")
            # Both sets are on record while files move, so a kill leaves none unaccounted for.
            self._manifest["outputs"] = sorted({*previous, *outputs})
            self._save_manifest()
            moves = [(self.path / name, old / name) for name in previous if _is_output(name)]
            for source, target in moves + [(staged / name, self.path / name) for name in outputs]:
                if source.is_file():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    source.replace(target)
        self._manifest |= {"study": study, "outputs": sorted(outputs), **summary}
        self._save_manifest()


def _is_output(name: str) -> bool:
    """A manifest from elsewhere must not lead to other files."""
    parts = Path(name).parts
    return 0 < len(parts) <= 2 and parts[0] in _OWNED and ".." not in parts
