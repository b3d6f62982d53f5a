"""From the cubes on a command line to a distinct output name for each."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.io.captures import counts_of, is_reference
from bandwise.io.manifest import Entry

_SIDECARS = (".aux.xml", ".ovr", ".prj", ".tfw", ".sta", ".enp")
_RAW = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin")


def _is_url(source: str) -> bool:
    return "://" in source


def expand(entries: Iterable[Entry], *, repeats: bool = False) -> list[Entry]:
    """Expand wildcards, and drop repeats and companion files. A miss stays, to be reported."""
    found: list[Entry] = []
    for entry in entries:
        matches = []
        if (
            isinstance(entry.cube, str)
            and not _is_url(entry.cube)
            and not Path(entry.cube).exists()
        ):
            matches = sorted(glob.glob(str(expanded(entry.cube)), recursive=True))  # noqa: PTH207
        found += [replace(entry, cube=match, title=match) for match in matches] or [entry]
    places = [
        Path(e.cube).resolve() if isinstance(e.cube, str) and not _is_url(e.cube) else None
        for e in found
    ]
    named = set(filter(None, places))
    kept: dict[object, Entry] = {}
    for number, (entry, place) in enumerate(zip(found, places, strict=True)):
        if place and _is_companion(place, named):
            continue
        key = number if repeats or not isinstance(entry.cube, str) else place or entry.cube
        if _claims(kept.setdefault(key, entry)) != _claims(entry):
            raise BandwiseError(
                f"{entry.title} is listed twice, with different cells. Keep one row."
            )
    return list(kept.values()) or found


def _claims(entry: Entry) -> tuple[Any, ...]:
    return entry.labels, entry.class_name, entry.group, entry.mask, entry.white, entry.dark


def _is_companion(path: Path, named: set[Path]) -> bool:
    """What a wildcard catches beside a cube: its references, data file and sidecars.

    A camera's own reflectance beside its counts would be the same specimen twice.
    """
    if len(named) < 2:
        return False
    if is_reference(path) or path.name.lower().endswith(_SIDECARS):
        return True
    if (counts := counts_of(path)) and counts in named:
        return True
    headers = (path.with_name(f"{name}.hdr") for name in (path.name, path.stem) if path.name)
    return path.suffix.lower() in _RAW and any(header in named for header in headers)


def _candidates(source: str) -> list[str]:
    """Ever longer names: the stem, then with each folder above it, then with its ending."""
    path: PurePath = Path(source).absolute()
    if _is_url(source):
        address = urlsplit(source)
        path = PurePosixPath("/", address.hostname or "", unquote(address.path).lstrip("/"))
    stem = path.name if Path(source).is_dir() else path.stem
    folders = [part for part in path.parts[1:-1] if part != ".."]
    names = ["_".join([*folders[start:], stem]) for start in range(len(folders), -1, -1)]
    names.append(f"{path.stem}_{path.suffix[1:]}")
    return [re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name) for name in names]


def distinct_stems(sources: Sequence[str], suffixes: Sequence[str] = ("",)) -> list[str]:
    """Short names that differ with any of `suffixes` added, even where letter case is ignored."""
    options = [_candidates(source) for source in sources]
    stems = [names[0] for names in options]

    def clashing() -> list[int]:
        uses = Counter((stem + suffix).casefold() for stem in stems for suffix in suffixes)
        return [
            position
            for position, stem in enumerate(stems)
            if any(uses[(stem + suffix).casefold()] > 1 for suffix in suffixes)
        ]

    for depth in range(1, max(map(len, options))):
        for position in clashing():
            stems[position] = options[position][min(depth, len(options[position]) - 1)]
    while clashes := clashing():
        for position in clashes:
            stems[position] = f"{stems[position]}_{position + 1}"
    return stems
