"""A laboratory camera's capture: its folder, and the white and dark references that go with it."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.references import References
from bandwise.data.sampling import READ_VALUES, parts
from bandwise.data.source import Source
from bandwise.data.validity import missing
from bandwise.errors import BandwiseError

_REFERENCE = re.compile(r"(white|dark)_?ref(?:erence)?[_ -]?(.*)", re.IGNORECASE)
_REFLECTANCE = re.compile(r"refl(?:ectance)?[_ -](.*)", re.IGNORECASE)
_DATA_ENDINGS = (".raw", ".dat", ".img", ".bil", ".bip", ".bsq")
_SAME_NM = 1.0


def _stem(name: str) -> str:
    """`x` for x.hdr and x.raw.hdr."""
    return name[:-8] if name[-8:-4].lower() in _DATA_ENDINGS else name[:-4]


def is_reference(path: Path) -> bool:
    return _REFERENCE.fullmatch(path.name) is not None


def counts_of(path: Path) -> Path | None:
    """The file from which a camera made this one, if its name says that it is reflectance."""
    match = _REFLECTANCE.fullmatch(path.name)
    return path.with_name(match[1]) if match and match[1].strip(".") else None


def _headers(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.[hH][dD][rR]"))


def capture_in(folder: Path, *, counts: bool) -> Path | None:
    """The header of a capture's folder: the camera's own reflectance, unless `counts` are wanted.

    Specim's IQ keeps that reflectance in `results`.
    """
    finished = [path for path in _headers(folder / "results") if _REFLECTANCE.fullmatch(path.name)]
    headers = _headers(folder / "capture") or _headers(folder)
    images = [path for path in headers if not is_reference(path) and not path.name.startswith(".")]
    raw = [path for path in images if not _REFLECTANCE.fullmatch(path.name)]
    found = (not counts and finished) or raw or images
    if len(found) > 1:
        raise BandwiseError(
            f"{folder} holds {len(found):,} cubes. Name one, or all of them with a wildcard: "
            f'"{found[0].parent / "*.hdr"}".'
        )
    return next(iter(found), None)


def _beside(source: Source, kind: str) -> Path | None:
    """The reference that bears this capture's name or, failing that, the folder's only one."""
    header = next((file for file in source.files if file.suffix.lower() == ".hdr"), None)
    if header is None or is_reference(header) or _REFLECTANCE.fullmatch(header.name):
        return None
    # Names, and not a `Path` of each: a flat folder may hold thousands of captures.
    stems = {_stem(n): n for n in sorted(os.listdir(header.parent)) if n.lower().endswith(".hdr")}  # noqa: PTH208
    owners = {
        name: match[2].lower()
        for stem, name in stems.items()
        if (match := _REFERENCE.fullmatch(stem)) and match[1].lower() == kind
    }
    stem = _stem(header.name).lower()
    own = [name for name, owner in owners.items() if owner == stem]
    # Beside counts, a file of floats is some tool's finished reflectance.
    if not own and (source.dtype.kind != "f" or header.parent.name.lower() == "capture"):
        cubes = set(map(str.lower, stems))
        own = [name for name, owner in owners.items() if owner not in cubes]
    if len(own) > 1:
        raise BandwiseError(
            f"Several {kind} references lie beside {source.name}: "
            f"{', '.join(own[:3])}. Choose one with --{kind}."
        )
    return header.with_name(own[0]) if own else None


def is_none(option: Any) -> bool:
    return isinstance(option, str) and option.strip().lower() == "none"


def with_references(
    source: Source, white: Any, dark: Any, opener: Callable[[Any], Source]
) -> Source:
    """`white` and `dark` are what `opener` takes, "none", or None to look beside the file."""
    if is_none(white):
        if dark is not None and not is_none(dark):
            raise BandwiseError("A dark reference needs a white one. Leave out --dark.")
        return replace(source, references=None) if source.references else source
    found = white is None and dark is None
    white = _beside(source, "white") if white is None else white
    if white is None:
        if found or is_none(dark):
            return source
        raise BandwiseError(f"{source.name} has a dark reference and no white one. Add --white.")
    dark = _beside(source, "dark") if dark is None else None if is_none(dark) else dark
    light = _checked(opener(white), source, "white")
    shut = None if dark is None else _checked(opener(dark), source, "dark")

    def load() -> tuple[Floats, Floats]:
        return _mean_line(light), _mean_line(shut) if shut else np.zeros(source.shape[1:])

    references = References(light.name, shut.name if shut else None, load, found)
    files = (*source.files, *light.files, *(shut.files if shut else ()))
    return replace(source, references=references, files=files)


def _checked(reference: Source, source: Source, kind: str) -> Source:
    ours, theirs = source.wavelengths_nm, reference.wavelengths_nm
    if reference.shape[1:] != source.shape[1:]:
        difference = "has {} columns and {} bands, and {} has {} and {}".format(
            *reference.shape[1:], source.name, *source.shape[1:]
        )
    elif ours and theirs and np.abs(np.subtract(ours, theirs)).max() > _SAME_NM:
        difference = f"has other wavelengths than {source.name}"
    else:
        return reference
    raise BandwiseError(
        f"The {kind} reference {reference.name} {difference}. Give one that was taken with the "
        "same camera and binning, or pass --white none for the counts."
    )


def _mean_line(source: Source) -> Floats:
    """(columns, bands), over all the rows. NaN where an element has no value."""
    total, count = np.zeros((2, *source.shape[1:]))
    for part in parts(source, source.window, READ_VALUES):
        values, columns = source.read(part, None), part.slices[1]
        gaps = missing(values, source.nodata)
        total[columns] += values.sum(axis=0, dtype=float, where=True if gaps is None else ~gaps)
        count[columns] += part.rows - (0 if gaps is None else gaps.sum(axis=0))
    with np.errstate(invalid="ignore"):
        line: Floats = total / count * source.scales + source.offsets
    return line
