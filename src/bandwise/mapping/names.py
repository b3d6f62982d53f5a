"""From the cubes on a command line to a distinct output name for each."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote, urlsplit


def _is_url(source: str) -> bool:
    return "://" in source


def expand(sources: Iterable[str]) -> list[str]:
    """Expand the wildcards that a shell left, and drop repeats. A miss stays, to be reported."""
    found: dict[str | Path, str] = {}
    for source in sources:
        if _is_url(source):
            found[source] = source
            continue
        literal = [source] if Path(source).exists() else []
        pattern = str(Path(source).expanduser())
        for match in literal or sorted(glob.glob(pattern, recursive=True)) or [source]:  # noqa: PTH207
            found.setdefault(Path(match).resolve(), match)
    return list(found.values())


def _candidates(source: str) -> list[str]:
    """Ever longer names: the stem, then with each folder above it, then with its ending."""
    path: PurePath = Path(source).absolute()
    if _is_url(source):
        address = urlsplit(source)
        path = PurePosixPath("/", address.hostname or "", unquote(address.path).lstrip("/"))
    folders = [part for part in path.parts[1:-1] if part != ".."]
    names = ["_".join([*folders[start:], path.stem]) for start in range(len(folders), -1, -1)]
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
