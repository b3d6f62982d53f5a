"""The cubes of one run: listed, named and opened, with those that fail set aside."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from bandwise.data.bands import Exclude
from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError, RunError, is_disk_full
from bandwise.files import expanded
from bandwise.io.captures import is_none
from bandwise.io.cubes.axes import Axes
from bandwise.io.manifest import Entry, is_manifest, read_manifest
from bandwise.io.names import distinct_stems, expand
from bandwise.io.open_cube import open_cube
from bandwise.progress import log, progress

OUTPUT_ENDS = ("", "-confidence", "-probabilities")


@dataclass(frozen=True)
class ReadOptions:
    """How to read cubes and labels: the keywords of `open_cube`, then those of `read_labels`."""

    variable: str | None = None
    axes: Axes = None
    exclude: Exclude = None
    mask: Any = None
    white: Any = None
    dark: Any = None
    label_field: str | None = None
    group_field: str | None = None
    layer: str | None = None
    unlabelled: str | float | None = None

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> "ReadOptions":
        """Its own keywords are removed from the others."""
        return cls(**{own.name: keywords.pop(own.name, None) for own in fields(cls)})

    @property
    def label_options(self) -> dict[str, Any]:
        names = ("label_field", "group_field", "layer", "unlabelled")
        return {name: getattr(self, name) for name in names}


@dataclass(eq=False)
class Member:
    entry: Entry
    name: str
    """The stem of its outputs, which no other member has."""
    opened: Cube | None = None
    error: str | None = None
    """Why it was skipped."""

    @property
    def cube(self) -> Cube:
        assert self.opened is not None
        return self.opened

    @property
    def finds_background(self) -> bool:
        """Whether its mask is "auto", which is settled for all such cubes together."""
        return isinstance(self.entry.mask, str) and self.entry.mask.lower() == "auto"


@dataclass(eq=False)
class Campaign:
    """One cube is the shortest case."""

    members: list[Member]
    reading: ReadOptions
    manifests: list[Path]
    notes: list[str] = field(default_factory=list)
    """Sentences for the user on the whole campaign, already logged."""

    @classmethod
    def of(
        cls, cubes: Any, labels: Any, reading: ReadOptions, ends: Iterable[str] = OUTPUT_ENDS
    ) -> "Campaign":
        """From cubes, wildcards or manifests, with labels for all or a list with some for each."""
        items = list(cubes) if _is_several(cubes) else [cubes]
        entries = _with_labels(_entries(items, repeats=_is_several(labels)), labels)
        entries = [_with_defaults(entry, reading) for entry in entries]
        paths = [entry.cube if isinstance(entry.cube, str) else entry.title for entry in entries]
        members = list(map(Member, entries, distinct_stems(paths, list(ends))))
        return cls(members, reading, [Path(item) for item in items if is_manifest(item)])

    @property
    def several(self) -> bool:
        return len(self.members) > 1

    @property
    def usable(self) -> list[Member]:
        return [member for member in self.members if member.error is None]

    @property
    def files(self) -> list[Path]:
        """Every local file that it names, those of skipped cubes too."""
        files = list(self.manifests)
        for member in self.members:
            named = (
                getattr(member.entry, key) for key in ("cube", "labels", "mask", "white", "dark")
            )
            files += [Path(own) for own in named if isinstance(own, str | os.PathLike)]
            files += member.opened.files if member.opened else ()
        return files

    def note(self, sentence: str, *, warn: bool = False) -> None:
        (log.warning if warn else log.info)(sentence)
        self.notes.append(sentence)

    def open(self, member: Member) -> Cube:
        entry, reading = member.entry, self.reading
        return open_cube(
            entry.cube,
            variable=reading.variable,
            axes=reading.axes,
            exclude=reading.exclude,
            mask=None if member.finds_background else entry.mask,
            white=entry.white,
            dark=entry.dark,
        )

    def each(
        self, step: str, work: Callable[[Member], object], members: Iterable[Member] | None = None
    ) -> None:
        """Skip each member for which the work fails. If that leaves none, the failure is raised."""
        todo = self.usable if members is None else list(members)
        with progress(step, len(todo), "cubes", shown=len(todo) > 1) as advance:
            for member in todo:
                try:
                    work(member)
                except (BandwiseError, OSError) as error:
                    self.skip(member, error)
                advance(1)

    def skip(self, member: Member, error: Exception) -> None:
        if not self.several or isinstance(error, RunError) or is_disk_full(error):
            raise error
        member.error = str(error)
        if not self.usable:
            first = self.members[0]
            raise BandwiseError(
                f"None of the {len(self.members):,} cubes can be used. {first.error}"
            ) from error
        log.warning(f"Skipped {member.entry.title}. {error}")


def _is_several(source: Any) -> bool:
    """A list of cubes or of label sources, and not one array written as nested lists."""
    return isinstance(source, list | tuple) and not any(isinstance(item, list) for item in source)


def _entries(items: list[Any], *, repeats: bool) -> list[Entry]:
    if not items:
        raise BandwiseError("There is no cube. Name at least one.")
    listed: list[Entry] = []
    for number, item in enumerate(items, 1):
        if is_manifest(item):
            listed += read_manifest(expanded(item))
        elif isinstance(item, str | os.PathLike):
            listed.append(Entry(os.fspath(item), os.fspath(item)))
        else:
            named = isinstance(item, Cube) and item.origin is not None
            listed.append(Entry(item, item.name if named else f"cube {number}"))
    return expand(listed, repeats=repeats)


def _with_labels(entries: list[Entry], labels: Any) -> list[Entry]:
    """A manifest's own labels and classes come first."""
    sources = labels if _is_several(labels) else [labels] * len(entries)
    if len(entries) == 1 < len(sources) and all(isinstance(s, str | os.PathLike) for s in sources):
        sources = [labels]
    if len(sources) != len(entries):
        raise BandwiseError(
            f"There are {len(entries)} cubes and {len(labels)} sources of labels. "
            "Give one source for all the cubes, or one for each."
        )
    return [
        entry if entry.labels or entry.class_name else replace(entry, labels=source)
        for entry, source in zip(entries, sources, strict=True)
    ]


def _with_defaults(entry: Entry, reading: ReadOptions) -> Entry:
    """Options fill a manifest's empty cells, but `--white none` and `--mask none` overrule it."""
    if is_none(reading.white):
        entry = replace(entry, white=None, dark=None)
    own = {key: getattr(entry, key) for key in ("mask", "white", "dark")}
    if is_none(reading.mask) and own["mask"] == "auto":
        own["mask"] = None
    return replace(entry, **{key: cell or getattr(reading, key) for key, cell in own.items()})
