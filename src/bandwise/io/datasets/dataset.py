"""A public scene: what is known of it, where its files are, and how they are checked."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Array
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.io.cubes.formats import open_file
from bandwise.io.cubes.numpy_arrays import open_array
from bandwise.io.datasets.download import Download

Names = tuple[str, ...]
"""The names under which one file is handed round. The first is the publisher's."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    title: str
    credit: str
    terms: str
    shape: tuple[int, int, int]
    classes: tuple[str, ...]
    labelled: int
    """Labelled pixels, as published."""
    page: str
    cube_file: Names
    label_file: Names = ()
    """Without one, the labels are the two official masks together."""
    masks: tuple[Names, ...] = ()
    """The official training and test masks."""
    masks_from: str | None = None
    downloads: tuple[Download, ...] = ()

    @property
    def folder(self) -> Path:
        import pooch

        return Path(os.environ.get("BANDWISE_DATA") or pooch.os_cache("bandwise"), self.name)

    @property
    def has_split(self) -> bool:
        return bool(self.masks)

    @property
    def files(self) -> list[Names]:
        return [names for names in (self.cube_file, self.label_file, *self.masks) if names]

    @property
    def available(self) -> bool:
        """Whether every file is here, so that nothing need be fetched."""
        return all(map(self._find, self.files))

    def _find(self, names: Names) -> Path | None:
        return next((path for name in names if (path := self.folder / name).is_file()), None)

    def _fetch(self, names: Names) -> Path:
        for download in self.downloads:
            if names[0] in download.gives and not self._find(names):
                download.fetch(self.folder)
        if path := self._find(names):
            return path
        missing = [each for each in self.files if not self._find(each)]
        masks = f" The masks come from {self.masks_from}." if set(missing) & set(self.masks) else ""
        raise BandwiseError(
            f"{self.title} must be fetched by hand from {self.page}.{masks} "
            f"Put {', '.join(each[0] for each in missing)} in {self.folder}."
        )

    def source(self, variable: str | None = None) -> Source:
        path = self._fetch(self.cube_file)
        source = open_file(path, variable, None)
        if source.shape != self.shape:
            found, expected = (" x ".join(map(str, shape)) for shape in (source.shape, self.shape))
            raise BandwiseError(
                f"{path} has the shape {found}, but {self.title} has {expected}. "
                "Fetch it again or, to use it as it is, give its path in place of the name."
            )
        return replace(source, name=self.name)

    def _ids(self, names: Names, cube: Cube | Grid) -> tuple[Array, Path]:
        from bandwise.io.read_labels import read_labels

        path = self._fetch(names)
        ids = read_labels(path, cube if isinstance(cube, Grid) else cube.grid).to_array()
        if ids.max() > len(self.classes):
            raise BandwiseError(
                f"{path} has the class id {ids.max()}, but {self.title} has "
                f"{len(self.classes)} classes. Fetch it again."
            )
        return ids, path

    def _named(self, ids: Array, cube: Cube | Grid, part: str, *files: Path) -> Labels:
        from bandwise.io.read_labels import read_labels

        labels = read_labels(ids, cube, unlabelled=0)
        legend = Legend.of(range(1, len(self.classes) + 1), dict(enumerate(self.classes, 1)))
        name = f"the {part} of {self.name}"
        return replace(labels, legend=legend.only(labels.ids), name=name, files=files)

    def labels(self, cube: Cube | Grid) -> Labels:
        """Every label, with the published class names."""
        files = [self.label_file] if self.label_file else self.masks
        layers, paths = zip(*(self._ids(names, cube) for names in files), strict=True)
        ids = np.maximum.reduce(layers)
        labels = self._named(ids, cube, "labels", *paths)
        counts = np.bincount(ids.ravel())[1:]
        if counts.sum() == self.labelled:
            return labels
        note = (
            f"These files label {counts.sum():,} pixels in {np.count_nonzero(counts)} classes; "
            f"{self.title} as published has {self.labelled:,} in {len(self.classes)}."
        )
        return replace(labels, audit=labels.audit.plus(note))

    def official_split(self, cube: Cube | Grid) -> tuple[Labels, Labels]:
        """The publisher's training and test labels, with one legend."""
        from bandwise.io.read_labels import pair_labels

        if not self.masks:
            raise BandwiseError(
                f"{self.title} has no official masks. Use a rule, such as spatial or random:10%."
            )
        (train, train_file), (test, test_file) = (self._ids(names, cube) for names in self.masks)
        return pair_labels(
            self._named(train, cube, "training mask", train_file),
            self._named(test, cube, "test mask", test_file),
        )

    @property
    def access(self) -> str:
        return "download" if self.downloads else "by hand"

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "title": self.title,
            **dict(zip(("rows", "columns", "bands"), self.shape, strict=True)),
            "classes": list(self.classes),
            "labelled_pixels": self.labelled,
            "credit": self.credit,
            "terms": self.terms,
            "page": self.page,
            "access": self.access,
            "available": self.available,
            "folder": str(self.folder),
            "files": [list(names) for names in self.files],
            "addresses": [address for each in self.downloads for address in each.addresses],
            "official_masks": self.masks_from,
        }


class Bundled(Dataset):
    """Ships in the package, each band as its step from the one before, which packs smaller."""

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name("bundled")

    @property
    def access(self) -> str:
        return "bundled"

    def source(self, variable: str | None = None) -> Source:
        path = self._fetch(self.cube_file)
        with np.load(path) as stored:
            steps = np.ascontiguousarray(stored["band_steps"].transpose(1, 2, 0))
            values = np.cumsum(steps.view(np.uint16), axis=2, dtype=np.uint16)
            centres = tuple(stored["wavelengths_nm"].tolist())
        return replace(open_array(values, self.name), wavelengths_nm=centres, files=(path,))

    def _ids(self, names: Names, cube: Cube | Grid) -> tuple[Array, Path]:
        with np.load(path := self._fetch(names)) as stored:
            return stored["labels"], path
