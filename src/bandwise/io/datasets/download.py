"""Fetching a data set's files, checked against their hashes."""

import logging
import shutil
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from bandwise.errors import BandwiseError
from bandwise.files import atomic
from bandwise.progress import log


@dataclass(frozen=True)
class Download:
    addresses: tuple[str, ...]
    """Tried in turn."""
    digest: str
    members: tuple[str, ...] = ()
    """The files to take out, if it is a zip archive."""

    @property
    def name(self) -> str:
        return self.addresses[0].rpartition("/")[2]

    @property
    def gives(self) -> tuple[str, ...]:
        return self.members or (self.name,)

    def fetch(self, folder: Path) -> None:
        """Leave the files in the folder. One that was put there by hand is checked and used."""
        import pooch

        pooch.get_logger().setLevel("WARNING")
        failures = []
        for address in self.addresses:
            if not (folder / self.name).is_file():
                log.info("Downloading %s", address)
            try:
                downloader = pooch.HTTPDownloader(
                    progressbar=log.isEnabledFor(logging.INFO), timeout=60
                )
                pooch.retrieve(address, self.digest, self.name, folder, downloader=downloader)
            except ValueError:
                failures.append(f"{address} sent a file with the wrong hash")
            except OSError as error:
                failures.append(f"{address} failed ({error})")
            else:
                if self.members:
                    _extract(folder / self.name, self.members, folder)
                return
        raise BandwiseError(
            f"Cannot download {self.name}: {'; '.join(failures)}. "
            f"Fetch it in a browser, and put it in {folder}."
        )


def _extract(archive: Path | IO[bytes], wanted: Collection[str], folder: Path) -> None:
    """Take files by their own names, from any folder in the archive and from archives in it."""
    with zipfile.ZipFile(archive) as files:
        for member in files.namelist():
            path = PurePosixPath(member)
            if path.name in wanted:
                with (
                    atomic(folder / path.name) as scratch,
                    files.open(member) as packed,
                    scratch.open("wb") as unpacked,
                ):
                    shutil.copyfileobj(packed, unpacked)
            elif path.suffix == ".zip" and not path.name.startswith("."):
                with files.open(member) as inner:
                    _extract(inner, wanted, folder)
